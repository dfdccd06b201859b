"""Find the carriers of recurrent CNVs among a cohort's calls.

Calls and missing runs have the columns `sample_index`, `chrom` (an index), `start`, `end` and `duplication`. One
sample's rows count together, and may overlap.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from cnvscale.arrays import Ints, Mask, kernel
from cnvscale.genome.builds import Build
from cnvscale.genome.chromosomes import CHROMOSOMES
from cnvscale.genome.overlaps import find_overlaps
from cnvscale.methods.recurrent.definitions import RecurrentCnv, get_builtin_definitions, tabulate_definitions

_PAIR = ["sample_index", "cnv_index"]
_SAMPLE_CHROMOSOME = ["sample_index", "chrom", "duplication"]
_BIN_LENGTH = 2**17
_BIN_COUNT = 2**31 // _BIN_LENGTH
"""The bins of a chromosome cover every 32-bit position."""


def find_carriers(calls: pl.DataFrame, definitions: Sequence[RecurrentCnv], build: Build) -> pl.DataFrame:
    """Return `sample_index` and `cnv` (a name) of each carrier, in the order of `definitions` and then of samples.

    Nesting is resolved among `definitions`. For some of the built-in ones, use `find_builtin_carriers`.
    """
    carriers = classify_samples(calls, definitions, build).filter("is_carrier")
    names = pl.Series([cnv.name for cnv in definitions], dtype=pl.String)
    return carriers.select("sample_index", cnv=names.gather(carriers["cnv_index"]))


def find_builtin_carriers(calls: pl.DataFrame, selected: Sequence[RecurrentCnv], build: Build) -> pl.DataFrame:
    """Do as `find_carriers` for the `selected` built-in CNVs, with nesting resolved among all built-in ones."""
    chromosomes = list({cnv.chrom for cnv in selected})
    definitions = [cnv for cnv in get_builtin_definitions(build) if cnv.chrom in chromosomes]
    carriers = find_carriers(calls.filter(pl.col("chrom").is_in(chromosomes)), definitions, build)
    return carriers.filter(pl.col("cnv").is_in([cnv.name for cnv in selected]))


def classify_samples(calls: pl.DataFrame, definitions: Sequence[RecurrentCnv], build: Build) -> pl.DataFrame:
    """Return `sample_index`, `cnv_index` and `is_carrier`, sorted by CNV and sample.

    A row that is not a carrier is not a valid non-carrier either: the sample satisfies the rule with another CNV or an
    aneuploidy, or carries an enclosing CNV. Of two nested CNVs whose rules it satisfies, a sample carries the one
    whose region differs from its calls in fewer bases.
    """
    matches = match_rules(calls, definitions)
    is_aneuploid = _find_aneuploidies(calls, matches, definitions, build)
    relations = _relate_definitions(definitions)
    other_matches = matches.select("sample_index", other_index="cnv_index", other_score="score")
    score, other_score = pl.col("score"), pl.col("other_score")
    has_lower_priority = (
        pl.when(relation="superseded").then(True).when(relation="nested").then(other_score >= score)
    ).otherwise(other_score > score)
    pairs = matches.join(relations, "cnv_index").join(other_matches, ["sample_index", "other_index"])
    # A superseded CNV has no priority over one that encloses it. The cycle would leave the sample with no CNV.
    superseded = pairs.filter(relation="superseded").select("sample_index", other_index="cnv_index")
    superseded = superseded.with_columns(relation=pl.lit("encloses"))
    pairs = pairs.filter(has_lower_priority).join(superseded, superseded.columns, "anti")
    carriers = matches.filter(~is_aneuploid).join(pairs, _PAIR, "anti").select(_PAIR)
    enclosed = carriers.rename({"cnv_index": "other_index"}).join(
        relations.filter(pl.col("relation") != "encloses"), "other_index"
    )
    others = pl.concat([matches.select(_PAIR), enclosed.select(_PAIR)]).unique().join(carriers, _PAIR, "anti")
    rows = pl.concat([carriers.with_columns(is_carrier=True), others.with_columns(is_carrier=False)])
    return rows.sort("cnv_index", "sample_index")


def match_rules(calls: pl.DataFrame, definitions: Sequence[RecurrentCnv]) -> pl.DataFrame:
    """Return `sample_index` and `cnv_index` for each rule that a sample satisfies, regardless of nesting.

    `score` is the number of bases of the region that the calls cover, less the number that they do not.
    """
    rows = [
        (index, target_index, cnv.chrom, start, end, cnv.type == "DUP", min_bases, len(cnv.targets) + 1, cnv.length)
        for index, cnv in enumerate(definitions)
        for target_index, (intervals, min_bases) in enumerate(
            [(((cnv.start, cnv.end),), cnv.min_bases), *((target, 1) for target in cnv.targets)]
        )
        for start, end in intervals
    ]
    names = "cnv_index", "target_index", "chrom", "start", "end", "duplication", "min_bases", "target_count", "length"
    targets = pl.DataFrame(rows, dict.fromkeys(names, pl.Int32) | {"duplication": pl.Boolean}, orient="row")
    calls = _select_nearby_calls(calls.select("sample_index", "chrom", "start", "end", "duplication"), targets)
    call_rows, target_rows = find_overlaps(calls, targets)
    is_same_type = calls["duplication"].to_numpy()[call_rows] == targets["duplication"].to_numpy()[target_rows]
    hits = calls.select("sample_index", "start", "end")[call_rows[is_same_type]]
    pairs = targets[target_rows[is_same_type]].with_columns(
        hits["sample_index"], pl.max_horizontal("start", hits["start"]), pl.min_horizontal("end", hits["end"])
    )
    covered = _count_union_bases(pairs, [*_PAIR, "target_index"], "min_bases", "target_count", "length")
    satisfied = covered.filter(pl.col("bases") >= pl.col("min_bases"))
    matches = satisfied.filter(pl.len().over(_PAIR) == pl.col("target_count"), target_index=0)
    return matches.select(*_PAIR, score=2 * pl.col("bases") - pl.col("length"))


def _select_nearby_calls(calls: pl.DataFrame, targets: pl.DataFrame) -> pl.DataFrame:
    """Keep the calls that share a genomic bin with a target, to reduce the input of the overlap join."""
    has_target = np.zeros((len(CHROMOSOMES), _BIN_COUNT + 1), np.bool_)
    for chrom, start, end in targets.select("chrom", "start", "end").iter_rows():
        has_target[chrom, start // _BIN_LENGTH + 1 : end // _BIN_LENGTH + 2] = True
    columns = (calls[name].to_numpy() for name in ("chrom", "start", "end"))
    return calls.filter(_flag_nearby_calls(np.cumsum(has_target, axis=1, dtype=np.int32), *columns))


@kernel
def _flag_nearby_calls(counts: Ints, chrom: Ints, start: Ints, end: Ints) -> Mask:
    """`counts[c, b]` is the number of bins before bin b of chromosome c that have a target."""
    is_nearby = np.empty(len(chrom), np.bool_)
    for row, index in enumerate(chrom):
        is_nearby[row] = counts[index, end[row] // _BIN_LENGTH + 1] > counts[index, start[row] // _BIN_LENGTH]
    return is_nearby


def _count_union_bases(intervals: pl.DataFrame, keys: list[str], *constant_columns: str) -> pl.DataFrame:
    """Return the `keys` and `constant_columns` of each group, and the `bases` in the union of its intervals."""
    intervals = intervals.sort(*keys, "start")
    # The offset puts each group after the previous one, so that a single running maximum serves them all.
    offset = intervals.select(pl.struct(keys).rle_id().cast(pl.Int64) * 2**32).to_series()
    start, end = offset + intervals["start"], (offset + intervals["end"]).cum_max()
    new_bases = end - np.maximum(start, end.shift(fill_value=0))
    groups = intervals.with_columns(bases=new_bases).group_by(keys, maintain_order=True)
    return groups.agg(pl.sum("bases"), *map(pl.first, constant_columns))


def _find_aneuploidies(
    calls: pl.DataFrame, matches: pl.DataFrame, definitions: Sequence[RecurrentCnv], build: Build
) -> pl.Series:
    """Flag the matches whose calls cover over half of the chromosome, unless the definition does too."""
    regions = tabulate_definitions(definitions)[matches["cnv_index"]].with_columns(
        matches["sample_index"], duplication=pl.col("type") == "DUP"
    )
    matched_calls = calls.filter(pl.col("sample_index").is_in(matches["sample_index"].unique().implode()))
    matched_calls = matched_calls.select(*_SAMPLE_CHROMOSOME, "start", "end").cast({"chrom": pl.Int8})
    totals = _count_union_bases(matched_calls.join(regions, _SAMPLE_CHROMOSOME, "semi"), _SAMPLE_CHROMOSOME)
    half_length = pl.lit(pl.Series(build.lengths)).gather(pl.col("chrom")) / 2
    is_aneuploid = (pl.col("bases") > half_length) & (pl.col("end") - pl.col("start") <= half_length)
    return regions.join(totals, _SAMPLE_CHROMOSOME, "left", maintain_order="left").select(is_aneuploid).to_series()


def _relate_definitions(definitions: Sequence[RecurrentCnv]) -> pl.DataFrame:
    """Return the pairs in which `cnv_index` is `superseded` by, `nested` in or `encloses` `other_index`."""
    regions, indices = tabulate_definitions(definitions), {cnv.name: index for index, cnv in enumerate(definitions)}
    rows = [
        (index, indices[name], "superseded")
        for index, cnv in enumerate(definitions)
        for name in cnv.superseded_by
        if name in indices
    ]
    for index, other in zip(*(each.tolist() for each in find_overlaps(regions, regions)), strict=True):
        if definitions[index].is_nested_in(definitions[other]):
            rows += [(index, other, "nested"), (other, index, "encloses")]
    return pl.DataFrame(rows, {"cnv_index": pl.Int32, "other_index": pl.Int32, "relation": pl.String}, orient="row")
