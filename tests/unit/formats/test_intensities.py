"""Reading array intensities and probe manifests."""

import gzip

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from cnvscale import InputError
from cnvscale.formats.samples.intensities import read_intensities, read_manifest
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.options.ingest import TextOptions
from tests.support import hapmap

ROWS = "a,r1,21,20,0.3,0.6\na,r2,21,10,NaN,1\na,o1,2,5,0.1,0\na,x1,X,5,-3,0\nb,r2,21,10,-0.1,0\nb,r1,21,20,0,0.5\n"
FILES = {
    "report": "[Header]\nGSGT Version,2.0\nNum SNPs,4\n[Data]\n"
    "Sample ID,SNP Name,Chr,Position,Log R Ratio,B Allele Freq\n" + ROWS,
    "report without a header block": ("sample,probe,chrom,pos,LRR,BAF\n" + ROWS).replace(",", "\t"),
    "PennCNV": "Name\tChr\tPosition\ta.GType\ta.Log R Ratio\ta.B Allele Freq\tb.Log R Ratio\tb.B Allele Freq\n"
    "r1\t21\t20\tAB\t0.3\t0.6\t0\t0.5\nr2\t21\t10\tBB\tNaN\t1\t-0.1\t0\no1\t2\t5\tAA\t0.1\t0\tNaN\tNaN\n",
}


def read_arrays(*sources, manifest=None, chrom=20):
    return read_intensities(sources, chrom, manifest, None, TextOptions())


@pytest.mark.parametrize("name", FILES)
def test_each_format_yields_the_chromosomes_values_and_a_baseline(write_file, name):
    arrays = read_arrays(write_file("a.txt.gz", gzip.compress(FILES[name].encode())))
    assert (arrays.samples.to_list(), arrays.probes["probe"].to_list()) == (["a", "b"], ["r2", "r1"])
    assert_allclose(arrays.values, [[[np.nan, 0.3], [1, 0.6]], [[-0.1, 0], [0, 0.5]]])
    assert_allclose(arrays.baseline, [0.1, np.nan], atol=0.005)


def test_manifest_supplies_missing_probe_coordinates(write_file):
    signal_file = write_file("s7.txt", "Name\tX\tY\nr1\t1\t0.5\no1\t1\t1\n")
    with pytest.raises(InputError, match="--probes"):
        read_arrays(signal_file)
    manifest = "Illumina, Inc.\n[Assay]\nIlmnID,Name,Chr,MapInfo\n"
    manifest += "r1-0,r1,21,20\no1-0,o1,3,5\nz-0,z,0,0\n[Controls]\n1,Staining\n"
    arrays = read_arrays(signal_file, manifest=read_manifest(TableReader(write_file("m.csv", manifest))))
    assert (arrays.samples.item(), arrays.channels, arrays.values.tolist()) == ("s7", "x-y", [[[1], [0.5]]])
    assert arrays.baseline.item() == pytest.approx(1, abs=0.005)


def test_reference_probes_do_not_depend_on_the_order_of_files_or_rows(monkeypatch):
    monkeypatch.setattr("cnvscale.formats.samples.intensities._MAX_REFERENCE_COUNT", 5)
    index = pl.int_range(40)
    columns = {"probe": pl.format("p{}", index), "chrom": pl.when(index == 0).then(21).otherwise(3), "pos": 7 * index}
    rows = pl.select(**columns, sample=pl.lit("a"), lrr=0.0, baf=index / 100)
    whole, chunked = read_arrays(rows), read_arrays(rows[30:], rows[10:30].reverse(), rows[:10])
    assert whole.reference_probes.equals(chunked.reference_probes)
    assert (whole.reference_probes.height, chunked.baseline_counts.item()) == (5, 39)
    assert_allclose(chunked.reference_values[0, 1], whole.reference_probes["position"] / 700, rtol=1e-6)


def test_rejects_a_sample_that_is_in_two_files(write_file):
    with pytest.raises(InputError, match="'a' has a probe twice"):
        read_arrays(write_file("a.csv", FILES["report"]), write_file("b.csv", FILES["report"]))


def test_real_report_equals_the_same_scan_in_netcdf(public_data):
    directory = public_data / "intensities/hapmap"
    manifest = read_manifest(TableReader(directory / "snp_annot.tsv.gz"))
    arrays = read_arrays(directory / "GENEVA_1M_HapMap_37.csv.gz", manifest=manifest)
    lrr, _, probes, _ = hapmap.read_scans(public_data)
    expected = dict(zip(probes["rsID"], lrr[0], strict=True))
    assert arrays.probes.height == probes.filter(chromosome=21).height > 0
    assert_allclose(arrays.values[0, 0], [expected[name] for name in arrays.probes["probe"]], atol=1e-4)


def test_real_penncnv_file_is_read_for_a_chromosome_that_it_covers(public_data):
    directory = public_data / "intensities/penncnv"
    with pytest.raises(InputError, match="no probe on chromosome 21"):
        read_arrays(directory / "offspring.txt.gz")
    pfb = read_manifest(TableReader(directory / "example.pfb.gz"))
    assert read_arrays(directory / "offspring.txt.gz", manifest=pfb, chrom=2).samples.item() == "99HI0700A"
