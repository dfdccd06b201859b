"""`paths`: find paths from a CNV through a gene's expression to a disease, with IHI-BMLLR."""

from cnvscale.options.paths import PathsOptions
from cnvscale.pipeline.path_inputs import read_path_inputs
from cnvscale.pipeline.path_traits import analyze_trait
from cnvscale.runtime.factory import open_runtime
from cnvscale.store.provenance import describe_analysis
from cnvscale.store.results import open_result_store
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import QC, add_trait_column


def run_command(options: PathsOptions) -> Snapshot:
    """Find the paths of each trait, and commit them to the results."""
    inputs = read_path_inputs(options)
    with open_result_store(options.out, "paths", inputs.build) as results, open_runtime(options) as runtime:
        for trait in inputs.columns.table.columns:
            results.write_partitions(add_trait_column(analyze_trait(inputs, trait, options, runtime), trait))
        if inputs.subgroup is not None:
            results.write_partition(QC, inputs.subgroup.build_qc_table())
        return results.commit_partitions(options, describe_analysis(None, options))
