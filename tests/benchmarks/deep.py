"""CNVDeep on simulated cohorts: accuracy, two-hit effects, pre-training, the error rate and speed."""

import time
from collections import Counter, defaultdict

import numpy as np
import polars as pl
import torch

import cnvscale
from cnvscale.methods.cnvdeep.fitting import TrainingJob, train_network
from cnvscale.methods.cnvdeep.labels import Labels
from cnvscale.methods.cnvdeep.network import Network, get_layer_sizes
from cnvscale.methods.cnvdeep.problem import Problem
from cnvscale.methods.workers import WorkerGroup
from tests.benchmarks.harness import (
    get_simulated_directory,
    measure_cnvscale,
    print_result,
    print_table,
    reset_scratch_directory,
)
from tests.benchmarks.permutations import build_genome_matrix
from tests.support.cohorts import ingest_cohort, simulate_cohort
from tests.support.scoring import match_causal_regions
from tests.support.transfer import simulate_small_disorder

DENSE_BATCH_SIZE, DENSE_BATCH_COUNT = 512, 10
SEEDS, TRANSFER_SEEDS = range(22_000, 22_010), range(23_000, 23_010)
PRETRAINING = {"trait": "small", "pretrain": "large_1,large_2"}


def summarize_runs(name, runs):
    """Return a table row for a list of (results, truth). The paired test is of the mean gain over the cohorts."""
    is_causal = [match for results, truth in runs for match in match_causal_regions(results.deep_loci, truth)]
    metrics = pl.concat(results.deep_metrics for results, _ in runs)
    auc, lasso = dict(metrics.group_by("model").agg(pl.mean("auc")).rows()), metrics.filter(model="lasso")
    margin = np.linalg.norm(lasso["auc_gain_upper"] - lasso["auc_gain"]) / len(runs)
    return {
        "Run": name,
        "Precision": f"{np.mean(is_causal):.2f}" if is_causal else "",
        "Recall": f"{sum(is_causal) / sum(truth.filter(kind='causal').height for _, truth in runs):.2f}",
        **{f"AUC, {model}": f"{auc[model]:.3f}" for model in ("cnvdeep", "lasso", "covariates")},
        "Gain over the lasso": f"{lasso['auc_gain'].mean():.4f} ± {margin:.4f}",
    }


def report_accuracy():
    designs = {
        "20 additive loci": {},
        "10 pairs of loci, each in 10% of samples": {"causal_model": "two-hit", "core_carriers": 4000},
    }
    rows = []
    for name, options in designs.items():
        cohorts = (simulate_cohort(people=40_000, cores=20, seed=seed, **options) for seed in SEEDS[:5])
        runs = [(cnvscale.deep(cohort, trait="disease"), tables["truth"]) for cohort, tables in cohorts]
        rows.append(summarize_runs(name, runs))
    print_table("CNVDeep on 40,000 samples, five cohorts each", rows)


def count_exact_loci(cohort, truth):
    """Count the causal regions that exact tests find in the whole genome, and among the large disorders' 26."""
    results = cnvscale.scan(cohort, trait="small", one_sided=True, permutations=1000)
    centers = truth.select("chrom", "type", center=(pl.col("start") + pl.col("end")) // 2)
    segments = results.segments.join(centers, ["chrom", "type"])
    p = segments.filter(pl.col("center").is_between("start", "end", "left"))["p"]
    return sum(match_causal_regions(results.loci, truth)), (p < 0.05 / 26).sum()


def report_pretraining():
    runs, exact_counts, unshared_count = defaultdict(list), [], 0
    for seed in TRANSFER_SEEDS:
        tables = simulate_small_disorder(seed)
        cohort, truth = ingest_cohort(tables["calls"], tables["samples"]), tables["truth"].filter(trait="small")
        exact_counts.append(count_exact_loci(cohort, truth))
        runs["Alone"].append((cnvscale.deep(cohort, trait="small"), truth))
        results = cnvscale.deep(cohort, **PRETRAINING)
        runs["Pre-trained"].append((results, truth))
        unshared = tables["truth"].join(truth, ["chrom", "start"], "anti")
        unshared_count += sum(match_causal_regions(results.deep_loci, unshared))
        runs["`--transfer weights`"].append((cnvscale.deep(cohort, **PRETRAINING, transfer="weights"), truth))

        # The large disorders become another cohort, with its own segments.
        is_small = pl.col("small").is_not_null()
        small, large = (
            ingest_cohort(tables["calls"].join(samples, "sample_id", "semi"), samples)
            for samples in (tables["samples"].filter(is_small), tables["samples"].filter(~is_small))
        )
        model = cnvscale.deep(large, trait="large_1,large_2")
        runs["From a saved model"].append((cnvscale.deep(small, trait="small", pretrain_from=model), truth))

        tables = simulate_small_disorder(seed, shared_fraction=0, has_own_loci=True)
        cohort, truth = ingest_cohort(tables["calls"], tables["samples"]), tables["truth"].filter(trait="small")
        runs["No shared locus, alone"].append((cnvscale.deep(cohort, trait="small"), truth))
        runs["No shared locus, pre-trained"].append((cnvscale.deep(cohort, **PRETRAINING), truth))
    print_table(f"A small disorder, in {len(TRANSFER_SEEDS)} cohorts", [summarize_runs(*item) for item in runs.items()])
    print_result("Exact tests, in the genome and among the 26 loci", np.mean(exact_counts, axis=0) / 20)
    print_result(f"Selected, of {6 * len(TRANSFER_SEEDS)} loci that are not shared", unshared_count)


def report_error_rate():
    counts = Counter()
    for seed in SEEDS:
        tables = simulate_small_disorder(seed)
        for shuffle_seed in range(2):
            shuffled = pl.col("small").shuffle(shuffle_seed).over(pl.col("small").is_null())
            cohort = ingest_cohort(tables["calls"], tables["samples"].with_columns(shuffled))
            counts["alone"] += cnvscale.deep(cohort, trait="small").deep_loci.height > 0
            counts["pre-trained"] += cnvscale.deep(cohort, **PRETRAINING).deep_loci.height > 0
    print_result(f"Runs with a locus, of {2 * len(SEEDS)} with shuffled labels", dict(counts))


def measure_epoch(directory):
    """Return the variant count, and the seconds per pre-training epoch of CNVDeep and of a dense network.

    The dense network has two threads, and its time excludes building the batches.
    """
    matrix = build_genome_matrix(directory)
    is_case = cnvscale.query(directory / "cohort", "from samples")["disease"].to_numpy() == 1
    labels = Labels(is_case, np.zeros(len(is_case)), np.ones(len(is_case), bool))
    problem = Problem.from_matrix(matrix, (matrix.carrier_counts >= 10) & (labels.compute_scores(matrix).z > 0), labels)
    variant_count = len(problem.variant_indices)
    first, second = get_layer_sizes(variant_count)
    weights = Network.create_random(variant_count, (first, second), np.random.default_rng(0)).state_dict()
    train_network(TrainingJob(problem, weights, 1, 2), WorkerGroup())
    start_time = time.perf_counter()
    train_network(TrainingJob(problem, weights, 1, 40), WorkerGroup())
    sparse_seconds = (time.perf_counter() - start_time) / 40

    torch.set_num_threads(2)
    nn, batch = torch.nn, torch.randn(DENSE_BATCH_SIZE, variant_count)
    dense = nn.Sequential(
        nn.Linear(variant_count, first), nn.ReLU(), nn.Linear(first, second), nn.ReLU(), nn.Linear(second, 1)
    )
    dense(batch).sum().backward()
    start_time = time.perf_counter()
    for _ in range(DENSE_BATCH_COUNT):
        nn.functional.binary_cross_entropy_with_logits(dense(batch), torch.ones(DENSE_BATCH_SIZE, 1)).backward()
    dense_seconds = (time.perf_counter() - start_time) / (DENSE_BATCH_SIZE * DENSE_BATCH_COUNT) * len(is_case)
    return variant_count, sparse_seconds, dense_seconds


def report_speed():
    directories = {size: get_simulated_directory(size, cores=20) for size in ("medium", "biobank")}
    directories["biobank, 0.1% cases"] = get_simulated_directory("biobank", case_fraction=0.001, seed=SEEDS[0])
    directories["biobank, 3 Mb calls"] = get_simulated_directory("biobank", call_length=3_000_000, seed=SEEDS[1])
    variant_count, sparse_seconds, dense_seconds = measure_epoch(directories["medium"])
    costs = {
        f"medium: an epoch on {variant_count:,} regions": f"{sparse_seconds * 1e3:.3g} ms",
        "The same in dense torch, scaled": f"{dense_seconds:.3g} s ({dense_seconds / sparse_seconds:.0f}x)",
    }
    for size, directory in directories.items():
        costs[f"{size}: `deep`"] = measure_cnvscale(
            "deep", directory / "cohort", "--trait", "disease", "--out", reset_scratch_directory(), repeats=1
        )
    print_table("CNVDeep's speed", [{"Run": name, "Time and peak memory": cost} for name, cost in costs.items()])


def main():
    report_accuracy()
    report_pretraining()
    report_error_rate()
    report_speed()
