"""Reading genes from each supported format."""

import gzip

import pytest

from cnvscale import InputError
from cnvscale.formats.reference.genes import read_genes
from cnvscale.genome.builds import get_build
from tests.support.reference_files import EXON_FLAVORS, GTF, format_gene_models

GENE_FILES = {
    "a.gtf": GTF,
    "exons.gtf": '1\tx\texon\t1001\t2000\t.\t+\t.\tgene_id "ENSG01"; gene_name "Abc1";\n'
    '1\tx\texon\t8001\t9000\t.\t+\t.\tgene_id "ENSG01"; gene_name "Abc1";\n',
    "a.gff3": "##gff-version 3\nNC_000001.10\tx\tregion\t1\t249250621\t.\t+\t.\tID=r\n"
    "NC_000001.10\tx\tgene\t1001\t9000\t.\t-\t.\tID=gene-1;Dbxref=GeneID:77;Name=Abc1;gene_id=ENSG01\n##FASTA\n>1\nACGT\n",
    "a.bed": "chr1\t1000\t5000\tAbc1\t0\t+\nchr1\t2000\t9000\tAbc1\t0\t+\nchr6_apd_hap1\t1\t9\tAbc1\t0\t+\n",
    "a.csv": "ensgene,entrez,symbol,chr,start,end\nENSG01,77,Abc1,1,1001,9000\nENSG01,78,Abc1,1,1001,9000\n",
}


@pytest.mark.parametrize("name", GENE_FILES)
def test_reads_the_same_gene_from_each_format(write_file, name):
    genes = read_genes([write_file(name + ".gz", gzip.compress(GENE_FILES[name].encode()))], get_build("hg19"))
    assert genes.select("chrom", "start", "end", "name").rows() == [(0, 1000, 9000, "Abc1")]
    assert {"ABC1"} <= set(genes["aliases"][0]) <= {"ABC1", "ENSG01", "77", "78"}


def test_earlier_source_takes_precedence(write_file):
    later_source = write_file("b.tsv", "gene_id\tchrom\tstart\tend\nENSG01\t2\t1\t500\nENSG02\t2\t1\t500\n")
    genes = read_genes([write_file("a.gtf", GTF), later_source], get_build("hg19"))
    assert genes.select("name", "chrom").rows() == [("Abc1", 0), ("ENSG02", 1)]


def test_rejects_genes_of_another_build(public_data):
    table = public_data / "reference/genes/ensembl_grch38.tsv.gz"
    assert 19_000 < read_genes([table], get_build("hg38"), ["protein_coding"]).height < 21_000
    with pytest.raises(InputError, match="would fit GRCh38"):
        read_genes([table], get_build("hg19"))


@pytest.mark.parametrize("entrez", ["100507", "100507.0", "100,507", "100\u00a0507"])
def test_parses_entrez_id_formatted_as_a_number(write_file, entrez):
    genes = read_genes([write_file("a.tsv", f"entrez\tchr\tstart\tend\n{entrez}\t1\t1\t900\n")], get_build("hg19"))
    assert genes["name"].item() == "100507"


def list_exons(genes):
    rows = genes.select("name", "chrom", "start", "end", "exons").rows()
    return [(*gene, exons and [(exon["start"], exon["end"]) for exon in exons]) for *gene, exons in rows]


@pytest.mark.parametrize("flavor", EXON_FLAVORS)
def test_merges_the_exons_of_transcripts_and_separates_copies(write_file, flavor):
    models = [
        ("A", "chr1", [[(100, 200), (800, 900)], [(150, 250), (250, 260), (500, 501)]]),
        ("B", "chr1", [[(300, 400)]]),
        ("A", "chr1", [[(9_000_000, 9_000_100)]]),
        ("A", "chr2", [[(100, 130), (600, 700)]]),
        ("A", "chr6_apd_hap1", [[(1, 9)]]),
    ]
    path = write_file("genes.txt", format_gene_models(models, flavor))
    genes = read_genes([path], get_build("hg19"), with_exons=True)
    assert list_exons(genes) == [
        ("A", 0, 100, 900, [(100, 260), (500, 501), (800, 900)]),
        ("B", 0, 300, 400, [(300, 400)]),
        ("A", 0, 9_000_000, 9_000_100, [(9_000_000, 9_000_100)]),
        ("A", 1, 100, 700, [(100, 130), (600, 700)]),
    ]
    columns = "name", "chrom", "start", "end", "gene_id"
    assert read_genes([path], get_build("hg19")).select(columns).equals(genes.select(columns))


def test_exon_belongs_to_each_parent_and_a_gene_may_have_none(write_file, caplog):
    features = [
        ("gene", 1, 90, "ID=a;Name=A"),
        ("gene", 11, 90, "ID=b;Name=B"),
        ("gene", 21, 90, "ID=c;Name=C"),
        ("mRNA", 11, 90, "ID=t;Parent=b"),
        ("mRNA", 1, 90, "ID=cycle;Parent=cycle"),
        ("exon", 31, 40, "Parent=a,t"),
        ("exon", 51, 60, "Parent=cycle,absent"),
    ]
    text = "".join("1\tx\t{}\t{}\t{}\t.\t+\t.\t{}\n".format(*feature) for feature in features)
    genes = read_genes([write_file("a.gff3", text)], get_build("hg19"), with_exons=True)
    assert [gene[-1] for gene in list_exons(genes)] == [[(30, 40)], [(30, 40)], None]
    assert "1 genes have no exons" in caplog.text


@pytest.mark.parametrize("name", ["a.gff3", "a.bed", "a.csv"])
def test_rejects_a_file_without_the_requested_exons(write_file, name):
    with pytest.raises(InputError, match=f"--gene-overlap exon needs exons, but .*{name} has none"):
        read_genes([write_file("b.gtf", GTF), write_file(name, GENE_FILES[name])], get_build("hg19"), with_exons=True)


@pytest.mark.parametrize(("ends", "message"), [("200,", "equal length"), ("200,950,", "outside its transcript")])
def test_rejects_inconsistent_exon_lists(write_file, ends, message):
    path = write_file("a.txt", f"A\tchr1\t+\t100\t900\t100\t900\t2\t100,800,\t{ends}\n")
    with pytest.raises(InputError, match=f"line 1: .*{message}"):
        read_genes([path], get_build("hg19"), with_exons=True)


def test_reads_ucsc_refgene(public_data):
    genes = read_genes([public_data / "reference/genes/refGene_hg19.txt.gz"], get_build("hg19"))
    assert genes.filter(name="DMD").select("chrom", "start", "biotype").rows() == [(22, 31_137_344, "protein_coding")]
    assert genes.filter(name="SHOX")["chrom"].to_list() == [22, 23]
    assert genes.filter(name="XIST")["biotype"].item() == "non_coding"
    assert (genes["end"] - genes["start"]).max() < 2_400_000


@pytest.mark.parametrize(
    "text",
    [
        "585.0\tNM_1\tchr1\t+\t100.0\t900.0\t100.0\t900.0\t1.0\t100,\t900,\t0.0\tA\tcmpl\tcmpl\t0,\n",
        "1\tx\tgene\t101\t900\t.\t+\t.\tName=A ;gene_biotype=protein_coding \n",
    ],
    ids=["integers as decimals", "trailing spaces"],
)
def test_reformatted_files_keep_names_and_biotypes(write_file, text):
    genes = read_genes([write_file("a.txt", text)], get_build("hg19"), ["protein_coding"])
    assert genes["name", "start", "end"].rows() == [("A", 100, 900)]
