"""The scan driver: test a block of traits over the genome, and correct each for the genome and for the study."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
import polars as pl

from cnvscale.arrays import Ints
from cnvscale.association.loco import get_shared_models, select_traits
from cnvscale.association.meta.nulls import describe_null
from cnvscale.association.phenotypes import Trait, TraitBlock, TraitKind
from cnvscale.association.resampling.family_wise import BonferroniCorrection, Correction, StudyCorrection
from cnvscale.association.scan import ChromosomeScan
from cnvscale.genome.chromosomes import CHROMOSOMES, X
from cnvscale.genotypes.distinct import (
    MAX_SUBSET_COUNT,
    ChromosomeHashes,
    VariantCounts,
    count_variants,
    encode_subsets,
    hash_variants,
)
from cnvscale.genotypes.variants import VariantSet
from cnvscale.options.analysis import AssociationTestOptions
from cnvscale.pipeline.analysis import AnalysisContext
from cnvscale.pipeline.resampling import resample_trait
from cnvscale.pipeline.scan import ChromosomeModels, ScanData, fit_null_models, scan_genome
from cnvscale.pipeline.screened_scan import ScreenedGenome, screen_traits
from cnvscale.runtime.shards import Runtime
from cnvscale.store.checksums import compute_checksum
from cnvscale.tables import NULL_DISTRIBUTIONS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TraitScan:
    """One trait's tests over the whole genome."""

    name: str
    models: ChromosomeModels
    chromosomes: list[ChromosomeScan]
    """After a screen, these have only the variants that passed it."""
    locus_scans: list[ChromosomeScan] | None
    """After a screen, the scans in which to find loci."""
    correction: Correction
    study_correction: StudyCorrection
    summary: dict[str, object]
    """The trait's row in the `traits` table."""

    def describe_nulls(self, kind: TraitKind, has_all_rows: bool = False) -> pl.DataFrame:
        """Return the trait's rows of `null_distributions`. The scan must not be screened.

        `has_all_rows` means that every variant is stored, in the order of the scan.
        """
        models, rows = get_shared_models(self.models), []
        for scan in self.chromosomes:
            model = models[chrom := scan.variants.chrom]
            rows.append(describe_null(model, kind, scan.tilts, model.is_tested) | {"chrom": CHROMOSOMES[chrom]})
        nulls = NULL_DISTRIBUTIONS.build_frame(rows)
        if not has_all_rows:
            return nulls
        counts = (pl.Series(scan.variants.matrix.count_new_carriers()).implode() for scan in self.chromosomes)
        return nulls.with_columns(new_carriers=pl.concat(counts))


def scan_traits[Options: AssociationTestOptions](
    context: AnalysisContext[Options, ScanData], traits: TraitBlock, runtime: Runtime
) -> Iterator[TraitScan]:
    """Scan a block. Traits are yielded one at a time, as each can have statistics for every variant of the genome."""
    options, data, trait_list = context.options, context.data, traits.split_traits()
    chromosomes = [variants.chrom for variants in data.variants]
    needs_counts = options.permutations == 0 or len(context.plan.summaries) > 1
    counts = _count_tests(data, trait_list, runtime) if needs_counts else {}

    def fit_models(block: TraitBlock) -> dict[str, ChromosomeModels]:
        return fit_null_models(block, context.plan.covariates, chromosomes, options.is_two_sided, runtime)

    models, candidates = {}, {}
    if data.indexes:
        models, max_p = fit_models(traits), getattr(options, "max_p", 1)
        thresholds = {name: max(max_p, options.alpha / max(count.distinct, 1)) for name, count in counts.items()}
        candidates = screen_traits(data, models, thresholds, runtime)
    for trait in trait_list:
        trait_models = (models or fit_models(select_traits(traits, [trait.name]))).pop(trait.name)
        genome = ScreenedGenome(data, trait_models, candidates[trait.name]) if trait.name in candidates else None
        yield _scan_trait(context, trait, trait_models, counts.get(trait.name), genome, runtime)


def _scan_trait[Options: AssociationTestOptions](
    context: AnalysisContext[Options, ScanData],
    trait: Trait,
    models: ChromosomeModels,
    counts: VariantCounts | None,
    genome: ScreenedGenome | None,
    runtime: Runtime,
) -> TraitScan:
    options, trait_count = context.options, len(context.plan.summaries)
    if genome:
        scans, guard = genome.scan_candidates(runtime)
    else:
        scans, guard = scan_genome(context.data, models, runtime, f"Testing {trait.name}")
    corrections: list[Correction] = [BonferroniCorrection(counts.distinct)] if counts else []
    if options.permutations:
        corrections.append(resample_trait(trait.name, models, scans, options.permutations, options.seed, runtime))
    correction, study_correction = corrections[-1], StudyCorrection(corrections, trait_count)
    threshold, study_threshold = (each.get_threshold(options.alpha) for each in (correction, study_correction))

    log_p = np.concatenate([np.empty(0), *(scan.guarded_log_p for scan in scans)])
    small_p = np.exp(log_p[log_p < np.log(2 * max(threshold, study_threshold, 1e-300))])
    summary = context.plan.summarize_trait(trait) | {
        "tests": counts.total if counts and genome else len(log_p),
        "permutations": options.permutations,
        "p_threshold": threshold,
        "significant": np.count_nonzero(small_p < threshold),
        "p_study_threshold": study_threshold,
        "significant_in_study": np.count_nonzero(small_p < study_threshold),
        "calling_z": guard.z,
        "guarded": guard.is_active,
    }
    if models:
        # Only autosomal models report dropped covariates, as sex is always constant on Y.
        model = get_shared_models(models)[min(models)]
        dropped = model.dropped_covariates if min(models) < X else ()
        summary |= {"test": model.name, "dropped_covariates": ",".join(dropped) or None} | model.summary
    if not summary["significant"] and trait_count == 1:
        log.info("Nothing is significant for %s at p_fwer %s.", trait.name, options.alpha)
    locus_scans = genome.scan_loci(scans, guard, threshold) if genome else None
    return TraitScan(trait.name, models, scans, locus_scans, correction, study_correction, summary)


def _count_tests(data: ScanData, traits: Sequence[Trait], runtime: Runtime) -> dict[str, VariantCounts]:
    keys = {trait.name: compute_checksum(np.packbits(trait.is_observed).tobytes()) for trait in traits}
    subsets = {keys[trait.name]: trait.is_observed for trait in traits if keys[trait.name] not in data.test_counts}
    for batch in batched(subsets, MAX_SUBSET_COUNT, strict=False):
        design, sample_keys = traits[0].design, encode_subsets([subsets[key] for key in batch])
        by_key = {key: sample_keys * design.is_tested(key) for key in set(design.model_keys)}
        shared = [by_key[key] for key in design.model_keys], len(batch), data.variant_count
        chromosomes = list(runtime.map_shards(_hash_chromosome, shared, data.variants, "Counting tests"))
        data.test_counts.update(zip(batch, map(count_variants, zip(*chromosomes, strict=True)), strict=True))
    return {name: data.test_counts[key] for name, key in keys.items()}


def _hash_chromosome(shared: tuple[list[Ints], int, int], variants: VariantSet) -> list[ChromosomeHashes]:
    sample_keys, subset_count, genome_size = shared
    return hash_variants(variants, sample_keys[variants.chrom], subset_count, genome_size)
