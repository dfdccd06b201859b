"""Precision, recall and width on planted regions, compared with PLINK 1.07 and settings in the style of other tools."""

import os
import time
from collections import defaultdict

import numpy as np
import polars as pl

import cnvscale
from tests.benchmarks.harness import print_table, reset_scratch_directory
from tests.support import cohorts, plink
from tests.support.scoring import match_causal_regions, select_near_causal_regions
from tests.support.writers import write_fam

FIRST_SEED = int(os.environ.get("CNVSCALE_FIRST_SEED", "5000"))
BASE_SETTINGS = {"people": 40_000, "cores": 20, "batches": 3, "artefacts": 10}
SCENARIOS = {
    "40,000 people, 20 cores, batch artefacts": (BASE_SETTINGS, 20),
    "Weak signals (odds ratio 2.5)": (BASE_SETTINGS | {"odds_ratio": 2.5}, 5),
    "Close pairs (150 kb apart)": (BASE_SETTINGS | {"pair_gap": 150_000}, 5),
    "The PeakCNV paper's shape": (
        {"people": 1500, "calls_per_person": 17, "cores": 20, "protective_cores": 20, "core_carriers": 120},
        5,
    ),
}
PLINK_SEED_COUNT = 2


def merge_intervals(rows):
    rows = rows.sort("chrom", "type", "start")
    starts_region = (pl.col("start") > pl.col("end").cum_max().shift().over("chrom", "type")).fill_null(True)
    return rows.group_by("chrom", "type", region=starts_region.cum_sum(), maintain_order=True).agg(
        pl.min("start"), pl.max("end")
    )


def scan_unstratified(cohort, **options):
    return cnvscale.scan(cohort, trait="disease", strata="none", permutations=0, **options)


def run_cnvruler_style(cohort):
    """Merge overlapping calls, trim each union where under a tenth of its calls lie, and run logistic regression."""
    unions = merge_intervals(cohort.calls)
    calls = cohort.calls.sort("start").join_asof(
        unions.sort("start"), on="start", by=["chrom", "type"], check_sortedness=False
    )
    segments = scan_unstratified(cohort).segments.sort("start")
    segments = segments.join_asof(unions.sort("start"), on="start", by=["chrom", "type"], check_sortedness=False)
    dense = segments.join(calls.group_by("region").len(), "region").filter(pl.col("carriers") >= 0.1 * pl.col("len"))
    regions = merge_intervals(dense).select("chrom", "start", "end", "type")
    return scan_unstratified(cohort, regions=regions, covariates="sex").regions.filter(pl.col("p") < 0.05)


def run_plink_emp2(cohort):
    prefix, significant_markers = reset_scratch_directory() / "plink", []
    prefix.parent.mkdir(parents=True)
    plink.write_cnv_fileset("plink1", cohort.calls.with_columns(pl.col("start") + 1), prefix)
    write_fam(cohort.samples, "disease", prefix.with_suffix(".fam"))
    for cnv_type in ("DEL", "DUP"):
        plink.run_plink("plink1", "--cfile", prefix, f"--cnv-{cnv_type.lower()}", "--mperm", 1000, "--out", prefix)
        markers = plink.read_report(prefix.with_suffix(".cnv.summary.mperm")).select(
            chrom=pl.col("CHR").replace({"23": "X", "24": "Y"}),
            type=pl.lit(cnv_type),
            start=pl.col("SNP").str.split("-").list.last().cast(int) - 1,
            significant=pl.col("EMP2").cast(float) < 0.05,
        )
        significant_markers.append(
            markers.with_columns(end=pl.col("start").shift(-1).over("chrom")).filter("significant")
        )
    return merge_intervals(pl.concat(significant_markers).drop_nulls())


METHODS = {
    # Only causal regions are scored, so a planted protective locus would count as a false report.
    "`loci`": lambda cohort: cnvscale.scan(cohort, trait="disease").loci.filter(pl.col("beta") > 0),
    "`peaks`": lambda cohort: cnvscale.peaks(cohort, trait="disease").peaks,
    "PeakCNV, the paper's settings": lambda cohort: (
        cnvscale.peaks(
            cohort, trait="disease", uncorrected=True, least_shared=0, flank_share=1, strata="none", permutations=0
        ).peaks
    ),
    "PLINK 1.07, EMP2 < 0.05": run_plink_emp2,
    "SNATCNV-style": lambda cohort: merge_intervals(
        scan_unstratified(cohort, one_sided=True).segments.filter(pl.col("p") < 0.006)
    ),
    "CoNVaQ-style": lambda cohort: merge_intervals(
        scan_unstratified(cohort, two_sided=True).segments.filter(pl.col("p") <= 0.05)
    ),
    "CNVRuler-style": run_cnvruler_style,
}


def evaluate_methods(settings, seed_count):
    runs, reaches_region = defaultdict(list), []
    for seed in range(seed_count):
        cohort, tables = cohorts.simulate_cohort(seed=FIRST_SEED + seed, **settings)
        for name, method in METHODS.items():
            if method is run_plink_emp2 and seed >= PLINK_SEED_COUNT:
                continue
            start_time = time.perf_counter()
            reports = method(cohort)
            seconds = time.perf_counter() - start_time
            runs[name].append(
                (list(match_causal_regions(reports, tables["truth"])), reports["end"] - reports["start"], seconds)
            )
            if name == "`loci`":
                reaches_region += select_near_causal_regions(reports, tables["truth"])["reaches"].to_list()
    for name, results in runs.items():
        is_true, widths, seconds = zip(*results, strict=True)
        is_true, widths = np.concatenate(is_true), pl.concat(widths)
        yield {
            "Method": name,
            "Cohorts": len(results),
            "Reports in each": f"{len(is_true) / len(results):.1f}",
            "Precision": f"{is_true.mean():.3f}",
            "Recall": f"{is_true.sum() / len(results) / settings['cores']:.3f}",
            "Median width": f"{widths.median() / 1000:.0f} kb",
            "Time": f"{np.median(seconds):.2g} s",
        }
    print(f"\n{sum(reaches_region)} of the {len(reaches_region)} credible intervals within 500 kb of a core reach it.")


def main():
    for title, (settings, seed_count) in SCENARIOS.items():
        print_table(title, list(evaluate_methods(settings, seed_count)))
