"""IHI-BMLLR's rankings, the coverage of its effects' intervals, and its speed against a direct implementation."""

import time
from dataclasses import replace

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import roc_auc_score

import cnvscale
from cnvscale.methods.mediation.correlation import normalize_rows, weight_rows
from tests.benchmarks.accuracy import FIRST_SEED as FIRST_SCAN_SEED
from tests.benchmarks.harness import DATA_DIRECTORY, measure_cnvscale, print_table, reset_scratch_directory
from tests.support.mediation import PathDesign, get_rows

FIRST_SEED = FIRST_SCAN_SEED + 1000
OPTIONS = {"permutations": 199, "threads": 1}
DIRECT_ONLY = PathDesign(mediated_count=0, direct_count=20, gene_effect=0)
RANKING_DESIGNS = {
    "10 mediated and 10 direct": PathDesign(),
    "20 mediated": PathDesign(mediated_count=20, direct_count=0),
    "20 direct, 55 unrelated eQTLs": replace(DIRECT_ONLY, eqtl_count=55),
    "55 unrelated eQTLs": PathDesign(eqtl_count=55),
    "0/1 CNVs, 2% carriers": PathDesign(carrier_frequency=0.02),
    "Neighbors correlated at 0.95": PathDesign(neighbor_correlation=0.95),
    "The same, 2 strong CNVs": PathDesign(
        neighbor_correlation=0.95, mediated_count=1, direct_count=1, slope=0.8, direct_effect=0.6
    ),
    "Confounding strata and covariate": PathDesign(stratum_count=4),
}
SMALL = PathDesign(cnv_count=100, gene_count=20)
CASE_CONTROL = replace(SMALL, prevalence=0.03, pleiotropic=True, slope=0.5)
EFFECT_DESIGNS = {
    "Random sample": (SMALL, {}),
    "The same, with `--prevalence 0.5`": (SMALL, {"prevalence": 0.5}),
    "0/1 CNVs, 2% carriers": (replace(SMALL, carrier_frequency=0.02), {}),
    "Confounding strata and covariate": (replace(SMALL, stratum_count=4), {}),
    "Weak links": (replace(SMALL, slope=0.15, gene_effect=0.25, mediated_count=20, eqtl_count=45), {}),
    "Case-control, prevalence 3%": (CASE_CONTROL, {}),
    "The same, with `--prevalence 0.03`": (CASE_CONTROL, {"prevalence": 0.03}),
    "Case-control, 2% carriers": (replace(CASE_CONTROL, carrier_frequency=0.02), {}),
    "Strata of two samples": (replace(SMALL, stratum_count=300), {}),
    "Pleiotropy, no gene acts": (replace(SMALL, gene_effect=0, pleiotropic=True, slope=0.6, direct_effect=0.4), {}),
    "No CNV acts on a gene, `--cnvs-kept 20`": (replace(SMALL, mediated_count=0), {"cnvs_kept": 20}),
}


def get_values(matrix):
    return matrix[:, 1:].to_numpy().astype(float)


def evaluate_rankings(inputs, results, is_causal):
    """Return each ranking's AUROC for the causal CNVs. The baselines are adjusted for the same confounders."""
    samples, cnvs = inputs["samples"], get_values(inputs["cnv"])
    outcome = samples["disease"].to_numpy()
    if "strata" in inputs:
        terms = np.column_stack([samples["batch"].to_dummies(), samples["age"]])
        cnvs = cnvs - (terms @ np.linalg.lstsq(terms, cnvs.T)[0]).T
    cnvs = normalize_rows(cnvs)
    lasso = LogisticRegressionCV(
        alphas=np.geomspace(5, 0.05, 6), l1_ratios=[1], cv=3, scoring="neg_log_loss", solver="newton-cd"
    )
    direct, coefficients = np.abs(cnvs @ outcome), np.abs(lasso.fit(cnvs.T, outcome).coef_[0])
    scores = {"Direct test": direct, "Lasso": coefficients, "Lasso, ties broken": coefficients + 1e-9 * direct}
    ranked = inputs["cnv"].select("cnv").join(results.path_cnvs, "cnv", "left", maintain_order="left").fill_null(0)
    scores |= {f"`{column}`": ranked[column] for column in ("score", "gene_evidence", "evidence")}
    return {name: roc_auc_score(is_causal, score) for name, score in scores.items()}


def summarize_rankings(rows):
    """Return the mean AUROCs, and the paired difference of `evidence` from the best other ranking."""
    aurocs = pl.DataFrame(rows)
    means = aurocs.mean().row(0, named=True)
    gain = aurocs["`evidence`"] - aurocs[max(means.keys() - {"`evidence`"}, key=means.get)]
    summary = {"Data sets": len(rows)} | {name: f"{mean:.3f}" for name, mean in means.items()}
    return summary | {"Gain (SE)": f"{gain.mean():+.3f} ({gain.std() / len(gain) ** 0.5:.3f})"}


def summarize_effects(paths):
    """Return the intervals' coverage by kind of path, with the path counts, and the planted effects' bias."""
    summary = {}
    for kind in ("planted", "no CNV-gene link", "no gene-trait link"):
        is_covered = paths.filter(kind=kind)["covers_indirect"]
        summary[kind[0].upper() + kind[1:]] = f"{is_covered.sum()} of {len(is_covered)}"
    planted = paths.filter(kind="planted")
    ratio = (planted["indirect_effect"] / planted["true_indirect"]).median()
    power = (planted["indirect_lower"] * planted["indirect_upper"] > 0).mean()
    return summary | {
        "Direct effect": f"{paths['covers_direct'].mean():.1%}",
        "Estimate / truth": "" if ratio is None else f"{ratio:.2f}",
        "Excludes 0": "" if power is None else f"{power:.0%}",
    }


def print_paper_rankings(replicates):
    rows = []
    for sample_count in (200, 500, 800, 1100):
        aurocs = []
        for seed in range(FIRST_SEED, FIRST_SEED + replicates * (4 if sample_count == 200 else 1)):
            inputs = cnvscale.simulate(mode="expression", people=sample_count, seed=seed)
            is_causal = inputs["cnv"]["cnv"].is_in(inputs.pop("truth")["causal_feature"].implode())
            aurocs.append(evaluate_rankings(inputs, cnvscale.paths(**inputs, trait="disease", **OPTIONS), is_causal))
        rows.append({"Samples": sample_count} | summarize_rankings(aurocs))
    print_table("AUROC for the causal CNVs, on the paper's simulation", rows)


def run_design(design, replicates, **options):
    for seed in range(FIRST_SEED, FIRST_SEED + replicates):
        inputs, truth = design.simulate_inputs(seed)
        yield inputs, truth, cnvscale.paths(**inputs, **OPTIONS, **options)


def print_design_rankings(replicates):
    ranking_rows, probabilities = [], []
    for name, design in RANKING_DESIGNS.items():
        runs = list(run_design(design, replicates))
        aurocs = [evaluate_rankings(inputs, results, truth.is_causal) for inputs, truth, results in runs]
        ranking_rows.append({"Design": name} | summarize_rankings(aurocs))
        for _, truth, results in runs:
            cnvs = results.path_cnvs
            probabilities.append(cnvs.select("evidence", is_causal=truth.is_causal[get_rows(cnvs["cnv"])]))
    print_table("AUROC for the causal CNVs, on logistic models", ranking_rows)
    bins = pl.concat(probabilities).group_by(bin=pl.col("evidence").cut([0.05, 0.2, 0.5, 0.9]))
    calibration = bins.agg(pl.len(), pl.mean("evidence", "is_causal").round(3)).sort("evidence")
    print_table("Calibration of `evidence`", calibration.to_dicts())
    runs = run_design(replace(DIRECT_ONLY, direct_count=0, eqtl_count=55), 2 * replicates)
    maxima = np.array([results.path_cnvs["evidence"].max() for _, _, results in runs])
    row = {"Data sets": len(maxima), "Median": np.median(maxima).round(2), "Above 0.5": (maxima > 0.5).sum()}
    print_table("The largest `evidence` with no causal CNV", [row | {"Above 0.9": (maxima > 0.9).sum()}])


def print_effect_coverage(replicates):
    rows = []
    for name, (design, options) in EFFECT_DESIGNS.items():
        paths = pl.concat(
            truth.evaluate_paths(results) for _, truth, results in run_design(design, replicates, **options)
        )
        rows.append({"Design": name} | summarize_effects(paths))
    print_table("Reported paths whose 95% interval covers the true indirect effect", rows)


def time_direct_implementation(tables, half_count=2):
    """Time the full CNV-by-gene correlation matrix and one lasso in each half-sample, scaled to 200 half-samples."""
    cnvs, genes = get_values(tables["cnv"]), get_values(tables["expression"])
    outcome = tables["samples"]["disease"].to_numpy()
    start_time = time.perf_counter()
    for seed in range(half_count):
        half = np.random.default_rng(seed).permutation(len(outcome))[: len(outcome) // 2]
        cnv_rows, gene_rows = normalize_rows(cnvs[:, half]), weight_rows(genes[:, half], np.full(len(genes), 9.0))
        for first in range(0, len(gene_rows), 2000):
            np.argpartition(np.abs(gene_rows[first : first + 2000] @ cnv_rows.T), -99, axis=1)
        LogisticRegression(l1_ratio=1, alpha=10, solver="newton-cd").fit(genes[:, half].T, outcome[half])
    return (time.perf_counter() - start_time) / half_count * 200


def print_speed():
    directory = DATA_DIRECTORY / "expression"
    tables = cnvscale.simulate(
        directory, mode="expression", people=490, cnv_features=24_776, gene_features=20_530, seed=2027
    )
    inputs = [word for name in ("cnv", "expression", "samples") for word in (f"--{name}", directory / f"{name}.tsv")]
    measurement = measure_cnvscale(
        "paths", *inputs, "--trait", "disease", "--out", reset_scratch_directory(), repeats=1
    )
    direct_seconds = time_direct_implementation(tables)
    comparison = f"{direct_seconds:,.0f} s ({direct_seconds / measurement.seconds:.0f}x)"
    print_table("At the paper's size", [{"`paths`": measurement, "Direct version, scaled": comparison}])


def main(replicates=8):
    print_paper_rankings(replicates)
    print_design_rankings(replicates // 2)
    print_effect_coverage(replicates)
    print_speed()
