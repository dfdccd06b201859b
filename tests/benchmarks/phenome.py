"""Many traits at biobank size, beside an earlier revision, PLINK 2 and, if it is on PATH, REGENIE."""

import shutil

import polars as pl

from tests.benchmarks.association import PLINK_GLM, measure_scaled_seconds, write_plink_table
from tests.benchmarks.baseline import REVISION
from tests.benchmarks.harness import print_result
from tests.benchmarks.permutations import build_genome_matrix
from tests.benchmarks.phenome_data import SCREENED, Phenome, describe_results
from tests.support.writers import write_fam

TRAITS = "disease_*,measure_*"


def iterate_peer_seconds(phenome, segment_count, plink_trait_count):
    """Yield each peer's time on at most `segment_count` segments, scaled to all segments and traits."""
    samples, prefix = pl.read_parquet(phenome.directory / "samples.parquet"), phenome.directory / "peer"
    matrix, segment_counts = build_genome_matrix(phenome.directory), (segment_count // 10, segment_count)
    write_fam(samples, "disease", prefix.with_suffix(".fam"))
    covariates, traits = prefix.with_suffix(".covariates"), prefix.with_suffix(".traits")
    write_plink_table(samples, covariates, "age", (pl.col("sex") == "male").cast(pl.Int8), "^pc.*$")

    def measure_kind(kind, timed_count, *command):
        names = [name for name in samples.columns if name.startswith(f"{kind}_")]
        step = max(len(names) // timed_count, 1)
        write_plink_table(samples, traits, *(timed := names[step // 2 :: step]))
        seconds = measure_scaled_seconds(matrix, prefix, segment_counts, *command, "--threads", 2, "--out", prefix)
        return seconds * len(names) / len(timed)

    plink = ["plink2", "--bfile", prefix, "--no-psam-pheno", "--pheno", traits]  # It would also test the .fam's trait.
    plink += ["--covar", covariates, "--covar-variance-standardize"]
    binary = measure_kind("disease", plink_trait_count // 2, *plink, "--1", *PLINK_GLM)
    yield "PLINK 2 `--glm`", binary + measure_kind("measure", plink_trait_count // 2, *plink, "--glm", "hide-covar")
    if not shutil.which("regenie"):
        print_result("REGENIE step 2", "not run: `regenie` is not on PATH")
        return
    # REGENIE shares work between traits, so it gets them all. By default it would skip variants with under 5 carriers.
    regenie = ["regenie", "--step", 2, "--bed", prefix, "--phenoFile", traits, "--covarFile", covariates]
    regenie += ["--ignore-pred", "--bsize", 100, "--minMAC", 1]
    binary = measure_kind("disease", phenome.trait_count, *regenie, "--bt", "--spa")
    yield "REGENIE step 2", binary + measure_kind("measure", phenome.trait_count, *regenie, "--qt")


def main(sample_count=500_000, trait_count=200, repeats=2, segment_count=1000, plink_trait_count=8):
    """A `segment_count` of 0 skips the peers."""
    phenome = Phenome(sample_count, trait_count)
    phenome.measure_scan("disease_?0,measure_?0", *SCREENED)  # This compiles the kernels.
    phenome.measure_scan("disease_1,measure_1", *SCREENED, is_baseline=True)
    # A shared machine's speed drifts, so the runs are on both sides of the baseline's.
    costs = [phenome.measure_scan(TRAITS, *SCREENED) for _ in range(repeats)]
    baseline, baseline_results = phenome.measure_scan(TRAITS, *SCREENED, is_baseline=True), describe_results()
    costs += [phenome.measure_scan(TRAITS, *SCREENED) for _ in range(repeats)]
    current, times = sorted(costs)[repeats], ", ".join(f"{cost.seconds:.1f}" for cost in costs)
    print_result(f"`scan`, {trait_count} traits", f"{current}, of {times} s ({describe_results()})")
    print_result(REVISION, f"{baseline}, {baseline.seconds / current.seconds:.2f}x ({baseline_results})")
    for name, seconds in iterate_peer_seconds(phenome, segment_count, plink_trait_count) if segment_count else ():
        print_result(f"{name}, scaled", f"{seconds:,.0f} s, {seconds / current.seconds:,.0f}x")
