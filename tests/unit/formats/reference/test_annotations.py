"""Reading tissue expression and patient CNVs."""

import gzip

import pytest

from cnvscale import InputError
from cnvscale.formats.reference.annotations import read_patients, read_tissue_expression
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.genome.builds import get_build


def test_tissue_table_finds_the_gene_column_and_rejects_invalid_numbers(write_file):
    table = "liver,Gene ID,entrez,about,lung\n1.5,ensg01.2,7,text,NA\n2,ENSG02,8,text,3\n"
    assert read_tissue_expression(TableReader(write_file("a.csv", table))).rows() == [
        ("ENSG01", 1.5, None),
        ("ENSG02", 2, 3),
    ]
    with pytest.raises(InputError, match="line 2: liver"):
        read_tissue_expression(TableReader(write_file("b.csv", table.replace("1.5", "#DIV/0!"))))


def test_dbvar_patients_match_a_reference_parser(public_data):
    path = public_data / "patients/nstd101.remap.germline.tab.gz"
    _, header, *lines = (line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().splitlines())
    rows = [dict(zip(header, line, strict=False)) for line in lines]
    expected = sorted(
        (int(row["inner_start"]) - 1, int(row["inner_stop"]), "DEL" if "loss" in row["variant_call_type"] else "DUP")
        for row in rows
        if row.get("assembly", "").startswith("GRCh37") and row["chr"] and "HP:" in row["phenotype"]
    )
    assert len(expected) > 2000
    assert (
        sorted(read_patients(TableReader(path), get_build("GRCh37")).select("start", "end", "type").rows()) == expected
    )
