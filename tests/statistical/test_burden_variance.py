"""The variance-component test of `burden`: dense oracles, error rates and power."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize, special, stats

import cnvscale
from tests.support.cohorts import create_calls, create_carrier_calls, create_samples, ingest_cohort
from tests.support.genotypes import ingest_genotypes
from tests.support.pedigrees import simulate_families
from tests.support.set_effects import CONDITIONS, simulate_null_p, simulate_power

GENE_COUNT = 12
GENES = pl.select(
    chrom=1, start=(index := pl.int_range(GENE_COUNT)) * 10**5, end=index * 10**5 + 9000, symbol=pl.format("G{}", index)
)


def run_gene_set(rows, values, write_file, **options):
    """Test the set of all genes, given (sample, first gene, last gene, type) of each call."""
    calls = create_calls(
        *((f"p{i}", "1", first * 10**5 + 1, last * 10**5 + 9000, kind) for i, first, last, kind in rows)
    )
    sets = write_file("all.gmt", "\t".join(["all", "", *GENES["symbol"]]))
    cohort = ingest_cohort(calls, create_samples(len(values), y=values))
    results = cnvscale.burden(cohort, trait="y", genes=GENES, gene_sets=sets, adjust_burden=False, **options)
    return results.gene_sets.select("features", "p_variance").unique().item(0, 1), results.gene_sets["features"][0]


def draw_calls(rng, weights, counts):
    """Return calls of up to two genes, from samples drawn with `weights` to the power of a random sign."""
    rows = []
    for feature, count in enumerate(counts):
        odds, gene = weights ** rng.choice([-1, 1]), feature % GENE_COUNT
        for sample in rng.choice(len(weights), count, replace=False, p=odds / odds.sum()):
            last = min(gene + (rng.random() < 0.1), GENE_COUNT - 1)
            rows.append((sample, gene, last, "DEL" if feature < GENE_COUNT else "DUP"))
    return rows


def partition_carriers(rows, sample_count):
    """Return the masks of the disjoint groups of carriers, from the dense matrix."""
    matrix = np.zeros((2, GENE_COUNT, sample_count), np.bool_)
    for sample, first, last, kind in rows:
        matrix[int(kind == "DUP"), first : last + 1, sample] = True
    matrix = matrix.reshape(-1, sample_count)
    order = np.argsort(matrix.sum(axis=1), kind="stable")
    rarest = np.where(matrix.any(axis=0), order[matrix[order].argmax(axis=0)], -1)
    is_rare = (rarest >= 0) & (np.bincount(rarest + 1)[rarest + 1] < 5)
    labels = np.where(is_rare, len(matrix) + rarest // GENE_COUNT, rarest)
    return [labels == label for label in np.unique(labels[labels >= 0])]


def compute_binomial_statistic(cases, size, fraction):
    def compute_loss(beta):
        return size * np.log1p(fraction * np.expm1(beta)) + beta**2 / 2 - beta * cases

    return -optimize.minimize_scalar(compute_loss, bounds=(-20, 20), method="bounded").fun


@pytest.mark.parametrize(("case_fraction", "odds_ratio"), [(0.01, 4), (0.01, 7), (0.4, 1.2), (0.4, 1.35)])
def test_binary_trait_matches_a_dense_simulation(write_file, case_fraction, odds_ratio):
    rng, size = np.random.default_rng(0), 5000
    is_case = np.arange(size) < case_fraction * size
    rows = draw_calls(rng, odds_ratio ** is_case.astype(float), [1, 2, 3, 8, 15, 30, 50, 90] * 3)
    groups, observed, simulated = partition_carriers(rows, size), 0, np.zeros(400_000)
    for group in groups:
        table = np.array([compute_binomial_statistic(k, group.sum(), case_fraction) for k in range(group.sum() + 1)])
        observed += table[is_case[group].sum()]
        simulated += table[rng.binomial(group.sum(), case_fraction, len(simulated))]
    p, feature_count = run_gene_set(rows, is_case, write_file)
    assert feature_count == len(groups)
    assert 1e-4 < (expected := np.mean(simulated >= observed)) < 0.5
    assert 0.85 < p / expected < 1.5


def test_normal_trait_matches_the_quadratic_form(write_file):
    rng, size = np.random.default_rng(1), 20_000
    values = rng.permutation(special.ndtri((np.arange(size) + 0.5) / size))
    rows = draw_calls(rng, np.exp(0.15 * values), [10, 20, 40, 80] * 6)
    groups = np.array(partition_carriers(rows, size))
    counts = groups.sum(axis=1)
    observed, weights = np.sum((groups @ values) ** 2 / (counts + 4)), counts / (counts + 4)
    expected = np.mean(rng.chisquare(1, (400_000, len(weights))) @ weights >= observed)
    assert 1e-4 < expected < 0.1
    assert 0.85 < run_gene_set(rows, values, write_file, transform="none")[0] / expected < 1.5


@pytest.mark.parametrize("case_carriers", [2, 4, 12])
def test_one_cnv_over_many_genes_counts_once(write_file, case_carriers):
    is_case = np.arange(10_000) < 100
    carriers = range(100 - case_carriers, 130 - case_carriers)
    p, feature_count = run_gene_set([(i, 0, GENE_COUNT - 1, "DEL") for i in carriers], is_case, write_file)
    exact = stats.binom.sf(case_carriers - 1, 30, 0.01)
    assert feature_count == 1
    assert 0.95 < p / exact < (1.1 if exact > 1e-10 else 100)


def test_cnvs_with_variable_breakpoints_do_not_cancel(write_file):
    rng, size = np.random.default_rng(6), 2000
    rows = [(i, 6 * (i // 20), 6 * (i // 20) + i % 20 * 6 // 20, "DEL") for i in range(40)]
    values = rng.normal(size=size) + np.repeat([1.3, -1.3, 0], [20, 20, size - 40])
    p, feature_count = run_gene_set(rows, values, write_file)
    assert feature_count == 2
    assert p < 1e-8


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("trait", ["1% cases", "95% zeros"])
def test_null_sets_are_calibrated(trait, condition):
    sizes = np.repeat([2, 20, 500], [300, 200, 10])
    p = simulate_null_p(trait, condition, np.random.default_rng(2), sizes)
    assert np.mean(p < 0.05) < 0.08
    assert np.sum(p < 0.001) <= 3
    assert np.median(p[sizes == 500]) > 0.15  # A small bias in each feature would add up here.


@pytest.mark.parametrize("trait", ["10% cases", "normal"])
def test_mixed_effects_have_twice_the_power_of_the_burden(trait):
    variance, burden = (np.mean(p < 1e-3) for p in simulate_power(trait, "mixed", np.random.default_rng(3), 50))
    assert variance > max(2 * burden, 0.4)


@pytest.fixture(scope="module")
def region_cohort():
    """In the first region, one deletion raises the trait, and another deletion and a duplication lower it."""
    rng, size = np.random.default_rng(4), 3000
    level = rng.normal(size=size) + np.repeat([1, -1, -0.3, 0], [40, 40, 40, size - 120])
    starts = rng.integers(0, 100, 6000) * 10**6 + 1
    calls = [
        create_calls(*((f"p{i}", "1", 100_001 + 50 * i, 200_000 - 70 * i, "DEL") for i in range(40))),
        create_carrier_calls(range(40, 80), start=300_001, end=400_000),
        create_carrier_calls(range(80, 120), start=100_001, end=400_000, type="DUP"),
        create_calls(*((f"p{rng.integers(size)}", "2", start, start + 9999, "DEL") for start in starts)),
    ]
    return ingest_cohort(pl.concat(calls), create_samples(size, level=level, disease=level > 0.3))


def test_region_with_opposite_effects_is_found(region_cohort):
    regions = ["chr1:100001-400000", "chr3:1-1000"]
    rows = cnvscale.burden(region_cohort, trait="level,disease", regions=regions).burden_regions
    found, empty = rows.filter(chrom="1"), rows.filter(chrom="3")
    assert sorted(found.select("type", "carriers", "features").unique().rows()) == [("DEL", 80, 3), ("DUP", 40, 3)]
    assert found["p_variance"].max() < 1e-6
    assert found["p"].min() > 0.01
    assert empty.select("carriers", "features", "p", "p_variance").unique().rows() == [(0, 0, 1, 1)]


def test_region_type_and_overlap_select_the_calls(region_cohort, write_file):
    regions = write_file("regions.bed", "chr1\t100000\t400000\tlosses\tDEL\n")
    rows = cnvscale.burden(region_cohort, trait="level", regions=regions).burden_regions
    assert rows.select("name", "type", "carriers", "features").rows() == [("losses", "DEL", 80, 2)]
    rows = cnvscale.burden(region_cohort, trait="level", regions="1:100001-400000", min_overlap=0.5).burden_regions
    assert rows.select("type", "carriers", "features").rows() == [("DEL", 0, 1), ("DUP", 40, 1)]


def test_regions_without_calls_are_not_significant(region_cohort):
    rows = cnvscale.burden(region_cohort, trait="disease", regions="chr3:1-1000").burden_regions
    assert rows["p_variance"].to_list() == [1, 1]


@pytest.mark.parametrize("is_case_missing", [True, False])
def test_differential_missingness_is_calibrated_and_powered(tmp_path, is_case_missing):
    rng, is_case = np.random.default_rng(5), np.arange(2000) % 5 == 0
    is_carrier = rng.random((200, 2000)) < 0.02
    is_carrier[0], is_carrier[1] = rng.random((2, 2000)) < [0.02 + 0.1 * is_case, 0.1 * ~is_case]
    is_missing = (rng.random(is_carrier.shape) < 0.35) & (is_case == is_case_missing)
    cohort = ingest_genotypes(is_carrier, is_missing, create_samples(2000, y=is_case), tmp_path / "calls.vcf")
    regions = [f"1:{index * 10**6}-{index * 10**6 + 4_500_000}" for index in range(1, 200, 5)]
    rows = cnvscale.burden(cohort, trait="y", regions=regions, adjust_burden=False).burden_regions.filter(type="DEL")
    assert rows["p_variance"][0] < 1e-6
    assert rows["p_variance"][1:].min() > 0.002
    assert rows["p_variance"][1:].median() > 0.3


def test_families_are_calibrated_and_powered(tmp_path):
    cohort = simulate_families("mixed", "normal", 6, 6, 1, tmp_path, sample_count=2400)
    chromosomes = cohort.store.calls["chrom"].unique()
    regions = [
        f"{chrom}:{start + 1}-{start + 4_000_000}" for chrom in chromosomes for start in range(0, 44 * 10**6, 4 * 10**6)
    ]
    results = cnvscale.burden(cohort.store, trait="null*,planted*", regions=regions, **cohort.options)
    rows = results.burden_regions.filter(pl.col("features") > 0, type="DEL")
    null_p = rows.filter(pl.col("trait").str.starts_with("null"))["p_variance"]
    assert set(results.traits["test"]) == {"mixed model"}
    assert len(null_p) > 100
    assert (null_p < 0.05).mean() < 0.09
    assert rows["p_variance"].min() < 1e-6 < null_p.min()
