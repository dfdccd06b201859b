"""`annotate`: add cytobands, genes, known disorders, enrichment and patient phenotypes to the loci of any method."""

from cnvscale.errors import InputError
from cnvscale.genome.builds import get_build
from cnvscale.options.annotation import AnnotateOptions
from cnvscale.pipeline.annotation import annotate_loci
from cnvscale.pipeline.annotation_inputs import References, collect_loci
from cnvscale.runtime.factory import open_runtime
from cnvscale.store.provenance import describe_analysis, describe_inputs
from cnvscale.store.results import open_result_store
from cnvscale.store.snapshot import Snapshot


def run_command(options: AnnotateOptions) -> Snapshot:
    """Annotate the loci of the results and of `--regions`, and commit the tables to the results."""
    may_be_new = options.regions and not isinstance(options.results, Snapshot)
    base = (Snapshot.open_or_empty if may_be_new else Snapshot.open)(options.results, "results")
    if not (options.build or base.manifest.build):
        raise InputError("--build is required, because the results do not record a genome build.")
    build = get_build(options.build) if options.build else base.build
    references = References.from_options(options, build)
    with open_result_store(base, "annotate", build) as results, open_runtime(options) as runtime:
        loci = collect_loci(base, options.regions, build)
        results.write_partitions(annotate_loci(loci, references, options, runtime))
        cached = {role: files for role, files in references.files.items() if not getattr(options, role)}
        # A store that this run creates is not an input.
        inputs = options if base.manifest.snapshot else options.model_copy(update={"results": None})
        return results.commit_partitions(options, describe_analysis(None, inputs) + describe_inputs(cached))
