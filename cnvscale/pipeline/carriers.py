"""Find the carriers of regions, genes and recurrent CNVs, and describe their calls.

An *interval* has `interval` (its row index), `chrom` (an index), `start`, `end`, `type`, `name` and `exons`. The exons
of anything but a gene under `--gene-overlap exon` are its whole span.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.reference.genes import has_alias_in, normalize_gene_name
from cnvscale.formats.reference.regions import parse_region
from cnvscale.genome.builds import Build
from cnvscale.genome.chromosomes import CHROMOSOMES
from cnvscale.genome.intervals import CHROM_AS_INDEX, CHROM_AS_NAME, IS_DUPLICATION, TYPE, count_covered_bases
from cnvscale.genome.overlaps import find_overlaps
from cnvscale.methods.recurrent.carriers import find_builtin_carriers
from cnvscale.methods.recurrent.definitions import find_builtin_definitions, is_builtin_name, tabulate_definitions
from cnvscale.options.carriers import ListCarriersOptions
from cnvscale.options.models import MODEL_TYPES
from cnvscale.pipeline.cohort import Cohort
from cnvscale.pipeline.models import build_model_variants
from cnvscale.pipeline.variants import build_variant_sets
from cnvscale.runtime.shards import InlineRuntime
from cnvscale.tables import CALLS

WHOLE_SPAN = pl.concat_list(pl.struct("start", "end")).alias("exons")
_PAIR = ["interval", "sample_index"]
_PAIR_SCHEMA = pl.Schema({"interval": pl.UInt32, "sample_index": pl.Int32})
_SPAN = ["chrom", "start", "end"]


def resolve_region(text: str, build: Build, genes: pl.DataFrame | None) -> pl.DataFrame:
    """Return the rows of a region string, a gene or a recurrent CNV, with a `type` only for the last."""
    if (region := parse_region(text, build)) is not None:
        return region.with_columns(WHOLE_SPAN)
    alias = pl.select(normalize_gene_name(pl.lit(text)).implode()).to_series()
    if genes is not None and (matches := genes.filter(has_alias_in(alias))).height:
        return matches.select(*_SPAN, "name", "exons" if "exons" in genes else WHOLE_SPAN, type=pl.lit(None, pl.String))
    try:
        definitions = tabulate_definitions(find_builtin_definitions(text, build))
    except InputError as error:
        if is_builtin_name(text):
            raise
        gene = "a gene, which needs --genes" if genes is None else "a gene of --genes"
        raise InputError(
            f"--region must be coordinates such as chr1:1-5000, {gene}, or a recurrent CNV. {error}"
        ) from None
    definitions = definitions.cast({"start": pl.Int64, "end": pl.Int64})
    return definitions.select(*_SPAN, "type", WHOLE_SPAN, name="cnv", is_recurrent=True)


def resolve_intervals(options: ListCarriersOptions, build: Build, genes: pl.DataFrame | None) -> pl.DataFrame:
    """Return the intervals of `--region`, one for each type, with `is_recurrent`."""
    frames = []
    for text in options.region:
        rows = resolve_region(text, build, genes)
        if "is_recurrent" not in rows:
            types = pl.lit([options.type] if options.type else ["DEL", "DUP"])
            frames.append(rows.with_columns(type=types, is_recurrent=False).explode("type"))
            continue
        options.reject_options(["min_overlap"], "a region or gene", f"give coordinates: {text!r} has its own rule")
        if options.type == "HOMDEL":
            raise InputError(
                f"--type homozygous needs coordinates or a gene, because the rule of {text!r} does not count copies. "
                "Pass those as --region, or remove --type and filter the column copy_number."
            )
        if (rows := rows.filter(type=options.type) if options.type in ("DEL", "DUP") else rows).is_empty():
            raise InputError(f"--type {options.type} contradicts the recurrent CNV {text!r}. Remove --type.")
        frames.append(rows)
    intervals = pl.concat(frames, how="diagonal_relaxed").unique([*_SPAN, "type", "name"], maintain_order=True)
    return intervals.with_row_index("interval")


def find_interval_carriers(cohort: Cohort, intervals: pl.DataFrame, min_fraction: float) -> pl.DataFrame:
    """Return `interval` and `sample_index` of each sample whose genotype in a scan of `intervals` is not 0."""
    calls, missing_runs = (_select_overlapping(rows, intervals) for rows in (cohort.calls, cohort.missing_runs))
    cohort, runtime = replace(cohort, calls=calls, missing_runs=missing_runs), InlineRuntime()
    types = [name for name in MODEL_TYPES.values() if name in intervals["type"]]
    columns = intervals.select("interval", *_SPAN, "exons", model="type")
    frames, segments = [pl.DataFrame(schema=_PAIR_SCHEMA)], build_variant_sets(cohort, runtime)
    for variants in build_model_variants(cohort, segments, runtime, types, columns, min_fraction):
        sample_indices, variant_indices = variants.matrix.get_runs().expand_pairs()
        rows = variants.table[variant_indices].with_columns(sample_index=sample_indices)
        frames.append(rows.filter(pl.col("type").cast(pl.String) == pl.col("model")).select(_PAIR).cast(_PAIR_SCHEMA))
    return pl.concat(frames)


def find_recurrent_carriers(cohort: Cohort, intervals: pl.DataFrame) -> pl.DataFrame:
    """Return `interval` and `sample_index` of the carriers of built-in CNVs, under the rules of `call-recurrent`."""
    if intervals.is_empty():
        return pl.DataFrame(schema=_PAIR_SCHEMA)
    build = cohort.snapshot.build
    definitions = [cnv for name in intervals["name"] for cnv in find_builtin_definitions(name, build)]
    carriers = find_builtin_carriers(cohort.calls, definitions, build)
    return carriers.join(intervals, left_on="cnv", right_on="name").select(_PAIR).cast(_PAIR_SCHEMA)


def _select_overlapping(rows: pl.DataFrame, intervals: pl.DataFrame) -> pl.DataFrame:
    rows = rows.filter(pl.col("chrom").is_in(intervals["chrom"].implode()))
    return rows[np.unique(find_overlaps(rows, intervals.select(_SPAN))[0])]


def describe_carriers(cohort: Cohort, intervals: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each of the `pairs` whose sample is tested on that chromosome, in ID order for each interval.

    The row has the span of the sample's calls that overlap the interval. Further columns of `pairs` pass through.
    """
    pairs = pairs.join(intervals.select("interval", "chrom"), "interval").sort(_PAIR)
    pairs = pairs.filter(cohort.design.is_tested(pairs["chrom"].to_numpy(), pairs["sample_index"].to_numpy()))
    pairs = pairs.with_columns(cohort.samples["sample_id"][pairs["sample_index"]]).with_row_index("carrier")
    calls = _match_calls(_select_overlapping(cohort.calls, intervals), intervals, pairs, "sample_index")
    spans = calls.group_by("carrier").agg(
        pl.min("start"),
        pl.max("end"),
        type=pl.col("type").unique().sort().str.join(","),
        call_count=pl.len().cast(pl.Int64),
    )
    # With each carrier as a chromosome of its own, one call measures the coverage of all.
    targets = pairs.join(intervals, "interval").select("exons", chrom="carrier").explode("exons").unnest("exons")
    covered_bases = count_covered_bases(targets, calls.with_columns(chrom="carrier"))
    coverage = targets.with_columns(bases=covered_bases).group_by(carrier="chrom")
    overlaps = coverage.agg(overlap=pl.sum("bases") / (pl.col("end") - pl.col("start")).sum())
    for details in (spans, overlaps, _read_copy_numbers(cohort, intervals, pairs, calls)):
        pairs = pairs.join(details, "carrier", "left", maintain_order="left")
    return pairs.drop("carrier", "sample_index").with_columns(CHROM_AS_NAME)


def _match_calls(calls: pl.DataFrame, intervals: pl.DataFrame, pairs: pl.DataFrame, sample_key: str) -> pl.DataFrame:
    """Return, with their `carrier`, the calls that overlap that carrier's interval and have a type that it counts."""
    call_rows, interval_rows = find_overlaps(calls, intervals)
    matches = calls[call_rows].hstack(intervals[interval_rows].select("interval", model="type"))
    matches = matches.with_columns(TYPE, pl.col("start", "end").cast(pl.Int64))
    opposite_type = pl.col("model").replace_strict({"DEL": "DUP", "HOMDEL": "DUP", "DUP": "DEL"}, default="")
    carriers = pairs.select("carrier", "interval", sample_key)
    return matches.filter(pl.col("type") != opposite_type).join(carriers, ["interval", sample_key])


def _read_copy_numbers(
    cohort: Cohort, intervals: pl.DataFrame, pairs: pl.DataFrame, calls: pl.DataFrame
) -> pl.DataFrame:
    """Return each carrier's most extreme copy number in its interval, from the stored fragments of its `calls`."""
    stored = cohort.snapshot.lazy(CALLS.name).filter(
        pl.col("chrom").is_in([CHROMOSOMES[chrom] for chrom in intervals["chrom"].unique()]),
        pl.col("sample_id").is_in(pairs["sample_id"].implode()),
    )
    columns = "sample_id", CHROM_AS_INDEX, "start", "end", IS_DUPLICATION, "copy_number"
    fragments = _match_calls(stored.select(columns).collect(), intervals, pairs, "sample_id")
    fragments = fragments.join(calls, ["carrier", "type"]).filter(
        pl.col("start") >= pl.col("start_right"), pl.col("end") <= pl.col("end_right")
    )
    deleted, duplicated = (pl.col("copy_number").filter(type=name) for name in ("DEL", "DUP"))
    return fragments.group_by("carrier").agg(copy_number=pl.coalesce(deleted.min(), duplicated.max()))
