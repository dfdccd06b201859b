"""Inputs for the PLINK programs, which serve as oracles and as peers."""

import subprocess

import numpy as np
import polars as pl

from tests.support.writers import write_plink


def run_plink(program, *arguments):
    options = ["--noweb"] if program.endswith("plink1") else []
    subprocess.run([program, *options, *map(str, arguments)], check=True, capture_output=True)


def write_cnv_fileset(plink1, calls, prefix):
    """Write the .cnv and its map. PLINK 1.07 takes any TYPE below 2 as a loss, whatever the sample's sex."""
    copies = pl.when(pl.col("type") == "DEL").then(1).otherwise(3)
    write_plink(calls.with_columns(copy_number=copies, probes=1), prefix.with_suffix(".cnv"))
    run_plink(plink1, "--cnv-list", prefix.with_suffix(".cnv"), "--cnv-make-map", "--out", prefix)


def write_bed_fileset(matrix, prefix):
    """Write each variant as an autosomal variant whose carriers are heterozygous."""
    row = np.full(-(-matrix.sample_count // 4), 0xFF, np.uint8)
    with prefix.with_suffix(".bed").open("wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for first, stop in zip(matrix.offsets[:-2], matrix.offsets[1:-1], strict=True):
            for event in matrix.events[first:stop].tolist():
                sample_index = max(event, ~event)
                row[sample_index >> 2] ^= 1 << 2 * (sample_index & 3)
            bed.write(row)
    prefix.with_suffix(".bim").write_text(
        "".join(f"1 s{index} 0 {index + 1} C A\n" for index in range(matrix.variant_count))
    )


def read_report(path):
    header, *rows = (line.split() for line in path.read_text().splitlines() if line.strip())
    return pl.DataFrame(rows, schema=header, orient="row")
