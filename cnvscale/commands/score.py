"""`score`: apply trained CNVDeep networks to another cohort."""

import polars as pl

from cnvscale.errors import InputError
from cnvscale.locations import Location
from cnvscale.options.learning import ScoreOptions
from cnvscale.pipeline.cohort import load_cohort, open_samples, validate_cohort_options
from cnvscale.pipeline.saved_networks import read_model_table
from cnvscale.pipeline.score import inherit_qc_options, score_cohort
from cnvscale.runtime.factory import open_runtime
from cnvscale.store.provenance import describe_analysis
from cnvscale.store.results import open_result_store
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import DEEP_REGIONS, DEEP_SCORES, DEEP_WEIGHTS, QC, SAMPLES


def run_command(options: ScoreOptions) -> Snapshot:
    """Score the cohort. There is one commit for each training run, because each has its own QC options."""
    model, snapshot = Snapshot.open(options.results, "results"), Snapshot.open(options.cohort, "cohort")
    all_weights = read_model_table(model, DEEP_WEIGHTS, "deep")
    if model.build != snapshot.build:
        raise InputError(f"The model is on {model.build.name}, and the cohort is on {snapshot.build.name}.")
    validate_cohort_options(snapshot, options)
    subgroup = open_samples(snapshot, options)[1] if options.has_subgroup else None
    sample_count = snapshot.count_rows(SAMPLES.name) if subgroup is None else int(subgroup.is_selected.sum())
    output: Location | Snapshot | None = options.out
    for run in (run for run in model.manifest.runs if run.command == "deep"):
        weights = all_weights.filter(pl.col("trait").is_in(run.traits)) if run.traits else all_weights
        if weights.is_empty():
            continue
        run_options = inherit_qc_options(options, run, sample_count)
        with open_result_store(output, "score", snapshot.build) as results, open_runtime(options) as runtime:
            cohort = load_cohort(snapshot, run_options, subgroup=subgroup)
            for scores in score_cohort(cohort, weights, model[DEEP_REGIONS.name], runtime):
                results.write_partition(DEEP_SCORES, scores)
            results.write_partition(QC, cohort.qc)
            output = committed = results.commit_partitions(run_options, describe_analysis(snapshot, run_options))
    return committed
