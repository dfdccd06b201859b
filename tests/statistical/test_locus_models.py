"""A signal that several models detect is one locus, with its best-fitting model."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.copy_numbers import ingest_copy_numbers

SAMPLE_COUNT = 3000
EFFECTS = {
    "deletion": ({1: 1.5}, {1: 0.05}),
    "duplication": ({3: 1.5}, {3: 0.05}),
    "mirror": ({1: -1.5, 3: 1.5}, {1: 0.05, 3: 0.05}),
    "u_shape": ({1: 1.5, 3: 1.5}, {1: 0.05, 3: 0.05}),
    "recessive": ({0: 2.5}, {0: 0.04, 1: 0.3}),
    "partly_recessive": ({0: 3, 1: 0.7}, {0: 0.04, 1: 0.3}),
    "dosage": ({copies: 0.5 * (copies - 2) for copies in range(7)}, {1: 0.1, 3: 0.1, 4: 0.05, 6: 0.03}),
    "unequal": ({1: 4, 3: 0.9}, {1: 0.05, 3: 0.05}),
}
"""For each trait, the effect and the frequency of each copy number of the CNV on its own chromosome."""
EXPECTED_TYPES = ["DEL", "DUP", "MIRROR", "ANY", "HOMDEL", "DOSAGE", "DOSAGE", "DEL DUP"]
GENES = pl.DataFrame(
    {
        "chrom": str(chrom),
        "start": 1_000_000 + 50_000 * index,
        "end": 1_020_000 + 50_000 * index,
        "symbol": f"G{chrom}_{index}",
    }
    for chrom in range(1, len(EFFECTS) + 1)
    for index in range(20)
)
OPTIONS = {"models": "del,dup,mirror,any,dosage,homozygous", "permutations": 0, "alpha": 0.001}


@pytest.fixture(scope="module")
def cohort():
    rng, calls, traits = np.random.default_rng(0), [], {}
    for chrom, (trait, (effects, frequencies)) in enumerate(EFFECTS.items(), 1):
        copies = rng.choice([2, *frequencies], SAMPLE_COUNT, p=[1 - sum(frequencies.values()), *frequencies.values()])
        traits[trait] = np.vectorize(lambda count, effects=effects: effects.get(count, 0.0), [float])(
            copies
        ) + rng.normal(size=SAMPLE_COUNT)
        calls += [
            (
                f"p{index}",
                str(chrom),
                1_300_000 - 10_000 * rng.integers(20),
                1_600_000 + 10_000 * rng.integers(20),
                copies[index],
            )
            for index in np.flatnonzero(copies != 2)
        ]
    frame = pl.DataFrame(
        [tuple(map(str, row)) for row in calls], ["sample_id", "chrom", "start", "end", "copy_number"], orient="row"
    )
    cases = {f"{name}_case": traits[name] > 1 for name in ("deletion", "mirror", "u_shape", "recessive")}
    return ingest_cohort(frame, create_samples(SAMPLE_COUNT, age=rng.normal(size=SAMPLE_COUNT), **traits, **cases))


def list_types(loci):
    return dict(loci.group_by("trait").agg(pl.col("type").str.join(" ")).rows())


@pytest.mark.parametrize("options", [{}, {"genes": GENES}], ids=["segments", "genes"])
def test_each_signal_is_one_locus_with_its_model(cohort, options):
    results = cnvscale.scan(cohort, trait=list(EFFECTS), transform="none", **OPTIONS, **options)
    assert list_types(results.loci) == dict(zip(EFFECTS, EXPECTED_TYPES, strict=True))
    models = dict(results.loci["trait", "models"].rows())
    assert models["deletion"] == "DEL,ANY,MIRROR,DOSAGE"
    assert models["mirror"] == "DEL,DUP,MIRROR,DOSAGE"
    assert models["u_shape"] == "DEL,DUP,ANY"
    assert results.loci.filter(trait="mirror")["beta"].item() == pytest.approx(1.5, abs=0.15)
    assert set(results.locus_calls.filter(trait="mirror")["type"]) == {"DEL", "DUP"}
    screened = cnvscale.scan(cohort, trait=list(EFFECTS), transform="none", max_p=1e-4, **OPTIONS, **options)
    for table in ("loci", "locus_calls"):
        assert_frame_equal(screened[table], results[table])


@pytest.mark.parametrize("options", [{}, {"covariates": "age"}], ids=["exact", "logistic"])
def test_binary_traits_get_their_model(cohort, options):
    loci = cnvscale.scan(cohort, trait="deletion_case,u_shape_case,recessive_case", **OPTIONS, **options).loci
    assert list_types(loci) == {"deletion_case": "DEL", "u_shape_case": "ANY", "recessive_case": "HOMDEL"}


def test_heterozygotes_with_a_weaker_effect_are_not_a_second_locus(cohort):
    loci = cnvscale.scan(
        cohort, trait="partly_recessive", transform="none", **OPTIONS | {"models": "del,homozygous"}
    ).loci
    assert loci["type", "models"].rows() == [("HOMDEL", "DEL,HOMDEL")]


@pytest.mark.parametrize(("duplication_count", "expected"), [(1, "DEL"), (8, "ANY")])
def test_a_chance_duplication_does_not_change_the_model(duplication_count, expected):
    calls = [create_carrier_calls(range(30)), create_carrier_calls(range(30, 30 + duplication_count), type="DUP")]
    cohort = ingest_cohort(pl.concat(calls), create_samples(1000, disease=np.arange(1000) < 200))
    assert cnvscale.scan(cohort, trait="disease", **OPTIONS | {"models": "del,dup,any"}).loci["type"].item() == expected


def test_annotation_report_export_and_diff_handle_each_model(cohort, tmp_path):
    out, options = tmp_path / "out", {"trait": "mirror,recessive", "permutations": 0, "alpha": 0.001}
    cnvscale.scan(cohort, out=out, **options)
    cnvscale.scan(cohort, out=out, **options | OPTIONS)
    changes = cnvscale.diff(out)["change", "previous_type", "type"].rows()
    assert changes == [("changed", "DEL", "MIRROR"), ("changed", "DUP", "MIRROR"), ("changed", "DEL", "HOMDEL")]
    disorders = pl.DataFrame(
        {"chrom": chrom, "start": 1_300_000, "end": 1_600_000, "name": name, "type": name}
        for chrom in "35"
        for name in ("DEL", "DUP")
    )
    results = cnvscale.annotate(out, disorders=disorders)
    assert sorted(results.locus_disorders["type", "disorder"].rows()) == [
        ("HOMDEL", "DEL"),
        ("MIRROR", "DEL"),
        ("MIRROR", "DUP"),
    ]
    page = cnvscale.report(out, out=tmp_path / "report.html").read_text()
    for text in ("are per copy gained", "(MIRROR: deletion -1, duplication +1)", "under the simplest model"):
        assert text in page
    cnvscale.export(results, out=tmp_path / "tables", format="bed", tables="loci")
    assert [line.split("\t")[3] for line in (tmp_path / "tables/loci.bed").read_text().splitlines()] == [
        "mirror:MIRROR",
        "recessive:HOMDEL",
    ]


def test_annotation_groups_models_by_their_call_types(write_file):
    calls = pl.concat([create_carrier_calls(range(30)), create_carrier_calls(range(30, 60), type="DUP")])
    index = np.arange(1000)
    traits = {"both": index < 100, "gain": (index >= 30) & (index < 100), "loss": (index < 30) | (index >= 930)}
    options = OPTIONS | {"models": "del,dup,any"}
    results = cnvscale.scan(ingest_cohort(calls, create_samples(1000, **traits)), trait=list(traits), **options)
    genes = pl.concat([GENES, pl.DataFrame({"chrom": ["1"], "start": [11_000], "end": [12_000], "symbol": ["A"]})])
    enrichment = {"gene_sets": write_file("a.gmt", "set\t\tA\tG1_1\n"), "min_set_size": 1, "placements": 10}
    results = cnvscale.annotate(results, genes=genes, regions="chr1:10001-20000", **enrichment)
    rows = results.locus_genes["trait", "type", "shared_with"].rows()
    assert rows == [
        ("both", "ANY", "gain,loss"),
        ("gain", "DUP", "both"),
        ("loss", "DEL", "both"),
        ("regions", None, None),
    ]
    assert results.enrichment["type"].to_list() == ["ANY", "DUP", "DEL", None]


def scan_copy_numbers(cnvs, values, models):
    """Return the loci of a trait, given each CNV's start, end and copy numbers."""
    rows = [
        (f"p{index}", "1", start, end, int(copies[index]))
        for start, end, copies in cnvs
        for index in np.flatnonzero(copies != 2)
    ]
    calls = pl.DataFrame(rows, ["sample_id", "chrom", "start", "end", "copy_number"], orient="row")
    cohort = ingest_cohort(calls, create_samples(len(values), y=values))
    return cnvscale.scan(cohort, trait="y", transform="none", **OPTIONS | {"models": models}).loci


@pytest.mark.parametrize("models", ["del,dup", "all"])
def test_null_duplication_at_a_common_causal_deletion_is_no_locus(models):
    rng = np.random.default_rng(1)
    copies = rng.choice([1, 2, 3], SAMPLE_COUNT, p=[0.3, 0.4, 0.3])
    loci = scan_copy_numbers([(10**6, 1_050_000, copies)], rng.normal(size=SAMPLE_COUNT) + (copies == 1), models)
    assert loci["type"].to_list() == ["DEL"]


@pytest.mark.parametrize(
    ("effects", "models", "expected"),
    [
        ((0.6, 0), "del,dup", ["DEL"]),
        ((0.6, -0.6), "all", ["MIRROR"]),
        ((0.6, 0.6), "all", ["ANY"]),
        ((0, 0), "all", []),
    ],
)
def test_short_cnv_within_a_longer_one_is_a_second_locus(effects, models, expected):
    rng, is_long = np.random.default_rng(2), np.arange(SAMPLE_COUNT) < 60
    copies = np.where(is_long, 2, rng.choice([1, 2, 3], SAMPLE_COUNT, p=[0.1, 0.8, 0.1]))
    values = rng.normal(size=SAMPLE_COUNT) + 5 * is_long + np.select([copies == 1, copies == 3], effects)
    loci = scan_copy_numbers([(10**6, 2 * 10**6, 2 - is_long), (1_400_000, 1_450_000, copies)], values, models)
    is_short = pl.col("best_start") == 1_400_000
    assert loci.filter(~is_short)["type", "carriers"].rows() == [("DEL", 60)]
    assert loci.filter(is_short)["type", "start", "end"].rows() == [(name, 1_400_000, 1_450_000) for name in expected]


def test_one_stray_copy_number_does_not_change_the_model_of_a_survival_trait():
    index = np.arange(SAMPLE_COUNT)
    copies = np.where([(index < 150) | (index >= 2750), index >= 1800], 1, 2)
    copies[0, 0], copies[1, 1499] = 0, 3
    time = np.where(index < 300, np.random.default_rng(3).random(SAMPLE_COUNT), 1)
    cohort = ingest_copy_numbers(copies, create_samples(SAMPLE_COUNT, event=index < 300, time=time))
    loci = cnvscale.scan(cohort, trait="event", exit_time="time", **OPTIONS).loci
    assert loci["type"].to_list() == ["DEL", "DEL"]
