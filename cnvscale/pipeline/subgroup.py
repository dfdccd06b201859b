"""Select the samples of an analysis with `--where`, `--keep` and `--remove`."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from cnvscale.arrays import Ints, Mask
from cnvscale.errors import InputError
from cnvscale.formats.samples.id_columns import ColumnKind, classify_column
from cnvscale.formats.samples.id_lists import find_listed_samples
from cnvscale.formats.samples.identifiers import ID_COLUMNS, SampleIndex
from cnvscale.formats.samples.kinship_ids import IdMatcher
from cnvscale.formats.samples.missing_codes import nullify_codes, validate_no_codes
from cnvscale.formats.samples.withdrawn import WithdrawnIds
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.options.analysis import TraitOptions
from cnvscale.options.ingest import SampleFileOptions, TextOptions
from cnvscale.options.subgroup import SubgroupOptions
from cnvscale.qc.steps import build_qc_table
from cnvscale.store.files.sources import expand_sources
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables.headings import normalize_column_name

if TYPE_CHECKING:
    from cnvscale.formats.samples.where import SampleCondition

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Subgroup:
    """The samples that the options select."""

    steps: dict[str, Mask]
    """Each QC step's label, which has no sample ID, and the samples that remain after it."""

    @property
    def is_selected(self) -> Mask:
        """The samples that remain after the last step."""
        return next(reversed(self.steps.values()))

    def count_steps(self, call_counts: Ints) -> list[tuple[str, int, int]]:
        """Return each step's label with the sample and call counts after it, from each sample's `call_counts`."""
        return [(step, int(mask.sum()), int(call_counts[mask].sum())) for step, mask in self.steps.items()]

    def build_qc_table(self) -> pl.DataFrame:
        """Return the `qc` table of an analysis that has no other steps, and no calls."""
        counts = {"rows read": len(self.is_selected)} | {step: int(mask.sum()) for step, mask in self.steps.items()}
        return build_qc_table([(step, count, None) for step, count in counts.items()])


def select_subgroup(samples: pl.DataFrame, options: SubgroupOptions, store: Snapshot | None) -> Subgroup | None:
    """Return the subgroup of `samples`, or None if the options request none. `store` records the withdrawn IDs."""
    if not options.has_subgroup:
        return None
    if isinstance(options, SampleFileOptions) and options.withdrawn_from is not None:
        store = Snapshot.open(options.withdrawn_from, "cohort").open_latest()
    withdrawn = WithdrawnIds.from_manifest(None if store is None else store.manifest)
    matcher, filters = IdMatcher(SampleIndex.from_ids(samples["sample_id"]), withdrawn), {}
    if options.where:
        text, passes = _evaluate_conditions(samples, options, matcher)
        filters[f"--where {text}"] = passes
    encoding = options.encoding if isinstance(options, TextOptions) else "utf-8"
    for flag, sources in (("--keep", options.keep), ("--remove", options.remove)):
        if sources is not None:
            lists = [
                find_listed_samples(TableReader(each, encoding), matcher, flag) for each in expand_sources(sources)
            ]
            filters[flag] = np.any(lists, axis=0) == (flag == "--keep")
    steps, is_selected = {}, np.ones(samples.height, np.bool_)
    for step, passes in filters.items():
        previous_count = is_selected.sum()
        steps[step] = is_selected = is_selected & passes
        if not is_selected.any():
            raise InputError(f"No sample is left after {step}, which removed the last {previous_count:,}. Change it.")
        log.info("%s of %s samples remain after %s.", f"{is_selected.sum():,}", f"{previous_count:,}", step)
    return Subgroup(steps)


def parse_conditions(options: SubgroupOptions, columns: Sequence[str]) -> Iterator[SampleCondition]:
    """Yield the conditions of `--where` on a table with these columns."""
    for text in options.where:
        from cnvscale.formats.samples.where import SampleCondition  # DuckDB takes 0.15 s to import.

        yield SampleCondition(text, columns)


def _evaluate_conditions(samples: pl.DataFrame, options: SubgroupOptions, matcher: IdMatcher) -> tuple[str, Mask]:
    """Return the text of `--where` without sample IDs, and the mask of the samples that satisfy all its conditions."""
    missing_values = options.missing_values if isinstance(options, TraitOptions) else ("none",)
    texts, passes = [], np.ones(samples.height, np.bool_)
    for condition in parse_conditions(options, samples.columns):
        columns = [samples[name] for name in condition.columns]
        id_columns = {column.name for column in columns if _has_ids(column, matcher.sample_index)}
        table = pl.DataFrame(
            [each if each.name in id_columns else nullify_codes(each, missing_values) for each in columns]
        )
        passes &= (is_true := condition.evaluate_samples(table, id_columns))
        for column in table.select(pl.selectors.numeric()):
            # `drinks < 3` would take the code -1 as an answer, whereas `drinks >= 0` and `drinks = -1` are safe.
            if (is_negative := column.filter(is_true) < 0).any() and not is_negative.all():
                validate_no_codes(column, missing_values, "--where column")
        texts.append(condition.redact_values(id_columns, partial(_contains_id, matcher=matcher)))
    return texts[0] if len(texts) == 1 else " and ".join(f"({text})" for text in texts), passes


def _has_ids(column: pl.Series, sample_index: SampleIndex) -> bool:
    if normalize_column_name(column.name) in ID_COLUMNS:
        return True
    is_candidate = column.dtype == pl.String or column.dtype.is_numeric()
    return is_candidate and classify_column(column, sample_index) in (ColumnKind.IDS, ColumnKind.NOTES)


def _contains_id(value: str, matcher: IdMatcher) -> bool:
    """Return whether a value or one of its words is a sample ID, other than a number short enough to be a quantity."""
    words = pl.Series([value, value.strip("%"), *re.findall(r"\w+", value), *re.findall(r"\w[\w.-]*", value)])
    words = words.filter(~words.str.contains(r"^\d{1,4}$"))
    return bool(matcher.sample_index.get_indices(words).count() or matcher.withdrawn.find_ids(words))
