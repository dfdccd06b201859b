"""Withdrawn samples are erased from every file, and excluded from later ingests and analyses."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale import InputError
from cnvscale.options.study import DiffOptions
from cnvscale.store.results import open_result_store
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import DEEP_SCORES
from tests.support.cohorts import count_outcomes, create_carrier_calls, create_samples, get_stored_calls, ingest_cohort
from tests.support.studies import Study, find_files_with_id


@pytest.fixture
def cohort(tmp_path):
    return ingest_cohort(
        create_carrier_calls([0, 1, 2]), create_samples(5, disease=[1, 1, 0, 0, 0]), tmp_path / "cohort"
    )


def test_erases_the_id_from_every_file_and_recomputes_results_without_the_sample(tmp_path):
    study = Study(tmp_path).add_batch()
    study.run()
    sample_id = study.calls.join(study.added_batches[0], "sample_id", "semi")["sample_id"][0]
    with open_result_store(study.results, "score", None) as results:
        results.write_partition(DEEP_SCORES, pl.DataFrame({"trait": "disease", "sample_id": sample_id, "score": 1.0}))
        results.commit_partitions(DiffOptions(results=None), [])
    study.add_batch().run()
    checkpoint = f"results/work/{'a' * 32}/{'b' * 16}-1/000000000.zip"
    for orphaned_path in ("cohort/tables/calls/0123456789ab/part-00000.parquet#1", checkpoint):
        (tmp_path / orphaned_path).parent.mkdir(parents=True)
        (tmp_path / orphaned_path).write_text(sample_id)
    assert len(find_files_with_id(sample_id, study.cohort, study.results)) >= 6

    (tmp_path / "withdrawn.txt").write_text(f"{sample_id}\n")
    study.run()
    assert not find_files_with_id(sample_id, study.cohort, study.results)
    results = study.add_batch().run()  # The sample table still lists the sample.
    assert not find_files_with_id(sample_id, study.cohort, study.results)

    remaining = {name: getattr(study, name).filter(pl.col("sample_id") != sample_id) for name in ("calls", "samples")}
    expected = cnvscale.scan(**remaining, build="hg19", trait="disease", permutations=600)
    assert_frame_equal(results.segments, expected.segments)
    assert results.qc["calls"][-1] == expected.qc["calls"][-1]
    cohort = Snapshot.open(study.cohort)
    sample_counts = {snapshot.samples.height for snapshot in (cohort, *cohort.iterate_history())}
    assert sample_counts == {pl.concat(study.added_batches[:count]).height - 1 for count in (1, 2, 3)}
    assert not any("deep_scores" in snapshot for snapshot in results.iterate_history())


@pytest.mark.parametrize(
    "options", [{"samples": create_samples(5)}, {"samples": create_samples(5)[1:]}, {"samples_from_calls": True}]
)
def test_reingesting_an_old_batch_does_not_restore_a_withdrawn_sample(cohort, options):
    cnvscale.withdraw(cohort, id="p0")
    after = cnvscale.ingest(cohort.root, calls=create_carrier_calls([0, 1, 2]), build="hg19", **options)
    assert get_stored_calls(after, "sample_id") == [("p1",), ("p2",)]
    assert after.samples["sample_id"].to_list() == ["p1", "p2", "p3", "p4"]
    assert count_outcomes(after)["of people who withdrew"] == 1


def test_excludes_a_withdrawn_sample_whose_id_is_derived_from_a_path(cohort, write_file):
    cnvscale.withdraw(cohort, id="p0")
    line = "chr1:10001-20000 numsnp=9 length=10,000 state2,cn=1 /signal/{}.txt startsnp=a endsnp=b\n"
    after = cnvscale.ingest(
        cohort.root, calls=write_file("a.rawcnv", line.format("p0") + line.format("p3")), build="hg19"
    )
    assert get_stored_calls(after, "sample_id") == [("p1",), ("p2",), ("p3",)]


def test_pseudonym_preserves_family_relationships(tmp_path):
    samples = pl.DataFrame(
        {
            "sample_id": ["parent-1", "child-1", "child-2"],
            "family_id": ["parent-1"] * 3,
            "spouse": [None, "parent-1", None],
            "site": ["a", "b", "c"],
        }
    )
    cohort = ingest_cohort(create_carrier_calls([0]).with_columns(sample_id=pl.lit("child-1")), samples, tmp_path)
    after = cnvscale.withdraw(cohort, id="parent-1")
    assert after.samples["family_id"].n_unique() == 1
    assert cnvscale.ingest(tmp_path, samples=samples).samples.equals(after.samples)
    assert not find_files_with_id("parent-1", tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "p0\np1\n",
        "\ufeffp0\r\n\r\n p1 \r\n",
        "Withdrawals\n\nDate;IID\np2;p0\n2026;p1\n",
        "eid\np0\np1",
        '"p0"\n"p1"\n',
    ],
)
def test_reads_id_files_in_common_layouts(cohort, write_file, text):
    after = cnvscale.withdraw(cohort, ids=write_file("withdrawn.csv", text))
    assert after.samples["sample_id"].to_list() == ["p2", "p3", "p4"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("f p0\nf p1\n", "one ID on each line"),
        ("p0,p1\n", "each line"),
        ("p0\n\nid,date\np1,2026\n", "above its header"),
        ("id,alias\n,p1\n", "no ID"),
    ],
)
def test_rejects_an_ambiguous_id_file_without_withdrawing(cohort, write_file, text, message):
    with pytest.raises(InputError, match=message):
        cnvscale.withdraw(cohort, ids=write_file("withdrawn.txt", text))
    assert cohort.open_latest().samples.height == 5


def test_excludes_a_family_qualified_id_withdrawn_before_its_ingest(cohort, write_file):
    cnvscale.withdraw(cohort, ids=write_file("withdrawn.txt", "FID IID\nF3 1\n"), allow_unknown=True)
    after = cnvscale.ingest(cohort.root, samples=write_file("new.fam", "F3 1 0 0 1 2\nF4 1 0 0 1 1\n"))
    assert [sample_id for sample_id in after.samples["sample_id"] if sample_id.startswith("F")] == ["F4_1"]


def test_does_not_purge_results_computed_after_the_withdrawal(cohort, tmp_path):
    results = cnvscale.scan(cnvscale.withdraw(cohort, id="p4"), trait="disease", out=tmp_path / "results")
    cnvscale.withdraw(cohort.root, id="p4", results=results.root)
    assert results.open_latest().manifest.snapshot == 1


def test_study_excludes_withdrawn_samples_from_analyses_without_a_cohort(tmp_path, write_file):
    cnvscale.simulate(tmp_path, mode="expression", people=100, cnv_features=100, gene_features=10)
    files = "".join(f'{name} = "{name}.tsv"\n' for name in ("cnv", "expression", "samples"))
    settings = 'cohort = "cohort"\nresults = "results"\nwithdrawn = "withdrawn.txt"\n'
    study = write_file(
        "study.toml", f'{settings}[paths]\n{files}trait = "disease"\nsubsample_pairs = 2\npermutations = 19'
    )
    for text, expected_count in (("", 100), ("sim1\nsim2\n", 98)):
        write_file("withdrawn.txt", text)
        assert cnvscale.run(study).traits["people"].item() == expected_count
