"""The columns of a cohort and of `--phenotypes` as one table, from which traits are read on demand."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import polars as pl

from cnvscale.arrays import Mask
from cnvscale.association.covariate_terms import parse_covariates
from cnvscale.association.sample_columns import ColumnNames, match_columns, match_strata_columns
from cnvscale.association.strata import has_batch_name
from cnvscale.errors import InputError, format_values
from cnvscale.formats.samples.merge import merge_columns
from cnvscale.formats.samples.subsets import filter_sample_table, infer_subset_type
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.options.analysis import AnalysisOptions
from cnvscale.options.base import RunOptions
from cnvscale.options.condition import ConditionOptions
from cnvscale.options.survival import SurvivalOptions
from cnvscale.store.files.sources import expand_sources
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import SAMPLES
from cnvscale.tables.headings import find_parent_columns

if TYPE_CHECKING:
    from cnvscale.formats.samples.phenotype_file import PhenotypeFile, PhenotypeHeader

type ColumnReader = Callable[[Sequence[str]], list[pl.Series]]


@dataclass(frozen=True)
class SampleTable:
    """Sample columns, with a row for each sample in ID order."""

    samples: pl.DataFrame
    """The columns that all traits of the run need, which are in memory."""
    columns: list[str]
    """The names of all columns."""
    _read_other_columns: ColumnReader
    file_columns: Sequence[str] = ()
    """The names of the columns of `--phenotypes`."""

    @classmethod
    def from_frame(cls, samples: pl.DataFrame) -> Self:
        """Wrap a table that is in memory."""
        return cls(samples, samples.columns, lambda _: [])

    def match_traits(self, names: Sequence[str]) -> dict[str, bool]:
        """Map each column that the names of `--trait` select to whether it was named explicitly."""
        return _match_traits(names, self.columns, self.file_columns)

    def read_columns(self, names: Sequence[str]) -> list[pl.Series]:
        """Return columns of `samples`, or the run's traits and time columns. Threads can call this at once."""
        loaded = self.samples.to_dict()
        loaded |= {each.name: each for each in self._read_other_columns([name for name in names if name not in loaded])}
        return [loaded[name] for name in names]

    def select_samples(self, is_selected: Mask) -> Self:
        """Return the selected rows. A column that only other samples made text becomes numeric, as in an ingest."""
        mask, read_all_rows = pl.Series(is_selected), self._read_other_columns
        return replace(
            self,
            samples=filter_sample_table(self.samples, mask),
            _read_other_columns=lambda names: [
                infer_subset_type(column.filter(mask)) for column in read_all_rows(names)
            ],
        )


def open_sample_table(
    snapshot: Snapshot, options: RunOptions, find_columns: Callable[[list[str]], Iterable[str]]
) -> SampleTable:
    """Join the cohort's columns and those of `--phenotypes`.

    `find_columns` selects, from all names, further columns for `SampleTable.samples`. Text is parsed once, so no
    column can be added later.
    """
    # With no checksum, format 1 shows damage only in a full read.
    stored = snapshot.samples.lazy() if snapshot.manifest.format_version == 1 else snapshot.lazy(SAMPLES.name)
    stored_names, headers = stored.collect_schema().names(), _read_headers(options)
    spellings, file_columns = _join_names(stored_names, headers)
    columns = list(spellings.values())
    identity = _list_identity_columns(columns)
    shared, traits = _list_required_columns(columns, file_columns, options)
    shared |= {*SAMPLES.schema, *identity, *find_columns(columns)}
    files = []
    if headers:
        from cnvscale.formats.samples.phenotype_file import PhenotypeFile
        from cnvscale.formats.samples.withdrawn import WithdrawnIds

        cohort, withdrawn = stored.select("sample_id", "sex").collect(), WithdrawnIds.from_manifest(snapshot.manifest)
        required, thread_count = (shared | traits) - {"sample_id"}, options.threads or os.process_cpu_count() or 1
        for header in headers:
            names = {spellings[name.lower()]: name for name in header.indices if spellings[name.lower()] in required}
            files.append((PhenotypeFile(header, set(names.values()), cohort, withdrawn, thread_count), names))
    read_columns = partial(_read_joined_columns, stored, set(stored_names), files, identity)
    samples = pl.DataFrame(read_columns([name for name in columns if name in shared]))
    return SampleTable(samples, columns, read_columns, file_columns)


def validate_column_names(stored_names: Sequence[str], options: RunOptions) -> None:
    """Raise for a trait, covariate or stratum that neither a cohort with these columns nor `--phenotypes` has."""
    spellings, file_columns = _join_names(stored_names, _read_headers(options))
    _list_required_columns(list(spellings.values()), file_columns, options)


def list_time_columns(traits: Iterable[str], columns: Sequence[str], options: object) -> dict[str, set[str]]:
    """Map each trait to those of its `--exit-time` and `--entry-time` columns that exist."""
    if not isinstance(options, SurvivalOptions):
        return {trait: set() for trait in traits}
    find_column = ColumnNames(columns).find_column
    return {trait: set(filter(None, map(find_column, options.get_time_columns(trait)))) for trait in traits}


def list_condition_columns(columns: Sequence[str], options: object) -> list[str]:
    """Return the sample columns among the names of `--condition`."""
    names = options.condition if isinstance(options, ConditionOptions) else ()
    return list(dict.fromkeys(filter(None, map(ColumnNames(columns).find_column, names))))


def _read_headers(options: RunOptions) -> list[PhenotypeHeader]:
    if not isinstance(options, AnalysisOptions) or not options.phenotypes:
        return []
    from cnvscale.formats.samples.phenotype_file import PhenotypeHeader  # Most runs need no reader.

    return [PhenotypeHeader(TableReader(source)) for source in expand_sources(options.phenotypes)]


def _join_names(stored_names: Sequence[str], headers: Sequence[PhenotypeHeader]) -> tuple[dict[str, str], list[str]]:
    """Return the first spelling of each column by its lower-case name, and the files' columns in that spelling."""
    file_names = [name for header in headers for name in header.indices]
    spellings: dict[str, str] = {}
    for name in (*stored_names, *file_names):
        spellings.setdefault(name.lower(), name)
    return spellings, list(dict.fromkeys(spellings[name.lower()] for name in file_names))


def _list_identity_columns(columns: Sequence[str]) -> set[str]:
    return {"sex", "family_id", *(name for pair in find_parent_columns(columns) for name in pair.values())}


def _match_traits(names: Sequence[str], columns: Sequence[str], file_columns: Sequence[str]) -> dict[str, bool]:
    """With `--phenotypes`, `*` selects the files' traits, and not the cohort's own columns such as age or pc1."""
    if "*" not in names or not file_columns:
        return match_columns(names, columns, "trait")
    excluded = {"sample_id", *_list_identity_columns(columns)}
    if not (traits := {name: False for name in file_columns if name not in excluded}):
        raise InputError("--trait '*' selects the traits of --phenotypes, which has none. Name the cohort's traits.")
    return traits | match_columns([name for name in names if name != "*"], columns, "trait")


def _validate_covariate_patterns(names: Sequence[str], columns: Sequence[str], file_columns: Sequence[str]) -> None:
    """Raise if a pattern for numbered columns, such as `pc*`, also matches one like `pcos` in `--phenotypes`."""
    choices = ColumnNames(columns)
    unnamed = set(file_columns).difference(map(choices.find_column, names))
    for name in (name for name in names if name.endswith("*") and not choices.find_column(name)):
        matches = choices.match_pattern(name)
        numbered = [each for each in matches if re.fullmatch(rf"(?i){re.escape(name[:-1])}[\W_]?\d+", each)]
        if len(numbered) > 1 and (others := [each for each in matches if each in unnamed and each not in numbered]):
            prefix = numbered[0].rstrip("0123456789")
            raise InputError(
                f"The covariate {name!r} matches {format_values(numbered, 2)}, and also {format_values(others)} of "
                f"--phenotypes. Write '{prefix}[0-9]*' for the numbered columns only, or name the others too."
            )


def _list_required_columns(
    columns: list[str], file_columns: Sequence[str], options: RunOptions
) -> tuple[set[str], set[str]]:
    """Return the columns that all traits share, and those of single traits. Raise for a name that matches none."""
    if not isinstance(options, AnalysisOptions):
        return set(), set()
    _validate_covariate_patterns([*options.covariates, *options.categorical], columns, file_columns)
    shared = {
        *match_columns(options.categorical, columns, "covariate"),
        *parse_covariates(options.covariates, columns)[0],
        *list_condition_columns(columns, options),
    }
    shared.update(filter(has_batch_name, columns), match_strata_columns(options.strata or (), columns))
    traits = _match_traits([*options.trait, *getattr(options, "pretrain", ())], columns, file_columns)
    times = list_time_columns(traits, columns, options).values()
    return shared | set.intersection(*times or [set()]), set(traits).union(*times)


def _read_joined_columns(
    stored: pl.LazyFrame,
    stored_names: set[str],
    files: list[tuple[PhenotypeFile, dict[str, str]]],
    identity_columns: set[str],
    names: Sequence[str],
) -> list[pl.Series]:
    """Read `names` from every source that has them. Each file comes with its own spelling of its required columns."""
    columns: dict[str, pl.Series] = {}
    if selected := [name for name in names if name in stored_names]:
        columns = stored.select(pl.selectors.by_name(selected)).collect().to_dict()
    listed = dict.fromkeys(columns, pl.Series([True]))
    for file, spellings in files:
        selected = [name for name in names if name in spellings]
        for name, column in zip(selected, file.read_columns([spellings[name] for name in selected]), strict=True):
            column, is_listed = column.alias(name), file.is_listed
            if name in columns:
                is_compared = None if name in identity_columns else is_listed & listed[name]
                column = merge_columns(columns[name], column, is_compared, file.sample_ids, file.label)
                is_listed |= listed[name]
            columns[name], listed[name] = column, is_listed
    return [columns[name] for name in names]
