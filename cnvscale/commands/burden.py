"""`burden`: test whether a trait is associated with CNV burden, overall and in gene sets or regions."""

from functools import partial

from cnvscale.formats.reference.gene_sets import read_gene_sets
from cnvscale.formats.reference.regions import read_region_sources
from cnvscale.options.burden import BurdenOptions
from cnvscale.pipeline.analysis import run_analysis
from cnvscale.pipeline.burden import build_burden_tables, prepare_burden
from cnvscale.pipeline.cohort import open_cohort
from cnvscale.pipeline.intervals import read_requested_genes
from cnvscale.store.files.sources import expand_sources
from cnvscale.store.snapshot import Snapshot


def run_command(options: BurdenOptions) -> Snapshot:
    """Run the burden tests, and return their results."""
    snapshot = open_cohort(options)
    genes = read_requested_genes(options, snapshot.build)
    gene_sets = read_gene_sets(expand_sources(options.gene_sets)) if options.gene_sets else None
    regions = None
    if options.regions:
        regions = (
            read_region_sources(options.regions, snapshot.build).unique().sort("chrom", "start", "end", "name", "type")
        )
    prepare = partial(prepare_burden, options=options, genes=genes, gene_sets=gene_sets, regions=regions)
    return run_analysis(snapshot, options, prepare, build_burden_tables, *(["genes"] if genes is None else []))
