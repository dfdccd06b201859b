"""Sample tables: layouts, sex codes, missing values, and combining several tables."""

import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from tests.support.cohorts import get_stored_calls


@pytest.fixture
def read_samples(write_file):
    def ingest_samples(*contents, **options):
        files = [
            write_file(*content) if isinstance(content, tuple) else write_file(f"{index}.txt", content)
            for index, content in enumerate(contents)
        ]
        return cnvscale.ingest(samples=files, build="hg19", **options).samples.drop("assayed_chromosomes")

    return ingest_samples


def test_decodes_fam_sex_and_phenotype(read_samples):
    rows = read_samples(("a.fam", "F a 0 0 1 2\nF b 0 0 2 1\nG c 0 0 0 0\nH  d\t0 0 1 -9\n"))
    assert rows.select("sex", "phenotype").rows() == [
        ("male", "case"),
        ("female", "control"),
        (None, None),
        ("male", None),
    ]


def test_accepts_duplicate_ids_only_if_rows_agree(read_samples):
    assert read_samples("id,sex,status\na,M,1\nb,F,0\na,male,1\n").height == 2
    with pytest.raises(InputError, match="lists 'a' more than once, with status as both 1 and 0"):
        read_samples("id,status\na,1\na,0\n")


def test_decodes_sex_spellings(read_samples):
    spellings = ["M", "male", "1", "XY", "f", "Female", "2", "0", "NA", "", "unknown"]
    rows = read_samples("ID,Gender\n" + "".join(f"{chr(97 + index)},{sex}\n" for index, sex in enumerate(spellings)))
    assert rows["sex"].to_list() == ["male"] * 4 + ["female"] * 3 + [None] * 4
    with pytest.raises(InputError, match="line 2: sex is 'blue'"):
        read_samples("id,sex\na,blue\n")


def test_sex_as_zero_and_one_is_ambiguous(read_samples):
    with pytest.raises(InputError, match="--male-code"):
        read_samples("eid,sex\na,0\nb,1\n")
    assert read_samples("eid,sex\na,0\nb,1\n", male_code=1)["sex"].to_list() == ["female", "male"]


def test_joins_tables_by_id_and_keeps_genotyped_samples(read_samples):
    phenotypes = "#FID IID bmi\n0 c 30\n0 b -9\n0 a 22.5\n"
    summary = "File\tLRR_mean\tLRR_SD\tBAF_drift\tWF\nrun/b.txt\t0\t0.4\t0\t0\nrun/a.txt\t0\t0.1\t0\t0\n"
    rows = read_samples(phenotypes, ("a.fam", "F a 0 0 1 2\nG b 0 0 2 1\n"), summary)
    assert rows.select("sample_id", "family_id", "bmi", "LRR_SD").rows() == [
        ("a", "F", 22.5, 0.1),
        ("b", "G", None, 0.4),
    ]


def test_tables_with_the_same_columns_are_stacked(read_samples):
    assert read_samples("id,batch\na,007\n", "ID,Batch\nb,7\n").rows() == [("a", None, "007"), ("b", None, "7")]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (["id,status\na,1\n", "id,status,age\na,0,50\n"], "gives 'a' the status 0, but an earlier table has 1"),
        (["id,status\na,1\n", "id,age\nz,50\n"], "none of them is in"),
        (["name,status\na,1\nid,0\nb,1\n"], "needs a header with a column of IDs"),
        (["id,status,STATUS\na,1,0\n"], "two columns named"),
        (["id,status\n"], "lists no samples"),
        ([""], "is empty"),
    ],
)
def test_rejects_invalid_tables(read_samples, contents, message):
    with pytest.raises(InputError, match=message):
        read_samples(*contents)


def test_uses_compound_ids_if_iids_repeat_across_families(write_file):
    fam = write_file("a.fam", "F 1 0 0 1 2\nG 1 0 0 1 1\n")
    calls = write_file("a.cnv", "FID IID CHR BP1 BP2 TYPE SCORE SITES\nG 1 1 1001 9000 1 0 0\n")
    cohort = cnvscale.ingest(calls=calls, samples=fam, build="hg19")
    assert cohort.samples["sample_id"].to_list() == ["F_1", "G_1"]
    assert get_stored_calls(cohort, "sample_id") == [("G_1",)]


def test_skips_summary_row(read_samples):
    assert read_samples("id,status\na,1\nb,1\nTotal,2\n")["sample_id"].to_list() == ["a", "b"]


def test_row_names_from_r_are_ids(read_samples):
    assert read_samples('"status" "age"\n"a" 1 50\n"b" 0 60\n').rows() == [("a", None, 1, 50), ("b", None, 0, 60)]


def test_minus_nine_is_missing_unless_it_is_a_measurement(read_samples):
    rows = read_samples("id,age,change\na,-9,-9\nb,50,-3\n")
    assert rows.select("age", "change").rows() == [(None, -9), (50, -3)]


def test_none_is_a_category_in_text_columns_and_missing_in_numeric_columns(read_samples):
    rows = read_samples("id,smoking,marker,age,bmi\na,None,-,None,-\nb,Heavy,+,50,22.5\nc,NA,-,-,30\n")
    assert rows.drop("sample_id", "sex").rows() == [
        ("None", "-", None, None),
        ("Heavy", "+", 50, 22.5),
        (None, "-", None, 30),
    ]
    assert read_samples("id,dx\na,None\n", "id,dx\nb,ASD\n")["dx"].to_list() == ["None", "ASD"]


@pytest.mark.parametrize(
    ("codes", "male_code", "expected"),
    [
        ("00112", None, "ambiguous"),
        ("00112", 1, "ambiguous"),
        ("01122", 0, "ambiguous"),
        ("01", 2, "--male-code is 2"),
        ("01122", None, [None, "male", "male", "female", "female"]),
        ("01122", 2, [None, "female", "female", "male", "male"]),
    ],
)
def test_third_sex_code_is_unknown_only_if_it_is_a_rare_zero(read_samples, codes, male_code, expected):
    table = "id,sex\n" + "".join(f"p{index},{code}\n" for index, code in enumerate(codes))
    if isinstance(expected, list):
        assert read_samples(table, male_code=male_code)["sex"].to_list() == expected
    else:
        with pytest.raises(InputError, match=expected):
            read_samples(table, male_code=male_code)


@pytest.mark.parametrize("extension", ["tsv", "parquet"])
def test_a_wide_table_is_ingested_and_updated(tmp_path, extension):
    def ingest_table(ids, offset):
        table = pl.DataFrame({"sample_id": ids} | {f"c{index}": [index + offset] * 2 for index in range(1200)})
        path = tmp_path / f"{offset}.{extension}"
        table.write_parquet(path) if extension == "parquet" else table.write_csv(path, separator="\t")
        return cnvscale.ingest(tmp_path / "cohort", samples=path, build="hg19")

    ingest_table(["a", "b"], 0)
    samples = ingest_table(["b", "c"], 1).samples.drop("sex", "assayed_chromosomes")
    assert samples.rows() == [("a", *range(1200)), ("b", *range(1, 1201)), ("c", *range(1, 1201))]


def test_column_types_do_not_depend_on_chunk_boundaries(read_samples, monkeypatch):
    monkeypatch.setattr("cnvscale.limits.MAX_LINE_LENGTH", 50)
    values = ["1.50"] * 30 + ["other"]
    rows = read_samples("id,code\n" + "".join(f"p{index:02},{value}\n" for index, value in enumerate(values)))
    assert rows["code"].to_list() == values


@pytest.mark.parametrize(
    ("contents", "options", "cause"),
    [
        (["id,geschlecht\na,0\nb,1\n"], {}, "no sample table has a sex column"),
        (["id,sex\na,M\nb,F\n"], {}, "sex is written in words"),
        (["id,sex\na,M\n", "id,age\na,50\n"], {}, "sex is written in words"),
        (["id,age\na,50\n"], {"assign": "sex=F"}, "sex is written in words"),
    ],
)
def test_rejects_unused_male_code(read_samples, contents, options, cause):
    with pytest.raises(InputError, match=f"--male-code 1 has no effect, because {cause}"):
        read_samples(*contents, male_code=1, **options)


def test_one_use_of_male_code_is_sufficient(read_samples):
    assert read_samples("id,sex\na,F\n", "id,sex\nb,0\n", male_code=0)["sex"].to_list() == ["female", "male"]
    assert read_samples("id,age\na,50\n", male_code=0, assign="sex=0")["sex"].to_list() == ["male"]
    assert read_samples("id,sex\na,NA\n", male_code=0)["sex"].to_list() == [None]


@pytest.mark.parametrize("role", ["sex", "sample_id", "family_id"])
@pytest.mark.parametrize("table", ["id,fid,sex\na,F,M\n", ("a.fam", "F a 0 0 1 2\n")])
def test_rejects_absent_requested_column(read_samples, role, table):
    with pytest.raises(InputError, match=f"--columns {role}=absent has no effect"):
        read_samples(table, columns={role: "absent"})


def test_requested_column_may_be_in_any_input(read_samples, write_file):
    assert read_samples("id,age\na,50\n", "id,s\na,M\n", columns="sex=s")["sex"].to_list() == ["male"]
    calls = write_file("calls.csv", "donor,chr,start,end,type\na,1,1001,9000,DEL\n")
    assert read_samples("id,age\na,50\n", calls=calls, columns="sample_id=donor")["sample_id"].to_list() == ["a"]
    with pytest.raises(InputError, match="--columns sex=s has no effect"):
        read_samples("id,age\na,50\n", calls=calls, columns="sample_id=donor,sex=s")


@pytest.mark.parametrize(
    ("height", "incomes", "expected"),
    [
        ("1,75", ["1.200", "25.000", "900", "NA"], [1200, 25000, 900, None]),
        ("1.75", ["1,200", "25,000", "900", "-"], [1200, 25000, 900, None]),
        ("1.75", ["1.200", "25.000"], [1.2, 25.0]),
        ("1,75", ["1.200", "0.125"], [1.2, 0.125]),
        ("175", ["1.200", "25.000"], [1.2, 25.0]),
        ("175", ["1,200", "25,000"], ["1,200", "25,000"]),
    ],
)
def test_other_columns_resolve_ambiguous_thousands_separators(read_samples, caplog, height, incomes, expected):
    rows = "".join(f"p{index};{height};{income}\n" for index, income in enumerate(incomes))
    assert read_samples("id;height;income\n" + rows)["income"].to_list() == expected
    assert ("in income as a thousands separator" in caplog.text) == (expected[0] == 1200)
