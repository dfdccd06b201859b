"""`annotate` and `report` at biobank size, with real genes, GO, HPO and patients."""

import os
from pathlib import Path

import cnvscale
from tests.benchmarks.harness import format_flags, get_simulated_directory, measure_cnvscale, print_table


def get_reference_options():
    """Return the options of `annotate` that name the public reference files."""
    data = Path(os.environ["CNVSCALE_TEST_DATA"]).absolute()
    reference, sets = data / "reference", data / "reference/gene-sets"
    collections = "go_bp.symbols.gmt.gz", "hpo_genes_to_phenotype.txt.gz", "enrGMT_AGP_demo.gmt", "CGD_26jun2018.txt.gz"
    return {
        "genes": reference / "genes/ensembl_grch37.tsv.gz",
        "bands": reference / "bands/hg19_cytobands.tsv.gz",
        "disorders": reference / "disorders/*.gz",
        "dosage": sets / "pHaplo_pTriplo.tsv.gz",
        "gene_sets": [sets / name for name in collections],
        "ontologies": sets / "hpo_hp.obo.gz",
        "tissue_expression": sets / "HPA_RNAtableTissue.tsv.gz",
        "tissues": "cerebellum,*cortex",
        "patients": data / "patients/nstd101.remap.germline.tab.gz",
    }


def main():
    directory = get_simulated_directory("biobank", cores=40, core_carriers=400)
    results, page = directory / "results", directory / "report.html"
    cnvscale.peaks(directory / "cohort", trait="disease", out=results)
    scan_results = cnvscale.scan(directory / "cohort", trait="disease", out=results)
    rows = {
        "Segments": f"{scan_results.count_rows('segments'):,}",
        "Loci of `scan` and `peaks`": f"{scan_results.count_rows('loci')} and {scan_results.count_rows('peaks')}",
        "`annotate`, 10,000 placements": measure_cnvscale(
            "annotate", results, "--reference", directory, *format_flags(get_reference_options())
        ),
        "`report`": measure_cnvscale("report", results, "--out", page),
        "The page": f"{page.stat().st_size / 1e6:.1f} MB",
    }
    print_table("Annotation and report", [{"Measure": name, "Result": value} for name, value in rows.items()])
