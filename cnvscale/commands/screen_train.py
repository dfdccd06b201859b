"""`screen train`: compare the models over repeated splits, then train the bi-stream CNN on all samples."""

import logging

import polars as pl

from cnvscale.association.sample_columns import match_columns
from cnvscale.association.traits import validate_case_codes
from cnvscale.errors import InputError, format_values
from cnvscale.formats.calls.column_options import INTENSITY_ROLES, SAMPLE_ROLES, validate_columns
from cnvscale.formats.samples.subsets import filter_sample_table
from cnvscale.genome.chromosomes import get_chromosome_index
from cnvscale.ingestion.withdrawal import read_consenting_samples
from cnvscale.methods.bistream.model import INTENDED_USE
from cnvscale.methods.workers import preserve_thread_count
from cnvscale.options.screen import ScreenTrainOptions
from cnvscale.pipeline.screen_train import train_screen
from cnvscale.pipeline.subgroup import select_subgroup
from cnvscale.pipeline.trait_columns import read_trait_table
from cnvscale.runtime.factory import open_runtime
from cnvscale.runtime.training import Trainer
from cnvscale.store.provenance import describe_analysis
from cnvscale.store.results import open_result_store
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import QC


@preserve_thread_count()
def run_command(options: ScreenTrainOptions) -> Snapshot:
    """Train a screen for one trait and commit its tables."""
    logging.getLogger(__name__).info("This screen is for %s.", INTENDED_USE)
    if (chrom := get_chromosome_index(options.chromosome)) is None:
        raise InputError(f"--chromosome {options.chromosome!r} is not one of 1 to 22, X and Y.")
    roles = INTENSITY_ROLES + (("chrom", "position") if options.probes is None else ())  # A manifest overrides these.
    validate_columns(options, (options.samples, SAMPLE_ROLES), (options.intensities, roles))
    samples, run_options = read_consenting_samples(options.samples, options), options.resolve_ray_address()
    excluded_ids = samples["sample_id"].clear()
    if (subgroup := select_subgroup(samples, options, None)) is not None:
        excluded_ids = samples["sample_id"].filter(~subgroup.is_selected)
        samples = filter_sample_table(samples, pl.Series(subgroup.is_selected))
    trait, *other_traits = match_columns(options.trait, samples.columns, "trait")
    if other_traits:
        raise InputError(f"--trait matches {format_values([trait, *other_traits])}, and a screen has one. Pass one.")
    samples = samples.with_columns(read_trait_table(samples, [trait], options))
    validate_case_codes(samples[[trait]], options.case, options.control)
    with open_result_store(options.out, "screen train", None) as results, open_runtime(run_options) as runtime:
        results.validate_single_trait(trait)
        trainer = Trainer(runtime, options.workers, options.device, results.work_directory)
        results.write_partitions(train_screen(samples, excluded_ids, trait, chrom, options, trainer))
        if subgroup is not None:
            results.write_partition(QC, subgroup.build_qc_table())
        return results.commit_partitions(options, describe_analysis(None, options))
