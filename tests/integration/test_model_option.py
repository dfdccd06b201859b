"""`scan --models`: its values, its rows, and cohorts without copy numbers."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale.errors import InputError
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort

_OPTIONS = {"trait": "disease", "permutations": 0}


def create_cohort(*calls):
    sex = np.where(np.arange(100) % 2, "female", "male")
    return ingest_cohort(pl.concat(calls, how="diagonal"), create_samples(100, disease=np.arange(100) < 30, sex=sex))


def count_carriers(rows):
    return dict(rows["type", "carriers"].rows())


def test_models_coincide_where_there_are_only_deletions():
    cohort = create_cohort(create_carrier_calls([*range(10), 50]))
    rows = cnvscale.scan(cohort, models="Mirror, DEL,any", **_OPTIONS).segments
    deletion, either, mirror = rows.iter_rows(named=True)
    assert either == deletion | {"type": "ANY"}
    assert (mirror["type"], mirror["p"], mirror["p_fwer"]) == ("MIRROR", deletion["p"], deletion["p"])
    assert [mirror[name] for name in ("odds_ratio", "ci_lower", "ci_upper")] == pytest.approx(
        [1 / deletion[name] for name in ("odds_ratio", "ci_upper", "ci_lower")]
    )


def test_further_models_do_not_change_the_rows_of_deletions_and_duplications():
    cohort = create_cohort(create_carrier_calls(range(10)), create_carrier_calls(range(40, 50), end=30_000, type="DUP"))
    two, six = (
        cnvscale.scan(cohort, models=models, **_OPTIONS).segments.drop("p_fwer") for models in ("del,dup", "all")
    )
    assert_frame_equal(six.head(two.height), two, rel_tol=1e-6)


def test_a_male_deletion_on_x_leaves_no_copy():
    cohort = create_cohort(create_carrier_calls(range(7), "X", 10_000_001, 10_100_000))
    rows = cnvscale.scan(cohort, models="del,homozygous,dosage", **_OPTIONS).segments
    assert count_carriers(rows) == {"DEL": 7, "HOMDEL": 4, "DOSAGE": 7}
    assert rows["beta"][2] == -rows["beta"][0]


def test_a_typed_region_is_tested_by_the_models_that_can_see_its_type():
    deletions = create_carrier_calls(range(6)).with_columns(copy_number=pl.Series([0, 0, 1, 1, 1, 1]))
    cohort = create_cohort(deletions, create_carrier_calls(range(40, 43), type="DUP"))
    regions = pl.DataFrame({"chrom": ["1"], "start": 0, "end": 50_000, "name": "region", "type": "DEL"})
    rows = cnvscale.scan(cohort, models="all", regions=regions, **_OPTIONS).regions
    assert count_carriers(rows) == {"DEL": 6, "HOMDEL": 2, "ANY": 9, "MIRROR": 9, "DOSAGE": 9}
    duplications = create_cohort(create_carrier_calls(range(9), type="DUP"))
    assert cnvscale.scan(duplications, models="dup,mirror", regions=regions, **_OPTIONS).regions.is_empty()


def test_calls_without_copy_numbers_are_reported(caplog):
    cohort = create_cohort(create_carrier_calls(range(10)))
    with pytest.raises(InputError, match="homozygous needs copy numbers"):
        cnvscale.scan(cohort, models="homozygous", **_OPTIONS)
    assert count_carriers(cnvscale.scan(cohort, models="homozygous,dosage", **_OPTIONS).segments) == {"DOSAGE": 10}
    assert "10 of 10 calls have no copy number" in caplog.text


@pytest.mark.parametrize("permutations", [0, 100])
def test_a_model_with_no_carrier_gives_empty_tables(permutations):
    cohort = create_cohort(create_carrier_calls(range(10)).with_columns(copy_number=1))
    results = cnvscale.scan(cohort, models="dup,homozygous", trait="disease", permutations=permutations)
    assert (results.segments.height, results.loci.height, results.traits["tests"].item()) == (0, 0, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"models": "recessive"}, "choose from del, dup"), ({"models": "mirror", "one_sided": True}, "are two-sided")],
)
def test_invalid_models_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        cnvscale.scan(create_cohort(create_carrier_calls(range(10))), **_OPTIONS, **options)
