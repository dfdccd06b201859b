"""`call-recurrent`: find the carriers of known recurrent CNVs, and test each CNV against any traits."""

from collections.abc import Sequence

from cnvscale.genome.builds import Build
from cnvscale.methods.recurrent.definitions import RecurrentCnv, get_builtin_definitions
from cnvscale.options.recurrent import CallRecurrentOptions
from cnvscale.pipeline.cohort import open_cohort
from cnvscale.pipeline.recurrent import count_recurrent_cnvs
from cnvscale.store.files.sources import expand_sources
from cnvscale.store.snapshot import Snapshot


def run_command(options: CallRecurrentOptions) -> Snapshot:
    """Call the CNVs, and return the results."""
    snapshot = open_cohort(options)
    definitions = _load_definitions(options, snapshot.build)
    if not options.trait:
        return count_recurrent_cnvs(snapshot, options, definitions)
    from cnvscale.pipeline.recurrent_traits import analyze_recurrent_cnvs  # It loads the null models.

    return analyze_recurrent_cnvs(snapshot, options, definitions)


def _load_definitions(options: CallRecurrentOptions, build: Build) -> Sequence[RecurrentCnv]:
    if not options.definitions:
        return get_builtin_definitions(build)
    from cnvscale.formats.reference.recurrent import read_definitions

    return read_definitions(expand_sources(options.definitions), build, options.min_overlap)
