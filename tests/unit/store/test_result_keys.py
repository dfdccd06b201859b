"""A run replaces only the results of its own analysis name and traits."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale import InputError
from cnvscale.store.transaction import open_transaction
from tests.support.cohorts import simulate_cohort
from tests.support.studies import STUDY, Study, assert_same_tables, copy_inputs

TRAITS = ["disease_1", "disease_2"]


@pytest.fixture(scope="module")
def data():
    return simulate_cohort(people=3000, traits=2, cores=2, core_carriers=150)


@pytest.fixture
def scan(data, tmp_path):
    return lambda trait, **options: cnvscale.scan(data[0], trait=trait, permutations=0, out=tmp_path / "out", **options)


@pytest.fixture
def genes(data):
    return (
        data[1]["truth"]
        .select("chrom", "start", "end")
        .unique(maintain_order=True)
        .with_columns(symbol=pl.format("G{}", pl.int_range(pl.len())))
    )


def list_keys(rows):
    return rows.select("analysis", "trait").unique(maintain_order=True).rows()


@pytest.mark.parametrize("command", ["burden", "peaks"])
def test_runs_of_single_traits_match_one_run_of_all(data, tmp_path, command):
    run_analysis = getattr(cnvscale, command)
    for trait in (TRAITS[1], TRAITS[0], TRAITS[1]):
        results = run_analysis(data[0], trait=trait, out=tmp_path / "out")
    expected = run_analysis(data[0], trait=TRAITS)
    assert set(results) == set(expected)
    for name, rows in expected.items():
        assert_frame_equal(*(frame.select(pl.exclude("^.*study.*$")) for frame in (results[name], rows)))


@pytest.mark.parametrize("new_trait", TRAITS)
def test_table_stored_before_a_column_was_declared_keeps_one_schema(scan, new_trait):
    (old_trait,) = set(TRAITS) - {new_trait}
    stored = scan(old_trait)
    with open_transaction(stored) as writer:
        parts = stored.manifest.tables["segments"]
        parts = [writer.rewrite_part(part, stored.read_part(part).drop("se")) for part in parts]
        writer.commit(stored, {"segments": parts})
    results = scan(new_trait)
    assert_frame_equal(pl.read_parquet(results.get_table_location("segments")), results.segments)
    assert_frame_equal(results.segments.filter(trait=old_trait).drop("se"), stored.segments.drop("se"))
    assert results.segments.drop_nulls("se")["trait"].unique().to_list() == [new_trait]


def test_rerun_of_one_trait_keeps_other_traits_in_one_directory(scan):
    first = scan(TRAITS, by_sex=True)
    second = scan(TRAITS[0], min_length=60_000)
    for name in ("segments", "loci", "locus_calls", "traits", "sex_differences"):
        assert second[name].filter(trait=TRAITS[1]).equals(first[name].filter(trait=TRAITS[1]))
        assert pl.read_parquet(second.get_table_location(name)).equals(second[name])
    assert list_keys(second.sex_differences) == [("scan", TRAITS[1])]
    assert second.segments.filter(trait=TRAITS[0]).height < first.segments.filter(trait=TRAITS[0]).height
    assert second.qc.filter(pl.col("step") != "rows read").select("step", "traits").rows() == [
        ("--min-length 60000", TRAITS[0]),
        ("--min-length 1000", TRAITS[1]),
    ]
    assert scan(TRAITS[0]).qc.equals(first.qc)
    cnvscale.clean(second.root, keep=1)
    assert cnvscale.verify_store(second.root) == len(list(second.root.glob("tables/*/*/*")))


def test_scans_of_genes_regions_and_windows_and_named_scans_coexist(scan, genes, tmp_path):
    variants = [{"genes": genes}, {"regions": genes}, {"windows": 5_000_000}, {}, {"name": "age", "covariates": "age"}]
    for options in variants:
        results = scan(TRAITS[0], **options)
    assert [name for name, _ in list_keys(results.regions)] == ["scan genes", "scan regions", "scan windows"]
    assert list_keys(results.loci) == list_keys(results.traits)
    annotated = cnvscale.annotate(results.root, genes=genes)
    assert annotated.locus_annotations.height == results.loci.height
    page = cnvscale.report(results.root, out=tmp_path / "report.html").read_text()
    assert f"age: {results.loci.filter(analysis='age').height} loc" in page
    assert page.count("Deletions and duplications were tested separately") == len(variants)
    assert page.count("adjusting for age") == 1


def test_rerun_drops_only_its_annotations_and_diffs_against_its_previous_run(scan, genes):
    scan(TRAITS[0])
    results = cnvscale.annotate(scan(TRAITS[1]).root, genes=genes)
    with pytest.raises(InputError, match="no earlier run"):
        cnvscale.diff(results.root)
    rerun = scan(TRAITS[0], max_length=100_000)
    assert rerun.locus_annotations.equals(results.locus_annotations.filter(trait=TRAITS[1]))
    assert list_keys(cnvscale.diff(results.root)) == [("scan", TRAITS[0])]
    assert "locus_annotations" not in scan(TRAITS[1])


def test_command_prints_only_its_own_results(data, scan, run_cli):
    results = scan(TRAITS[0])
    printed = run_cli("scan", data[0].root, "--trait", TRAITS[1], "--out", results.root).out
    assert (TRAITS[0] in printed, TRAITS[1] in printed) == (False, True)


@pytest.mark.parametrize("name", ["burden", "burden regions", "call-recurrent a", "", "a/b", "=1+1", "x" * 81])
def test_rejects_reserved_or_malformed_name(scan, name):
    with pytest.raises(InputError, match="--name cannot be"):
        scan(TRAITS[0], name=name)


def test_study_with_several_scans_tracks_their_edits(tmp_path):
    scans = "".join(
        f"[[scan]]\npermutations = 0\n{options}\n"
        for options in ('trait = "disease_1"', 'trait = "disease_2"', 'trait = "disease_1"\nname = "adjusted"')
    )
    study = Study(tmp_path / "study", STUDY.partition("[scan]")[0] + scans, people=600, traits=3).add_batch()
    first = study.run()
    assert list_keys(first.traits) == [("adjusted", "disease_1"), ("scan", "disease_1"), ("scan", "disease_2")]
    study.replace_text("disease_2", "disease_3")
    second = study.run()
    assert_same_tables(second, cnvscale.run(copy_inputs(study.directory) / "study.toml"))
    assert second.manifest.find_run("adjusted") == first.manifest.find_run("adjusted")
    study.replace_text('name = "adjusted"', "")
    with pytest.raises(InputError, match="its own `name`"):
        study.run()


def test_two_studies_can_share_results(tmp_path):
    study = Study(tmp_path, people=300).add_batch()
    (tmp_path / "burden.toml").write_text(STUDY.partition("[scan]")[0] + '[burden]\ntrait = "disease"')
    study.run()
    cnvscale.run(tmp_path / "burden.toml")
    assert study.run().traits["analysis"].to_list() == ["burden", "scan"]
