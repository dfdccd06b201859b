"""The kinship that a sample table's parent columns give."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import cnvscale
from cnvscale import InputError
from cnvscale.store.snapshot import Snapshot
from tests.support.kinship import get_kinship, ingest_samples
from tests.support.pedigrees import simulate_families

TRIO = {("1001", "1003"): 0.25, ("1002", "1003"): 0.25}


@pytest.fixture
def read_kinship(write_file):
    def read_text(text, first_id, name="samples.txt"):
        return get_kinship(ingest_samples(write_file(name, text.replace(";", "\n") + "\n"), first_id))

    return read_text


@pytest.mark.parametrize(
    "headings",
    [
        *("PAT,MAT", "father,mother", "Father_ID,Mother_ID", "Paternal ID,Maternal ID", "dadid,momid", "PID,MID"),
        *("FAID,MOID", "father_eid,mother_eid", "ID_father,ID_mother", "biological_father,biological_mother"),
        *("FatID,MotID", "fa,mo", "biofather_sp_id,biomother_sp_id"),
    ],
)
def test_usual_headings(read_kinship, headings):
    assert read_kinship(f"IID,{headings};1001,0,0;1002,0,0;1003,1001,1002", "1001") == TRIO


@pytest.mark.parametrize("code", ["0", "NA", "-9", "", ".", "-", "-1", "unknown", "None", "999"])
@pytest.mark.parametrize("headings", ["father,mother", "father_id,mother_id"])
def test_codes_for_an_unknown_parent(read_kinship, headings, code):
    assert read_kinship(f"IID,{headings};1001,{code},{code};1002,{code},{code};1003,1001,1002", "1001") == TRIO


@pytest.mark.parametrize("code", ["999", "adopted"])
def test_frequent_code_in_one_column_is_no_parent(read_kinship, caplog, code):
    rows = "".join(f";s{index},{code},0" for index in range(30))
    assert read_kinship(f"IID,PAT,MAT;1001,0,0;1002,0,0;1003,1001,1002{rows}", "1001") == TRIO
    assert f"Read '{code}' in the parent columns" in caplog.text


@pytest.mark.parametrize("family", ["0", "site", "s{}"])
@pytest.mark.parametrize("parents", ["dummy1 dummy2", "998 999", "0 M0"])
def test_shared_dummy_parents_give_no_kinship(read_kinship, caplog, family, parents):
    rows = "".join(f";{family.format(index)} s{index} {parents} 1 1" for index in range(30))
    assert read_kinship(f"A 1001 0 0 1 1;A 1002 0 0 2 1;A 1003 1001 1002 1 1{rows}", "1001", "a.fam") == TRIO
    assert "codes for an unknown parent" in caplog.text or family == "s{}"  # A short ID is local to each family.


def test_absent_donor_links_many_children(read_kinship):
    kinship = read_kinship(";".join(f"0 s{index} D1 M{index} 1 1" for index in range(30)), "s0", "a.fam")
    assert list(kinship.values()) == [0.125] * 435


@pytest.mark.parametrize(
    ("sample_id", "parent_id"), [("S1", "s1"), ("S-1", "S.1"), ("S1", "S1 "), ("0071", "71"), ("71", "71.0")]
)
def test_respelled_parent_is_the_sample(sample_id, parent_id):
    samples = pl.DataFrame({"IID": [sample_id, "x", "y"], "father_id": ["0", parent_id, "D1"]})
    assert get_kinship(ingest_samples(samples, "x")) == {(sample_id, "x"): 0.25}


def test_ambiguous_spelling_is_an_absent_parent():
    samples = pl.DataFrame({"IID": ["Ab1", "aB1", "x", "Y1"], "father_id": ["0", "0", "ab1", "y1"]})
    assert get_kinship(ingest_samples(samples, "x")) == {}


def test_ids_that_pandas_stored_as_floats():
    samples = pl.DataFrame(
        {"IID": [1001, 1002, 1003], "father": [None, None, 1001.0], "mother": [0, np.nan, 1002]}, strict=False
    )
    assert get_kinship(ingest_samples(samples, "1001")) == TRIO


def test_ids_that_resemble_decimals(read_kinship):
    kinship = read_kinship("IID,father,mother;7.10,0,0;7.20,0,0;7.31,7.10,7.20", "7.10")
    assert kinship == {("7.10", "7.31"): 0.25, ("7.20", "7.31"): 0.25}


def test_parent_ids_are_local_to_the_family_with_compound_ids(read_kinship):
    rows = "A 1 0 0 1 1;A 3 1 2 1 1;A 4 1 2 1 1;B 2 0 0 2 1;B 3 1 2 1 1;B 4 5 2 1 1"
    first_degree = [("A_1", "A_3"), ("A_1", "A_4"), ("A_3", "A_4"), ("B_2", "B_3"), ("B_2", "B_4")]
    assert read_kinship(rows, "A_1", "a.fam") == dict.fromkeys(first_degree, 0.25) | {("B_3", "B_4"): 0.125}


def test_absent_parents_are_local_to_the_family(read_kinship):
    rows = "A a dad mom 1 1;A b dad mom 1 1;B c dad mom 1 1;B d dad 0 1 1;B e 0 0 1 1"
    assert read_kinship(rows, "a", "a.fam") == {("a", "b"): 0.25, ("c", "d"): 0.125}


@pytest.mark.parametrize("families", ["000", "abc"])
def test_absent_parents_are_global_without_family_ids(read_kinship, families):
    rows = "{} a f1 m1 1 1;{} b f1 m1 1 1;{} c f2 m1 1 1".format(*families)
    assert read_kinship(rows, "a", "a.fam") == {("a", "b"): 0.25, ("a", "c"): 0.125, ("b", "c"): 0.125}


def test_role_numbers_of_many_families_match_no_sample(read_kinship):
    assert read_kinship(";".join(f"{index} {index} 1 2 1 1" for index in range(3, 60)), "3", "a.fam") == {}


def test_parent_in_another_family(read_kinship):
    assert read_kinship("A 1001 0 0 1 1;B 1002 0 0 2 1;B 1003 1001 1002 1 1", "1001", "a.fam") == TRIO


def test_family_id_alone_is_no_source(read_kinship):
    assert read_kinship("A a 0 0 1 1;A b 0 0 1 1", "a", "a.fam") is None


@pytest.mark.parametrize("layout", ["numbers", "text", "families", "compound"])
@pytest.mark.parametrize("headings", [["father"], ["father", "mother"]])
@pytest.mark.parametrize(
    "values", [[0, 1], [1, 2], ["yes", "no"], [True, False], ["well", "T2D"], [171.5, 160.2, 180.1]]
)
def test_flags_and_measurements_are_no_pedigree(layout, headings, values):
    rng, indices = np.random.default_rng(0), np.arange(200)
    ids = {"numbers": indices + 1, "compound": indices % 4 + 1}.get(layout, [f"s{index}" for index in indices])
    columns = {"IID": ids, "sex": rng.choice(["M", "F"], 200)} | {name: rng.choice(values, 200) for name in headings}
    samples = pl.DataFrame(columns | ({"FID": indices // 4} if layout in ("families", "compound") else {}))
    assert get_kinship(ingest_samples(samples, {"numbers": "1", "compound": "0_1"}.get(layout, "s0"))) is None


@pytest.mark.parametrize("headings", [["father"], ["father", "mother"], ["pat_id"]])
def test_ages_that_equal_ids_are_no_pedigree(headings):
    rng = np.random.default_rng(0)
    ages = {name: rng.integers(20, 60, 200) for name in headings}
    samples = pl.DataFrame({"IID": range(1, 201), "sex": rng.choice(["M", "F"], 200)} | ages)
    assert get_kinship(ingest_samples(samples, "1")) is None


def test_headings_of_several_ingest_batches_combine(write_file, tmp_path):
    ingest_samples(write_file("a.fam", "0 a 0 0 1 1\n0 b a 0 1 1\n"), "a", tmp_path / "cohort")
    cohort = ingest_samples(write_file("b.csv", "IID,PAT,MAT\nc,b,0\n"), "c", tmp_path / "cohort")
    assert get_kinship(cohort) == {("a", "b"): 0.25, ("b", "c"): 0.25, ("a", "c"): 0.125}


def test_withdrawn_parent_still_links_its_children(write_file, tmp_path):
    rows = "FID,IID,father,mother\nA,1001,0,0\nA,1002,0,0\nA,1003,1001,1002\nB,1004,1001,0\n"
    ingest_samples(write_file("a.csv", rows), "1003", tmp_path / "cohort")
    cnvscale.withdraw(tmp_path / "cohort", id="1001")
    assert get_kinship(Snapshot.open(tmp_path / "cohort")) == {("1002", "1003"): 0.25, ("1003", "1004"): 0.125}


def test_cycle_is_an_error_unless_relatives_are_ignored(write_file):
    cohort = ingest_samples(write_file("a.fam", "A a b 0 1 1\nA b a 0 1 1\n"), "a")
    with pytest.raises(InputError, match="'a' is its own ancestor, through 'b'"):
        get_kinship(cohort)
    assert get_kinship(cohort, relatives="ignore") is None


def test_simulated_pedigrees_with_twins_give_the_true_kinship(tmp_path):
    cohort = simulate_families("mixed", "normal", 0, 1, 0, tmp_path, sample_count=600)
    ids, expected = cohort.samples["sample_id"], sparse.triu(cohort.kinship, 1, "coo")
    expected = {(ids[int(i)], ids[int(j)]): value for i, j, value in zip(*expected.coords, expected.data, strict=True)}
    assert get_kinship(cohort.store, kinship=cohort.options["kinship"]) == expected
