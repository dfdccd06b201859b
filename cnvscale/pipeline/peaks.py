"""The tables of `peaks`."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import polars as pl

from cnvscale.association.phenotypes import TraitBlock
from cnvscale.association.resampling.family_wise import Correction
from cnvscale.association.scan import ChromosomeScan
from cnvscale.methods.loci.peakcnv import PeakSettings, find_peaks
from cnvscale.options.analysis import PeaksOptions
from cnvscale.pipeline.analysis import AnalysisContext, concatenate_tables
from cnvscale.pipeline.scan import ChromosomeModels, ScanData
from cnvscale.pipeline.trait_scan import scan_traits
from cnvscale.runtime.shards import Runtime
from cnvscale.tables import PEAK_REGIONS, PEAKS, TRAITS, Tables, add_trait_column


def build_peak_tables(
    context: AnalysisContext[PeaksOptions, ScanData], traits: TraitBlock, runtime: Runtime
) -> Iterator[Tables]:
    """Scan a block of traits, and yield each trait's peaks, with clusters numbered from 1 across the genome."""
    options = context.options
    settings = PeakSettings(options.least_shared, options.flank_share, options.merge_distance)
    for scan in scan_traits(context, traits, runtime):
        threshold = options.alpha if options.uncorrected else scan.correction.get_threshold(options.alpha)
        shared = scan.models, scan.correction, threshold, settings
        results, first_cluster = [{table: table.build_frame([]) for table in (PEAK_REGIONS, PEAKS)}], 1
        for tables in chain(*runtime.map_shards(_find_chromosome_peaks, shared, scan.chromosomes, "Finding peaks")):
            results.append(
                {table: rows.with_columns(pl.col("cluster") + first_cluster) for table, rows in tables.items()}
            )
            first_cluster += tables[PEAK_REGIONS]["cluster"].n_unique()
        yield add_trait_column(concatenate_tables(results) | {TRAITS: TRAITS.build_frame([scan.summary])}, scan.name)


def _find_chromosome_peaks(
    shared: tuple[ChromosomeModels, Correction, float, PeakSettings], scan: ChromosomeScan
) -> list[Tables]:
    """Return the tables of each type that has a segment with p below the threshold."""
    models, correction, threshold, settings = shared
    model, types, results = models[scan.variants.chrom], scan.variants.table["type"], []
    for name in types.filter(np.exp(scan.guarded_log_p) < threshold).unique(maintain_order=True):
        typed_scan = scan.select_variants((types == name).to_numpy())
        frames = (
            typed_scan.describe_lead_variants(model, rows)
            for rows in find_peaks(model, typed_scan, threshold, settings)
        )
        regions, peaks = (
            rows.with_columns(p_fwer=correction.adjust_p_values(rows["p_guarded"].to_numpy())) for rows in frames
        )
        results.append({PEAK_REGIONS: regions, PEAKS: peaks})
    return results
