"""`map-phecodes`, against a plain-Python oracle, on a published map, and on the layouts of biobanks and maps."""

import csv
import gzip
from collections import defaultdict
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cnvscale
from cnvscale import InputError
from cnvscale.methods.phecodes import status
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort

MAP = """phecode,ICD,flag,phecode_string,phecode_category,sex
EM_1,E11,10,Diabetes,Endocrine,Both
EM_1,250.00,9,Diabetes,Endocrine,Both
EM_2,E85.0,10,Amyloidosis,Endocrine,Both
IN_3,E850,9,Poisoning,Injuries,Both
IN_4,V10,10,Cyclist injured,Injuries,Both
CA_5,V10,9,History of cancer,Neoplasms,Both
CA_6,C07,10,Parotid cancer,Neoplasms,Both
CA_7,C61,10,Prostate cancer,Neoplasms,Male
SO_8,389,9,Hearing loss,Sense organs,Both
"""
SAMPLES = "eid,sex,birth_date\n1,M,1950-01-01\n2,F,1960-01-01\n3,M,1970-01-01\n4,NA,NA\n"


@pytest.fixture
def map_text(write_file, tmp_path):
    """Return a function that maps records, and returns the output tables by name. Strings are files' contents."""

    def map_inputs(records, maps=(MAP,), samples=SAMPLES, **options):
        def create_source(name, content):
            return write_file(name, content) if isinstance(content, str) else content

        paths = cnvscale.map_phecodes(
            records=create_source("records.csv", records),
            map=[create_source(f"map{index}.csv", content) for index, content in enumerate(maps)],
            samples=create_source("samples.csv", samples),
            out=tmp_path / "out.parquet",
            **options,
        )
        return {name: pl.read_parquet(path) for name, path in paths.items()}

    return map_inputs


def list_cases(tables):
    traits = tables["traits"]
    cases = {name: traits["sample_id"].filter(traits[name] == 1).to_list() for name in traits.columns[1:]}
    return {name: "".join(ids) for name, ids in cases.items() if ids}


# (version, code): phecode. 008.5 does not roll up, and 250.2 has no code of its own.
ORACLE_CODES = {
    (9, "008.45"): "008.52",
    (9, "008.5"): "008.5",
    (9, "008"): "008",
    (9, "250.01"): "250.1",
    (10, "E11"): "250.21",
    (10, "E11.2"): "250.22",
    (9, "V10.3"): "174",
    (10, "V10.3"): "800",
    (9, "E850.1"): "965",
    (10, "E85.0"): "270",
    (10, "C61"): "185",
}
ORACLE_ANCESTORS = {
    "008.52": ["008.5", "008"],
    "250.1": ["250"],
    "250.21": ["250.2", "250"],
    "250.22": ["250.2", "250"],
}
ORACLE_PHECODES = sorted({*ORACLE_CODES.values(), "250", "250.2"})
ORACLE_SEXES = {"174": "Female", "185": "Male"}
ORACLE_RANGES = {"250.1": [(250, 250.99)], "270": [(8.5, 8.5), (174, 185)], "800": [(270, 270)]}
RECORDED_CODES = [*ORACLE_CODES, (10, "E11.9"), (10, "E11.21"), (10, "E85.01"), (9, "008.8"), (10, "Z00.0"), (9, "250")]


def compute_oracle(records, sexes, births, min_records):
    """Return {(sample, phecode): (status, age)}, by loops over dotted codes."""
    dates = defaultdict(set)
    for sample, (version, code), day, _ in records:
        while len(code) > 3 and (version, code) not in ORACLE_CODES:
            code = code[:-1]
        if phecode := ORACLE_CODES.get((version, code)):
            for name in (phecode, *ORACLE_ANCESTORS.get(phecode, ())):
                dates[sample, name].add(day)
    expected = {}
    for sample, sex in enumerate(sexes):
        recorded = [float(name) for name in ORACLE_PHECODES if dates[sample, name]]
        for name in ORACLE_PHECODES:
            is_excluded = any(low <= other <= high for low, high in ORACLE_RANGES.get(name, ()) for other in recorded)
            if ORACLE_SEXES.get(name, sex) != sex:
                expected[sample, name] = None, None
            elif len(dates[sample, name]) >= min_records:
                expected[sample, name] = 1, pytest.approx((min(dates[sample, name]) - births[sample]).days / 365.2425)
            else:
                expected[sample, name] = None if dates[sample, name] or is_excluded else 0, None
    return expected


@settings(max_examples=30)
@given(
    records=st.lists(
        st.tuples(
            st.integers(0, 5),
            st.sampled_from(RECORDED_CODES),
            st.dates(date(2000, 1, 1), date(2000, 1, 4)),
            st.booleans(),
        ),
        min_size=10,
        max_size=60,
    ),
    sexes=st.lists(st.sampled_from(["Male", "Female", None]), min_size=5, max_size=5),
    min_records=st.integers(1, 3),
    block_size=st.integers(1, 5),
)
def test_statuses_and_ages_equal_the_oracle(tmp_path_factory, records, sexes, min_records, block_size):
    records = [(0, (10, "C61"), date(2001, 1, 1), True), *records]  # Sample 5 is not in the sample table.
    births = [date(1950, 1, 1) + timedelta(1000 * index) for index in range(5)]
    rows = [
        (f"s{sample}", f"ICD{version}CM", code if is_dotted else code.replace(".", ""), day)
        for sample, (version, code), day, is_dotted in records
    ]
    frame = pl.DataFrame(rows, ["person_id", "vocabulary_id", "code", "date"], orient="row")
    codes = [{"flag": version, "ICD": code, "phecode": name} for (version, code), name in ORACLE_CODES.items()]
    definitions = {
        "phecode": ORACLE_PHECODES,
        "sex": [ORACLE_SEXES.get(name) for name in ORACLE_PHECODES],
        "rollup": [int(name != "008.5") for name in ORACLE_PHECODES],
        "phecode_exclude_range": [
            ", ".join(f"{low}-{high}" for low, high in ORACLE_RANGES.get(name, ())) for name in ORACLE_PHECODES
        ],
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(status, "MAX_BLOCK_VALUES", block_size * len(ORACLE_PHECODES))
        paths = cnvscale.map_phecodes(
            records=[frame[:4], frame[4:]],
            map=[pl.DataFrame(codes), pl.DataFrame(definitions)],
            samples=pl.DataFrame({"sample_id": [f"s{index}" for index in range(5)], "sex": sexes, "dob": births}),
            out=tmp_path_factory.mktemp("oracle") / "out.parquet",
            min_records=min_records,
        )
    traits, ages, labels = (pl.read_parquet(paths[name]) for name in ("traits", "ages", "labels"))
    expected = compute_oracle(records, sexes, births, min_records)
    assert traits.columns == ["sample_id", *ORACLE_PHECODES]
    assert {(row, name): (traits[row, name], ages[row, f"age_{name}"]) for row, name in expected} == expected
    assert labels["cases"].to_list() == [(column == 1).sum() for column in traits[:, 1:]]
    assert labels["controls"].to_list() == [(column == 0).sum() for column in traits[:, 1:]]
    assert labels[:, -5:].sum_horizontal().unique().to_list() == [5]


def test_published_map_gives_every_code_its_phecodes(public_data, map_text):
    path, expected, sexes = public_data / "phecodes/phecodeX_WHO.csv.gz", defaultdict(set), {}
    with gzip.open(path, "rt") as file:
        for row in csv.DictReader(file):
            expected[row["ICD"].replace(".", "")].add(row["phecode"])
            sexes[row["phecode"]] = row["sex"]
    codes = list(expected)
    samples = pl.DataFrame({"eid": [*codes, "no record"], "sex": "F"})
    tables = map_text(pl.DataFrame({"eid": codes, "diagnosis": codes}), [path], samples)
    traits = tables["traits"].drop("sample_id")
    assert traits.shape == (8561, 2872)
    values, names = traits.fill_null(-1).to_numpy(), np.array(traits.columns)
    for code, row in zip(samples["eid"], values, strict=True):
        assert set(names[row == 1]) == {name for name in expected[code] if sexes[name] != "Male"}
    assert ((values < 0) == np.array([sexes[name] == "Male" for name in names])).all()
    labels = tables["labels"].filter(phecode="EM_202.2")
    assert labels.select("label", "category", "sex").row(0) == ("Type 2 diabetes", "Endocrine/Metab", "both")


def test_command_reports_what_did_not_match(run_cli, write_file):
    records = "eid,diag_icd10\n1,E119\n1,C61\n2,C61\n2,Z000\n3,Z000\n3,Q99\n9,E11\n9,C61\n"
    inputs = {"--records": records, "--map": MAP, "--samples": SAMPLES}
    arguments = [word for flag, text in inputs.items() for word in (flag, write_file(f"{flag[2:]}.csv", text))]
    result = run_cli("map-phecodes", *arguments, "--out", "out.tsv")
    assert result.status == 0
    assert "2 records of 1 samples that are not in --samples: '9'" in result.err
    assert "The 1 samples with no record are controls" in result.err
    assert "2 codes, in 3 records (50.0%), are not in the map. By frequency: 'ICD10 Z000', 'ICD10 Q99'" in result.err
    traits = pl.read_csv("out.tsv", separator="\t", null_values="NA")
    assert traits.select("EM_1", "CA_7").rows() == [(1, 1), (0, None), (0, 0), (0, None)]
    codes = pl.read_csv("out.codes.tsv", separator="\t", null_values="NA")
    assert codes.filter(code="E119").row(0) == ("ICD10", "E119", 1, "prefix", "E11", "EM_1")


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        pytest.param(
            "eid,ins_index,diag_icd9,diag_icd9_nb,diag_icd10,diag_icd10_nb\n1,0,E8501,,,\n2,0,,,E850,\n3,0,V103,,,\n",
            {"IN_3": "1", "EM_2": "2", "CA_5": "3"},
            id="UK Biobank",
        ),
        pytest.param(
            "person_id,source_vocabulary,source_concept_code,standard_concept_code,condition_start_datetime\n"
            "1,ICD9CM,V10.3,1,2001-02-03 10:00:00 UTC\n2,ICD10CM,V10.0XXA,1,2001-02-03T10:00:00Z\n"
            "3,ICD9Proc,389,1,2001-02-03\n3,SNOMED,25000,1,2001-02-03\n",
            {"CA_5": "1", "IN_4": "2"},
            id="All of Us",
        ),
        pytest.param(
            "FINNGENID,SOURCE,EVENT_AGE,APPROX_EVENT_DAY,CODE1,CODE2,ICDVER,CATEGORY\n"
            "1,INPAT,50.5,2000-07-01,E119,NA,10,0\n2,PRIM_OUT,40,2000-01-01,E11,NA,NA,ICD0\n"
            "3,PRIM_OUT,30,2000-01-01,C07,NA,NA,ICP0\n3,REIMB,30,2000-01-01,389,NA,9,NA\n"
            "3,PURCH,30,2000-01-01,C07AB07,NA,NA,NA\n4,INPAT,3,1970-01-01,25000,NA,8,0\n",
            {"EM_1": "12"},
            id="FinnGen",
        ),
        pytest.param(
            "id,code\n1,e11.9 Without complications\n2,E11.-\n3,E85.0\u2020\n4,C07X\n",
            {"EM_1": "12", "EM_2": "3", "CA_6": "4"},
            id="decorated codes",
        ),
        pytest.param("id,code\n1,E11\n2,38.9\n2,C07AB07\n2,389000001\n", {"EM_1": "1"}, id="other vocabularies"),
        pytest.param("id,code\n1,E11\n2,E850\n3,V10\n", {"EM_1": "1", "EM_2": "2", "IN_4": "3"}, id="only ICD-10"),
        pytest.param("id,code\n1,25000\n2,E850\n3,V10\n", {"EM_1": "1", "IN_3": "2", "CA_5": "3"}, id="only ICD-9"),
    ],
)
def test_record_layouts(map_text, records, expected):
    assert list_cases(map_text(records)) == expected


def test_code_of_unknown_version_makes_neither_a_case_nor_a_control(map_text, caplog):
    records = "id,code\n1,25000\n1,E11\n1,E850.1\n2,E850\n3,E850\n3,E85.0\n"
    traits = map_text(records)["traits"]
    assert traits.select("EM_2", "IN_3").rows() == [(0, 1), (None, None), (1, None), (0, 0)]
    assert "may be ICD-9 or ICD-10" in caplog.text
    assert list_cases(map_text(records, vocabulary="icd-9")) == {"EM_1": "1", "IN_3": "123"}


def test_options_name_columns_and_require_exact_codes(map_text):
    records = "who,dx,when\nx_1,E11,01/02/2000\nx_2,E119,03/04/2000\n"
    options = {"columns": "sample_id=who,code=dx,date=when", "id_pattern": "x_(.+)", "date_format": "%m/%d/%Y"}
    tables = map_text(records, exact_codes=True, **options)
    assert list_cases(tables) == {"EM_1": "1"}
    assert tables["ages"]["age_EM_1"][0] == pytest.approx(50.003, abs=0.001)


@pytest.mark.parametrize(
    ("header", "repeated", "distinct"),
    [
        ("date", ["E11,2000-01-01 08:00", "E119,2000-01-01 09:00"], ["E11,2000-01-01", "E11,2000-01-02"]),
        ("event_age", ["E11,50.5", "E119,50.50"], ["E11,50.5", "E11,50.6"]),
        ("ins_index", ["E11,0", "E119,0"], ["E11,0", "E11,1"]),
        ("other", ["E11.9,a", "E119,b"], ["E11.9,a", "E11.2,a"]),
    ],
)
def test_min_records_counts_distinct_occasions(map_text, header, repeated, distinct):
    lines = [f"eid,code,{header}", *(f"1,{row}" for row in repeated), *(f"2,{row}" for row in distinct)]
    assert map_text("\n".join(lines) + "\n", min_records=2)["traits"]["EM_1"].to_list() == [None, 1, 0, 0]


def test_phecode_1_2_files_keep_their_spelling_and_exclude_controls(map_text):
    maps = [
        'ICD9,ICD9 String,PheCode,Phenotype,Excl. Phecodes,Rollup\n008.45,a,008.50,Enteritis,"001-009.99, 250.2",1\n',
        "ICD10,PHECODE,Exl. Phecodes\nA04.7,8.5,\nE11,250.2,\nC61,185,\nZ00,,\n",
        "phecode,phenotype,sex,category\n008,Infection,Both,a\n250,Diabetes,,b\n185,Cancer,Male,c\n999,Unused,,d\n",
    ]
    records = "eid,code\n1,00845\n2,A047\n3,E11\n"
    tables = map_text(records, maps)
    assert tables["traits"].drop("sample_id").to_dict(as_series=False) == {
        "008": [1, 1, 0, 0],
        "008.50": [1, 1, None, 0],
        "185": [0, None, 0, None],
        "250": [0, 0, 1, 0],
        "250.2": [0, 0, 1, 0],
    }
    assert tables["labels"]["label"].to_list() == ["Infection", "Enteritis", "Cancer", "Diabetes", None]
    assert map_text(records, maps, exclusions=False)["traits"]["008.50"].to_list() == [1, 1, 0, 0]


def test_phetk_and_phewas_layouts(map_text):
    phetk = 'phecode,ICD,flag,exclude_range,phecode_unrolled\n250.2,E11,10,"185,250",250\n185,C61,10,,185\n'
    traits = map_text("eid,code\n1,E11\n3,C61\n", [phetk])["traits"]
    assert traits.select("250", "250.2").rows() == [(1, 1), (0, 0), (0, None), (0, 0)]
    phewas = [
        "code,vocabulary_id,phecode\nC61,ICD10CM,CA_107.2\n",
        "phenotype,description,group\nCA_107,Genital cancer,Neoplasms\nCA_107.2,Prostate cancer,Neoplasms\n",
        "phecode,male_only,female_only\nCA_107.2,TRUE,FALSE\nCA_107,FALSE,FALSE\n",
    ]
    tables = map_text("eid,code\n1,C61\n2,C61\n", phewas)
    assert list_cases(tables) == {"CA_107": "12", "CA_107.2": "1"}
    assert tables["labels"].row(1)[:4] == ("CA_107.2", "Prostate cancer", "Neoplasms", "male")


def test_ages_from_a_year_of_birth_and_invalid_dates(map_text):
    samples = "eid,sex,p34,p52\n1,M,1950,NA\n2,F,1960,March\n3,M,1970,NA\n4,F,1980,12\n"
    records = (
        "eid,code,epistart\n1,E11,01/07/2000\n1,E11,01/01/1900\n1,E11,02/02/1902\n2,E11,15/03/2000\n"
        "3,E11,01/02/1970\n4,E11,30/11/1980\n4,E11,07/07/2037\n"
    )
    tables = map_text(records, samples=samples)
    assert list_cases(tables) == {"EM_1": "1234"}
    assert tables["ages"]["age_EM_1"].to_list() == [pytest.approx(50, abs=0.01), pytest.approx(40, abs=0.01), 0, None]
    typed = pl.DataFrame({"eid": [1], "code": ["E11"], "date": [datetime(2000, 1, 1, 23)]})
    assert map_text(typed)["ages"]["age_EM_1"][0] == pytest.approx(50, abs=0.01)


def test_samples_may_be_a_store_whose_withdrawn_ids_are_not_shown(map_text, caplog):
    cohort = ingest_cohort(create_carrier_calls([0]), create_samples(4).with_columns(birth_year=1950))
    cnvscale.withdraw(cohort, id="p3")
    tables = map_text("eid,code,date\np1,E11,2000-07-01\np3,E11,2000-07-01\nq,E11,2000-07-01\n", samples=cohort)
    assert tables["traits"].select("sample_id", "EM_1").rows() == [("p0", 0), ("p1", 1), ("p2", 0)]
    assert tables["ages"]["age_EM_1"][1] == pytest.approx(50, abs=0.01)
    assert "'q'" in caplog.text
    assert "p3" not in caplog.text


@pytest.mark.parametrize("name", ["out.parquet", "out.tsv"])
def test_scan_reads_the_traits_and_the_ages(tmp_path, name):
    samples = create_samples(100).select("sample_id", last_age=80)
    cohort = ingest_cohort(create_carrier_calls(range(0, 100, 4)), samples)
    records = samples.head(30).select("sample_id", code=pl.lit("008.45"), age=pl.int_range(40, 70))
    phecode_map = pl.DataFrame({"ICD9": ["008.45", "250.00"], "phecode": ["008.50", "250.2"]})
    paths = cnvscale.map_phecodes(records=records, map=phecode_map, samples=cohort, out=tmp_path / name)
    for options in (
        {"phenotypes": paths["traits"]},
        {"phenotypes": [paths["traits"], paths["ages"]], "exit_time": "age_{trait},last_age"},
    ):
        results = cnvscale.scan(cohort, trait="*", permutations=0, **options)
        assert results.traits.select("trait", "people", "cases").rows() == [("008.50", 100, 30)]


@pytest.mark.parametrize("suffix", [".parquet", ".tsv", ".csv.gz"])
def test_only_earlier_outputs_are_replaced(write_file, tmp_path, suffix):
    inputs = {"map": write_file("map.csv", MAP), "samples": write_file("samples.csv", SAMPLES + '"#5",M,NA\n')}
    dated, undated = write_file("a.csv", "eid,code,age\n1,E11,50\n"), write_file("b.csv", "eid,code\n2,E11\n")
    out = tmp_path / f"out{suffix}"
    paths = cnvscale.map_phecodes(records=dated, out=out, **inputs)
    assert [path.name for path in paths.values()] == [
        f"out{name}{suffix}" for name in ("", ".labels", ".codes", ".ages")
    ]
    assert "ages" not in cnvscale.map_phecodes(records=undated, out=out, **inputs)
    assert not paths["ages"].exists()
    for path in (paths["ages"], out):
        path.write_text("sample_id,height\n1,180\n")
        with pytest.raises(InputError, match=f"{path.name} exists, and is not an earlier output"):
            cnvscale.map_phecodes(records=dated, out=out, **inputs)
        assert path.read_text() == "sample_id,height\n1,180\n"
    (link := tmp_path / "link.csv").symlink_to(dated)
    with pytest.raises(InputError, match="would replace the input"):
        cnvscale.map_phecodes(records=dated, out=link, **inputs)
    with pytest.raises(InputError, match=r"must end in \.parquet"):
        cnvscale.map_phecodes(records=dated, out=tmp_path / "out.xlsx", **inputs)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"records": "eid,dx\n1,E11\n"}, "one of ICD codes. Name them with --columns"),
        ({"records": "eid,code\n"}, "has no record with a code"),
        ({"records": "eid,code\n,E11\n"}, "line 2: the record has no sample ID"),
        ({"records": "eid,code\n01,E11\n"}, "not in the sample table: '01'.+leading zeros"),
        ({"records": "eid,code\n1,E11\n02,E11\n"}, "leading zeros, as '02' from '2'"),
        ({"records": "eid,code\n1,Z00\n"}, "No code of --records is in --map. The records have 'ICD10 Z00'"),
        ({"records": pl.DataFrame({"eid": [1], "code": [250.0]})}, "stores the codes of 'code' as numbers"),
        ({"records": "eid,code,date\n1,E11,01/02/2000\n"}, "ambiguous. Pass --date-format '%d/%m/%Y' or"),
        ({"records": "eid,code,date\n1,E11,2000-02-30\n"}, "not dates in the format %Y-%m-%d: '2000-02-30'"),
        ({"records": "eid,code,date\n1,E11,20/01/03\n"}, "A year needs four digits"),
        ({"records": "eid,code,date\n1,E11,1.1.2000\n", "date_format": "%Q"}, "--date-format"),
        ({"records": "eid,code,age\n1,E11,18000\n"}, "line 2: age is 18000, which exceeds 130"),
        ({"samples": "eid,birth_year\n1,50\n"}, "'birth_year' of --samples has '50'"),
        ({"columns": "date=when"}, "date=when has no effect"),
        ({"maps": ["ICD,group\nE11,a\n"]}, "a column of phecodes"),
        ({"maps": ["phecode,sex\nA,Both\n"]}, "No file of --map has rows with both"),
        ({"maps": ["phecode,ICD\n"]}, "has no rows"),
        ({"maps": ["phecode,ICD\nA,E11\nB,250\nC,V10\n"]}, "whether 'V10' are ICD-9 or ICD-10"),
        ({"maps": ["phecode,ICD,sex\nA,E11,men\n"]}, "line 2: sex is 'men'"),
        ({"maps": ["phecode,ICD,sex\nA,E11,Male\nA,E10,Both\n"]}, "several sexes for 'A'"),
        ({"maps": ["phecode,ICD,exclude_range\nA,E11,1 to 5\n"]}, "the exclusion range is '1 to 5'"),
    ],
)
def test_invalid_input_is_rejected_and_nothing_is_written(map_text, tmp_path, inputs, message):
    with pytest.raises(InputError, match=message):
        map_text(**{"records": "eid,code\n1,E11\n"} | inputs)
    assert not list(tmp_path.glob("out*"))
