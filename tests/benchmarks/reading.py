"""`ingest` compared with PLINK 1.07 and bcftools, and the cost of QC."""

import shutil
import subprocess

import polars as pl

import cnvscale
from tests.benchmarks.harness import (
    DATA_DIRECTORY,
    get_plink_fileset,
    get_simulated_directory,
    measure_cnvscale,
    measure_command,
    measure_plink_counting,
    print_table,
    reset_scratch_directory,
)
from tests.support import writers
from tests.support.cohorts import to_one_based

VCF_FIELDS = "%CHROM %POS %INFO/END %ALT %FILTER[ %GT %CN %GQ]\n"


def measure_ingest(calls, samples, repeats=3):
    return measure_cnvscale(
        "ingest",
        reset_scratch_directory(),
        "--calls",
        calls,
        "--samples",
        samples,
        "--build",
        "GRCh37",
        repeats=repeats,
    )


def measure_text_formats():
    directory, plink = get_simulated_directory("biobank"), get_plink_fileset("biobank")
    calls = pl.read_csv(directory / "calls.tsv", separator="\t", schema_overrides={"chrom": pl.String})
    fam = plink.with_suffix(".fam")
    files = {
        "Table (TSV)": (directory / "calls.tsv", directory / "samples.tsv"),
        "PLINK": (plink.with_suffix(".cnv"), fam),
        "PennCNV": (writers.write_penncnv(calls, directory / "calls.rawcnv"), fam),
    }
    peer = measure_plink_counting("biobank")
    for name, (path, samples) in files.items():
        measurement = measure_ingest(path, samples)
        yield {
            "Input": f"biobank, {name}",
            "cnvscale": measurement,
            "Peer": f"PLINK 1.07: {peer}",
            "Speed-up": f"{peer.seconds / measurement.seconds:.1f}x",
        }


def measure_vcf_formats():
    directory = DATA_DIRECTORY / "vcf"
    shutil.rmtree(directory, ignore_errors=True)
    tables = cnvscale.simulate(directory, people=5000, calls_per_person=4, seed=2027)
    calls = to_one_based(tables["calls"])
    path = writers.write_vcf(calls, directory / "joint.vcf", tables["samples"]["sample_id"].to_list())
    subprocess.run(["bcftools", "view", "-Oz", "-o", f"{path}.gz", path], check=True)
    subprocess.run(["bcftools", "view", "-Ob", "-o", path.with_suffix(".bcf"), path], check=True)
    path.unlink()
    for name, file in (("VCF", f"{path}.gz"), ("BCF", path.with_suffix(".bcf"))):
        measurement = measure_ingest(file, directory / "samples.tsv", repeats=1)
        peer = measure_command("bcftools", "query", "-f", VCF_FIELDS, "-o", "/dev/null", file)
        yield {
            "Input": f"{name}, 5,000 samples by 20,000 records",
            "cnvscale": measurement,
            "Peer": f"`bcftools query`: {peer}",
            "Speed-up": f"{peer.seconds / measurement.seconds:.1f}x",
        }
    measurement = measure_ingest(writers.write_vcfs(calls, directory / "*.vcf"), directory / "samples.tsv", repeats=1)
    yield {"Input": "The same calls in one VCF per sample", "cnvscale": measurement, "Peer": "", "Speed-up": ""}


def measure_qc(name, **simulation_options):
    directory = get_simulated_directory("biobank", **simulation_options)
    cohort = cnvscale.ingest(
        directory / "cohort", samples=directory / "samples.tsv", assign="LRR_SD=0.1,BAF_drift=0,WF=0"
    )
    pl.DataFrame({"chrom": "1", "start": range(1, 10**8, 10**5)}).with_columns(end=pl.col("start") + 40_000).write_csv(
        directory / "blacklist.csv"
    )
    ids = cohort.samples["sample_id"]
    pl.DataFrame({"ID1": ids[::10], "ID2": ids[1::10], "Kinship": 0.25}).write_csv(directory / "kinship.csv")
    scan = ["scan", directory / "cohort", "--trait", "disease", "--permutations", 0, "--out", reset_scratch_directory()]
    preset = ["--qc", "array", "--blacklist", directory / "blacklist.csv", "--kinship", directory / "kinship.csv"]
    return {
        "Cohort": name,
        "Calls": f"{cohort.count_rows('calls'):,}",
        "`ingest`": measure_ingest(directory / "calls.tsv", directory / "samples.tsv", repeats=1),
        "`scan`": measure_cnvscale(*scan, repeats=1),
        "`scan` with all of the array QC": measure_cnvscale(*scan, *preset, repeats=1),
    }


def main():
    print_table("Reading", [*measure_text_formats(), *measure_vcf_formats()])
    hot_spot_options = {"hot_spots": 5, "probe_spacing": 1}
    rows = [
        measure_qc("a tenth of biobank", people=50_000),
        measure_qc("biobank"),
        measure_qc("a tenth, with half the calls at 5 hot spots and no grid", people=50_000, **hot_spot_options),
        measure_qc("biobank, likewise", **hot_spot_options),
    ]
    print_table("Growth and QC", rows)
