"""A small cohort for tests of the report and exports, with names that need escaping and with small counts."""

import polars as pl

import cnvscale
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort

TRAIT = "=<i>$disease$</i>"
GENE = "@<script>go()</script>"
META_GENES = pl.DataFrame({"chrom": ["2", "10"], "start": [11_000] * 2, "end": [12_000] * 2, "symbol": ["A", "B"]})
META_CARRIERS = {
    "north": {"2": (100, 25), "10": (90, 30)},
    "south": {"2": (80, 40), "10": (70, 22)},
    "west": {"2": (60, 33), "10": (1, 0)},
}
"""The counts of case and control carriers, by cohort and chromosome."""


def create_report_cohort():
    """Return 300 cases and 300 controls, with 100 and 25 carriers on chr2, 17 and 0 on chr10, and 0 and 1 on chr3."""
    carriers = {"2": [*range(100), *range(300, 325)], "10": range(17), "3": [599]}
    calls = pl.concat(create_carrier_calls(indices, chrom) for chrom, indices in carriers.items())
    samples = create_samples(600, **{TRAIT: [1] * 300 + [0] * 300})
    prefixed_id = pl.format("Participant-{}", "sample_id").alias("sample_id")
    return ingest_cohort(calls.with_columns(prefixed_id), samples.with_columns(prefixed_id))


def create_report_results():
    """Return the annotated scan of `create_report_cohort`, in which GENE overlaps the locus on chr2."""
    genes = pl.DataFrame({"chrom": ["2"], "start": [11_000], "end": [12_000], "symbol": [GENE]})
    return cnvscale.annotate(cnvscale.scan(create_report_cohort(), trait=TRAIT, permutations=999), genes=genes)


def create_meta_inputs(name):
    """Return the calls and samples of one cohort, with 300 cases, about 300 controls and `META_CARRIERS`."""
    calls, extra_count = [], list(META_CARRIERS).index(name)  # Identical counts would be taken for the same cohort.
    for chrom, (case_count, control_count) in META_CARRIERS[name].items():
        calls.append(create_carrier_calls([*range(case_count), *range(300, 300 + control_count)], chrom))
    frames = pl.concat(calls), create_samples(600 + extra_count, disease=[1] * 300 + [0] * (300 + extra_count))
    return [rows.with_columns(sample_id=f"{name}-" + pl.col("sample_id")) for rows in frames]


def write_meta_summaries(directory, *names):
    """Write each cohort's summaries of segments, genes and recurrent CNVs to `directory / name`."""
    for name in names:
        cohort = ingest_cohort(*create_meta_inputs(name))
        for function, options in (
            (cnvscale.scan, {}),
            (cnvscale.scan, {"genes": META_GENES}),
            (cnvscale.call_recurrent, {}),
        ):
            results = function(cohort, trait="disease", permutations=0, **options)
            cnvscale.export(results, format="summary", out=directory / name)
