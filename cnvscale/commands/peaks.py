"""`peaks`: PeakCNV."""

from cnvscale.options.analysis import PeaksOptions
from cnvscale.pipeline.analysis import run_analysis
from cnvscale.pipeline.cohort import open_cohort
from cnvscale.pipeline.peaks import build_peak_tables
from cnvscale.pipeline.scan import prepare_scan
from cnvscale.pipeline.scan_defaults import configure_scan
from cnvscale.store.snapshot import Snapshot


def run_command(options: PeaksOptions) -> Snapshot:
    """Run PeakCNV, and return its results."""
    return run_analysis(open_cohort(options), options, prepare_scan, build_peak_tables, configure=configure_scan)
