"""Choose the resamples and the stored rows of a run with many traits, and whether to screen its variants."""

import logging
from dataclasses import replace

from cnvscale.genotypes.index import VariantIndex
from cnvscale.genotypes.variants import VariantSet
from cnvscale.options.analysis import AssociationTestOptions, ScanOptions
from cnvscale.pipeline.analysis import AnalysisContext
from cnvscale.pipeline.scan import ScanData
from cnvscale.runtime.shards import Runtime

log = logging.getLogger(__name__)

_MAX_FEW_TRAITS = 10
_MAX_RESAMPLING_COST, _FIXED_RESAMPLING_COST = 100_000_000, 100_000
"""A trait's cost is its calls and samples, plus a fixed part."""
_MAX_ROW_COUNT, PHENOME_MAX_P = 50_000_000, 1e-4
_MAX_SCREENED_P = 0.01


def configure_scan[Options: AssociationTestOptions](
    context: AnalysisContext[Options, ScanData], runtime: Runtime
) -> AnalysisContext[Options, ScanData]:
    """Apply a large phenome's defaults to the options that the user omitted, and index the variants for a screen."""
    options, data = _apply_phenome_defaults(context), context.data
    is_filtered = isinstance(options, ScanOptions) and options.max_p <= _MAX_SCREENED_P and not options.by_sex
    has_bound = context.plan.design.families is None and not context.plan.loco_files
    if is_filtered and has_bound and not options.permutations:  # Resamples need every variant.
        indexes = runtime.map_shards(_index_variants, None, data.variants, "Indexing variants")
        by_chromosome = {
            each.chrom: replace(index, variants=each) for each, index in zip(data.variants, indexes, strict=True)
        }
        data = replace(data, indexes=by_chromosome)
    return replace(context, options=options, data=data, needs_large_blocks=bool(data.indexes))


def has_too_many_rows(trait_count: int, row_count: int) -> bool:
    """Return whether a run is a phenome whose rows are by default limited to `PHENOME_MAX_P`."""
    return trait_count > _MAX_FEW_TRAITS and row_count > _MAX_ROW_COUNT


def _index_variants(_: None, variants: VariantSet) -> VariantIndex:
    return VariantIndex.from_variants(variants)


def _apply_phenome_defaults[Options: AssociationTestOptions](context: AnalysisContext[Options, ScanData]) -> Options:
    options, data, trait_count = context.options, context.data, len(context.plan.summaries)
    if trait_count <= _MAX_FEW_TRAITS:
        return options
    cost = sum(data.call_totals.values()) + len(context.plan.design.sex) + _FIXED_RESAMPLING_COST
    defaults: dict[str, float] = {"permutations": 0} if trait_count * cost > _MAX_RESAMPLING_COST else {}
    if isinstance(options, ScanOptions) and has_too_many_rows(trait_count, trait_count * data.variant_count):
        defaults["max_p"] = PHENOME_MAX_P
    defaults = {name: value for name, value in defaults.items() if name not in options.model_fields_set}
    options = options.model_copy(update=defaults)
    settings = [f"--permutations {options.permutations}"]
    settings += [f"--max-p {options.max_p:g}"] if isinstance(options, ScanOptions) else []
    effects = {"permutations": "p_fwer is a Bonferroni bound", "max_p": "rows with a larger p are not stored"}
    note = f" By default for a phenome of this size, {' and '.join(effects[name] for name in defaults)}."
    log.info("Testing %s traits with %s.%s", f"{trait_count:,}", " and ".join(settings), note if defaults else "")
    return options
