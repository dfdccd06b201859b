"""The sequence of commands that `demo` runs, and its simulated reference files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cnvscale.genome.builds import get_build
from cnvscale.genome.chromosomes import CHROMOSOMES
from cnvscale.options.analysis import PeaksOptions, ScanOptions
from cnvscale.options.annotation import AnnotateOptions, ReportOptions
from cnvscale.options.base import Options
from cnvscale.options.ingest import IngestOptions
from cnvscale.options.learning import DeepOptions
from cnvscale.options.paths import PathsOptions
from cnvscale.options.screen import ScreenTrainOptions
from cnvscale.options.simulate import SimulateOptions
from cnvscale.store.snapshot import Snapshot

_BUILD = "GRCh37"


def run_demo(directory: Path, run_settings: dict[str, Any], execute_command: Callable[[Options], Any]) -> Snapshot:
    """Simulate, ingest, analyse, annotate and report in `directory`, and return the results of the scan.

    `run_settings` holds the fields of `RunOptions`, for the commands that have them.
    """
    cohort, results, inputs = directory / "simulated-cohort", directory / "simulated-results", directory / "simulated"

    def simulate_files(mode: str, **settings: Any) -> dict[str, Path]:
        tables = execute_command(SimulateOptions.from_keywords(out=inputs / mode, mode=mode, **settings))
        return {name: inputs / mode / f"{name}.tsv" for name in tables if name != "truth"}

    def run_step(model: type[Options], **settings: Any) -> Snapshot:
        return execute_command(model.from_keywords(**settings, **run_settings))

    files = simulate_files("cohort", people=20_000, core_carriers=130, batches=3, artefacts=3)
    run_step(IngestOptions, **files, cohort=cohort, build=_BUILD)
    run_step(PathsOptions, **simulate_files("expression", people=1500, cnv_features=300), trait="disease", out=results)
    files = simulate_files("trisomy", people=120)
    run_step(ScreenTrainOptions, **files, trait="trisomy", build=_BUILD, splits=1, epochs=2, out=results)
    for model in (DeepOptions, PeaksOptions, ScanOptions):
        scan_results = run_step(model, cohort=cohort, trait="disease", out=results)
    # `reference` replaces the user's cache, whose real genes would make simulated loci look meaningful.
    annotated = run_step(AnnotateOptions, **_write_simulated_references(inputs), results=results, reference=directory)
    execute_command(ReportOptions.from_keywords(results=annotated, out=directory / "report.html"))
    return scan_results


def _write_simulated_references(inputs: Path) -> dict[str, Path]:
    """Write random genes and gene sets, a set with the causal regions' genes, and patients with those CNVs."""
    rng, lengths = np.random.default_rng(0), np.array(get_build(_BUILD).lengths)
    truth = pl.read_csv(inputs / "cohort/truth.tsv", glob=False, separator="\t", schema_overrides={"chrom": pl.String})
    causal = truth.filter(kind="causal").select("chrom", "start", "end", "type")

    chrom = rng.choice(len(lengths), 20_000, p=lengths / lengths.sum())
    genes = pl.DataFrame({"chrom": np.array(CHROMOSOMES)[chrom], "start": rng.integers(1, lengths[chrom] - 10**6)})
    genes = genes.with_columns(end=pl.col("start") + rng.integers(5000, 90_000, len(chrom)))
    genes = pl.concat([causal.drop("type"), genes]).with_columns(symbol=pl.format("SIM{}", pl.int_range(pl.len()) + 1))

    sets = {f"random set {number}": rng.choice(genes["symbol"], 1000).tolist() for number in range(1, 20)}
    sets["planted set"] = genes["symbol"].head(200).to_list()

    region = rng.integers(0, causal.height, 300)
    phenotypes = np.where(rng.random(len(region)) < 0.4, region, rng.integers(0, 12, len(region)))
    patients = causal[region].with_columns(phenotypes=pl.Series([f"simulated sign {code + 1}" for code in phenotypes]))

    files = {"genes": inputs / "genes.tsv", "gene_sets": inputs / "sets.gmt", "patients": inputs / "patients.tsv"}
    genes.write_csv(files["genes"], separator="\t")
    patients.write_csv(files["patients"], separator="\t")
    files["gene_sets"].write_text("".join("\t".join([name, "", *members]) + "\n" for name, members in sets.items()))
    return files
