"""Extract each sample's genotype, copy number and quality from one VCF record."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnvscale.errors import InputError
from cnvscale.formats.calls.copies import NEUTRAL, NO_GENOTYPE, NOT_A_CNV
from cnvscale.genome.chromosomes import X, get_chromosome_index

type Array = NDArray[Any]

_MULTIALLELIC_CNV, _NOT_CNV = np.nan, np.inf
"""Sentinels for an allele's copy number change: it differs by sample, or the allele is not a CNV."""
_MISSING_ALLELE, _NO_ALLELE = -1, -2
"""The allele indices of a `.` and of the padding after a shorter genotype than the record's longest."""
_PASSING_FILTERS = {"PASS", ".", "MULTIALLELIC", "BOTHSIDES_SUPPORT", "HIGH_SR_BACKGROUND", "PESR_GT_OVERDISPERSION"}
"""GATK-SV also uses FILTER for annotations that do not fail a record."""
_GCNV_SOURCE = re.compile("##source=(PostprocessGermlineCNVCalls|JointCNVSegmentation)")


def parse_header(header: str) -> tuple[bool, bool]:
    """Return whether a file may have genotypes or copy numbers, and whether its POS is the base before the CNV.

    Only GATK's gCNV writes the CNV's first base instead of that padding base.
    """
    fields = set(re.findall(r"##FORMAT=<ID=(\w+)", header))
    is_gcnv = fields & {"QSS", "CNLP"} or _GCNV_SOURCE.search(header)
    is_gatk_sv = "##INFO=<ID=ALGORITHMS," in header
    return not fields or bool(fields & {"GT", "CN", "RD_CN"}), is_gatk_sv or not is_gcnv


@dataclass(frozen=True)
class CandidateCarriers:
    """The samples that may carry a CNV at one record. Arrays have one entry per sample, with NaN if it is missing."""

    site: tuple[int, str, int, int]
    """The record number, CHROM, POS and END."""
    sample_indices: Array
    genotype: Array
    """The copy number change that GT encodes."""
    diploid_copies: Array
    """The copy number that GT gives if the sample's ploidy is 2."""
    haploid_copies: Array
    """The same if its ploidy is 1."""
    copy_number: Array
    normal_copies: Array
    probes: Array
    quality: Array
    filters: list[str | None]


@dataclass
class RecordBatch:
    """The sites, candidate carriers and missing genotypes of consecutive records, and counts of the other samples."""

    records: list[CandidateCarriers] = field(default_factory=list)
    row_count: int = 0
    """The number of candidate carriers in `records`."""
    chromosomes: set[str] = field(default_factory=set)
    skipped_rows: Counter[str] = field(default_factory=Counter)
    sites: list[tuple[str, int, int, bool, str | None]] = field(default_factory=list)
    """CHROM, POS, END, whether the type is a duplication, and the failed filters, for each type of each CNV record."""
    site_record_count: int = 0
    """The number of records in `sites`."""
    missing_indices: dict[int, Array] = field(default_factory=dict)
    """By index in `sites`, the indices of the samples with neither a genotype nor a copy number."""
    missing_count: int = 0
    """The total length of `missing_indices`."""


@lru_cache(maxsize=1024)
def _parse_symbolic_allele(allele: str, svtype: str | None) -> float:
    allele_type = allele.strip("<>").upper().split(":")[0]
    if match := re.fullmatch(r"CN=?(\d+)", allele_type):
        return int(match[1]) - 1  # <CNn> counts the copies on one haplotype, and the reference haplotype has one.
    if allele_type == "CNV" and svtype in ("DEL", "DUP"):
        allele_type = svtype
    return {"DEL": -1, "DUP": 1, "CNV": _MULTIALLELIC_CNV}.get(allele_type, _NOT_CNV)


def _parse_allele(allele: str, reference: str, svtype: str | None) -> float:
    """Return the copy number change of an ALT allele, or a sentinel."""
    if allele.startswith("<"):
        return _parse_symbolic_allele(allele, svtype)
    if allele.isalpha() and len(allele) < len(reference) and svtype in (None, "DEL", "CNV"):
        return -1
    return 1 if svtype == "DUP" and allele.isalpha() else _NOT_CNV


def _read_format_field(record: Any, names: tuple[str, ...], sample_indices: Array) -> Array:
    """Return each sample's first non-missing value among the FORMAT fields in `names`, or NaN."""
    values = np.full(len(sample_indices), np.nan)
    present_names = record.FORMAT
    for name in (name for name in reversed(names) if name in present_names):
        column = record.format(name)
        if column.dtype.kind in "US":  # htslib returns text for a field that the header does not declare.
            column = np.array([[np.nan if value in (".", "") else float(value)] for value in column.astype(str)])
        selected = column[sample_indices, 0]
        np.copyto(values, selected, where=selected >= 0)
    return values


def _get_end(record: Any, is_padded: bool) -> int:
    """Return the CNV's last base, from END, the length of REF or SVLEN, in that order of precedence."""
    if (end := record.INFO.get("END")) is not None:
        return int(end)
    if len(record.REF) > 1:
        return record.POS + len(record.REF) - 1
    svlen = record.INFO.get("SVLEN")
    lengths = [abs(int(length)) for length in (svlen if isinstance(svlen, tuple) else [svlen]) if length is not None]
    if not lengths:
        raise InputError("the CNV has neither END nor SVLEN.")
    return record.POS + lengths[0] - (not is_padded)


@lru_cache(maxsize=1024)
def _join_failed_filters(*filters: str | None) -> str | None:
    names = (name for value in filters if value for name in value.split(";"))
    return ";".join(dict.fromkeys(name for name in names if name not in _PASSING_FILTERS)) or None


@lru_cache(maxsize=256)
def _tabulate_copy_numbers(*allele_changes: float) -> Array:
    """Return the copy number of each pair of allele indices, for a diploid and a haploid sample, or NaN if unknown."""
    copies = np.array([1.0, *(1 if change == _NOT_CNV else 1 + change for change in allele_changes), np.nan, np.nan])
    first, second = np.meshgrid(copies, copies, indexing="ij")
    # Callers write a haploid carrier as 1, 0/1 or 1/1.
    haploid = np.select([(first == second) | (second == 1), first == 1], [first, second], np.nan)
    haploid[:, _NO_ALLELE] = copies
    return np.stack([first + second, haploid])


def _get_copy_numbers(alleles: Array, allele_changes: list[float]) -> Array:
    """Return the rows `diploid_copies` and `haploid_copies` for `alleles`, which has a row for each sample."""
    second = alleles[:, 1] if alleles.shape[1] > 1 else _NO_ALLELE
    if alleles.shape[1] > 2:
        second = np.where(alleles[:, 2] == _NO_ALLELE, second, _MISSING_ALLELE)
    return _tabulate_copy_numbers(*allele_changes)[:, alleles[:, 0], second]


def _read_genotypes(record: Any, allele_changes: list[float], sample_count: int) -> tuple[Array, Array, Array]:
    """Return the indices of the non-reference samples, their copy number changes (NaN if uncalled) and alleles."""
    if "GT" not in record.FORMAT or any(np.isnan(allele_changes)):
        return np.arange(sample_count), np.full(sample_count, np.nan), np.full((sample_count, 1), _MISSING_ALLELE)
    alleles = record.genotype.array()[:, :-1]
    sample_indices = np.flatnonzero(alleles[:, 0] | alleles[:, -1] if alleles.shape[1] <= 2 else alleles.any(axis=1))
    alleles = alleles[sample_indices]
    if alleles.max(initial=0) > len(allele_changes):
        raise InputError("a genotype names an allele that the record does not have.")
    lookup = np.array([0.0, *(0 if change == _NOT_CNV else change for change in allele_changes), 0, 0])
    changes = lookup[alleles].sum(axis=1)
    changes[alleles.max(axis=1, initial=-1) < 0] = np.nan
    return sample_indices, changes, alleles


def parse_record(record: Any, record_number: int, sample_count: int, is_padded: bool, batch: RecordBatch) -> None:
    """Add a `cyvcf2.Variant` to `batch`. A called genotype determines carrier status, and otherwise the copy number."""
    batch.chromosomes.add(chrom := record.CHROM)
    svtype = record.INFO.get("SVTYPE")
    allele_changes = [_parse_allele(allele, record.REF, svtype) for allele in record.ALT]
    if all(change == _NOT_CNV for change in allele_changes):
        batch.skipped_rows[NOT_A_CNV if allele_changes else NEUTRAL] += sample_count
        return
    if not record.FORMAT:
        raise InputError("it has no samples, and may be truncated.")
    indices, genotypes, alleles = _read_genotypes(record, allele_changes, sample_count)
    is_called = ~np.isnan(genotypes)
    # GATK-SV's read-depth estimate RD_CN is noisier than its genotype, so it is used only for uncalled samples.
    copy_numbers = _read_format_field(record, ("CN",), indices)
    if not is_called.all():
        copy_numbers[~is_called] = _read_format_field(record, ("CN", "RD_CN"), indices[~is_called])
    expected = _read_format_field(record, ("ECN",), indices)
    is_autosomal = (get_chromosome_index(chrom) or 0) < X
    is_missing = ~is_called & np.isnan(copy_numbers)
    is_abnormal = copy_numbers != np.where(np.isnan(expected) & is_autosomal, 2, expected)
    is_candidate = ~is_missing & np.where(is_called, genotypes != 0, is_abnormal)
    indices, missing_indices = indices[is_candidate], indices[is_missing]
    batch.skipped_rows[NO_GENOTYPE] += len(missing_indices)
    batch.skipped_rows[NEUTRAL] += sample_count - len(missing_indices) - len(indices)
    if not len(missing_indices) and not len(indices):
        with suppress(InputError, TypeError, ValueError):  # No stored row depends on this record's END.
            _add_sites(record, _get_end(record, is_padded), allele_changes, missing_indices, batch)
        return

    site = record_number, chrom, record.POS, _get_end(record, is_padded)
    _add_sites(record, site[-1], allele_changes, missing_indices, batch)
    if len(indices):
        diploid, haploid = _get_copy_numbers(alleles[is_candidate], allele_changes)
        copy_fields = genotypes[is_candidate], diploid, haploid, copy_numbers[is_candidate], expected[is_candidate]
        batch.records.append(CandidateCarriers(site, indices, *copy_fields, *_read_qc_fields(record, indices)))
        batch.row_count += len(indices)


def _add_sites(record: Any, end: int, allele_changes: list[float], missing_indices: Array, batch: RecordBatch) -> None:
    """Add a site to `batch` for each CNV type that the record can call."""
    batch.site_record_count += 1
    for is_gain in (False, True):
        # The comparisons are negated so that the NaN of a multi-allelic CNV selects both types.
        if any(change != _NOT_CNV and not (change <= 0 if is_gain else change >= 0) for change in allele_changes):
            if len(missing_indices):
                batch.missing_indices[len(batch.sites)] = missing_indices
                batch.missing_count += len(missing_indices)
            batch.sites.append((record.CHROM, record.POS, end, is_gain, _join_failed_filters(record.FILTER)))


def _read_qc_fields(record: Any, sample_indices: Array) -> tuple[Array, Array, list[str | None]]:
    """Return each sample's probe count, quality and failed filters."""
    quality = _read_format_field(record, ("QS", "CNQ", "GQ"), sample_indices)
    if record.QUAL is not None:
        quality[np.isnan(quality)] = record.QUAL
    if "FT" in record.FORMAT:
        sample_filters = record.format("FT")[sample_indices].astype(str).tolist()
        filters = [_join_failed_filters(record.FILTER, value) for value in sample_filters]
    else:
        filters = [_join_failed_filters(record.FILTER)] * len(sample_indices)
    return _read_format_field(record, ("NP", "BC"), sample_indices), quality, filters
