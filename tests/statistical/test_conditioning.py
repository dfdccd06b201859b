"""`--condition` removes a CNV's signal and its flanks under every null model, and keeps an independent one."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import cnvscale
from cnvscale import InputError
from cnvscale.options.analysis import ScanOptions
from tests.support.cohorts import create_calls, create_carrier_calls, create_samples, ingest_cohort
from tests.support.genotypes import ingest_genotypes

SIZE, REGION = 4000, "chr16:29,650,840-30,200,773"
START, END, NEARBY_START = 29_650_840, 30_200_773, 30_400_001
INDEX = np.arange(SIZE)
IS_DELETED, IS_DUPLICATED, IS_NEARBY = INDEX < 24, (INDEX >= 24) & (INDEX < 60), (INDEX >= 60) & (INDEX < 100)


@pytest.fixture(scope="module")
def cohort():
    """All deletion carriers are cases. The region also has a common benign deletion, and a causal one is nearby."""
    rng = np.random.default_rng(0)
    age = rng.normal(size=SIZE)
    level = rng.normal(size=SIZE) + age / 3 + 6 * IS_DELETED + 1.5 * (IS_DUPLICATED | IS_NEARBY)
    noise, starts = rng.integers(-40_000, 40_000, (60, 2)), rng.integers(0, 100, 6000) * 10**6 + 1
    calls = [
        create_calls(
            *((f"p{i}", "16", START + a, END + b, "DEL" if i < 24 else "DUP") for i, (a, b) in enumerate(noise))
        ),
        create_carrier_calls([100], "16", END + 100, END + 30_000),  # A flank with one more carrier.
        create_carrier_calls(INDEX[IS_NEARBY], "16", NEARBY_START, NEARBY_START + 50_000),
        create_carrier_calls(INDEX[200::10], "16", 29_900_001, 29_910_000),
        create_calls(*((f"p{rng.integers(SIZE)}", "2", start, start + 9999, "DEL") for start in starts)),
    ]
    columns = {
        "age": age,
        "sex": np.where(INDEX % 2, "male", "female"),
        "level": level,
        "disease": level > 1.4,
        "time": np.where(level > 1.4, np.exp(-level), 1),
        "status": np.select([IS_DELETED, IS_DUPLICATED], ["loss", "gain"], "none"),
        "carrier": pl.Series((IS_DELETED | IS_DUPLICATED).astype(int)).scatter([SIZE - 1], None),
        "constant": 1,
    }
    return ingest_cohort(pl.concat(calls), create_samples(SIZE, **columns))


def split_signals(results):
    """Return the minimum p of the conditioned CNVs with their flanks, and the maximum p of the nearby CNV."""
    rows = results.segments.filter(chrom="16")
    is_nearby = pl.col("start") >= NEARBY_START - 1
    return rows.filter(~is_nearby)["p"].min() or 1, rows.filter(is_nearby)["p"].max()


KINSHIP = pl.DataFrame(
    {"ID1": [f"p{i}" for i in INDEX[:2000:2]], "ID2": [f"p{i}" for i in INDEX[1:2000:2]], "Kinship": 0.25}
)
MODELS = {
    "exact": {"trait": "disease"},
    "logistic": {"trait": "disease", "covariates": "age"},
    "linear": {"trait": "level", "covariates": "age"},
    "Cox": {"trait": "disease", "covariates": "age", "exit_time": "time"},
    "mixed": {"trait": "disease,level", "covariates": "age", "kinship": KINSHIP},
    "screened": {"trait": "disease,level", "covariates": "age", "max_p": 0.01},
    "by sex": {"trait": "level", "by_sex": True},
}


@pytest.mark.parametrize("condition", [REGION, "16p11.2"])
@pytest.mark.parametrize("model", MODELS)
def test_only_the_independent_cnv_remains(cohort, model, condition):
    results = cnvscale.scan(cohort, condition=condition, permutations=0, **MODELS[model])
    conditioned_p, nearby_p = split_signals(results)
    assert conditioned_p > 1e-3
    assert nearby_p < 1e-5
    assert set(results.loci["best_start"]) == {NEARBY_START - 1}
    assert results.traits.select("condition", "people").unique().rows() == [(condition, SIZE)]


def test_exact_test_is_kept_and_both_analyses_are_stored(cohort, tmp_path):
    cnvscale.scan(cohort, trait="disease", permutations=200, out=tmp_path)
    results = cnvscale.scan(cohort, trait="disease", permutations=200, out=tmp_path, condition="status", one_sided=True)
    assert results.traits["analysis"].to_list() == ["scan", "scan given status"]
    assert results.traits["test"].to_list() == ["Fisher's exact", "stratified exact"]
    assert results.loci["analysis"].to_list() == ["scan"] * 3 + ["scan given status"]
    is_case = cohort.samples.sort(pl.col("sample_id").str.slice(1).cast(int))["level"].to_numpy() > 1.4
    expected = stats.hypergeom.sf(is_case[IS_NEARBY].sum() - 1, SIZE - 60, is_case[60:].sum(), 40)
    assert results.loci["p"][-1] == pytest.approx(expected, rel=1e-6)


def test_one_type_of_a_recurrent_cnv_leaves_the_other(cohort):
    loci = cnvscale.scan(cohort, trait="level", permutations=0, condition="16p11.2 del").loci
    assert sorted(loci.select("type", pl.col("best_start") > END + 40_000).rows()) == [("DEL", True), ("DUP", False)]


def test_several_conditions_of_each_kind(cohort):
    condition = f"carrier,status,chr16:{NEARBY_START:,}-{NEARBY_START + 50_000:,},age"
    results = cnvscale.scan(cohort, trait="level", permutations=0, condition=condition)
    assert results.loci.is_empty()
    assert results.traits.select("covariates", "strata", "people").row(0) == ("age", None, SIZE - 1)
    assert results.traits["condition"][0].count(";") == 3


def test_burden_is_conditioned(cohort):
    options = {"trait": "disease", "regions": REGION}
    assert cnvscale.burden(cohort, **options).burden_regions["p_variance"].max() < 1e-10
    rows = cnvscale.burden(cohort, condition=REGION, **options).burden_regions
    assert min(rows["p"].min(), rows["p_variance"].min()) > 0.05


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("chr3:1-1000", "'chr3:1-1000' has no carrier after QC"),
        ("22q11.2 del", "'22q11.2 del' has no carrier after QC"),
        ("chr16:5-1", "ends before it starts"),
        ("statsu", "neither a region .* Did you mean 'status'"),
        ("constant", "'constant' is constant"),
        ("disease", "both a trait and a column of --condition"),
    ],
)
def test_invalid_condition_is_rejected(cohort, condition, message):
    with pytest.raises(InputError, match=message):
        cnvscale.scan(cohort, trait="disease", condition=condition)


def test_default_names_are_valid_and_distinct():
    conditions = [REGION, "16p11.2 del", "a,b", [f"chr1:1-{10**7 + end}" for end in range(9)], "chr1:1-10000000", "x?"]
    names = [ScanOptions.from_keywords(trait="y", condition=each).analysis_name for each in conditions]
    assert names[0] == "scan given chr16_29650840-30200773"
    assert len({ScanOptions.from_keywords(trait="y", name=name).analysis_name for name in names}) == len(names)


def test_copy_numbers_are_conditioned_on():
    """Only the homozygous deletion has an effect, so conditioning on carriers alone would leave it."""
    copy_number = np.where(INDEX[:600] < 30, 0, 1)
    level = np.random.default_rng(1).normal(size=SIZE) + 2 * (INDEX < 30)
    calls = create_carrier_calls(range(600), "16", START, END).with_columns(copy_number=copy_number)
    cohort = ingest_cohort(calls, create_samples(SIZE, level=level))
    options = {"trait": "level", "permutations": 0, "models": "del,dosage,homozygous,mirror"}
    assert cnvscale.scan(cohort, **options).segments["p"].min() < 1e-10
    for condition in (REGION, "16p11.2 del"):
        assert cnvscale.scan(cohort, condition=condition, **options).segments["p"].min() == 1


def test_hidden_carriers_do_not_pass_the_signal_to_a_linked_cnv(tmp_path):
    """The first two CNVs have the same carriers. The third is independent, and the last is too rare to hide one."""
    rng = np.random.default_rng(2)
    is_carrier = rng.random((4, SIZE)) < [[0.2], [0], [0.1], [0.001]]
    is_carrier[1], is_missing = is_carrier[0], rng.random((4, SIZE)) < [[0.08], [0], [0], [0.02]]
    samples = create_samples(SIZE, level=rng.normal(size=SIZE) + 1.5 * is_carrier[0] + 0.5 * is_carrier[2])
    cohort = ingest_genotypes(is_carrier, is_missing, samples, tmp_path / "calls.vcf")
    condition = "chr1:900000-1900000,chr1:3900000-4900000"
    results = cnvscale.scan(cohort, trait="level", permutations=0, condition=condition)
    assert (results.loci["start"] // 10**6).to_list() == [3]
    assert results.traits["people"].item() == SIZE - is_missing[0].sum()
