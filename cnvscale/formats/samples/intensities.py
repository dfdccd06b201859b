"""Read SNP-array intensities: Illumina's FinalReport or any table in long format, and PennCNV's signal files.

Files are streamed. For each sample, only one chromosome's probes are kept, with a histogram of the other autosomes and
a subset of their probes.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cnvscale import limits
from cnvscale.errors import InputError
from cnvscale.formats.samples.identifiers import ID_COLUMNS, SampleIndex, derive_ids_from_paths, extract_ids
from cnvscale.formats.tabular.reader import Layout, TableReader
from cnvscale.formats.tabular.values import parse_number_column, parse_numbers, reject_rows, to_text
from cnvscale.genome.chromosomes import CHROMOSOMES, X, get_chromosome_index
from cnvscale.options.ingest import TextOptions
from cnvscale.store.files.sources import Source

_PROBE_ROLES = {
    "probe": ("snpname", "probe", "name", "rsid", "probeid", "snp"),
    "chrom": ("chr", "chrom", "chromosome"),
    "position": ("position", "mapinfo", "pos"),
}
_ROLES = _PROBE_ROLES | {"sample_id": ID_COLUMNS}
_CHANNELS = {"lrr-baf": (("logrratio", "lrr"), ("ballelefreq", "ballelefrequency", "baf")), "x-y": (("x",), ("y",))}
_CHANNEL_LABELS = {"lrr-baf": "Log R Ratio and B Allele Freq", "x-y": "X and Y"}
_WIDE_COLUMN_NAME = re.compile(r"(?i)(.+)\.(log.?r.?ratio|b.?allele.?freq|x|y)")
_BIN_COUNT, _MIN_LOG2, _BIN_WIDTH = 4000, -4.0, 0.005
"""The histogram of log2 intensities, whose range also covers raw intensities."""
_MAX_REFERENCE_COUNT = 4096
_POSITION_HASH = pl.col("position").cast(pl.UInt64, strict=False) % 2**32 * 2_654_435_761 % 2**32


@dataclass(frozen=True)
class Intensities:
    """Two channels of intensities on one chromosome, with samples sorted by ID."""

    samples: pl.Series
    channels: str
    probes: pl.DataFrame
    """`probe` and `position` of the chromosome's probes, sorted by position."""
    values: NDArray[np.float32]
    """Shape (samples, 2, probes), with NaN where missing."""
    baseline: NDArray[np.float64]
    """Each sample's median log2 intensity on the other autosomes, or NaN."""
    baseline_counts: NDArray[np.int64]
    """The number of values of which each baseline is the median."""
    other_probes: pl.Series
    """The names of the probes on the other autosomes."""
    reference_probes: pl.DataFrame
    """`probe` and `position` of a pseudorandom subset of `other_probes`, sorted by position."""
    reference_values: NDArray[np.float32]
    """Shape (samples, 2, reference probes), with NaN where missing."""


def read_manifest(reader: TableReader) -> pl.DataFrame:
    """Read `probe`, `chrom` and `position` from an Illumina manifest, a PFB file or a similar table."""
    problem = "needs columns for each probe's Name, Chr and Position."
    return _parse_probes(reader.read_columns(*reader.require_roles(_PROBE_ROLES, _PROBE_ROLES, problem)))


def _parse_probes(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the distinct probes. Those with no genomic position, such as controls, are dropped."""
    names = to_text(rows["chrom"])
    indices = {name: get_chromosome_index(name) for name in names.drop_nulls().unique()}
    chrom = names.replace_strict(indices, default=None, return_dtype=pl.Int8).cast(pl.Int8)
    position = parse_numbers(rows["position"], integer=True).cast(pl.Int64, strict=False)
    probes = pl.DataFrame([to_text(rows["probe"]), chrom, position])
    return probes.drop_nulls().unique("probe", keep="first", maintain_order=True)


def _find_channel_columns(layout: Layout, channels: str) -> dict[str, tuple[int, int]]:
    """Map each sample that the header names to its two channels' column indices. In long format, the key is ""."""
    first, second = (layout.find_column(aliases) for aliases in _CHANNELS[channels])
    if first is not None and second is not None:
        return {"": (first, second)}
    suffixes: dict[str, list[str]] = defaultdict(lambda: [""] * len(layout.names))
    for index, match in enumerate(map(_WIDE_COLUMN_NAME.fullmatch, layout.names)):
        if match:
            suffixes[match[1]][index] = match[2]
    matches = {sample: _find_channel_columns(Layout(tuple(names)), channels) for sample, names in suffixes.items()}
    return {sample: columns[""] for sample, columns in matches.items() if columns}


def _detect_layout(reader: TableReader, channels: str | None, requested: dict[str, str]) -> tuple[Layout, str]:
    """Return the layout, and `channels` or else the first kind of channels that the header has."""
    layout = reader.find_header(lambda row: "probe" in row.resolve_roles(_ROLES, requested) and len(row.names) > 2)
    candidates = [channels] if channels else list(_CHANNELS)
    for candidate in candidates:
        if layout and _find_channel_columns(layout, candidate):
            return layout, candidate
    labels = ", or ".join(_CHANNEL_LABELS[candidate] for candidate in candidates)
    raise reader.build_header_error(f"needs a column of probes, such as SNP Name, and columns for {labels}.", requested)


def _iterate_long_chunks(
    reader: TableReader, layout: Layout, channels: str, requested: dict[str, str]
) -> Iterator[pl.DataFrame]:
    """Yield frames of `sample_id`, `probe`, `first` and `second`, with `chrom` and `position` if the file has them."""
    columns_by_sample, roles = _find_channel_columns(layout, channels), layout.resolve_roles(_ROLES, requested)
    channel_columns = {layout.names[index]: index for pair in columns_by_sample.values() for index in pair}
    file_id = derive_ids_from_paths(pl.Series([reader.label]))[0]
    for rows in reader.iterate_chunks(layout, roles | channel_columns):
        for sample, pair in columns_by_sample.items():
            first, second = (parse_number_column(rows, layout.names[index]).cast(pl.Float32) for index in pair)
            has_id_column = "sample_id" in roles and not sample
            ids = to_text(rows["sample_id"]) if has_id_column else pl.repeat(sample or file_id, rows.height, eager=True)
            reject_rows(rows, ids.is_null() | rows["probe"].is_null(), "the row has no sample ID or no probe.")
            yield rows.select(roles.keys() - {"sample_id"}).with_columns(sample_id=ids, first=first, second=second)


class _IntensityAccumulator:
    def __init__(self, chrom: int, manifest: pl.DataFrame | None) -> None:
        self.chrom, self.has_manifest, self.value_count = chrom, manifest is not None, 0
        schema = {"probe": pl.String(), "chrom": pl.Int8(), "position": pl.Int64()}
        self.chunks: dict[str, list[tuple[NDArray[np.int32], NDArray[np.float32]]]] = defaultdict(list)
        self.histograms: dict[str, NDArray[np.int64]] = defaultdict(lambda: np.zeros(_BIN_COUNT, np.int64))
        self.is_other_autosome = (pl.col("chrom") < X) & (pl.col("chrom") != chrom)
        self._set_probes(pl.DataFrame(schema=schema) if manifest is None else manifest)

    def _set_probes(self, probes: pl.DataFrame) -> None:
        """Index `probes`, and select as reference those on other autosomes whose positions have the smallest hashes.

        More probes can only remove one from the selection, so the values of the final selection are all retained.
        """
        self.probes, self.probe_index = probes, SampleIndex.from_ids(probes["probe"])
        candidates = probes.with_row_index().filter(self.is_other_autosome).drop_nulls("position")
        self.reference_probes = candidates.bottom_k(_MAX_REFERENCE_COUNT, by=[_POSITION_HASH, "probe"])
        self.is_retained = (probes["chrom"] == self.chrom).scatter(self.reference_probes["index"].sort(), True)

    def add_rows(self, rows: pl.DataFrame, channels: str, file: str) -> None:
        """Accumulate one chunk in long format. Without a manifest, new probes are added as they occur."""
        probe = self.probe_index.get_indices(to_text(rows["probe"]))
        if not self.has_manifest and probe.has_nulls():
            if "chrom" not in rows or "position" not in rows:
                raise InputError(f"{file} has no Chr and Position columns. Pass a manifest or a PFB file as --probes.")
            if (new_probes := _parse_probes(rows.filter(probe.is_null()))).height:
                self._set_probes(pl.concat([self.probes, new_probes]))
                probe = self.probe_index.get_indices(to_text(rows["probe"]))
        log2 = pl.col("first") if channels == "lrr-baf" else (pl.col("first") + pl.col("second")).log(2)
        bins = ((log2 - _MIN_LOG2) / _BIN_WIDTH).clip(0, _BIN_COUNT - 1).cast(pl.Int32, strict=False)
        chrom, is_retained = self.probes["chrom"].gather(probe), self.is_retained.gather(probe)
        self.value_count += int((chrom == self.chrom).sum())
        rows = rows.select("sample_id", "first", "second", probe=probe, chrom=chrom, bin=bins, is_retained=is_retained)
        for (sample,), sample_rows in rows.partition_by("sample_id", as_dict=True).items():
            retained = sample_rows.filter("is_retained")
            self.chunks[sample].append((retained["probe"].to_numpy(), retained.select("first", "second").to_numpy()))
            other_bins = sample_rows.filter(self.is_other_autosome)["bin"].drop_nulls()
            self.histograms[sample] += np.bincount(other_bins.to_numpy(), minlength=_BIN_COUNT)
        if self.value_count > limits.MAX_MATRIX_SIZE:
            raise InputError(f"--intensities exceeds the limit of {limits.MAX_MATRIX_SIZE:,} values on one chromosome.")

    def build_intensities(self, channels: str, id_pattern: str | None) -> Intensities:
        """Return the accumulated values as a dense array."""
        probes = self.probes.with_row_index().filter(chrom=self.chrom).sort("position", "probe")
        reference_probes = self.reference_probes.sort("position", "probe")
        indices = pl.concat([probes["index"], reference_probes["index"]]).to_numpy()
        columns = np.full(self.probes.height, -1)  # The last column receives the probes that left the selection.
        columns[indices] = np.arange(len(indices))
        values = np.full((len(self.chunks), 2, len(indices) + 1), np.nan, np.float32)
        for row, (sample, chunks) in enumerate(self.chunks.items()):
            probe, pairs = map(np.concatenate, zip(*chunks, strict=True))
            if np.bincount(columns[probe] + 1)[1 : probes.height + 1].max(initial=0) > 1:
                raise InputError(f"The sample {sample!r} has a probe twice. Give repeated scans different IDs.")
            values[row][:, columns[probe]] = np.where(np.isfinite(pairs), pairs, np.nan).T
        samples = extract_ids(pl.Series(list(self.chunks), dtype=pl.String), id_pattern)
        if len(duplicates := samples.filter(samples.is_duplicated())):
            raise InputError(f"--id-pattern gives two samples the ID {duplicates[0]!r}.")
        baseline = np.array([_interpolate_median(histogram) for histogram in self.histograms.values()])
        other_probes = self.probes.filter(self.is_other_autosome)["probe"]
        order = samples.arg_sort().to_numpy()
        return Intensities(
            samples.gather(order),
            channels,
            probes.select("probe", "position"),
            values[order, :, : probes.height],
            baseline[order],
            np.array([histogram.sum() for histogram in self.histograms.values()])[order],
            other_probes,
            reference_probes.select("probe", "position"),
            values[order, :, probes.height : -1],
        )


def _interpolate_median(histogram: NDArray[np.int64]) -> float:
    if not (total := histogram.sum()):
        return np.nan
    cumulative = np.cumsum(histogram)
    index = np.searchsorted(cumulative, total / 2)
    return _MIN_LOG2 + _BIN_WIDTH * (index + 1 - (cumulative[index] - total / 2) / histogram[index])


def read_intensities(
    sources: Sequence[Source], chrom: int, manifest: pl.DataFrame | None, channels: str | None, options: TextOptions
) -> Intensities:
    """Read the intensities on chromosome index `chrom`.

    Probes that are not in `manifest`, if there is one, are ignored. Without `channels`, LRR and BAF are preferred
    to X and Y.
    """
    accumulator = _IntensityAccumulator(chrom, manifest)
    for reader in (TableReader(source, options.encoding) for source in sources):
        layout, channels = _detect_layout(reader, channels, options.columns)
        for rows in _iterate_long_chunks(reader, layout, channels, options.columns):
            accumulator.add_rows(rows, channels, reader.label)
    if not accumulator.chunks:
        raise InputError("The files of --intensities have no rows.")
    if not (accumulator.probes["chrom"] == chrom).any():
        raise InputError(f"There is no probe on chromosome {CHROMOSOMES[chrom]}.")
    return accumulator.build_intensities(channels or "", options.id_pattern)
