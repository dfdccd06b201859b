"""The steps of a scan: build the variants, fit the null models, and test each chromosome."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from cnvscale.arrays import Floats
from cnvscale.association.call_counts import ChromosomeCalls, count_calls, join_split_calls
from cnvscale.association.covariates import Covariates
from cnvscale.association.guard import CallingGuard, select_excludable_segments
from cnvscale.association.loco import LocoModels, get_shared_models, select_traits
from cnvscale.association.models import select_model_class
from cnvscale.association.models.base import NullModel
from cnvscale.association.models.shared_terms import can_share_x_model
from cnvscale.association.phenotypes import SampleDesign, TraitBlock
from cnvscale.association.scan import ChromosomeScan
from cnvscale.association.traits import UntestableTraitError
from cnvscale.genome.chromosomes import X
from cnvscale.genotypes.codings import CALL_TYPES, GenotypeCoding
from cnvscale.genotypes.distinct import VariantCounts
from cnvscale.genotypes.index import VariantIndex
from cnvscale.genotypes.variants import VariantSet
from cnvscale.options.models import DEFAULT_TYPES
from cnvscale.pipeline.cohort import Cohort
from cnvscale.pipeline.cohort_strata import CohortStrata
from cnvscale.pipeline.models import build_model_variants
from cnvscale.pipeline.variants import build_variant_sets
from cnvscale.runtime.shards import Runtime

type ChromosomeModels = Mapping[int, NullModel]
"""One trait's null model for each chromosome that has tested samples."""


@dataclass(frozen=True)
class ScanData:
    """What all traits' scans of a cohort have in common."""

    variants: list[VariantSet]
    """What is tested on each chromosome: segments or intervals."""
    segments: dict[int, VariantSet]
    """Of the deletions and the duplications, whatever is tested."""
    calls: dict[int, ChromosomeCalls]
    call_counts: dict[int, Floats]
    """The sum of `count_calls` over the chromosomes of each of `SampleDesign.model_keys`."""
    cohort_strata: CohortStrata | None
    indexes: dict[int, VariantIndex] = field(default_factory=dict)
    """Of `variants`, if the scan is screened."""
    test_counts: dict[str, VariantCounts] = field(default_factory=dict)
    """A cache, by the checksum of a trait's observed samples."""

    @property
    def variant_count(self) -> int:
        """The number of `variants` on all chromosomes."""
        return sum(variants.matrix.variant_count for variants in self.variants)

    @property
    def has_default_variants(self) -> bool:
        """Whether `variants` are `segments`, so that the guard can use their tests."""
        return self.variants[0].has_segments and tuple(self.variants[0].coding_names) == DEFAULT_TYPES

    @cached_property
    def call_totals(self) -> dict[int, float]:
        """The number of calls for each key."""
        return {key: float(counts[0].sum()) for key, counts in self.call_counts.items()}


def prepare_scan(
    cohort: Cohort,
    runtime: Runtime,
    intervals: pl.DataFrame | None = None,
    min_fraction: float = 0,
    types: Sequence[str] = DEFAULT_TYPES,
) -> ScanData:
    """Build the segments of the calls, and the variants of `types` to test: segments, or else `intervals`."""
    segments, calls, call_counts = build_variant_sets(cohort, runtime), {}, dict[int, Floats]()
    by_chromosome = {chromosome.chrom: chromosome for chromosome in segments}
    items = ((each, cohort.calls.filter(chrom=each.chrom)) for each in segments if each.matrix.missing is not None)
    joined = {each.chrom: each for each in runtime.map_shards(_join_calls, CALL_TYPES, items, "Joining split calls")}
    whole_calls = list((by_chromosome | joined).values())
    results = runtime.map_shards(_count_chromosome_calls, cohort.design, whole_calls, "Counting calls")
    for chromosome, (sample_count, counts) in zip(whole_calls, results, strict=True):
        calls[chromosome.chrom] = ChromosomeCalls.from_counts(chromosome, sample_count, counts)
        key = cohort.design.model_keys[chromosome.chrom]
        if key not in call_counts:
            call_counts[key] = np.zeros_like(counts)
        call_counts[key] += counts
    variants = build_model_variants(cohort, segments, runtime, types, intervals, min_fraction)
    return ScanData(variants, by_chromosome, calls, call_counts, CohortStrata.from_samples(cohort.samples))


def _join_calls(codings: Sequence[GenotypeCoding], item: tuple[VariantSet, pl.DataFrame]) -> VariantSet:
    return join_split_calls(*item, codings)


def _count_chromosome_calls(design: SampleDesign, segments: VariantSet) -> tuple[int, Floats]:
    sample_count = int(np.count_nonzero(design.is_tested(segments.chrom)))
    return sample_count, count_calls(segments, sample_count)


def fit_null_models(
    traits: TraitBlock, covariates: Covariates, chromosomes: Sequence[int], two_sided: bool, runtime: Runtime
) -> dict[str, ChromosomeModels]:
    """Fit each trait once for each group of chromosomes with the same samples and strata.

    A trait with LOCO predictions has a further model for each other chromosome of a group, which is fitted on demand.
    """
    model_keys, label = traits.design.model_keys, f"Fitting {', '.join(traits.names)}"
    if X in chromosomes and not covariates.prediction_readers and can_share_x_model(traits.design, covariates):
        model_keys = [0 if chrom == X else key for chrom, key in enumerate(model_keys)]
    keys = sorted({model_keys[chrom] for chrom in chromosomes})
    loco_models = {
        name: LocoModels.from_block(traits, name, covariates, two_sided)
        for name in traits.names
        if name in covariates.prediction_readers
    }
    models: dict[str, dict[int, NullModel]] = {name: {} for name in traits.names}
    shared = traits, covariates, two_sided, loco_models
    for key, fitted in zip(keys, runtime.map_shards(_fit_block, shared, keys, label), strict=True):
        for model in fitted:
            models[model.trait.name] |= {chrom: model for chrom in chromosomes if model_keys[chrom] == key}
    for name, by_chromosome in models.items():
        if by_chromosome and max(by_chromosome.values(), key=lambda model: model.degrees_of_freedom).is_saturated:
            raise UntestableTraitError(
                f"The strata and covariates predict {name!r} perfectly, which leaves nothing to test."
            )
    return {**models, **{name: replace(loco, shared_models=models[name]) for name, loco in loco_models.items()}}


def _fit_block(shared: tuple[TraitBlock, Covariates, bool, dict[str, LocoModels]], chrom: int) -> list[NullModel]:
    traits, covariates, two_sided, loco_models = shared
    models = [loco.fit_model(chrom) for loco in loco_models.values() if loco.trait.split_traits(chrom)]
    if loco_models:
        traits = select_traits(traits, [name for name in traits.names if name not in loco_models])
    return [*models, *select_model_class(traits, covariates).fit_traits(traits, chrom, covariates, two_sided)]


def scan_genome(
    data: ScanData, models: ChromosomeModels, runtime: Runtime, label: str
) -> tuple[list[ChromosomeScan], CallingGuard]:
    """Test the variants of each chromosome that has a model, with the guard against uneven calling."""
    chromosomes = [variants for variants in data.variants if variants.chrom in models]
    scans = list(runtime.map_shards(_scan_chromosome, models, chromosomes, label))
    by_chromosome = {scan.variants.chrom: scan for scan in scans}
    guard = estimate_guard(data, models, runtime, by_chromosome.__getitem__ if data.has_default_variants else None)
    if guard.is_active:
        scans = list(runtime.map_shards(_guard_chromosome, (models, guard), scans, "Guarding"))
    return scans, guard


def _scan_chromosome(models: ChromosomeModels, variants: VariantSet) -> ChromosomeScan:
    return ChromosomeScan.from_model(models[variants.chrom], variants)


def estimate_guard(
    data: ScanData, models: ChromosomeModels, runtime: Runtime, get_scan: Callable[[int], ChromosomeScan] | None = None
) -> CallingGuard:
    """Estimate the guard, mainly under the model that has the most calls, which is normally that of the autosomes.

    `get_scan` returns a chromosome's scan, of at least the segments of `select_excludable_segments`. Without it, the
    segments are tested only where the call counts give a reason.
    """
    if not models:
        return CallingGuard()
    score_models = {chrom: model.score_model for chrom, model in get_shared_models(models).items()}
    keys = {chrom: model.trait.design.model_keys[chrom] for chrom, model in score_models.items()}
    main_key = max(keys.values(), key=data.call_totals.__getitem__)

    def scan_excludable(chromosomes: list[int]) -> list[ChromosomeScan]:
        if get_scan:
            return [select_excludable_segments(score_models[chrom], get_scan(chrom)) for chrom in chromosomes]
        segments = [data.segments[chrom] for chrom in chromosomes]
        return list(runtime.map_shards(_find_excludable_segments, models, segments, "Checking for uneven calling"))

    main_chromosomes = sorted(chrom for chrom, key in keys.items() if key == main_key)
    return CallingGuard.from_genome(
        score_models, data.calls, main_chromosomes, data.call_counts[main_key], scan_excludable
    )


def _find_excludable_segments(models: ChromosomeModels, segments: VariantSet) -> ChromosomeScan:
    model = models[segments.chrom]
    return select_excludable_segments(model.score_model, ChromosomeScan.from_model(model, segments))


def _guard_chromosome(shared: tuple[ChromosomeModels, CallingGuard], scan: ChromosomeScan) -> ChromosomeScan:
    (models, guard), chrom = shared, scan.variants.chrom
    return scan.apply_tilts(models[chrom].score_model, guard.get_tilts(chrom))
