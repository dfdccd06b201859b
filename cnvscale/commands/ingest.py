"""`ingest`: add calls and samples to a cohort."""

from cnvscale.ingestion.ingest import ingest_batch
from cnvscale.options.ingest import IngestOptions
from cnvscale.store.snapshot import Snapshot


def run_command(options: IngestOptions) -> Snapshot:
    """Ingest one batch, and return the cohort."""
    return ingest_batch(options)
