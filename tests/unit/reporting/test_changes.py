"""Comparison of loci with the previous run."""

from unittest.mock import patch

import polars as pl

import cnvscale
from cnvscale.reporting import changes
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort


def ingest_carriers(carrier_counts):
    calls = pl.concat(create_carrier_calls(range(count), chrom) for chrom, count in carrier_counts.items())
    return ingest_cohort(calls, create_samples(200, asthma=[1] * 100 + [0] * 100, gout=[1] * 90 + [0] * 110))


def test_classifies_changes_and_reads_each_snapshot_once(tmp_path):
    traits, options = ["asthma", "gout"], {"permutations": 0, "out": tmp_path}
    earlier_cohort = ingest_carriers({"1": 30, "2": 30, "3": 30})
    for trait in traits:
        cnvscale.scan(earlier_cohort, trait=trait, **options)
    cnvscale.scan(ingest_carriers({"1": 30, "2": 40, "4": 30}), trait=traits, **options)
    with patch.object(changes, "read_locus_tables", wraps=changes.read_locus_tables) as read_locus_tables:
        rows = cnvscale.diff(tmp_path)
    expected = [("new", "4"), ("lost", "3"), ("changed", "2")]
    for trait in traits:
        assert rows.filter(trait=trait).select("change", "chrom").rows() == expected
    assert read_locus_tables.call_count == 2  # The current snapshot, and the one that has both previous runs.
