"""CNVDeep's view of a cohort: the train/test split, the genome-wide genotype matrix, and each trait's labels."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.association.guard import CallingGuard
from cnvscale.association.phenotypes import SampleDesign, Trait, TraitBlock
from cnvscale.association.sample_burden import measure_calls
from cnvscale.association.sample_columns import encode_families
from cnvscale.errors import InputError
from cnvscale.genome.chromosomes import X
from cnvscale.genome.overlaps import find_overlaps
from cnvscale.genotypes.codings import CALL_TYPES
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.genotypes.variants import VariantSet
from cnvscale.methods.cnvdeep.labels import Labels
from cnvscale.methods.cnvdeep.offsets import OffsetFitter, fit_offset
from cnvscale.methods.cnvdeep.transfer import exclude_target_cases
from cnvscale.options.learning import DeepOptions
from cnvscale.pipeline.cohort import Cohort
from cnvscale.pipeline.resampling import resample_trait
from cnvscale.pipeline.scan import (
    ChromosomeModels,
    ScanData,
    estimate_guard,
    fit_null_models,
    prepare_scan,
    scan_genome,
)
from cnvscale.pipeline.skipped_traits import report_skipped_traits
from cnvscale.pipeline.traits import TraitPlan
from cnvscale.runtime.shards import Runtime
from cnvscale.stats.splits import select_training_groups

log = logging.getLogger(__name__)

_MIN_TRAINING_COUNT, _MIN_TEST_COUNT = 50, 5
"""Of cases, and of controls."""
_PERMUTATION_COUNT, _ALPHA = 512, 0.05


class DeepData:
    """The inputs that all of a run's fits share."""

    def __init__(self, cohort: Cohort, options: DeepOptions, runtime: Runtime) -> None:
        """Validate the traits, split the families, and build the matrix."""
        plan = TraitPlan.from_cohort(cohort, options.model_copy(update={"trait": (*options.trait, *options.pretrain)}))
        self.plan, self.calls, self.min_carriers = plan, cohort.calls, options.min_carriers
        traits = {trait.name: trait for trait in plan.load_block(list(plan.summaries)).split_traits()}
        names = cohort.table.match_traits(options.trait)
        self.targets = [traits[name] for name in names if name in traits]
        """The traits of `--trait`."""
        if not self.targets:
            report_skipped_traits({name: plan.skip_reasons[name] for name in names if name in plan.skip_reasons}, 0)
        if len(self.targets) == len(traits):
            options.reject_options(["pretrain"], "a testable trait that is not in --trait", "name another trait in it")
        self._traits = list(traits.values())

        # The split precedes every step that reads a label, so that no filter sees the held-out samples.
        self.family = encode_families(cohort.samples, options.family)
        self.is_training = select_training_groups(self.family, options.held_out, np.random.default_rng(options.seed))
        for trait in self.targets:
            _validate_split(trait, self.is_training, self.family)
        self._runtime, self._seed = runtime, options.seed
        self._scan_data = _prepare_variants(cohort, self.is_training, self.min_carriers, runtime)
        chromosomes = self._scan_data.variants
        self.matrix = GenotypeMatrix.concatenate_variants([variants.matrix.drop_missing() for variants in chromosomes])
        self.variants = pl.concat(variants.table.with_columns(chrom=variants.chrom) for variants in chromosomes)
        """`chrom` (an index), `start`, `end` and `type` for each column of `matrix`."""

    def pool_traits(self, excluded: Trait | None = None) -> Trait:
        """Return the trait whose cases are those of any trait of `--trait` or `--pretrain`, apart from `excluded`."""
        values = [trait.values for trait in self._traits if trait is not excluded]
        return Trait("pooled disorders", reduce(np.fmax, values), self.plan.design)

    def iterate_pretraining_traits(self, target: Trait) -> Iterator[Trait]:
        """Yield the other traits pooled, and each one of `--pretrain`, because pooling dilutes a trait's own loci.

        A trait is skipped if it has too few training samples without the cases of `target`.
        """
        sources = [self.pool_traits(target)] if len(self._traits) > 1 else []
        if len(self._traits) > 2:
            sources += [trait for trait in self._traits if all(trait is not each for each in self.targets)]
        target_values = np.where(self.is_training, target.values, np.nan)
        for source in sources:
            values = np.where(self.is_training, source.values, np.nan)
            values = exclude_target_cases(values, target_values, np.random.default_rng(self._seed))
            if min(np.count_nonzero(values == value) for value in (0, 1)) >= _MIN_TRAINING_COUNT:
                yield replace(source, values=values)

    def find_variants(self, loci: pl.DataFrame) -> Mask:
        """Return the mask of variants that overlap one of `loci` of the same CNV type."""
        mask = np.zeros(self.variants.height, np.bool_)
        if loci.height:
            locus, variant = find_overlaps(loci, self.variants)
            mask[variant[(loci["type"][locus] == self.variants["type"][variant]).to_numpy()]] = True
        return mask

    def build_labels(self, trait: Trait, is_prior: Mask | bool = False) -> Labels:
        """Return a trait's labels, restricted to the training samples for which it is observed.

        A variant needs `min_carriers` among them, or one if it is in `is_prior`.
        """
        is_training = trait.is_observed & self.is_training
        carrier_counts = self.matrix.sum_over_samples(is_training)
        z_weights = (carrier_counts >= np.where(is_prior, 1, self.min_carriers)).astype(float)
        return Labels(trait.is_case, self.fit_covariates(trait, fit_offset), is_training, z_weights, carrier_counts)

    def fit_covariates(self, trait: Trait, fit_terms: OffsetFitter, with_burden: bool = False) -> Floats:
        """Return log odds for all samples from the strata, the covariates and optionally the CNV burden.

        The model includes what determines which CNVs are observable: the assay, and sex if X or Y has variants.
        """
        covariates = self.plan.covariates
        for coding in CALL_TYPES if with_burden else ():
            for name, values in measure_calls(self.calls.filter(coding.condition), len(self.family)).items():
                covariates = covariates.add_terms({f"_{coding.name} {name}": values / (values.std() or 1)})
        if (self.variants["chrom"] >= X).any():
            covariates = covariates.add_sex_terms(self.plan.design.sex)
        terms, _ = covariates.build_terms(self.plan.design.assay_strata, is_observed := trait.is_observed)
        log_odds = np.zeros(len(is_observed))
        log_odds[is_observed] = fit_terms(terms, trait.values[is_observed], self.is_training[is_observed])
        return log_odds

    def find_supported_variants(self, trait: Trait) -> Mask:
        """Return the mask of variants whose association cannot be due to uneven calling or to missing genotypes.

        Permuted labels have neither artefact, so they do not protect against them. Where one is possible, a variant
        must instead be significant in the guarded scan of the training samples.
        """
        block = self.plan.load_block([trait.name]).select_samples(self.is_training)
        models = self._fit_models(block)
        guard = estimate_guard(self._scan_data, models, self._runtime)
        is_supported = np.ones(self.variants.height, np.bool_)
        if guard.is_active or any(variants.matrix.missing_counts.any() for variants in self._scan_data.variants):
            cause = f"calling is uneven (z = {guard.z:.1f} in training)" if guard.is_active else "genotypes are missing"
            log.warning(
                f"{trait.name}: {cause}, so an affected region must be significant in a scan. AUCs may be biased."
            )
            scans, _ = scan_genome(self._scan_data, models, self._runtime, f"Checking {trait.name}")
            correction = resample_trait(trait.name, models, scans, _PERMUTATION_COUNT, self._seed, self._runtime)
            for scan in scans:
                is_exempt = (scan.variants.matrix.missing_counts == 0) & (not guard.is_active)
                is_significant = np.exp(scan.guarded_log_p) < correction.get_threshold(_ALPHA)
                is_supported[scan.variants.table["index"]] = is_exempt | is_significant
        return is_supported

    def scan_variants(self, trait: Trait, variant_indices: list[int]) -> tuple[list[pl.DataFrame], CallingGuard]:
        """Return the scan's result row, computed on all samples, for each of the sorted `variant_indices`."""
        selected = [
            variants.select_variants(variants.table["index"].is_in(variant_indices).to_numpy())
            for variants in self._scan_data.variants
        ]
        models, data = self._fit_models(self.plan.load_block([trait.name])), replace(self._scan_data, variants=selected)
        scans, guard = scan_genome(data, models, self._runtime, f"Testing {trait.name}")
        frames = (scan.to_frame(models[scan.variants.chrom]) for scan in scans if len(scan.log_p))
        return [row for frame in frames for row in frame.iter_slices(1)], guard

    def _fit_models(self, block: TraitBlock) -> ChromosomeModels:
        chromosomes = [variants.chrom for variants in self._scan_data.variants]
        return fit_null_models(block, self.plan.covariates, chromosomes, False, self._runtime)[block.names[0]]


def _validate_split(trait: Trait, is_training: Mask, family: Ints) -> None:
    for group, members in (("cases", trait.is_case), ("controls", trait.is_observed & ~trait.is_case)):
        training_count, test_count = int((members & is_training).sum()), int((members & ~is_training).sum())
        if training_count < _MIN_TRAINING_COUNT or test_count < _MIN_TEST_COUNT:
            remedy, family_count = "Use `scan` for a smaller cohort.", len(np.unique(family[members]))
            if family_count < _MIN_TRAINING_COUNT + _MIN_TEST_COUNT <= training_count + test_count:
                remedy = (
                    f"The split keeps families together, and the family count of these {group} is {family_count}. "
                    "If the family IDs do not identify relatives, pass --family none."
                )
            raise InputError(
                f"Trait {trait.name!r} has {training_count} training and {test_count} held-out {group}, and CNVDeep "
                f"requires at least {_MIN_TRAINING_COUNT} and {_MIN_TEST_COUNT}. {remedy}"
            )


def _prepare_variants(cohort: Cohort, is_training: Mask, min_carriers: int, runtime: Runtime) -> ScanData:
    """Return scan data whose variants are the segments with `min_carriers` training carriers, numbered by `index`."""
    data, shared = prepare_scan(cohort, runtime), (cohort.design, is_training, min_carriers)
    chromosomes, count = [], 0
    for variants in runtime.map_shards(_select_frequent_segments, shared, data.variants, "Selecting segments"):
        # As intervals, they are not merged again for a trait's samples.
        chromosomes.append(replace(variants, table=variants.table.with_row_index(offset=count), has_segments=False))
        count += variants.table.height
    if not count:
        raise InputError(f"No region has {min_carriers} carriers among the training samples. Lower --min-carriers.")
    return replace(data, variants=chromosomes)


def _select_frequent_segments(shared: tuple[SampleDesign, Mask, int], segments: VariantSet) -> VariantSet:
    design, is_training, min_carriers = shared
    segments = segments.select_samples(design.is_tested(segments.chrom))
    return segments.select_variants(segments.matrix.sum_over_samples(is_training) >= min_carriers)
