"""Cohorts from dense copy numbers, of shape (CNVs, samples). CNV j spans 50 kb from j + 1 Mb on chromosome 1."""

import numpy as np
import polars as pl

from tests.support.cohorts import ingest_cohort
from tests.support.writers import build_vcf_header


def ingest_copy_numbers(copies, samples):
    cnvs, indices = np.nonzero(copies != 2)
    calls = pl.DataFrame({"sample_id": samples["sample_id"][indices], "start": (cnvs + 1) * 10**6})
    calls = calls.with_columns(chrom=pl.lit("1"), end=pl.col("start") + 50_000, copy_number=copies[cnvs, indices])
    return ingest_cohort(calls, samples)


def ingest_haplotypes(haplotypes, samples, path):
    """Ingest a VCF with only GT, from 0, 1 or 2 copies on each haplotype, of shape (CNVs, samples, 2)."""
    lines = [
        [f"1\t{index * 10**6}\t.\tN\t<DEL>,<DUP>\t.\tPASS\tEND={index * 10**6 + 50_000}\tGT", *map("/".join, pairs)]
        for index, pairs in enumerate(np.array(["1", "0", "2"])[haplotypes].tolist(), 1)
    ]
    path.write_text(build_vcf_header(samples["sample_id"]) + "".join("\t".join(line) + "\n" for line in lines))
    return ingest_cohort(path, samples)


def get_cnv_indices(rows):
    return rows["start"] // 10**6 - 1


def encode_models(copies):
    """Return the genotypes of each `type`."""
    masks = {"DEL": copies < 2, "DUP": copies > 2, "ANY": copies != 2, "HOMDEL": copies == 0}
    return {name: mask.astype(int) for name, mask in masks.items()} | {
        "MIRROR": np.sign(copies - 2),
        "DOSAGE": copies - 2,
    }
