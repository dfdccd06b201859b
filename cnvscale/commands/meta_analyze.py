"""`meta-analyze`: combine the summaries of several cohorts."""

from cnvscale.options.meta import MetaAnalyzeOptions
from cnvscale.pipeline.meta import run_meta_analysis
from cnvscale.pipeline.meta_inputs import open_meta_analyses
from cnvscale.runtime.factory import open_runtime
from cnvscale.store.results import active_study_step
from cnvscale.store.snapshot import Snapshot


def run_command(options: MetaAnalyzeOptions) -> Snapshot:
    """Commit one analysis for each unit that the cohorts tested, such as segments and genes, and return the results."""
    results = Snapshot.open_or_empty(options.out, "results")
    with open_meta_analyses(options) as analyses:
        # The summaries of a results store are in a temporary directory, which other nodes cannot read.
        force_local = any(each.has_temporary_files for each in analyses)
        step = active_study_step.get()
        with (
            open_runtime(options, force_local=force_local) as runtime,
            active_study_step.set(step and step | {"step_run_count": len(analyses)}),
        ):
            for analysis in analyses:
                results = run_meta_analysis(analysis, options, results, runtime)
    return results
