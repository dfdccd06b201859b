"""Withdrawal replaces an ID in other samples' rows with a pseudonym, and never changes a measurement."""

import numpy as np
import polars as pl
import pytest

from cnvscale.formats.samples.withdrawn import WithdrawnIds


def erase_column(withdrawn_id, sample_ids, name, values):
    """Return the column after erasure, with the pseudonym as `*`. Erasure by digest alone must be identical."""
    samples = pl.DataFrame({"sample_id": list(map(str, sample_ids)), name: values})
    withdrawn = WithdrawnIds("salt", frozenset()).add_ids([withdrawn_id])
    erased = withdrawn.erase_samples(samples, [withdrawn_id])
    assert erased.equals(withdrawn.erase_samples(samples))
    column = erased[name]
    return (column.str.replace_all("withdrawn-[0-9a-f]{16}", "*") if column.dtype == pl.String else column).to_list()


@pytest.mark.parametrize(
    "name", ["mother", "Mother_ID", "MAT", "father_eid", "twin", "dup_of", "grandmother", "cousin", "MOID"]
)
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.String])
def test_pseudonymizes_relative_id_columns_of_any_dtype(name, dtype):
    values = pl.Series([0, 700022, None, 700023]).cast(dtype)
    assert erase_column("700022", range(700022, 700026), name, values) == ["*", None, "700023"]


@pytest.mark.parametrize(
    ("name", "text", "expected"), [("mother_id", "1001.0", "*"), ("siblings", "1002,1001,1003", "1002,*,1003")]
)
def test_pseudonymizes_ids_formatted_as_floats_or_lists(name, text, expected):
    assert erase_column("1001", range(1001, 1003), name, [None, text]) == [expected]


def test_detects_a_numeric_column_of_sparse_ids_under_any_name():
    sample_ids = np.random.default_rng(0).choice(9_000_000, 50, replace=False) + 1_000_000
    assert erase_column(str(sample_ids[0]), sample_ids, "v17", np.roll(sample_ids, 1))[0] == "*"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("age", [index % 60 + 20 for index in range(200)]),
        ("mother_age", [index % 30 + 20 for index in range(200)]),
        ("height", [45.0, 45.0, 170.5] * 66 + [1.0] * 2),
        ("rank", list(range(200, 0, -1))),
        ("siblings", [45, 1, 2, 3] * 50),
        ("crp", ["<5", "45", "45.5", "12", "45 mg"] * 40),
        ("site", ["45", "A", "B", "C"] * 50),
        ("diagnosis", ["type 45", "type 45 diabetes mellitus"] * 100),
        ("urine", ["45+", "negative"] + [None] * 198),
        ("born", [f"45 Jan {1800 + index}" for index in range(200)]),
        ("partners", [45, 3, 7] + [None] * 197),
        ("visit", ["seen 2020-45-01, BP 120/45, score 3.45, x45, 456"] * 200),
    ],
)
def test_keeps_measurements_that_equal_the_id(name, values):
    assert erase_column("45", range(1, 201), name, values) == values[:44] + values[45:]


@pytest.mark.parametrize(
    ("withdrawn_id", "text", "expected"),
    [
        ("700022", "twin of 700022; see (700022).", "twin of *; see (*)."),
        ("700022", "dup 700021/700022,700023", "dup 700021/*,700023"),
        ("700022", "id 7000221, 1700022 or 0.700022", "id 7000221, 1700022 or 0.700022"),
        ("P1", "P1's sib, not P10, XP1, P1_b or P1-2", "*'s sib, not P10, XP1, P1_b or P1-2"),
        ("TCGA-A6-2670", "swap:TCGA-A6-2670?", "swap:*?"),
        ("700022", "700022.idat", "*.idat"),
        ("1001", "swapped with 1001/1002 on 1001-02-03", "swapped with */1002 on 1001-02-03"),
        ("17", "sibling of 17", "sibling of *"),
        ("a.b (1)", "a.b (1)", "*"),
    ],
)
def test_pseudonymizes_only_whole_tokens_in_free_text(withdrawn_id, text, expected):
    sample_ids = [withdrawn_id, "P1-2", "TCGA-A6-1"]
    assert erase_column(withdrawn_id, sample_ids, "details", [None, text, "fine"]) == [expected, "fine"]
