"""The list of commands, and the dispatcher."""

from importlib import import_module
from typing import Any

from cnvscale.options import (
    analysis,
    annotation,
    burden,
    carriers,
    export,
    ingest,
    learning,
    meta,
    paths,
    phecodes,
    recurrent,
    screen,
    simulate,
    study,
)
from cnvscale.options.base import Options
from cnvscale.store.files.temporary import install_termination_handler

COMMANDS: tuple[type[Options], ...] = (
    simulate.DemoOptions,
    ingest.IngestOptions,
    phecodes.MapPhecodesOptions,
    analysis.ScanOptions,
    burden.BurdenOptions,
    recurrent.CallRecurrentOptions,
    carriers.ListCarriersOptions,
    meta.MetaAnalyzeOptions,
    analysis.PeaksOptions,
    learning.DeepOptions,
    learning.ScoreOptions,
    paths.PathsOptions,
    screen.ScreenTrainOptions,
    screen.ScreenPredictOptions,
    annotation.AnnotateOptions,
    annotation.ReportOptions,
    study.StudyOptions,
    study.DiffOptions,
    study.WithdrawOptions,
    study.CleanOptions,
    study.VerifyStoreOptions,
    export.ExportOptions,
    ingest.InfoOptions,
    ingest.QueryOptions,
    simulate.SimulateOptions,
    annotation.FetchOptions,
)
"""The option model of each command, in the order of `--help`."""


def execute_command(options: Options) -> Any:
    """Run the command that `options` belongs to, and return its result.

    The command's module is imported here, so that no command loads the dependencies of another.
    """
    install_termination_handler()
    return import_module(f"cnvscale.commands.{options.get_function_name()}").run_command(options)
