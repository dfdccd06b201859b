"""Call files in text formats: edge cases that other tools misread, and the errors for invalid input."""

import gzip

import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from tests.support.cohorts import count_outcomes, get_stored_calls, ingest_cohort

HEADER = "sample,chr,start,end,cn\n"
SAMPLES = pl.DataFrame({"id": ["m", "f", "u"], "sex": ["M", "F", None], "disease": [1, 0, 1]})
PENNCNV = "chr1:1001-9000   numsnp=12  length=8,000  {} startsnp=rs1 endsnp=rs2 conf=15.5\n"


@pytest.fixture
def ingest_text(write_file):
    def ingest(content, name="calls.csv", samples=SAMPLES, **options):
        return ingest_cohort(write_file(name, content), samples, **options)

    return ingest


def test_normalizes_chromosome_aliases(ingest_text):
    names = ["chr3", "Chr3", "3", "03", "NC_000003.11", "23", "X", "chrx"]
    cohort = ingest_text(HEADER + "".join(f"f,{name},5000001,500900{index},1\n" for index, name in enumerate(names)))
    assert cohort.calls["chrom"].to_list() == ["3"] * 5 + ["X"] * 3


def test_preserves_sample_ids_verbatim(ingest_text, write_file):
    ids = ["007", "7", "2020-01-02", "1e5", "100000", "NA", "#4", "José"]
    samples = write_file("samples.csv", "id\n" + "\n".join(ids))
    cohort = ingest_text(HEADER + "".join(f"{sample_id},1,1,5000,1\n" for sample_id in ids), samples=samples)
    assert cohort.calls["sample_id"].to_list() == ids
    assert cohort.samples["sample_id"].to_list() == sorted(ids)


@pytest.mark.parametrize(("name", "cause"), [("run1/m.cel", "a directory or a suffix"), ("M", "letter case")])
def test_unknown_sample_error_names_the_likely_cause(ingest_text, name, cause):
    with pytest.raises(InputError, match=f"not in the sample table: '{name}'.*{cause}"):
        ingest_text(HEADER + f"{name},1,1,5000,1\n")


def test_id_pattern_extracts_the_sample_id(ingest_text):
    cohort = ingest_text(HEADER + "run1/m.cel,1,1,5000,1\n", id_pattern=r"([^/.]+)[^/]*$")
    assert get_stored_calls(cohort, "sample_id") == [("m",)]


def test_requires_a_sample_table_without_samples_from_calls(ingest_text):
    calls = HEADER + "a,1,1,5000,1\nb,1,1,5000,2\n"
    with pytest.raises(InputError, match="with no call must count as non-carriers"):
        ingest_text(calls, samples=())
    cohort = ingest_text(calls, samples=(), samples_from_calls=True, assign="status=case")
    assert cohort.samples.select("sample_id", "status").rows() == [("a", "case"), ("b", "case")]


def test_skips_and_counts_autosomal_copy_number_two(ingest_text):
    assert count_outcomes(ingest_text(HEADER + "m,1,1,5000,2\nm,1,1,5000,3\n")) == {
        "normal copy number": 1,
        "stored": 1,
    }


@pytest.mark.parametrize(
    ("sample_id", "chrom", "start", "types"),
    [
        ("m", "X", 50_000_001, ["DEL", None, "DUP", "DUP"]),
        ("m", "Y", 10_000_001, ["DEL", None, "DUP", "DUP"]),
        ("m", "X", 1_000_001, ["DEL", "DEL", None, "DUP"]),
        ("f", "X", 50_000_001, ["DEL", "DEL", None, "DUP"]),
        ("u", "X", 50_000_001, [None] * 4),
    ],
)
def test_types_sex_chromosome_calls_by_expected_copy_number(ingest_text, sample_id, chrom, start, types):
    cohort = ingest_text(
        HEADER + "".join(f"{sample_id},{chrom},{start},{start + 5000},{copy_number}\n" for copy_number in range(4))
    )
    assert get_stored_calls(cohort, "copy_number", "type") == [
        (copy_number, cnv_type) for copy_number, cnv_type in enumerate(types) if cnv_type
    ]


@pytest.mark.parametrize(
    ("build", "start", "is_loss"),
    [("hg18", 154_700_000, True), ("hg19", 154_700_000, False), ("hg19", 2_750_000, False), ("hg38", 2_750_000, True)],
)
def test_pseudoautosomal_regions_depend_on_the_build(ingest_text, build, start, is_loss):
    assert ingest_text(HEADER + f"m,X,{start},{start + 2000},1\n", build=build).calls.height == is_loss


@pytest.mark.parametrize("state", ["state2,cn=1", "state=2,cn=1", "state5,cn=1"])
@pytest.mark.parametrize("file", ["m", "m.txt", "/data/run 1/m.txt", r"C:\run\m.split1"])
def test_reads_penncnv_copy_number_and_sample_path(ingest_text, state, file):
    cohort = ingest_text(PENNCNV.format(f"{state} {file}"), "calls.rawcnv")
    assert cohort.calls.rows() == [("m", "1", 1000, 9000, "DEL", 1, 12, 15.5, None, None)]


def test_rejects_one_file_name_in_two_directories(ingest_text):
    with pytest.raises(InputError, match="may be different samples"):
        ingest_text(PENNCNV.format("state2,cn=1 a/m.txt") + PENNCNV.format("state2,cn=1 b/m.txt"))


def test_split_and_concatenated_files_equal_one_sorted_file(ingest_text, write_file, tmp_path):
    parts = ["m,Y,9000001,9005000,0\n", "f,2,1,5000,3\nm,1,1,5000,1\n", "f,X,9000001,9005000,1\n"]
    expected = get_stored_calls(ingest_text(HEADER + "".join(sorted("".join(parts).splitlines(keepends=True)))))
    assert get_stored_calls(ingest_text("".join("\ufeff" + HEADER + part for part in parts))) == expected
    for index, part in enumerate(parts):
        write_file(f"parts/{index}.csv.gz", gzip.compress((HEADER + part).encode()))
    write_file("parts/none.csv", "")
    assert get_stored_calls(ingest_cohort(tmp_path / "parts/*", SAMPLES)) == expected


def test_skips_and_counts_other_variant_types_and_contigs(ingest_text):
    rows = ["1,INS", "1,inversion", "1,BND", "GL000192.1,DEL", "chr6_cox_hap2,DEL", "hs37d5,DUP", "MT,DEL", "1,loss"]
    cohort = ingest_text("sample,start,end,chr,type\n" + "".join(f"m,1,5000,{row}\n" for row in rows))
    assert sorted(count_outcomes(cohort).items()) == [
        ("not a deletion or duplication", 3),
        ("on a patch, decoy or mitochondrial contig", 4),
        ("stored", 1),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("m,1,5000,4999,1", "the end 4,999 is not after the start 5,000"),
        ("m,17,1,83000000,1", "the end 83,000,000 is past .* would fit GRCh38"),
        ("m,21,1,83000000,1", "the end .* No human build fits"),
        ("m,1,0,5000,1", "the start 0 is below 1.*--zero-based"),
        ("m,chr27,1,5000,1", "'chr27' is not a human chromosome"),
        ("m,1,1.500,5000,1", "start must be an integer"),
        ("m,1,1,,1", "end is empty"),
        ("m,1,1,5000,-1", "-1 is not a copy number"),
        ("m,1,1,5000,", "the call has no type"),
        (",1,1,5000,1", "the call has no sample ID"),
        ("m,1,1,5000,1,x,y", "expected 5 fields but found 7"),
        ('m,1,1,"5000,1', "a quotation mark"),
        ("m,1,1,50", "expected 5 fields but found 4. It may be truncated"),
    ],
)
def test_invalid_row_error_has_the_line_number(ingest_text, row, message):
    with pytest.raises(InputError, match=f"calls.csv, line 5: {message}"):
        ingest_text("A title\n" + HEADER + "m,1,1,5000,1\n\n" + row)


def test_error_names_the_filter_that_removes_all_calls(ingest_text):
    with pytest.raises(InputError, match="No call is left after --min-length 1000"):
        cnvscale.scan(ingest_text(HEADER + "m,1,1,999,1\n"), trait="disease")


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.bed", "chr1\t1000\t9000\tm\r\n", {"type": "DEL"}),
        ("a.txt", 'browser position chr1\ntrack name="x y"\nchr1 1000 9000 m loss\n', {}),
        ("a.bed", "#chrom\tstart\tend\tname\ttype\n1\t1000\t9000\tm\tDEL\n", {}),
        ("a.bed", "1\t1000\t9000\tDEL\tm\n", {}),
        ("m.bed", "1\t1000\t9000\tDEL\t500\n", {}),
        ("a.txt", "1\t1000\t9000\tm\t1\n", {"format": "bed", "columns": "copy_number=5"}),
        ("a.cnv", "  FID  IID  CHR   BP1   BP2 TYPE SCORE SITES\n    0    m    1  1001  9000    1     0     0\n", {}),
        ("a.cnv", "0 m 1 1001 9000 0 0 0\n", {}),
        ("a.csv", 'Who,Region,CNV\nm,"chr1:1,001-9,000",Deletion\n', {"columns": {"sample_id": "who"}}),
        ("a.csv", "id,chr,start,end,type\nm,1,1000,9000,<CN0>\n", {"zero_based": True}),
        ("a.txt", '"id" "chr" "start" "end" "type"\n"1" "m" "1" 1001 9e+03 "DEL"\n', {}),
    ],
)
def test_equivalent_inputs_store_the_same_deletion(ingest_text, name, content, options):
    assert get_stored_calls(ingest_text(content, name, **options)) == [("m", "1", 1000, 9000, "DEL")]


@pytest.mark.parametrize("baseline", [0, -1])
def test_male_x_log2_baseline_adapts_to_the_reference_sex(ingest_text, baseline):
    rows = [("3000001\t60000000", 0), ("60000001\t60500000", 1), ("60500001\t150000000", 0.03)]
    content = "ID\tchrom\tloc.start\tloc.end\tseg.mean\n" + "".join(
        f"m\tX\t{interval}\t{baseline + ratio}\n" for interval, ratio in rows
    )
    assert get_stored_calls(ingest_text(content, "a.seg")) == [("m", "X", 60_000_000, 60_500_000, "DUP")]


def test_rejects_input_above_size_limits(ingest_text, monkeypatch):
    with pytest.raises(InputError, match="longer than the limit of 8,000,000"):
        ingest_text(HEADER + "m,1,1,5000,1\n" * 300 + "x" * 9_000_000)
    monkeypatch.setattr("cnvscale.limits.MAX_CALL_COUNT", 1)
    with pytest.raises(InputError, match="at most 1 calls"):
        ingest_text(HEADER + "m,1,1,5000,1\n" * 2)
    monkeypatch.setattr("cnvscale.limits.MAX_SAMPLE_COUNT", 2)
    with pytest.raises(InputError, match="at most 2 samples"):
        ingest_text(HEADER + "m,1,1,5000,1\n")


def test_untyped_bed_error_suggests_the_copy_number_column(ingest_text):
    content = "1\t1000\t9000\tm\t1\n1\t1000\t9000\tf\t3\n"
    with pytest.raises(InputError, match="pass --columns copy_number=5"):
        ingest_text(content, "a.bed")
    assert get_stored_calls(ingest_text(content, "a.bed", columns="copy_number=5"), "sample_id", "type") == [
        ("f", "DUP"),
        ("m", "DEL"),
    ]


@pytest.mark.parametrize(("code", "expected"), [(0, [(0,), (1,)]), (2, [(1,)])])
def test_ambiguous_type_codes_require_an_explicit_copy_number_column(ingest_text, code, expected):
    content = f"id,chr,start,end,type\nm,1,1001,9000,1\nf,1,1001,9000,{code}\n"
    with pytest.raises(InputError, match="may be codes or copy numbers"):
        ingest_text(content)
    assert get_stored_calls(ingest_text(content, columns="copy_number=type"), "copy_number") == expected


def test_rejects_type_option_that_contradicts_the_file(ingest_text):
    content = "id,chr,start,end,type\nm,1,1001,9000,DUP\n"
    assert get_stored_calls(ingest_text(content, type="DUP"), "type") == [("DUP",)]
    with pytest.raises(InputError, match="line 2: the call is a duplication, but --type is DEL"):
        ingest_text(content, type="DEL")
