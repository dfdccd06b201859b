"""`withdraw`: erase samples from a cohort and its results."""

from cnvscale.errors import InputError
from cnvscale.ingestion.withdrawal import withdraw_samples
from cnvscale.options.study import WithdrawOptions
from cnvscale.store.snapshot import Snapshot


def run_command(options: WithdrawOptions) -> Snapshot:
    """Withdraw the requested samples, and return the cohort."""
    if not any(map(str.strip, options.id)) and not options.ids:
        raise InputError("No sample to withdraw. Pass --id or --ids.")
    return withdraw_samples(options)
