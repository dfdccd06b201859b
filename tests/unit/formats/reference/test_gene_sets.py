"""Reading gene sets from each supported format."""

import pytest

from cnvscale.formats.reference.gene_sets import read_gene_sets
from cnvscale.formats.reference.ontology import read_ontologies
from tests.support.reference_files import OBO


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.gmt", "one\tabout\tA\tb\t\t\r\n\r\none\tabout\tb\tA\r\n", {"one": ["A", "B"]}),
        ("list.txt", '# mine\n"a",\nENSG01.5\n\n7\n', {"list": ["7", "A", "ENSG01"]}),
        (
            "go.gaf",
            "!gaf-version: 2.2\nDB\tx\tA\tenables\tT:2\nDB\ty\tB\tenables\tT:1\nDB\tz\tC\tNOT|enables\tT:2\n",
            {"T:1": ["A", "B"], "T:2": ["A"]},
        ),
        (
            "hpo.txt",
            "ncbi_gene_id\tgene_symbol\thpo_id\thpo_name\tfrequency\tdisease_id\n1\tA\tT:2\tnarrow\t-\tOMIM:1\n",
            {"T:1": ["A"], "T:2": ["A"], "OMIM:1": ["A"]},
        ),
        ("mouse.rpt", "A\t1\ta\tMGI:1\t\t\nB\t2\tb\tMGI:2\tMP:1, MP:2\t\n", {"MP:1": ["B"], "MP:2": ["B"]}),
        ("cgd.txt", "#GENE\tMANIFESTATION CATEGORIES\nA\tRenal; Dental\n", {"Renal": ["A"], "Dental": ["A"]}),
    ],
)
def test_reads_gene_sets_from_each_format(write_file, name, content, expected):
    sets = read_gene_sets([write_file(name, content)], read_ontologies([write_file("terms.obo", OBO)]))
    assert dict(sets.select("gene_set", "members").rows()) == expected
