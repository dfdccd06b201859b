"""The layouts of kinship files, their combination, and their errors."""

import gzip
import subprocess

import numpy as np
import polars as pl
import pytest
from scipy import io, sparse

import cnvscale
from cnvscale import InputError
from cnvscale.store.snapshot import Snapshot
from tests.support.cohorts import create_samples
from tests.support.kinship import get_kinship, ingest_samples

EXPECTED = {("p0", "p1"): 0.25, ("p2", "p3"): 0.125}
DIAGONAL = {(f"p{index}", f"p{index}"): 0.5 for index in range(4)}
GCTA_IDS, SAIGE_IDS = "0\tp0\n0\tp1\n0\tp2\n0\tp3\n", "p0\np1\np2\np3\n"
GCTA = "0\t0\t1\n1\t0\t0.5\n1\t1\t1\n2\t0\t0.04\n2\t2\t1\n3\t2\t0.25\n3\t3\t1\n"
BANNER = "%%MatrixMarket matrix coordinate real symmetric\n"
SAIGE = f"{BANNER}4 4 6\n1 1 1\n2 1 .5\n2 2 1\n3 3 1\n4 3 .25\n4 4 1\n"


@pytest.fixture(scope="module")
def cohort():
    return ingest_samples(create_samples(200), "p0")


def create_pairs(*rows):
    return pl.DataFrame(list(rows), ["ID1", "ID2", "Kinship"], orient="row")


@pytest.mark.parametrize(
    ("header", "row", "factor"),
    [
        ("FID1\tID1\tFID2\tID2\tN_SNP\tHetHet\tIBS0\tKinship", "A\t{}\tB\t{}\t900\t0.1\t0.0\t{}", 1),
        ("FID\tID1\tID2\tN_SNP\tZ0\tPhi\tHetHet\tIBS0\tKinship\tError", "A\t{}\t{}\t9\t0\t0.25\t0\t0\t{}\t0", 1),
        ("FID1\tID1\tFID2\tID2\tKinship\tIBD1Seg\tPropIBD\tInfType", "A\t{}\tB\t{}\t{}\t1\t0.9\tDup/MZ", 1),
        ("FID1\tID1\tFID2\tID2\tIBD1Seg\tIBD2Seg\tPropIBD\tInfType", "A\t{}\tB\t{}\t1\t0\t{}\tPO", 2),
        ("#IID1\tIID2\tNSNP\tHETHET\tIBS0\tKINSHIP", "{}\t{}\t900\t0.1\t0\t{}", 1),
        ("  FID1  IID1  FID2  IID2 RT    EZ  PI_HAT PHE", "     A    {}     B    {} UN    NA  {}  -1", 2),
        ("ID1 ID2 HetHet IBS0 Kinship", "{} {} 0.05 0.01 {}", 1),
    ],
)
def test_tables(cohort, write_file, header, row, factor):
    pairs = [("p1", "p0", 0.25), ("p2", "p3", 0.125), ("p0", "p2", 0.022), ("p0", "p3", -0.3), ("p0", "-7", 0.25)]
    text = "\n".join([header, *(row.format(first, second, factor * value) for first, second, value in pairs), ""])
    assert get_kinship(cohort, kinship=write_file("a.txt.gz", gzip.compress(text.encode()))) == EXPECTED


@pytest.mark.parametrize("name", ["a.grm.sp", "a.grm.id.gz", "a.grm.*", "a.*", "b.mtx.gz", "b.mtx*"])
def test_matrices_with_ids_beside_them(cohort, write_file, tmp_path, name):
    write_file("a.grm.sp", GCTA)
    write_file("a.grm.id.gz", gzip.compress(GCTA_IDS.encode()))
    write_file("a.grm.bin", b"\x00\x00\x80\x3f")
    write_file("a.log", "Analysis finished.\n")
    write_file("b.mtx.gz", gzip.compress(SAIGE.encode()))
    write_file("b.mtx.sampleIDs.txt", SAIGE_IDS)
    assert get_kinship(cohort, kinship=tmp_path / name) == EXPECTED | DIAGONAL


@pytest.mark.parametrize(("symmetry", "factor"), [("symmetric", 2), ("general", 2), ("symmetric", 1)])
def test_matrix_market_of_scipy(cohort, write_file, tmp_path, symmetry, factor):
    kinship = sparse.coo_array([[0.5, 0.25, 0, 0], [0.25, 0.5, 0, 0], [0, 0, 0.5, 0.125], [0, 0, 0.125, 0.5]])
    io.mmwrite(tmp_path / "a.mtx", factor * kinship, "A comment", symmetry=symmetry)
    write_file("a.mtx.sampleIDs.txt", SAIGE_IDS)
    assert get_kinship(cohort, kinship=tmp_path / "a.mtx") == EXPECTED | DIAGONAL


@pytest.mark.parametrize("name", ["king.kin", "king.kin0", "king.kin*"])
def test_both_files_of_king_are_read(cohort, write_file, tmp_path, name):
    write_file("king.kin", "FID\tID1\tID2\tKinship\nA\tp0\tp1\t0.25\n")
    write_file("king.kin0", "FID1\tID1\tFID2\tID2\tKinship\nB\tp2\tC\tp3\t0.125\n")
    assert get_kinship(cohort, kinship=tmp_path / name) == EXPECTED


@pytest.mark.parametrize(
    ("program", "arguments", "suffix"),
    [
        ("plink1.9", "--genome", "genome"),
        ("plink1.9", "--genome gz full", "genome.gz"),
        ("plink2", "--make-king-table", "kin0"),
        ("plink2", "--make-king-table zs cols=id,kinship", "kin0.zst"),
    ],
)
def test_output_of_plink(cohort, find_program, write_file, tmp_path, program, arguments, suffix):
    haplotypes = np.random.default_rng(0).choice(["A", "C"], (40, 4000, 2))
    haplotypes[1], haplotypes[3, :, 0] = haplotypes[0], haplotypes[2, :, 0]
    write_file("a.ped", "".join(f"F{n} p{n} 0 0 1 1 {' '.join(row.ravel())}\n" for n, row in enumerate(haplotypes)))
    write_file("a.map", "".join(f"1 rs{index} 0 {index + 1}\n" for index in range(4000)))
    command = [find_program(program), "--ped", "a.ped", "--map", "a.map", "--memory", "1000", "--threads", "1"]
    subprocess.run([*command, *arguments.split(), "--out", "b"], cwd=tmp_path, check=True, capture_output=True)
    kinship = {
        pair: value for pair, value in get_kinship(cohort, kinship=tmp_path / f"b.{suffix}").items() if value > 0.08
    }
    assert kinship == pytest.approx({("p0", "p1"): 0.5, ("p2", "p3"): 0.25}, abs=0.03)


def test_estimates_override_the_pedigree_and_combine_in_any_order():
    cohort = ingest_samples(create_samples(5, father_id=["0", "p0", "p0", "p0", "0"]), "p0")
    first = create_pairs(
        ("p1", "p2", 0.4), ("p2", "p1", 0.4), ("p0", "p3", -0.01), ("p0", "p4", 0.0), ("p4", "p4", 0.5)
    )
    second = create_pairs(("p2", "p1", 0.5), ("p4", "p0", 0.1), ("p0", "p1", 0.2), ("p0", "p2", None))
    expected = {("p0", "p1"): 0.2, ("p0", "p2"): 0.25, ("p0", "p4"): 0.1, ("p1", "p2"): 0.5}
    expected |= {("p1", "p3"): 0.125, ("p2", "p3"): 0.125}
    assert get_kinship(cohort, kinship=[first, second]) == get_kinship(cohort, kinship=[second, first]) == expected


def test_compound_ids(write_file):
    cohort = ingest_samples(write_file("a.fam", "A 1 0 0 1 1\nA 2 0 0 1 1\nB 1 0 0 1 1\n"), "A_1")
    table = write_file("a.kin0", "FID1 ID1 FID2 ID2 Kinship\nB 1 A 1 0.5\n")
    assert get_kinship(cohort, kinship=table) == {("A_1", "B_1"): 0.5}
    write_file("a.grm.id", "A 1\nB 1\n")
    assert get_kinship(cohort, kinship=write_file("a.grm.sp", "0 0 1\n1 0 1\n1 1 1\n"))["A_1", "B_1"] == 0.5


@pytest.mark.parametrize("prefix", ["p", "other"])
def test_biobank_file_with_a_small_cohort(cohort, prefix):
    others = [(f"{prefix}{index}", f"{prefix}{index + 1}", 0.25) for index in range(1000, 9000, 2)]
    assert get_kinship(cohort, kinship=create_pairs(("p0", "p1", 0.25), *others)) == {("p0", "p1"): 0.25}


@pytest.mark.parametrize(
    ("cohort_ids", "file_ids", "message"),
    [
        (["p0", "p1"], ["x0", "x1"], "no sample of the cohort.+'x0', 'x1'.+'p0', 'p1'"),
        ([f"{n:03}" for n in range(1, 401)], [*map(str, range(1, 401))], "'1'.+'001'.+leading zeros"),
        (["p0", "P1", "P2", "P3"], ["p0", "p1", "p2", "p3"], "letter case"),
        (["1", "2", *(f"p{n}" for n in range(99))], [*map(str, range(1, 101))], "only 2 in.+'3'.+'p0'"),
        ([f"p{n}" for n in range(99)], ["p0", *(f"x{n}" for n in range(99))], "only 1 in.+'x1'.+'p1'"),
    ],
)
def test_mismatched_ids_show_examples(cohort_ids, file_ids, message):
    cohort = ingest_samples(pl.DataFrame({"sample_id": cohort_ids}), cohort_ids[0])
    with pytest.raises(InputError, match=message):
        get_kinship(cohort, kinship=pl.DataFrame({"ID1": file_ids[::2], "ID2": file_ids[1::2], "Kinship": 0.25}))


@pytest.mark.parametrize("cohort_size", [2000, 20_000])
@pytest.mark.parametrize("related_count", [1000, 6000])
def test_other_pseudonymization_is_an_error(cohort_size, related_count):
    rng = np.random.default_rng(0)
    ids, other_ids = (rng.choice(np.arange(10**6, 12 * 10**5), 20_000, replace=False).astype(str) for _ in range(2))
    cohort_ids = rng.permutation(ids)[:cohort_size].tolist()
    cohort = ingest_samples(pl.DataFrame({"sample_id": cohort_ids}), cohort_ids[0])
    correct, other = (
        pl.DataFrame({"ID1": each[:related_count:2], "ID2": each[1:related_count:2], "Kinship": 0.25})
        for each in (ids, other_ids)
    )
    assert get_kinship(cohort, kinship=correct)
    with pytest.raises(InputError, match=r"IDs such as.+two pseudonymizations"):
        get_kinship(cohort, kinship=other)


def test_withdrawn_samples_are_ignored_and_not_shown(tmp_path):
    ingest_samples(create_samples(5), "p0", tmp_path / "cohort")
    cnvscale.withdraw(tmp_path / "cohort", id=["p3", "p4"])
    cohort = Snapshot.open(tmp_path / "cohort")
    assert get_kinship(cohort, kinship=create_pairs(("p3", "p4", 0.25))) == {}
    with pytest.raises(InputError, match="IDs such as 'x', and"):
        get_kinship(cohort, kinship=create_pairs(("p3", "x", 0.25)))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.kin0", "ID1 ID2 Kinship\np0 p1 0.99\n", "line 2: Kinship is 0.99, but that of identical twins is only 0.5"),
        ("a.genome", "IID1 IID2 PI_HAT\np0 p1 50\n", "PI_HAT is 50, but that of identical twins is only 1"),
        ("a.kin0", "ID1\tID2\tKinship\np0\tp1\t0.25\np2\tp3", "line 3.+truncated"),
        ("a.kin0", "ID1 ID2 IBS0\np0 p1 0\n", "needs the columns"),
        ("a.kin0", "", "is empty"),
        ("a.grm.bin", b"\x00\x00\x80\x3f", "is a dense GRM"),
        ("a.kin", "FID ID1 ID2 Kinship\n" + "".join(f"F{n} p0 p1 0.25\n" for n in range(11)), "'p0' in the families"),
        ("b.grm.sp", GCTA, "needs the file b.grm.id"),
        ("a.grm.sp", "1 1 1\n2 2 1\n3 3 1\n4 4 1\n", "line 4: .+ from 0 to 3, because this format is 0-based"),
        ("a.grm.sp", GCTA[:-6], "3 diagonal entries.+4 samples.+truncated"),
        ("a.grm.sp", GCTA[:-3], "line 7.+truncated"),
        ("a.grm.sp", "", "no entries"),
        ("a.grm.sp", GCTA.replace("0.5", "5"), "line 2: 5 is impossible"),
        ("a.grm.sp", GCTA.replace("0.5", "nan"), "line 2: value must be a number"),
        ("a.grm.sp", GCTA.replace("\t1\n", "\t100\n"), "median diagonal is 100"),
        ("a.mtx", SAIGE[:-6], "5 entries, and its header states 6"),
        ("a.mtx", SAIGE.replace("1 1 1", "0 0 1"), "line 3: .+1-based"),
        ("a.mtx", SAIGE.replace("4 4 6", "5 5 6"), "5 rows.+4 samples"),
        ("a.mtx", SAIGE.replace("coordinate", "array"), "must start with"),
    ],
)
def test_invalid_files(cohort, write_file, name, text, message):
    write_file("a.grm.id", GCTA_IDS)
    write_file("a.mtx.sampleIDs.txt", SAIGE_IDS)
    with pytest.raises(InputError, match=message):
        get_kinship(cohort, kinship=write_file(name, text))


def test_public_grm(public_data):
    path = public_data / "relatives/1kg.grm.sp"
    ids = np.loadtxt(path.with_suffix(".id"), str)[:, 1].tolist()
    entries = [(sorted((ids[int(row)], ids[int(column)])), value / 2) for row, column, value in np.loadtxt(path)]
    cohort = ingest_samples(pl.DataFrame({"sample_id": ids}), ids[0])
    assert get_kinship(cohort, kinship=path) == {tuple(pair): value for pair, value in entries if value >= 0.0221}
