"""Single-sample and multi-sample VCF and BCF, read through htslib. An input row is one sample at one record."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.calls.base import CallChunk, CallFormat, RawCalls
from cnvscale.formats.calls.copies import NEUTRAL, NO_GENOTYPE
from cnvscale.formats.calls.vcf_records import Array, RecordBatch, parse_header, parse_record
from cnvscale.formats.tabular import text
from cnvscale.formats.tabular.delimited import LINE
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.formats.tabular.values import FILE, UNIT
from cnvscale.options.ingest import ReadOptions
from cnvscale.store.checksums import compute_checksum

_MAX_BATCH_ROWS = 500_000
_MAX_BATCH_MISSING = 2_000_000
_MAX_BATCH_RECORDS = 50_000
_MERGE_MISSING_RATIO = 50
"""Above this ratio of missing to reference genotypes, a file is taken for a merge of single-sample files.

Such a merge can encode a non-carrier only as a missing genotype.
"""
_MISSING_IN_MERGE = "no genotype, in a merge of one-person files"  # A stored value of `intake.outcome`.
_SITE_SCHEMA = {"chrom": pl.String, "start": pl.Int64, "end": pl.Int64, "duplication": pl.Boolean, "filter": pl.String}
_BGZF_EOF_BLOCK = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def _is_vcf_file(reader: TableReader) -> bool:
    source, prefixes = reader.source, (b"##fileformat=VCF", b"BCF\x02")
    return reader.extension in (".vcf", ".bcf") or (isinstance(source, Path) and text.has_prefix(source, prefixes))


def _validate_bgzf_eof(path: Path) -> None:
    """Raise if a BGZF file lacks its end-of-file block, for which htslib only logs a warning."""
    with path.open("rb") as file:
        if file.read(14)[12:] == b"BC":
            file.seek(max(0, path.stat().st_size - len(_BGZF_EOF_BLOCK)))
            if file.read() != _BGZF_EOF_BLOCK:
                raise InputError(f"{path} is truncated: its BGZF end-of-file block is missing.")


def _open_vcf(path: Path, thread_count: int | None) -> tuple[Any, pl.Series, bool, bool]:
    """Return the open `cyvcf2.VCF`, its sample names and the two flags of `parse_header`."""
    import cyvcf2

    cyvcf2.cyvcf2.set_htslib_log_level(0)
    _validate_bgzf_eof(path)
    try:
        vcf = cyvcf2.VCF(str(path), threads=thread_count)
        # gCNV declares GT as an integer, and htslib would then ignore the field.
        if "##FORMAT=<ID=GT,Number=1,Type=Integer" in vcf.raw_header:
            vcf.remove_header("GT")
            vcf.add_to_header('##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">')
        return vcf, pl.Series(vcf.samples, dtype=pl.String), *parse_header(vcf.raw_header)
    except Exception:  # cyvcf2 raises no more specific type.
        raise InputError(f"{path} is not a VCF or BCF file, or its header is malformed or repeats a sample.") from None


def _read_batches(path: Path, thread_count: int | None = None) -> Iterator[RawCalls]:
    """Yield the file's rows in batches of bounded size. Only the first batch lists the header's samples."""
    vcf, sample_names, has_genotypes, is_padded = _open_vcf(path, thread_count)
    with closing(vcf):
        if sample_names.is_empty() or not has_genotypes:
            raise InputError(f"{path} has no genotypes (GT) or copy numbers (CN), so its carriers are unknown.")
        batch, listed_samples = RecordBatch(), dict.fromkeys(sample_names, str(path))
        joint_callset = _compute_key(sorted(listed_samples)) if len(sample_names) > 1 else None
        file_totals: Counter[str] = Counter()

        def to_raw_calls() -> RawCalls:
            # A batch of a wide file has few records, so the totals of all the records so far decide.
            file_totals.update(skipped_rows := batch.skipped_rows)
            if is_merge := file_totals[NO_GENOTYPE] > _MERGE_MISSING_RATIO * max(file_totals[NEUTRAL], 0.1):
                skipped_rows[_MISSING_IN_MERGE], batch.missing_indices = skipped_rows.pop(NO_GENOTYPE, 0), {}
            if not joint_callset and (is_merge or batch.site_record_count == len(batch.records)):
                batch.sites = []  # They would only repeat the sample's calls.
            source = _compute_key((joint_callset, batch.sites, *batch.missing_indices), *batch.missing_indices.values())
            callset = joint_callset or source
            constants = pl.lit(str(path)).alias(FILE), pl.lit("record").alias(UNIT)
            return RawCalls(
                _build_rows(batch, sample_names).with_columns(*constants, source=pl.lit(source, pl.UInt64)),
                zero_based=is_padded,
                lists_all_samples=True,
                listed_samples=listed_samples,
                skipped_rows=skipped_rows,
                chromosomes=frozenset(batch.chromosomes),
                callsets=[(callset, sample_names.to_list())] if listed_samples or not joint_callset else [],
                sites=[_build_sites(batch, callset, source, is_genotyped=not is_merge)] if batch.sites else [],
                missing_genotypes=[_build_missing_rows(batch, sample_names, source)] if batch.missing_indices else [],
            )

        for record_number, record in enumerate(_iterate_records(vcf, path), 1):
            try:
                parse_record(record, record_number, len(sample_names), is_padded, batch)
            except Exception as error:
                raise _build_record_error(path, record_number, error) from None
            is_full = batch.row_count >= _MAX_BATCH_ROWS or batch.missing_count >= _MAX_BATCH_MISSING
            if is_full or batch.site_record_count >= _MAX_BATCH_RECORDS:
                yield to_raw_calls()
                batch, listed_samples = RecordBatch(), {}
        yield to_raw_calls()


def _compute_key(values: Sequence[object], *arrays: Array) -> int:
    """Return a 64-bit digest of `values` and `arrays` that is the same in every process."""
    return int(compute_checksum(b"|".join([repr(values).encode(), *(array.tobytes() for array in arrays)]))[:16], 16)


def _iterate_records(vcf: Any, path: Path) -> Iterator[Any]:
    """Yield the records, ignoring trailing empty lines. htslib parses the first as a record and fails on the second."""
    record_count, has_empty_line = 0, False
    try:
        for record in vcf:
            if record.CHROM.strip():
                record_count += 1
                yield record
            else:
                has_empty_line = True
    except Exception as error:
        is_data_line = (bool(line.strip()) and line[0] != "#" for _, line in text.iterate_lines(path))
        if not has_empty_line or record_count != sum(is_data_line):
            raise _build_record_error(path, record_count + 1, error) from None


def _build_record_error(path: Path, record_number: int, error: Exception) -> InputError:
    problem = "it is truncated or malformed, or has a stray space or empty line."
    return InputError(f"{path}, record {record_number:,}: {error if isinstance(error, InputError) else problem}")


def _build_rows(batch: RecordBatch, sample_names: pl.Series) -> pl.DataFrame:
    """Return one row for each candidate carrier at each record of the batch."""
    if not (records := batch.records):
        return pl.DataFrame(schema={LINE: pl.Int64})
    schema = pl.Schema({LINE: pl.Int64(), "chrom": pl.String(), "start": pl.Int64(), "end": pl.Int64()})
    sites = pl.DataFrame([record.site for record in records], schema, orient="row")

    def concatenate_field(name: str) -> pl.Series:
        return pl.Series(name, np.concatenate([getattr(record, name) for record in records]), nan_to_null=True)

    return sites[np.repeat(np.arange(len(records)), [len(record.sample_indices) for record in records])].with_columns(
        *map(concatenate_field, ("genotype", "diploid_copies", "haploid_copies", "copy_number", "normal_copies")),
        *map(concatenate_field, ("probes", "quality")),
        pl.Series("filter", [value for record in records for value in record.filters], pl.String),
        sample_id=sample_names.gather(concatenate_field("sample_indices")),
    )


def _build_sites(batch: RecordBatch, callset: int, source: int, *, is_genotyped: bool) -> pl.DataFrame:
    """Return the batch's entry in `RawCalls.sites`."""
    sites = pl.DataFrame(batch.sites, _SITE_SCHEMA, orient="row").with_row_index("site")
    keys = {"callset": pl.lit(callset, pl.UInt64), "source": pl.lit(source, pl.UInt64)}
    return sites.with_columns(**keys, is_genotyped=is_genotyped)


def _build_missing_rows(batch: RecordBatch, sample_names: pl.Series, source: int) -> pl.DataFrame:
    """Return the batch's entry in `RawCalls.missing_genotypes`."""
    indices = list(batch.missing_indices.values())
    sites = np.repeat(np.fromiter(batch.missing_indices, np.uint32), list(map(len, indices)))
    rows = pl.DataFrame({"site": sites, "sample_id": sample_names.gather(np.concatenate(indices))})
    return rows.group_by("site").agg("sample_id").with_columns(source=pl.lit(source, pl.UInt64))


def _plan_chunks(reader: TableReader, options: ReadOptions) -> Iterator[CallChunk]:
    if reader.is_small:
        yield CallChunk(partial(_read_batches, reader.path), is_small=True)
    else:  # htslib reads sequentially, so the driver parses a large file and the shards only normalize it.
        yield from (CallChunk(partial(list, [raw])) for raw in _read_batches(reader.path, thread_count=1))


FORMAT = CallFormat("vcf", _is_vcf_file, _plan_chunks)
