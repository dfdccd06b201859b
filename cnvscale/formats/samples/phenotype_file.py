"""Read a wide sample table a few columns at a time, with the IDs and the values that ingesting it would give."""

import logging
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.samples import values
from cnvscale.formats.samples.identifiers import SampleIndex, validate_no_respelled_ids
from cnvscale.formats.samples.merge import deduplicate_samples
from cnvscale.formats.samples.reader import detect_columns, has_path_ids, remove_footer, resolve_ids
from cnvscale.formats.samples.values import TEXT_COLUMNS
from cnvscale.formats.samples.withdrawn import WithdrawnIds
from cnvscale.formats.tabular.delimited import LINE
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.formats.tabular.values import FILE, UNIT, reject_rows, to_text
from cnvscale.tables.headings import find_parent_columns

log = logging.getLogger(__name__)

_SELECTOR = re.compile(r"\*|\^.*\$")
"""Polars takes such a name as a selector of columns."""


class PhenotypeHeader:
    """The layout of a file of `--phenotypes`, from its first lines."""

    def __init__(self, reader: TableReader) -> None:
        self.reader = reader
        self.layout, self.indices = detect_columns(reader, {}, "Rename that column.")


class PhenotypeFile:
    """Columns of a file of `--phenotypes`, aligned to a cohort's samples."""

    def __init__(
        self,
        header: PhenotypeHeader,
        names: Collection[str],
        cohort: pl.DataFrame,
        withdrawn: WithdrawnIds,
        threads: int,
    ) -> None:
        """Prepare to read the columns in `names`. `cohort` has the `sample_id` and `sex` of the cohort's samples."""
        reader, self._layout, self._cohort, self._withdrawn = header.reader, header.layout, cohort, withdrawn
        self.label, self.sample_ids = reader.label, cohort["sample_id"]
        self._indices = {name: index for name, index in header.indices.items() if name in names or name in TEXT_COLUMNS}
        for name in filter(_SELECTOR.fullmatch, self._indices):
            raise InputError(f"--phenotypes {self.label} has a column named {name!r}, which is a pattern. Rename it.")
        self._read_columns = reader.open_columns(self._layout, self._indices, threads)
        other_indices = [index for name, index in header.indices.items() if name not in TEXT_COLUMNS]
        heads = reader.read_head_strings(self._layout, other_indices)
        self._thousands_separator = values.detect_thousands_separator(heads)
        self._ids = self._read_ids()
        self._rows, self._duplicate_rows = self._match_rows()
        self.is_listed = self._rows.is_not_null()
        """Whether each of the cohort's samples has a row."""

    def read_columns(self, names: Sequence[str]) -> list[pl.Series]:
        """Return typed columns with a value for each of the cohort's samples, which is null if it has no row."""
        # `NA` is missing in any typed column, and the parser recognizes it at no cost.
        null_values = [] if any(name in TEXT_COLUMNS for name in names) else ["NA"]
        columns = [self._convert_column(each[: len(self._ids)]) for each in self._read_columns(names, null_values)]
        if len(self._duplicate_rows):
            rows = pl.DataFrame([column.gather(self._duplicate_rows) for column in (self._ids, *columns)])
            deduplicate_samples(rows, self.label)
        return list(map(self._align_column, columns))

    def _align_column(self, column: pl.Series) -> pl.Series:
        """Order a column as the cohort. Random access is several times faster in one chunk of narrow values."""
        narrowed = column.shrink_dtype() if column.dtype.is_integer() else column
        return narrowed.rechunk().gather(self._rows).cast(column.dtype)

    def _read_ids(self) -> pl.Series:
        names = [name for name in ("sample_id", "family_id") if name in self._indices]
        rows = pl.DataFrame([to_text(column) for column in self._read_columns(names, ())])
        if rows.is_empty():
            raise InputError(f"{self.label} lists no samples.")
        rows = self._add_locations(remove_footer(rows, self.label))
        reject_rows(rows, pl.col("sample_id").is_null(), "the row has no sample ID.")
        return resolve_ids(rows, self.sample_ids, has_path_ids(self._layout), self.label)["sample_id"]

    def _add_locations(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_row_index(LINE, 1).with_columns(**{FILE: pl.lit(self.label), UNIT: pl.lit("data row")})

    def _match_rows(self) -> tuple[pl.Series, pl.Series]:
        """Return a row index for each of the cohort's samples, and the indices of the rows of samples with several."""
        ids, cohort_ids = self._ids, self.sample_ids
        indices = SampleIndex.from_ids(cohort_ids).get_indices(ids)
        unknown_ids = ids.filter(indices.is_null()).unique(maintain_order=True)
        unknown_ids = unknown_ids.filter(~unknown_ids.is_in(self._withdrawn.find_ids(unknown_ids)))
        if not indices.count():
            raise InputError(
                f"--phenotypes {self.label} has none of the cohort's IDs, such as {format_values(cohort_ids.head(2))}. "
                f"It has {format_values(unknown_ids.head(2)) or 'only withdrawn IDs'}. IDs are matched exactly."
            )
        matched_rows, samples = indices.is_not_null().arg_true(), indices.drop_nulls().to_numpy()
        rows = pl.repeat(None, len(cohort_ids), dtype=matched_rows.dtype, eager=True).scatter(samples, matched_rows)
        absent_ids = cohort_ids.filter(rows.is_null())
        if len(unknown_ids):
            validate_no_respelled_ids(unknown_ids, absent_ids, f"--phenotypes {self.label}")
            log.warning("Ignored IDs of %s that are not in the cohort: %s.", self.label, format_values(unknown_ids))
        if len(absent_ids):
            log.warning("Samples of the cohort have no row in %s: %s.", self.label, format_values(absent_ids))
        return rows, matched_rows.filter(np.bincount(samples)[samples] > 1)

    def _convert_column(self, column: pl.Series) -> pl.Series:
        is_fam = not self._layout.has_header
        if column.name == "sex":
            return self._decode_sex(to_text(column), is_fam).alias("sex")
        if column.name in TEXT_COLUMNS:
            column = to_text(column)
        else:
            from_plink = is_fam or self._layout.has_columns("iid")
            column = values.infer_column_type(column, self._thousands_separator, from_plink=from_plink)
        if self._withdrawn.digests and self._is_parent_column(column.name):
            column = self._withdrawn.pseudonymize_ids(column)
        return values.decode_fam_phenotype(column) if is_fam and column.name == "phenotype" else column

    def _is_parent_column(self, name: str) -> bool:
        return any(name in columns.values() for columns in find_parent_columns(self._indices))

    def _decode_sex(self, column: pl.Series, is_fam: bool) -> pl.Series:
        """Decode sex. An analysis has no `--male-code`, so numeric codes mean what agrees best with the cohort."""
        rows, candidates = self._add_locations(column.to_frame()), []
        if self._cohort["sex"].filter(self.is_listed).count() and values.has_numeric_codes(column):
            for male_code in (None, "1", "0", "2"):
                with suppress(InputError):
                    candidates.append(values.decode_sex(rows, male_code, from_plink=is_fam))
        if candidates:
            return max(candidates, key=lambda sex: (sex.gather(self._rows) == self._cohort["sex"]).sum())
        return values.decode_sex(rows, None, from_plink=is_fam, remedy="Write the sexes as M and F.")
