"""Minimal reference files, with a line or two in each publisher's format."""

import gzip

GTF = (
    "#!genome-build GRCh37\n"
    'chr1\tx\tgene\t1001\t9000\t.\t+\t.\tgene_id "ENSG01.5"; gene_type "protein_coding"; gene_name "Abc1";\n'
    'chr1\tx\texon\t1001\t2000\t.\t+\t.\tgene_id "ENSG01.5"; gene_type "protein_coding"; gene_name "Abc1";\n'
)
OBO = "[Term]\nid: T:1\nname: broad\n\n[Term]\nid: T:2\nname: narrow\nalt_id: HP:9\nis_a: T:1 ! broad\n"

_GTF_GENE = 'gene_id "{gene}"; gene_name "{symbol}";'
_ENSEMBL_GFF3 = {
    "gene": "ID=gene:{gene};Name={symbol};gene_id={gene}",
    "mRNA": "ID=transcript:{transcript};Parent=gene:{gene};Name={symbol}-201;transcript_id={transcript}",
    "exon": "Parent=transcript:{transcript};Name=ENSE1;exon_id=ENSE1",
}
_GFF_TEMPLATES = {
    "GTF": dict.fromkeys(["gene", "transcript", "exon"], _GTF_GENE),
    "UCSC GTF": {"exon": 'gene_id "{symbol}"; transcript_id "{transcript}"; gene_name "{symbol}";'},
    "Ensembl GFF3": _ENSEMBL_GFF3,
    "reversed GFF3": _ENSEMBL_GFF3,
    "GENCODE GFF3": {
        "gene": "ID={gene};gene_id={gene};gene_name={symbol}",
        "transcript": "ID={transcript};Parent={gene};gene_id={gene};gene_name={symbol}",
        "exon": "ID=exon:{transcript}:1;Parent={transcript};gene_id={gene};gene_name={symbol}",
    },
    "RefSeq GFF3": {
        "gene": "ID=gene-{gene};Dbxref=GeneID:7;Name={symbol};gene={symbol}",
        "primary_transcript": "ID=rna-{transcript};Parent=gene-{gene};Name={transcript}",
        "miRNA": "ID=rna-{transcript}-2;Parent=rna-{transcript}",
        "exon": "ID=exon-{transcript}-1;Parent=rna-{transcript}-2",
    },
}
EXON_FLAVORS = (*_GFF_TEMPLATES, "refGene", "table browser", "genePredExt", "genePred", "knownGene", "refFlat", "BED12")

_CONTENT_BY_PREFIX = {
    "gencode": '##format: gtf\nchr1\tHAVANA\tgene\t1101\t1500\t.\t+\t.\tgene_id "ENSG01.2_3"; '
    'gene_type "protein_coding"; gene_name "A";\n',
    "cytoBand": "chr1\t0\t2300000\tp36.33\tgneg\nchrUn_gl000211\t0\t166566\t\tgneg\n",
    "genomicSuperDups": "585\tchr1\t1000\t1250\tchr15:100\t0\t-\tchr15\t100\t350\n",
    "gap": "585\tchr1\t0\t100\t1\tN\t100\ttelomere\tno\n",
    "ClinGen": "#ClinGen Region Curation Results\n#01 Jan,2025\n#Locations are on GRCh37 (hg19): GCF_000001405.13\n"
    "#ISCA ID\tISCA Region Name\tcytoBand\tGenomic Location\tHaploinsufficiency Score\tTriplosensitivity Score\n"
    "ISCA-1\tproven region\t1p36\tchr1:1001-5000\t3\tNot yet evaluated\n"
    "ISCA-2\tdoubtful region\t1p36\tchr1:1001-2000\t1\t0\nISCA-3\tunplaced region\t1p36\ttbd\t3\t3\n",
    "goa_human": "!gaf-version: 2.2\nUniProtKB\tP1\tA\tenables\tGO:2\n",
    "go-basic": "[Term]\nid: GO:1\nname: broad\n\n[Term]\nid: GO:2\nname: narrow\nrelationship: part_of GO:1 ! broad\n",
    "genes_to": "ncbi_gene_id\tgene_symbol\thpo_id\thpo_name\tfrequency\tdisease_id\n1\tA\tHP:1\tAll\t-\tOMIM:1\n",
    "hp.obo": "[Term]\nid: HP:1\nname: All\n",
    "HMD": "A\t1\ta\tMGI:1\tMP:0003631\t\n",
    "hg": "chain\n",
}


def build_reference_file(name):
    """Return the bytes of the reference file `name`, compressed if it ends in `.gz`."""
    body = next(content for prefix, content in _CONTENT_BY_PREFIX.items() if name.startswith(prefix)).encode()
    return gzip.compress(body) if name.endswith(".gz") else body


def format_tsv(rows):
    """Return `rows` as tab-separated text, for BED and GMT files."""
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def format_gene_models(genes, flavor):
    """Return the text of an annotation file for rows of (symbol, chrom, transcripts).

    A transcript is a sorted list of 0-based, half-open exons. Symbols may repeat, as copies of a gene do.
    """
    rows = []
    for gene_index, (symbol, chrom, transcripts) in enumerate(genes):
        span = min(exons[0][0] for exons in transcripts), max(exons[-1][1] for exons in transcripts)
        for index, exons in enumerate(transcripts):
            names = {"symbol": symbol, "gene": f"ENSG{gene_index}", "transcript": f"T{gene_index}_{index}"}
            if flavor not in _GFF_TEMPLATES:
                rows.append(_build_transcript_row(flavor, chrom, exons, symbol, names["transcript"]))
                continue
            intervals = {"gene": [span] * (index == 0), "exon": exons}
            for feature, template in _GFF_TEMPLATES[flavor].items():
                for start, end in intervals.get(feature, [(exons[0][0], exons[-1][1])]):
                    rows.append((chrom, "x", feature, start + 1, end, ".", "+", ".", template.format_map(names)))
    header = "#bin name chrom strand txStart txEnd cdsStart cdsEnd exonCount exonStarts exonEnds score name2"
    return format_tsv([header.split()] * (flavor == "table browser") + rows[:: -1 if flavor == "reversed GFF3" else 1])


def _build_transcript_row(flavor, chrom, exons, symbol, name):
    start, end = exons[0][0], exons[-1][1]
    if flavor == "BED12":
        blocks = [(last - first, first - start) for first, last in exons]
        lists = (",".join(map(str, values)) for values in zip(*blocks, strict=True))
        return (chrom, start, end, symbol, 0, "+", start, end, 0, len(exons), *lists)
    lists = ("".join(f"{value}," for value in values) for values in zip(*exons, strict=True))
    fields = chrom, "-", start, end, start, end, len(exons), *lists
    return {
        "refGene": (585, name, *fields, 0, symbol, "cmpl", "cmpl", "0,"),
        "table browser": (585, name, *fields, 0, symbol),
        "genePredExt": (name, *fields, 0, symbol, "cmpl", "cmpl", "0,"),
        "genePred": (symbol, *fields),
        "knownGene": (symbol, *fields, "P1", name),
        "refFlat": (symbol, name, *fields),
    }[flavor]
