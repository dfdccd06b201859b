"""Cohorts from a dense matrix of genotypes, some of which are missing."""

import numpy as np

from tests.support.cohorts import ingest_cohort
from tests.support.writers import build_vcf_header


def ingest_genotypes(is_carrier, is_missing, samples, path):
    """Ingest a VCF of masks with shape (CNVs, samples). CNV j is a deletion of 50 kb at j + 1 Mb on chromosome 1."""
    with path.open("w") as file:
        file.write(build_vcf_header(samples["sample_id"].to_list()))
        for index, row in enumerate(np.array(["0/0", "0/1", "./."])[np.where(is_missing, 2, is_carrier)].tolist(), 1):
            fixed = f"1\t{index * 10**6}\t.\tN\t<DEL>\t.\tPASS\tEND={index * 10**6 + 50_000};SVTYPE=DEL\tGT"
            file.write("\t".join([fixed, *row]) + "\n")
    return ingest_cohort(path, samples)
