"""`scan`: test every segment, gene or region against each trait, and correct for the whole genome."""

from functools import partial

from cnvscale.methods.loci.recurrent_loci import RecurrentLookup
from cnvscale.options.analysis import ScanOptions
from cnvscale.options.models import COPY_NUMBER_TYPES
from cnvscale.pipeline.analysis import run_analysis
from cnvscale.pipeline.cohort import open_cohort
from cnvscale.pipeline.intervals import read_intervals
from cnvscale.pipeline.scan import prepare_scan
from cnvscale.pipeline.scan_defaults import configure_scan
from cnvscale.pipeline.scan_tables import build_scan_tables
from cnvscale.store.snapshot import Snapshot


def run_command(options: ScanOptions) -> Snapshot:
    """Run the scan, and return its results."""
    snapshot = open_cohort(options)
    intervals, fraction = read_intervals(options, snapshot.build), options.min_fraction
    build_variants = partial(prepare_scan, intervals=intervals, min_fraction=fraction, types=options.model_types)
    build_tables = partial(
        build_scan_tables, has_named_regions=bool(options.regions), recurrent=RecurrentLookup(snapshot.build)
    )
    call_columns = ["copy_number"] if COPY_NUMBER_TYPES & set(options.model_types) else []
    return run_analysis(snapshot, options, build_variants, build_tables, *call_columns, configure=configure_scan)
