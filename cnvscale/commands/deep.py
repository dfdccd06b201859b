"""`deep`: select loci with CNVDeep and evaluate it on held-out samples."""

from cnvscale.methods.workers import preserve_thread_count
from cnvscale.options.learning import DeepOptions
from cnvscale.pipeline.cohort import load_cohort, open_cohort
from cnvscale.pipeline.deep import run_cnvdeep
from cnvscale.pipeline.saved_networks import read_pretrained_loci
from cnvscale.runtime.factory import open_runtime
from cnvscale.runtime.training import Trainer
from cnvscale.store.provenance import describe_analysis
from cnvscale.store.results import open_result_store
from cnvscale.store.snapshot import Snapshot


@preserve_thread_count()
def run_command(options: DeepOptions) -> Snapshot:
    """Run CNVDeep for each trait and commit its tables."""
    snapshot, run_options = open_cohort(options), options.resolve_ray_address()
    saved_loci = read_pretrained_loci(options.pretrain_from, snapshot)
    with open_result_store(options.out, "deep", snapshot.build) as results, open_runtime(run_options) as runtime:
        trainer = Trainer(runtime, options.workers, options.device, results.work_directory)
        results.write_partitions(run_cnvdeep(load_cohort(snapshot, options), saved_loci, options, runtime, trainer))
        return results.commit_partitions(options, describe_analysis(snapshot, options))
