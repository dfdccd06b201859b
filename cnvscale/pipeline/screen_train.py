"""Read labeled arrays, compare the screening models on them, and train the final model."""

import logging

import numpy as np
import polars as pl

from cnvscale.arrays import Ints
from cnvscale.association.sample_columns import encode_families
from cnvscale.association.traits import read_case_status
from cnvscale.errors import InputError, format_values
from cnvscale.formats.reference.genes import read_genes
from cnvscale.formats.samples.identifiers import SampleIndex
from cnvscale.formats.samples.intensities import Intensities, read_intensities, read_manifest
from cnvscale.formats.samples.subsets import filter_intensities
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.genome.builds import get_build
from cnvscale.methods.bistream.calibration import Calibration, fit_clusters, measure_contamination
from cnvscale.methods.bistream.comparison import FOLD_COUNT, MODELS, Experiment, summarize_predictions
from cnvscale.methods.bistream.maps import MapLayout
from cnvscale.methods.bistream.model import INTENDED_USE, ScreenModel
from cnvscale.methods.bistream.network import BOTH_STREAMS, train_network
from cnvscale.methods.bistream.signals import QcLimits, Scaling, Signals
from cnvscale.options.screen import ScreenTrainOptions
from cnvscale.pipeline.saved_screen import encode_screen
from cnvscale.runtime.training import Trainer
from cnvscale.store.files.sources import expand_sources, resolve_single_source
from cnvscale.tables import TRAITS, Tables

log = logging.getLogger(__name__)


def train_screen(
    samples: pl.DataFrame,
    excluded_ids: pl.Series,
    trait: str,
    chrom: int,
    options: ScreenTrainOptions,
    trainer: Trainer,
) -> Tables:
    """Return all result tables of `screen train`. The arrays of `excluded_ids` affect none of them."""
    manifest = None
    if options.probes is not None:
        manifest = read_manifest(TableReader(resolve_single_source(options.probes), options.encoding))
    arrays = read_intensities(expand_sources(options.intensities), chrom, manifest, options.channels, options)
    arrays = filter_intensities(arrays, ~arrays.samples.is_in(excluded_ids.implode()).to_numpy())
    gene_indices, probes = _assign_genes(arrays.probes, chrom, options)
    layout = MapLayout.from_genes(gene_indices, options.map == "paper")
    experiment, summary = _build_experiment(arrays, samples, trait, layout, trainer.device, options)

    tables = _compare_models(experiment, options, trainer) if options.splits else {}

    calibration = Calibration.from_samples(experiment.signals, experiment.is_case, experiment.is_lrr_baf)
    if np.isnan(calibration.response):
        log.warning(
            "The cases of %r do not differ from the controls in the dosage of chromosome %s, so no mosaic is simulated "
            "in training. Check --trait and --chromosome.",
            trait,
            options.chromosome,
        )
    job = experiment.build_job(np.arange(len(experiment.is_case)), calibration, BOTH_STREAMS, options.splits)
    weights, other_probes = trainer.train(train_network, job), arrays.other_probes.to_frame("probe")
    other_probes = other_probes.join(arrays.reference_probes, "probe", "anti", maintain_order="left")
    other_probes = pl.concat([arrays.reference_probes, other_probes], how="diagonal")
    settings = trait, chrom, arrays.channels, options.transform
    model = ScreenModel(*settings, probes, other_probes, layout, calibration, weights)
    tables |= encode_screen(model) | model.explain_network(job.values[job.is_case]) | {TRAITS: summary}
    return {table: rows.with_columns(trait=pl.lit(trait), use=pl.lit(INTENDED_USE)) for table, rows in tables.items()}


def _compare_models(experiment: Experiment, options: ScreenTrainOptions, trainer: Trainer) -> Tables:
    map_shards, splits = trainer.shard_runtime.map_shards, list(range(options.splits))
    calibrations = map_shards(Experiment.calibrate_split, experiment, splits, "Calibrating splits")
    tasks = [(index, model, calibration) for index, calibration in enumerate(calibrations) for model in MODELS]
    results = map_shards(Experiment.evaluate_model, experiment, tasks, "Comparing models")
    predictions = {task[:2]: result for task, result in zip(tasks, results, strict=True)}
    return summarize_predictions(predictions, experiment.is_case, options.prevalence)


def _assign_genes(probes: pl.DataFrame, chrom: int, options: ScreenTrainOptions) -> tuple[Ints, pl.DataFrame]:
    """Return each probe's gene index, and `probes` with a `gene` name: the last gene that starts at or before it.

    Without `--genes`, every probe has the index 0 and a null name.
    """
    if not options.genes:
        return np.zeros(probes.height, np.int64), probes.with_columns(gene=pl.lit(None, pl.String))
    if options.build is None:
        raise InputError("--genes needs --build.")
    genes = read_genes(expand_sources(options.genes), get_build(options.build), options.biotypes).filter(chrom=chrom)
    if genes.is_empty():
        raise InputError(f"--genes has no gene on chromosome {options.chromosome}.")
    gene_indices = np.maximum(np.searchsorted(genes["start"].to_numpy(), probes["position"].to_numpy()) - 1, 0)
    return gene_indices, probes.with_columns(gene=genes["name"].gather(gene_indices))


def _build_experiment(
    arrays: Intensities, samples: pl.DataFrame, trait: str, layout: MapLayout, device: str, options: ScreenTrainOptions
) -> tuple[Experiment, pl.DataFrame]:
    """Return the experiment on the arrays that have a label and pass QC, and the row of the `traits` table."""
    sample_indices = SampleIndex.from_ids(samples["sample_id"]).get_indices(arrays.samples)
    if sample_indices.is_null().all():
        raise InputError(
            f"No sample is in both inputs: --intensities has {format_values(arrays.samples[:1])}, "
            f"--samples has {format_values(samples['sample_id'][:1])}."
        )
    outcome = read_case_status(samples[trait], options.case, options.control)
    status = pl.Series(outcome.values).gather(sample_indices).to_numpy()
    is_lrr_baf, is_centered = arrays.channels == "lrr-baf", bool(len(arrays.other_probes))
    if not is_centered and not options.uncentred:
        raise InputError(
            "--intensities has no probe on another autosome to center the samples on, so a batch shift would be called "
            "as a trisomy. Export all chromosomes, or pass --uncentred if the samples are already centered."
        )
    signals = Signals.from_intensities(
        arrays.values, arrays.baseline, arrays.baseline_counts, arrays.reference_values, is_lrr_baf
    )
    _, noise = Scaling.from_controls(signals, is_lrr_baf).measure_dosage(signals)
    lacks_baseline, is_unlabeled = np.isnan(arrays.baseline) & is_centered, np.isnan(status)
    contamination = measure_contamination(signals, fit_clusters(signals[status == 0], is_lrr_baf))
    limits = QcLimits(options.max_noise, options.max_missing, options.max_contamination)
    fails_qc = signals.get_no_call_reasons(noise, lacks_baseline, contamination, limits).is_not_null()
    log.info("Excluded %s samples without the trait and %s that fail array QC.", is_unlabeled.sum(), fails_qc.sum())

    is_used = ~fails_qc.to_numpy() & ~is_unlabeled
    is_case, family = status[is_used] == 1, encode_families(samples, options.family)[sample_indices.filter(is_used)]
    for group, members in (("cases", is_case), ("controls", ~is_case)):
        if (count := len(set(family[members]))) < FOLD_COUNT:
            raise InputError(f"Trait {trait!r} has usable {group} in {count} families. The minimum is {FOLD_COUNT}.")
    counts = {"people": len(is_case), "cases": is_case.sum(), "controls": (~is_case).sum()}
    log.info("%s: %s.", trait, outcome.describe_counts(counts["cases"], counts["controls"]))
    summary = {"test": f"bi-stream CNN, {INTENDED_USE}", "case_value": outcome.case_value, **counts}
    is_augmented = options.transform == "imbalance" and options.augmentation == "mosaic"
    settings = layout, options.transform, is_augmented, options.epochs, options.seed, device
    experiment = Experiment(signals[is_used], is_lrr_baf, is_case, family, *settings)
    return experiment, TRAITS.build_frame([summary])
