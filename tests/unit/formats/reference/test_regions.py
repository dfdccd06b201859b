"""Reading regions from BED and from tables."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cnvscale import InputError
from cnvscale.formats.reference.regions import parse_region, read_regions, read_typed_regions
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.genome.builds import get_build


@pytest.mark.parametrize("name", ["locus", "Region", "coordinates", "start"])
@pytest.mark.parametrize("row_index", [0, 1])
def test_bed_record_named_like_a_column_is_not_a_header(write_file, name, row_index):
    names = [name if index == row_index else "other" for index in range(2)]
    path = write_file("a.bed", f"chr1\t10\t20\t{names[0]}\nchr2\t30\t40\t{names[1]}\n")
    assert read_regions(TableReader(path), get_build("hg19")).rows() == [(0, 10, 20, names[0]), (1, 30, 40, names[1])]


def test_reads_a_locus_column_beside_numbered_columns(write_file):
    path = write_file("a.tsv", "locus\t1\t2\nchr1:11-20\tx\ty\n")
    assert read_regions(TableReader(path), get_build("hg19")).rows() == [(0, 10, 20)]


@pytest.mark.parametrize(
    ("filename", "content", "expected"),
    [
        ("a.bed", "1 0 9 a LOSS|1 0 9 b Gain|1 0 9 c .", [("a", "DEL"), ("b", "DUP"), ("c", None)]),
        ("a.bed", "1 0 9 a 0 + del|1 0 9 b 0 + DEL/DUP", [("a", "DEL"), ("b", None)]),
        ("a.bed", "1 0 9 deletion a|1 0 9 duplication b", [("a", "DEL"), ("b", "DUP")]),
        ("a.bed", "1 0 9 DEL 500|1 0 9 DUP 500", [("DEL", "DEL"), ("DUP", "DUP")]),
        ("a.bed", "1 0 9 DEL|1 0 9 DUPX1", [("DEL", "DEL"), ("DUPX1", None)]),
        ("a.bed", "1 0 9 22q11_duplication|1 0 9 TARdel", [("22q11_duplication", "DUP"), ("TARdel", "DEL")]),
        ("a.bed", "1 0 9 DELE1|1 0 9 1q21del/dup", [("DELE1", None), ("1q21del/dup", None)]),
        ("a.bed", "1 0 9 seg_dup|1 0 9 indel|1 0 9 .", [("seg_dup", None), ("indel", None), (None, None)]),
        ("a.tsv", "chr start end direction name|1 1 9 loss a|1 1 9 both b", [("a", "DEL"), ("b", None)]),
        ("a.tsv", "chr start end type|1 1 9 microdeletion|1 1 9 indel", [(None, "DEL"), (None, None)]),
        ("a.tsv", "chr start end type|1 1 9 segmental_duplication|1 1 9 telomere", [(None, None)] * 2),
        ("a.txt", "chr3:11-900 3p26 tip_del", [("tip_del", "DEL")]),
        ("a_DUP.bed", "1 0 9", [(None, "DUP")]),
        ("a.DEL.DUP.bed", "1 0 9", [(None, None)]),
        ("a.DUP.bed", "1 0 9 a DEL", [("a", "DEL")]),
    ],
)
def test_reads_the_name_and_type_of_each_row(write_file, filename, content, expected):
    reader = TableReader(write_file(filename, content.replace(" ", "\t").replace("|", "\n") + "\n"))
    assert read_typed_regions(reader, get_build("hg19")).select("name", "type").rows() == expected


@pytest.mark.parametrize(
    ("filename", "name_column", "type_column"),
    [("Decipher_GD.bed.gz", "syndrome", "cnv"), ("UKBB_GD.Owen_2018.bed.gz", "GD", "CNV")],
)
def test_public_disorder_tables_keep_their_names_and_types(public_data, filename, name_column, type_column):
    path = public_data / "reference/disorders" / filename
    expected = pl.read_csv(path, separator="\t", infer_schema=False).select(name_column, type_column).rows()
    assert read_typed_regions(TableReader(path), get_build("hg19")).select("name", "type").rows() == expected


@pytest.mark.parametrize("build", ["GRCh37", "GRCh38"])
def test_clingen_list_is_read_below_its_title(public_data, build):
    path = public_data / f"reference/disorders/ClinGen_region_curation_list_{build}.tsv"
    rows = [line.split("\t") for line in path.read_text().splitlines() if line.startswith("ISCA-")]
    types = {"_DEL_": "DEL", "_DUP_": "DUP", " duplication region": "DUP"}
    names = [row[1].strip() for row in rows if row[3] != "tbd"]
    expected = [(name, next((types[word] for word in types if word in name), None)) for name in names]
    assert read_typed_regions(TableReader(path), get_build(build)).select("name", "type").rows() == expected


@pytest.mark.parametrize(
    "text",
    [
        "chr16:29650840-30200773",
        "16:29,650,840-30,200,773",
        " Chr16: 29,650,840 \u2013 30,200,773 ",
        "NC_000016.9:29650840..30200773",
        "chr16:29 650 840-30 200 773",
        "chr16:29.650.840-30.200.773",
    ],
)
def test_region_string_equals_its_bed_record(write_file, text):
    expected = read_typed_regions(TableReader(write_file("a.bed", "chr16\t29650839\t30200773\n")), get_build("hg19"))
    assert_frame_equal(parse_region(text, get_build("hg19")), expected)


@pytest.mark.parametrize("text", ["16p11.2", "a.bed", "age:sex", "s3://bucket/a", "chr1:1-5/a.bed", "run:1.bed", ""])
def test_other_text_is_not_a_region(text):
    assert parse_region(text, get_build("hg19")) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chr1:200-100", "ends before it starts"),
        ("chr1:0-100", "1-based. Use chr1:1-100"),
        ("chr21:1-48129896", "past the 48,129,895 bases of chromosome 21"),
        ("chr1:1-" + "9" * 30, "past the"),
        ("chr31:1-100", "not on a human chromosome"),
        ("chr16:29650840", "a start and an end"),
        ("chr16:29.6-30.2Mb", "a start and an end"),
        ("chr16:29,65,840-30,200,773", "a start and an end"),
    ],
)
def test_rejects_invalid_region_strings(text, message):
    with pytest.raises(InputError, match=message):
        parse_region(text, get_build("hg19"))
