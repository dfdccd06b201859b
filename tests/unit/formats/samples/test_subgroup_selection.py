"""Which samples `--where`, `--keep` and `--remove` select, and which inputs they reject."""

import subprocess
import sys
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from cnvscale import InputError
from cnvscale.options.analysis import ScanOptions
from cnvscale.pipeline.subgroup import select_subgroup

SAMPLES = pl.DataFrame(
    {
        "sample_id": ["007", "A1", "B 2", "f2_1", "p5"],
        "sex": ["female", "male", None, "female", "male"],
        "family_id": ["f1", "f1", "f3", "f2", "f4"],
        "Age": [40, 50, 60, None, 70],
        "bmi": [20.5, float("nan"), 31, 25, None],
        "31-0.0": [0, 1, 1, 0, 1],
        "ancestry": ["EUR", "AFR", "EUR", "Côte d'Ivoire", None],
        "drinks": [-1, 0, 2, 5, -1],
        "reported": ["F", "M", "M", "F", "F"],
        "visit": [date(2010 + offset, 1, 1) for offset in range(5)],
        "source": ["blood", "blood", "swap with p5", "blood", "saliva"],
    }
)


def create_subgroup(samples=SAMPLES, **options):
    return select_subgroup(samples, ScanOptions.from_keywords(trait="any", **options), None)


def select_indices(**options):
    return np.flatnonzero(create_subgroup(**options).is_selected).tolist()


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("AGE >= 50", [1, 2, 4]),
        ("not age >= 50", [0]),
        ("age is null", [3]),
        ("bmi > 21", [2, 3]),
        ("sex = 'female'", [0, 3]),
        ("Gender = 'F'", [0, 3]),
        ("'f' <> sex", [1, 4]),
        ("sex not in ('Male')", [0, 3]),
        ("sex not in ['M']", [0, 3]),
        ("sex is distinct from 'M'", [0, 2, 3]),
        ("case sex when 'F' then age < 45 else age > 65 end", [0, 4]),
        ('"31-0.0" = 1 and age between 45 and 65', [1, 2]),
        ("ancestry in ('EUR', 'SAS')", [0, 2]),
        ("ancestry = 'Côte d''Ivoire'", [3]),
        ("lower(ancestry) like 'e%' -- comment", [0, 2]),
        ("visit >= '2013-01-01' and year(visit) < 2014", [3]),
        ("drinks >= 0", [1, 2, 3]),
        ("drinks = -1", [0, 4]),
        ("sample_id not in ('A1', 'absent')", [0, 2, 3, 4]),
        ("iid = 007", [0]),
        ("age > 45;", [1, 2, 4]),
        (["age = 40 or age = 50", "sex = 'male'"], [1]),
    ],
)
def test_where_selects_the_samples_for_which_it_is_true(where, expected):
    assert select_indices(where=where) == expected


def test_where_applies_missing_values():
    assert select_indices(where="drinks < 3", missing_values="-1") == [1, 2]
    assert select_indices(where="drinks < 3", missing_values="none") == [0, 1, 2, 4]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("sex = 2", "sex is 'male', 'female' or null"),
        ("sex <> '1'", "sex is 'male', 'female' or null"),
        ("sex <> 'femal'", "sex is 'male', 'female' or null"),
        ("sex not like 'F%'", "only for equality"),
        ("sex <> reported", "no value in common"),
        ('sex = "F"', "single quotes"),
        ("ancestry <> 'eur'", "Did you mean 'EUR'"),
        ("ancestry in ('AFR', 'eur')", "Did you mean 'EUR'"),
        ("ancestry <> 1", "which no sample has"),
        ("ancestry > 1", "cannot be evaluated"),
        ("agee > 50", "Did you mean 'age'"),
        ("age > 50 or 31-0.0 = 1", "double quotes"),
        ("age > 50 or bmi = null", "is null"),
        ("drinks < 3", "--missing-values -1"),
        ("age > 100", "No sample is left after --where age > 100"),
        ("age", "true or false"),
        ("age = 50 or 60", "no sample column"),
        ("age > 50 and not drinks", "true or false"),
        ("ancestry not in ['eur']", "Did you mean 'EUR'"),
        ("true", "no sample column"),
        ("", "one SQL condition"),
        ("age >", "one SQL condition"),
        ("age > 50 bmi", "one SQL condition"),
        ("age > 50, bmi > 20", "one SQL condition"),
        ("age > 50 limit 1", "one SQL condition"),
        ("age > 50 union select true", "one SQL condition"),
        ("age > 50; select 1", "one SQL condition"),
        ("max(age) > 50", "aggregate"),
        ("age > avg(age) over ()", "window"),
        ("age > 100 * random()", r"random\(\)"),
        ("visit < now()", r"now\(\)"),
        ("absent(age) > 1", "cannot be evaluated"),
    ],
)
def test_where_is_rejected(where, message):
    with pytest.raises(InputError, match=message):
        create_subgroup(where=where)


def test_where_neither_reads_nor_writes_files(write_file, tmp_path):
    path, output = write_file("ages.csv", "age\n40\n"), tmp_path / "output.csv"
    for where in (f"age in (from '{path}')", f"age > 1 from '{path}'", f"age > 1; copy (select 1) to '{output}'"):
        with pytest.raises(InputError, match=r"subquery|one SQL condition"):
            create_subgroup(where=where)
    assert not output.exists()


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("age  >= 40\n and sample_id not in ('A1', 'absent')", "age >= 40 and sample_id not in (?)"),
        ("ancestry = 'Côte d''Ivoire' or family_id = 'f1'", "ancestry = 'Côte d''Ivoire' or family_id = ?"),
        ("source <> 'swap with p5' /* and A1 */ -- and A1", "source <> ?"),
        ("source not like '%p5%' and sex = 'F'", "source not like ? and sex = 'F'"),
        ("(sample_id = 'A' || '1') is not true", "(sample_id = ? || ?) is not true"),
    ],
)
def test_step_label_has_no_sample_id(where, expected):
    assert list(create_subgroup(where=where).steps) == [f"--where {expected}"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ids.txt", "007\nf2_1\n"),
        ("ids", "\ufeff007\r\n\r\nf2_1\r\n007"),
        ("ids.txt", "f1 007\nf2 1\n"),
        ("ids.txt", "0\t007\nf2_1\tf2_1\n"),
        ("ids.txt", "FID IID\nf1 007\nf2 1\n"),
        ("ids.id", "#FID\tIID\nf1\t007\nf2\t1\n"),
        ("ids.id", "#IID\n007\nf2_1\n"),
        ("ids.fam", "f1 007 0 0 2 -9\nf2 1 0 0 2 -9\n"),
        ("ids.csv", '\ufeffreason,Sample ID\n"a, b",007\nc,f2_1\n'),
        ("ids.csv", '"","x"\n"1","007"\n"2","f2_1"\n'),
    ],
)
def test_id_file_layouts(write_file, name, content):
    path = write_file(name, content)
    assert select_indices(keep=path) == select_indices(keep=[str(path)]) == [0, 3]
    assert select_indices(remove=str(path)) == [1, 2, 4]


@pytest.mark.parametrize("has_header", [True, False])
def test_workbook_of_ids(tmp_path, has_header):
    pl.DataFrame({"eid": ["007", "B 2"]}).write_excel(path := tmp_path / "ids.xlsx", include_header=has_header)
    assert select_indices(keep=path) == [0, 2]


def test_ids_with_spaces_and_several_files(write_file):
    paths = [write_file("first.txt", "B 2\nA1\n"), write_file("second.txt", "p5\n")]
    assert select_indices(keep=paths, remove=["A1"]) == [2, 4]
    assert select_indices(remove=write_file("empty.txt", "")) == select_indices(remove=[]) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "convert",
    [
        *(list, tuple, set, iter, np.array, pl.Series, pd.Series, pd.Index),
        lambda ids: pl.DataFrame({"any": ids}),
        lambda ids: pl.LazyFrame({"age": [1, 2], "IID": ids}),
        lambda ids: pd.DataFrame({"eid": map(float, ids)}),
    ],
)
def test_python_collections_of_ids(convert):
    samples = pl.DataFrame({"sample_id": ["11", "12", "13"]})
    assert select_indices(samples=samples, keep=convert([11, 13])) == [0, 2]


def test_unknown_ids_are_counted_and_not_shown(caplog):
    assert select_indices(keep=["A1", "Z8", "Z9", "Z9"]) == [1]
    assert "match no sample: 2 of 3" in caplog.text
    assert "Z9" not in caplog.text


@pytest.mark.parametrize("option", ["keep", "remove"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Z8\nZ9\n", "No ID of .* 'Z8', 'Z9', and the samples have IDs such as '007'"),
        ("A1\n7\n", "leading zeros, as '7' from '007'"),
        ("A1,p5,007\n", "3 IDs in one row"),
        ("A1 failed\np5 failed\n", "Add a header"),
    ],
)
def test_file_of_other_ids_is_rejected(write_file, option, content, message):
    with pytest.raises(InputError, match=message):
        create_subgroup(**{option: write_file("ids.txt", content)})


@pytest.mark.parametrize(
    ("keep", "message"), [([], "No sample is left"), (["absent.txt"], "no file"), (["absent"], "existing file")]
)
def test_keep_without_samples_is_rejected(keep, message):
    with pytest.raises(InputError, match=message):
        create_subgroup(keep=keep)


def test_duckdb_is_not_imported_without_where():
    code = "import sys, cnvscale.commands.scan, cnvscale.pipeline.subgroup; sys.exit('duckdb' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
