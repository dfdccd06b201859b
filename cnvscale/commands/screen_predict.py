"""`screen predict`: apply a trained screen to new arrays."""

import logging

from cnvscale.formats.calls.column_options import INTENSITY_ROLES, validate_columns
from cnvscale.methods.bistream.model import INTENDED_USE
from cnvscale.methods.workers import preserve_thread_count
from cnvscale.options.screen import ScreenPredictOptions
from cnvscale.pipeline.saved_screen import load_screen
from cnvscale.pipeline.screen_predict import screen_arrays
from cnvscale.runtime.factory import open_runtime
from cnvscale.store.provenance import describe_analysis
from cnvscale.store.results import open_result_store
from cnvscale.store.snapshot import Snapshot


@preserve_thread_count()
def run_command(options: ScreenPredictOptions) -> Snapshot:
    """Call each sample, except those whose withdrawal the model, `--out` or `--withdrawn-from` records."""
    logging.getLogger(__name__).info("This screen is for %s.", INTENDED_USE)
    validate_columns(options, (options.intensities, INTENSITY_ROLES))
    model = load_screen(model_store := Snapshot.open(options.results, "results"))
    stores = [model_store, Snapshot.open_or_empty(options.out, "results")]
    stores += [] if options.withdrawn_from is None else [Snapshot.open(options.withdrawn_from, "cohort").open_latest()]
    with open_result_store(options.out, "screen predict", None) as results, open_runtime(options) as runtime:
        results.write_partitions(screen_arrays(model, stores, options, runtime))
        return results.commit_partitions(options, describe_analysis(None, options))
