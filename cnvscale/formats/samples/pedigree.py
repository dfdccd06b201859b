"""Resolve the parent columns of a sample table to a pedigree."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from cnvscale.errors import format_values
from cnvscale.formats.samples.identifiers import SampleIndex, build_compound_ids, normalize_ids
from cnvscale.formats.samples.withdrawn import PSEUDONYM_PREFIX
from cnvscale.formats.tabular.values import nullify_missing, to_text
from cnvscale.qc.pedigree import Pedigree
from cnvscale.tables.headings import normalize_column_name

log = logging.getLogger(__name__)

_UNKNOWN_PARENT = r"(?i)^(0+|0\.0|-\d+|unk|not.(available|known|applicable))$"
_MAX_CHILD_COUNT = 20
"""A value that more children or families share may be a code or a category."""
_MAX_CONFLICT_FRACTION = 0.2
_IS_INTEGER = pl.col("parent").str.contains(r"^\d+$")
_IS_NINES = pl.col("parent").str.contains("^9+$")
_HAS_NO_DIGIT = ~pl.col("parent").str.contains(r"\d")


def read_pedigree(
    samples: pl.DataFrame, sample_index: SampleIndex, column_pairs: Sequence[Mapping[int, str]]
) -> Pedigree | None:
    """Return the pedigree, or None if no column names a parent. `column_pairs` are from `find_parent_columns`."""
    accepted = []
    for columns in column_pairs:
        links = _resolve_parents(samples, sample_index, columns)
        names = "".join(map(normalize_column_name, columns.values()))
        if links.is_empty():
            continue
        if names.endswith("id") or names in ("patmat", "matpat") or _resembles_pedigree(links, samples):
            accepted.append(_drop_codes(links))
        else:
            log.info("The values of %s are not parents' IDs, so they give no kinship.", format_values(columns.values()))
    if (
        not accepted
        or (links := pl.concat(accepted).unique(["child", "role"], keep="first", maintain_order=True)).is_empty()
    ):
        return None
    founders = links.filter(pl.col("index").is_null()).unique("key", maintain_order=True)
    if founders.height:
        log.info(f"Parents that are not in the cohort, and only link their children: {founders.height:,}.")
    founder_indices = SampleIndex.from_ids(founders["key"]).get_indices(links["key"]) + samples.height
    parents = np.full((samples.height + founders.height, 2), -1, np.int32)
    parents[links["child"].to_numpy(), links["role"].to_numpy()] = links["index"].fill_null(founder_indices).to_numpy()
    return Pedigree(parents, pl.concat([sample_index.ids, founders["parent"]]), samples.height)


def _resolve_parents(samples: pl.DataFrame, sample_index: SampleIndex, columns: Mapping[int, str]) -> pl.DataFrame:
    """Return a row for each `child` and `role` with a `parent` ID, with its `index` and a `key` that identifies it.

    The index is null for a parent that is not a sample.
    """
    ids = sample_index.ids
    family_ids = to_text(samples["family_id"]) if "family_id" in samples else ids.clear(len(ids))
    family_ids = family_ids.alias("family_id")
    frames = []
    for role, name in columns.items():
        parent_ids = _restore_ids(samples[name], ids).alias("parent").to_frame().with_row_index("child")
        frames.append(parent_ids.filter(~pl.col("parent").str.contains(_UNKNOWN_PARENT)).with_columns(role=role))
    links = _correct_spelling(pl.concat(frames), sample_index)
    # Tools without pedigrees write 0 or the sample's own ID as the family ID.
    is_own_id = (family_ids == ids).fill_null(False)
    is_own_id &= ~family_ids.is_in(family_ids.filter(~is_own_id).implode()) if is_own_id.any() else False
    families = family_ids.set(is_own_id | (family_ids == "0").fill_null(False), None)
    is_compound = pl.select(pl.lit(ids).str.starts_with(pl.lit(family_ids + "_"))).to_series().fill_null(False)
    child, plain_index = links["child"], sample_index.get_indices(links["parent"])
    links = links.with_columns(
        family_ids.gather(child),
        family=families.gather(child),
        plain_index=plain_index,
        plain_family=families.gather(plain_index),
        compound_index=sample_index.get_indices(build_compound_ids(family_ids.gather(child), links["parent"])),
        is_other_scheme=is_compound.gather(child) & ~is_compound.gather(plain_index),
    )
    is_short = (pl.col("parent").str.len_chars() <= 2) | _HAS_NO_DIGIT
    family_counts = links.filter(is_short).group_by("parent").agg(pl.col("family_id").n_unique())
    is_local = pl.col("parent").is_in(family_counts.filter(pl.col("family_id") > _MAX_CHILD_COUNT)["parent"].implode())
    is_plain_match = (pl.col("plain_family") == pl.col("family")) | ~(is_local | pl.col("is_other_scheme"))
    is_pseudonym = pl.col("parent").str.starts_with(PSEUDONYM_PREFIX)
    scope = pl.when(is_local).then("family_id").when(~is_pseudonym).then("family").fill_null("")
    index = pl.coalesce("compound_index", pl.when(is_plain_match).then("plain_index"))
    key = pl.coalesce(index.cast(pl.String), pl.concat_str(scope, "parent", separator="\t"))
    return links.select("child", "role", "parent", index=index, key=key)


def _correct_spelling(links: pl.DataFrame, sample_index: SampleIndex) -> pl.DataFrame:
    """Replace each `parent` that is no sample by the one sample ID, other than the child's, that normalizes as it does.

    It would otherwise be an absent founder, and the sample would be unrelated to its children.
    """
    is_absent = sample_index.get_indices(links["parent"]).is_null()
    if not is_absent.any():
        return links
    keys = normalize_ids(sample_index.ids)
    is_unique = keys.is_unique()
    indices = SampleIndex.from_ids(keys.filter(is_unique)).get_indices(normalize_ids(links["parent"]))
    matches = sample_index.ids.filter(is_unique).gather(indices)
    is_respelled = is_absent & (matches != sample_index.ids.gather(links["child"]))
    return links.with_columns(parent=pl.when(is_respelled).then(matches).otherwise("parent"))


def _restore_ids(column: pl.Series, ids: pl.Series) -> pl.Series:
    """Return a column as text. A number becomes the one sample ID that equals it, as 7.1 becomes 7.10."""
    if not column.dtype.is_numeric():
        return nullify_missing(to_text(column))
    numbers = ids.cast(column.dtype, strict=False)
    is_respelled = (numbers.is_unique() & (to_text(numbers) != ids)).fill_null(False)
    return to_text(column).replace(to_text(numbers.filter(is_respelled)), ids.filter(is_respelled))


def _resembles_pedigree(links: pl.DataFrame, samples: pl.DataFrame) -> bool:
    """Return whether columns with names such as `father` hold IDs, as opposed to a flag, a status or an age."""
    is_sample, has_both_roles = pl.col("index").is_not_null(), pl.col("role").n_unique() > 1
    if (links := links.filter(is_sample | ~_IS_NINES)).is_empty():
        return False
    is_category = ~is_sample & (_HAS_NO_DIGIT | (pl.col("parent").n_unique() <= 3))
    is_decimal = ~is_sample & pl.col("parent").str.contains(r"^\d+\.\d+$")
    is_conflict = has_both_roles.over("key") | (is_category & has_both_roles.over("parent")) | is_decimal
    conflict_fraction, child_count, has_evidence = links.select(
        conflicts=(is_conflict | pl.col("index").eq_missing(pl.col("child"))).mean(),
        children=pl.len().over("key").median(),
        evidence=has_both_roles | (pl.col("index").drop_nulls().n_unique() > 1) | (is_sample & ~_IS_INTEGER).any(),
    ).row(0)
    # Any age equals an ID if IDs are consecutive integers, but that sample is of either sex.
    numeric = links.filter(is_sample, _IS_INTEGER)
    sex = samples.get_column("sex", default=samples["sample_id"].clear(samples.height))
    has_role_sex = ((sex.gather(numeric["index"]) == "male") == (numeric["role"] == 0)).drop_nulls()
    sex_conflict_count = min(has_role_sex.sum(), (~has_role_sex).sum())
    is_consistent = conflict_fraction + sex_conflict_count / links.height <= _MAX_CONFLICT_FRACTION
    return bool(has_evidence and child_count <= _MAX_CHILD_COUNT and is_consistent)


def _drop_codes(links: pl.DataFrame) -> pl.DataFrame:
    """Remove the absent parents that are codes for an unknown parent, such as 999, `adopted` or `dummy1`."""
    is_candidate = pl.col("index").is_null() & (_HAS_NO_DIGIT | _IS_NINES)
    frequent = links.filter(is_candidate).filter(pl.len().over("key") > _MAX_CHILD_COUNT)["parent"]
    absent = links.filter(pl.col("index").is_null())
    repeated = absent.filter(role=0).join(absent.filter(role=1), ["child", "key"], "semi")["parent"]
    # A donor can have many children, but not with one mother, and no mother has as many.
    mothers = absent.filter(role=1).filter(pl.len().over("key") > _MAX_CHILD_COUNT)
    fathers = absent.filter(role=0).join(mothers, "child", "semi").filter(pl.len().over("key") > _MAX_CHILD_COUNT)
    is_code = pl.col("index").is_null() & (
        pl.col("parent").is_in(pl.concat([frequent, repeated]).implode())
        | pl.col("key").is_in(pl.concat([mothers["key"], fathers["key"]]).implode())
    )
    if len(codes := links.filter(is_code)["parent"].unique().sort()):
        log.warning("Read %s in the parent columns as codes for an unknown parent.", format_values(codes))
    return links.filter(~is_code)
