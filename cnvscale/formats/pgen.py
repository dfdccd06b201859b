"""Write variants and samples as a PLINK 2 fileset: .pgen, .pvar and .psam."""

import os
import shutil
from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import BinaryIO

import numpy as np
import pgenlib
import polars as pl

from cnvscale.arrays import Ints, Mask
from cnvscale.association.phenotypes import SampleDesign
from cnvscale.errors import InputError
from cnvscale.formats.tabular.values import to_text
from cnvscale.genome.builds import Build
from cnvscale.genome.chromosomes import CHROMOSOMES, X, Y
from cnvscale.genome.intervals import CHROM_AS_NAME
from cnvscale.genome.ploidy import MALE, encode_sex, get_expected_copy_number
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.genotypes.variant_types import PER_COPY_TYPES
from cnvscale.genotypes.variants import VariantSet

_MISSING = -9
_CHROMOSOME_CODES = pl.Enum([*CHROMOSOMES[:X], "PAR1", "X", "PAR2", "Y", "XY"])
"""In file order. PLINK reads males as haploid on X and Y, and as diploid on the others."""
_INFO_HEADER = (
    '##INFO=<ID=END,Number=1,Type=Integer,Description="Last base of the interval">\n'
    '##INFO=<ID=SCALE,Number=1,Type=Integer,Description="Copies per unit of dosage, in the DOSAGE model">\n'
)


def build_sample_rows(samples: pl.DataFrame) -> pl.DataFrame:
    """Return FID, IID and SEX, with `_` for the characters that PLINK or R cannot read in an ID."""

    def replace_invalid_characters(ids: pl.Expr) -> pl.Expr:
        return ids.str.replace_all(r"""^#|[\s\p{Cc}"']""", "_")

    individual_id = replace_invalid_characters(pl.col("sample_id")).replace({"0": "_0", "NA": "_NA"})
    family_ids = to_text(samples["family_id"]) if "family_id" in samples else pl.Series([None], dtype=pl.String)
    rows = samples.select(
        FID=replace_invalid_characters(pl.lit(family_ids).fill_null(individual_id)),
        IID=individual_id,
        SEX=encode_sex(pl.col("sex")),
    )
    if (is_duplicated := rows["IID"].is_duplicated()).any():
        individual = rows["IID"].filter(is_duplicated)[0]
        first, second = samples["sample_id"].filter(rows["IID"] == individual)[:2]
        raise InputError(
            f"The sample IDs {first!r} and {second!r} both become {individual!r} in PLINK's format. "
            "Ingest one of them under another ID, or exclude it with --remove."
        )
    return rows


def build_variant_rows(variant_sets: Sequence[VariantSet], build: Build) -> pl.DataFrame:
    """Return the variants in file order, with `id`, the chromosome `code`, and their `index` in their `VariantSet`."""
    rows = pl.concat(
        variants.table.select(
            pl.col("start", "end").cast(pl.Int64),
            pl.col("type").cast(pl.String),
            name=pl.coalesce(pl.col("^(cnv|name)$"), pl.lit(None, pl.String)),
            chrom=pl.lit(variants.chrom, pl.Int8),
        ).with_row_index()
        for variants in variant_sets
    )
    chrom, start, end = map(pl.col, ("chrom", "start", "end"))
    code = (
        pl.when(chrom < X)
        .then(CHROM_AS_NAME)
        .when(chrom == X, get_expected_copy_number(build, chrom, start, end, pl.lit(MALE)) == 2)
        .then(pl.when(start < build.non_par_x[0]).then(pl.lit("PAR1")).otherwise(pl.lit("PAR2")))
        .when(pl.col("type").is_in(PER_COPY_TYPES))  # A haploid genotype cannot hold loss, no change and gain.
        .then(pl.lit("XY"))
        .otherwise(CHROM_AS_NAME)
    )
    region = pl.format("chr{}:{}-{}", CHROM_AS_NAME, start + 1, end)
    name = pl.col("name").str.replace_all(r"[^A-Za-z0-9.-]+", "_").str.slice(0, 100)
    rows = rows.with_columns(
        code=code.cast(_CHROMOSOME_CODES), id=pl.concat_str(region, "type", name, separator=":", ignore_nulls=True)
    ).sort("code", "start", "end", maintain_order=True)
    if rows["id"].n_unique() == rows.height:
        return rows
    occurrence = pl.int_range(1, pl.len() + 1).over("id")
    return rows.with_columns(id=pl.when(occurrence > 1).then(pl.format("{}~{}", "id", occurrence)).otherwise("id"))


class _GenotypeCursor:
    """The allele counts of one variant at a time. Seeking costs O(events between the two variants)."""

    def __init__(self, matrix: GenotypeMatrix, row_indices: Ints, is_tested: Mask, offset: int, weights: Ints) -> None:
        """`row_indices` maps samples to rows. A row's allele count is `offset` plus its weight times its genotype."""
        self._matrices = matrix, matrix.get_missing()
        self._row_indices, self._offset, self._weights, self._index = row_indices, offset, weights, -1
        self._states = np.zeros(len(is_tested), np.int8), np.zeros(len(is_tested), np.int8)
        self._allele_counts = np.where(is_tested, np.int8(offset), np.int8(_MISSING))

    def seek_variant(self, index: int) -> Ints:
        """Return the allele counts of the variant `index`, in an array that the next call overwrites."""
        (genotypes, is_missing), direction = self._states, np.int8(1 if index > self._index else -1)
        for matrix, state in zip(self._matrices, self._states, strict=True):
            span = slice(*sorted((matrix.offsets[self._index + 1], matrix.offsets[index + 1])))
            if not len(events := matrix.events[span]):
                continue
            rows, changes = self._row_indices[np.maximum(events, ~events)], np.where(events < 0, -direction, direction)
            np.add.at(state, rows, changes if matrix.values is None else changes * matrix.values[span])
            counts = self._offset + self._weights[rows] * genotypes[rows]
            self._allele_counts[rows] = np.where(is_missing[rows], _MISSING, counts)
        self._index = index
        return self._allele_counts


def write_pgen(
    path: str, rows: pl.DataFrame, matrices: Mapping[int, GenotypeMatrix], design: SampleDesign, is_included: Mask
) -> Ints:
    """Write the variants of `build_variant_rows`, and return each one's number of copies per unit of dosage.

    `matrices` are by chromosome, and must be zero for the samples that are not included or not tested there.
    """
    row_indices, is_male = np.cumsum(is_included, dtype=np.int32) - 1, design.sex[is_included] == MALE
    scales, has_dosages = np.ones(rows.height, np.int32), "DOSAGE" in rows["type"]

    _validate_disk_space(path, rows, len(is_male))

    def create_cursor(code: str, chrom: int, model: str) -> _GenotypeCursor:
        weights = (1 + (is_male & (code in (CHROMOSOMES[X], CHROMOSOMES[Y])))).astype(np.int8)
        is_tested = design.is_tested(chrom)[is_included]
        return _GenotypeCursor(matrices[chrom], row_indices, is_tested, int(model in PER_COPY_TYPES), weights)

    try:
        writer = pgenlib.PgenWriter(os.fsencode(path), len(is_male), rows.height, False, dosage_present=has_dosages)
        variants = rows.select("code", "chrom", "type", "index").with_row_index("row").iter_rows()
        for code, group in groupby(variants, itemgetter(1)):
            cursors: dict[tuple[int, str], _GenotypeCursor] = {}
            for row, _, chrom, model, index in group:
                if (chrom, model) not in cursors:
                    cursors[chrom, model] = create_cursor(code, chrom, model)
                counts = cursors[chrom, model].seek_variant(index)
                if model == "DOSAGE" and (max_change := max(counts.max() - 1, 2 * (counts == -1).any())) > 1:
                    # Dosages are multiples of 2**-14 in [0, 2], so a power of two keeps them exact.
                    scales[row] = scale = 1 << (int(max_change) - 1).bit_length()
                    writer.append_dosages(np.where(counts == _MISSING, _MISSING, 1 + (counts - 1) / np.float32(scale)))
                else:
                    writer.append_biallelic(counts)
        writer.close()
    except RuntimeError as error:
        raise OSError(f"pgenlib reported {str(error)!r}. Check the free space and the quota of --out.") from None
    return scales


def _validate_disk_space(path: str, rows: pl.DataFrame, sample_count: int) -> None:
    """Raise if the per-copy variants cannot fit. Their non-carriers are heterozygous, which .pgen stores densely."""
    variant_count = int(rows["type"].is_in(PER_COPY_TYPES).sum())
    if (size := variant_count * sample_count / 8) > (free_size := shutil.disk_usage(path).free):
        raise InputError(
            f"{variant_count:,} variants of the mirror and dosage models need about {size / 1e9:,.1f} GB, and --out "
            f"has {free_size / 1e9:,.1f} GB free. Select fewer variants, or other --models."
        )


def write_pvar(file: BinaryIO, rows: pl.DataFrame, scales: Ints, build: Build) -> None:
    """Write the variants of `build_variant_rows`, with the result of `write_pgen`."""
    file.write(f"##reference={build.name}\n{_INFO_HEADER}".encode())
    scale = pl.when(type="DOSAGE").then(pl.format(";SCALE={}", pl.lit(pl.Series(scales)))).otherwise(pl.lit(""))
    columns = rows.select(
        pl.col("code").alias("#CHROM"),
        POS=pl.col("start") + 1,
        ID="id",
        REF=pl.lit("N"),
        ALT=pl.format("<{}>", "type"),
        INFO=pl.format("END={}{}", "end", scale),
    )
    write_rows(file, columns)


def write_rows(file: BinaryIO, rows: pl.DataFrame) -> None:
    """Write tab-separated values without quotes, and with `NA` for null."""
    file.flush()  # Polars writes to the file descriptor.
    rows.write_csv(file, separator="\t", null_value="NA", quote_style="never")
