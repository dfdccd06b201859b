"""`run`: bring a study up to date."""

from cnvscale.commands.registry import execute_command
from cnvscale.options.study import StudyOptions, read_study
from cnvscale.pipeline.study.runner import run_study
from cnvscale.store.snapshot import Snapshot


def run_command(options: StudyOptions) -> Snapshot:
    """Read the study file, run its outdated steps, and return the results."""
    return run_study(read_study(options.study, options), execute_command)
