"""A screened scan of many traits keeps exactly the rows of an unscreened scan of each trait alone."""

import logging

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale.association.block_screen import BlockScreen
from cnvscale.pipeline import scan_defaults
from tests.support.cohorts import create_calls, create_carrier_calls, create_samples, ingest_cohort

_SAMPLE_COUNT = 1500


def simulate_phenome(seed):
    """Return a cohort with traits of every shape, and CNVs that are linked to a covariate, a stratum or a trait."""
    rng, count = np.random.default_rng(seed), _SAMPLE_COUNT
    age, is_male, plate = rng.normal(size=count), rng.random(count) < 0.5, rng.integers(0, 40, count)
    noise = rng.gamma(1, size=count)
    groups = [rng.random(count) < fraction for fraction in (0.01, 0.02, 0.05, 0.4)]
    groups += [age > 2, (plate == 3) & (rng.random(count) < 0.8), is_male & (rng.random(count) < 0.03)]
    rows = []
    for index, is_carrier in enumerate(groups):
        chrom, center = "1112X1Y"[index], 3_000_000 * (index + 1)
        for sample in np.flatnonzero(is_carrier):
            start, end = center - 10_000 * rng.integers(1, 20), center + 10_000 * rng.integers(1, 20)
            rows.append((f"p{sample}", chrom, start + 1, end, "DEL"))
    for sample in rng.choice(count, 6000, p=noise / noise.sum()):
        start, chrom = 10_000 * rng.integers(250, 2500), rng.choice([*"123X" * 3, *"Y" * int(is_male[sample])])
        rows.append((f"p{sample}", chrom, start + 1, start + 10_000 * rng.integers(1, 40), rng.choice(["DEL", "DUP"])))
    traits = {}
    for index, intercept in enumerate((-4.5, -3, -1.5, 0, 3)):
        effect = 3 * rng.choice([-1, 1, 1]) * groups[rng.integers(len(groups))]
        traits[f"t_disease{index}"] = rng.logistic(size=count) < intercept + effect + rng.uniform(0, 2) * age
    traits["t_uneven"] = rng.logistic(size=count) < noise - 2 + 4 * groups[1]
    for index, transform in enumerate((np.negative, np.exp, lambda x: (x - 2).clip(0), lambda x: np.round(x + 9))):
        traits[f"t_measure{index}"] = transform(rng.normal(size=count) + age / 2 + 1.5 * groups[rng.integers(7)])
    traits["t_uneven_measure"] = rng.normal(size=count) + noise / 2 + 2 * groups[0]
    columns = {
        name: pl.Series(np.where(rng.random(count) < rng.choice([0, 0.04, 0.5]), np.nan, values), nan_to_null=True)
        for name, values in traits.items()
    }
    samples = create_samples(count, sex=np.where(is_male, "M", "F"), age=age, site=plate, **columns)
    calls, is_autosomal = create_calls(*rows), ~pl.col("chrom").is_in(["X", "Y"])
    change = pl.lit(rng.choice([1, 1, 1, 2], calls.height)) * pl.col("type").replace_strict({"DEL": -1, "DUP": 1})
    return ingest_cohort(calls.with_columns(copy_number=pl.when(is_autosomal).then(2 + change)), samples), list(traits)


@pytest.mark.parametrize(
    ("seed", "max_p", "options"),
    [
        (0, 1e-4, {"covariates": "age,sex"}),
        (1, 1e-2, {"covariates": "age", "strata": "site", "transform": "none"}),
        (2, 1e-3, {}),
        (3, 1e-2, {"strata": "site", "one_sided": True}),
        (4, 1e-9, {"covariates": "age", "transform": "none"}),
        (5, 1e-2, {"covariates": "age,sex", "windows": 200_000}),
        (6, 1e-3, {"covariates": "age", "models": "all", "transform": "none"}),
        (7, 1e-2, {"strata": "site", "models": "dup,dosage", "windows": 200_000}),
    ],
)
def test_rows_equal_those_of_unscreened_scans(seed, max_p, options, monkeypatch):
    cohort, traits = simulate_phenome(seed)
    fractions, find_candidates = [], BlockScreen.find_candidates

    def record_fraction(screen, matrix):
        candidates = find_candidates(screen, matrix)
        fractions.extend(len(each) / matrix.variant_count for each in candidates)
        return candidates

    monkeypatch.setattr(BlockScreen, "find_candidates", record_fraction)
    monkeypatch.setattr("cnvscale.pipeline.traits.TraitPlan.split_blocks", lambda _: [traits[:6], traits[6:]])
    screened = cnvscale.scan(cohort, trait=traits, permutations=0, max_p=max_p, threads=1, **options)
    assert np.median(fractions) < 0.3
    assert screened.traits["guarded"].any()
    tables = ["regions" if "windows" in options else "segments", "loci", "locus_calls"]
    assert all(screened[table].height for table in tables)
    for trait in traits:
        own_options = {name: value for name, value in options.items() if name != "transform" or "measure" in trait}
        if "measure" in trait:
            own_options.pop("one_sided", None)
        alone = cnvscale.scan(cohort, trait=trait, permutations=0, **own_options)
        for table in [*tables, "traits"]:
            actual, expected = screened[table].filter(trait=trait), alone[table]
            if table == tables[0]:
                expected = expected.filter((pl.col("p") <= max_p) | (pl.col("p_fwer") <= 0.05))
                is_refined = expected["p"] <= 1e-3
                assert_frame_equal(actual.filter(is_refined), expected.filter(is_refined), rel_tol=1e-4)
            effects = "^(beta|se|odds_ratio|ci_.*)$" if table == tables[0] else "^.*study.*$"
            assert_frame_equal(actual.drop(effects), expected.drop(effects), rel_tol=1e-5)


def test_variants_with_missing_genotypes_are_never_screened_out(tmp_path):
    rng, count = np.random.default_rng(0), 400
    is_case = np.arange(count) < 200
    lines = ["##fileformat=VCFv4.2", "##contig=<ID=1>", '##FORMAT=<ID=GT,Number=1,Type=String,Description="">']
    lines += [
        f'##INFO=<ID={name},Number=1,Type={kind},Description="">'
        for name, kind in [("END", "Integer"), ("SVTYPE", "String")]
    ]
    lines.append("\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *(f"p{i}" for i in range(count))]))
    for index in range(60):
        # Equal carrier counts in both groups are an excess only once the missing cases are left out.
        is_missing = is_case & (rng.random(count) < 0.7 * (index % 6 == 0))
        is_carrier = rng.random(count) < np.where(is_case & (index % 6 == 0), 0.4, 0.12)
        genotypes = np.where(is_missing, "./.", np.where(is_carrier, "0/1", "0/0"))
        start = 100_000 * (index + 1)
        lines.append("\t".join([f"1\t{start}\t.\tN\t<DEL>\t.\tPASS\tSVTYPE=DEL;END={start + 50_000}\tGT", *genotypes]))
    (path := tmp_path / "calls.vcf").write_text("\n".join(lines) + "\n")
    cohort = ingest_cohort(path, create_samples(count, disease=is_case, age=rng.normal(size=count)))
    options = {"trait": "disease", "covariates": "age", "permutations": 0, "max_missing": 1}
    screened, full = cnvscale.scan(cohort, max_p=1e-3, **options), cnvscale.scan(cohort, **options)
    assert screened.segments.height >= 5
    assert_frame_equal(screened.segments, full.segments.filter(pl.col("p") <= 1e-3))
    assert_frame_equal(screened.traits, full.traits)


@pytest.fixture(scope="module")
def small_phenome():
    rng = np.random.default_rng(0)
    traits = {f"t{index}": rng.normal(size=300) + 2 * (np.arange(300) < 30) for index in range(12)}
    calls = pl.concat([create_carrier_calls(range(30)), create_carrier_calls(range(20, 300, 9), chrom="2")])
    return ingest_cohort(calls, create_samples(300, age=(age := rng.normal(size=300)), twice_age=2 * age, **traits))


def test_p_study_corrects_for_the_traits(small_phenome):
    results = cnvscale.scan(small_phenome, trait="t?", permutations=100)
    loci = results.loci
    assert loci.height >= 10
    expected = 10 * np.minimum(loci["p_fwer"], 2 * loci["p_guarded"])
    assert loci["p_study"].to_numpy() == pytest.approx(expected.clip(0, 1))
    alone = cnvscale.scan(small_phenome, trait="t0", permutations=100).loci
    assert alone["p_study"].to_list() == alone["p_fwer"].to_list()


def test_large_phenome_gets_defaults_that_options_override(small_phenome, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(scan_defaults, "_MAX_ROW_COUNT", 20)
    monkeypatch.setattr(scan_defaults, "_MAX_RESAMPLING_COST", 1_000_000)
    results = cnvscale.scan(small_phenome, trait="t?,t1?")
    assert "Testing 12 traits with --permutations 0 and --max-p 0.0001" in caplog.text
    assert set(results.traits["permutations"]) == {0}
    assert (results.segments.filter(pl.col("p_fwer") > 0.05)["p"] <= 1e-4).all()
    assert results.segments.height < 24
    results = cnvscale.scan(small_phenome, trait="t?,t1?", permutations=10_000, max_p=1)
    assert (set(results.traits["permutations"]), results.segments.height) == ({10_000}, 24)


@pytest.mark.parametrize("threads", [1, 8])
def test_trait_that_fails_in_the_fit_does_not_stop_the_others(small_phenome, threads):
    results = cnvscale.scan(
        small_phenome, trait="t0,twice_age,t1,t2", covariates="age", transform="none", permutations=0, threads=threads
    )
    assert results.traits["trait"].to_list() == ["t0", "t1", "t2"]
    ((trait, reason),) = results.skipped_traits["trait", "reason"].rows()
    assert trait == "twice_age"
    assert "predict 'twice_age' perfectly" in reason


@pytest.mark.parametrize("is_binary", [False, True])
def test_outlying_covariate_of_an_untested_sample_changes_nothing(is_binary):
    rng = np.random.default_rng(0)
    values = (age := rng.normal(size=400)) + rng.normal(size=400)
    trait = pl.Series(1.0 * (values > 0) if is_binary else values).scatter(0, None)
    calls, results = create_carrier_calls(np.flatnonzero(age > 1)), []
    for first_age in (0, 1e9):
        age[0] = first_age
        cohort = ingest_cohort(calls, create_samples(400, age=age, trait=trait))
        results.append(cnvscale.scan(cohort, trait="trait", covariates="age", permutations=0).segments)
    assert_frame_equal(*results, rel_tol=1e-4)
