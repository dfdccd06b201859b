"""Score a cohort with saved CNVDeep networks, under the QC options of their training."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Mask
from cnvscale.association.imputed_calls import MAX_MISSING_FRACTION
from cnvscale.association.phenotypes import SampleDesign
from cnvscale.errors import InputError
from cnvscale.genome.chromosomes import CHROMOSOMES, Y
from cnvscale.genome.intervals import CHROM_AS_INDEX, IS_DUPLICATION
from cnvscale.genome.overlaps import find_overlaps
from cnvscale.genome.ploidy import FEMALE
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs
from cnvscale.genotypes.variants import VariantSet
from cnvscale.methods.cnvdeep.fitting import predict_log_odds
from cnvscale.options.base import format_flag
from cnvscale.options.qc import QcOptions
from cnvscale.pipeline.cohort import Cohort
from cnvscale.pipeline.saved_networks import decode_weights
from cnvscale.pipeline.variants import build_variant_sets
from cnvscale.runtime.shards import Runtime
from cnvscale.store.manifest import Run

log = logging.getLogger(__name__)

_MIN_OVERLAP_FRACTION = 0.5
"""Another cohort has other breakpoints, so a sample carries a region if its calls cover this fraction of it."""
_CALL_LIMITS = ("max_missing", "min_probes", "min_quality", "min_length", "max_length", "max_frequency")
_INHERITED_OPTIONS = ("qc", "join_gap", "pass_only", *_CALL_LIMITS)
_MIN_CARRIER_LIMIT = 20
"""If `max_frequency` allows fewer carriers, it cannot separate a common CNV from one that a few patients share."""


def inherit_qc_options[Options: QcOptions](options: Options, training_run: Run, sample_count: int) -> Options:
    """Fill the call filters that `options` leaves unset from `training_run`, so that both runs keep the same calls."""
    for role in (source.role for source in training_run.inputs):
        if role in ("blacklist", "spare") and not getattr(options, role):
            raise InputError(f"The model was trained with {format_flag(role)}. Pass the same files.")
    recorded = {name: training_run.options[name] for name in _INHERITED_OPTIONS if name in training_run.options}
    max_frequency = QcOptions(**recorded).apply_preset().max_frequency
    if max_frequency and max_frequency * sample_count < _MIN_CARRIER_LIMIT:
        recorded["max_frequency"] = 1
    unset = {name: value for name, value in recorded.items() if name not in options.model_fields_set}
    if inherited := {name: value for name, value in unset.items() if value != getattr(options, name)}:
        flags = " ".join(f"{format_flag(name)} {value}" for name, value in inherited.items())
        log.info("Options inherited from training: %s.", flags)
    return options.model_copy(update=inherited)


def score_cohort(
    cohort: Cohort, weights: pl.DataFrame, all_regions: pl.DataFrame, runtime: Runtime
) -> Iterator[pl.DataFrame]:
    """Yield the `deep_scores` rows of each trait in `weights`."""
    design = cohort.design
    chromosomes = {
        CHROMOSOMES[segments.chrom]: segments.select_samples(design.is_tested(segments.chrom))
        for segments in build_variant_sets(cohort, runtime)
    }
    for (trait,), tensors in weights.group_by("trait", maintain_order=True):
        regions = all_regions.filter(trait=trait)
        matrix = _build_matrix(regions, chromosomes, cohort.samples.height)
        matrix = _attach_missing_runs(matrix, regions, cohort.missing_runs)
        network = decode_weights(tensors)
        log_odds = predict_log_odds(network, regions["frequency"].to_numpy(), matrix)
        is_assayed = _find_assayed_samples(regions, design, str(trait))
        is_assayed &= _find_genotyped_samples(matrix, network["first"].norm(dim=1).numpy(), str(trait))
        log.info(f"{trait}: scored {is_assayed.sum():,} of {len(is_assayed):,} samples on {regions.height} regions.")
        score = pl.Series(np.where(is_assayed, log_odds, np.nan), nan_to_null=True)
        yield cohort.samples.select("sample_id", trait=pl.lit(trait), score=score)


def _find_assayed_samples(regions: pl.DataFrame, design: SampleDesign, trait: str) -> Mask:
    """Return the mask of samples for which the absence of a call in any of `regions` means non-carrier."""
    is_retained = design.assayed != 0
    is_assayed, incomplete = is_retained.copy(), []
    for chrom in sorted(map(CHROMOSOMES.index, regions["chrom"].unique())):
        is_tested = design.is_tested(chrom) | ((chrom == Y) & (design.sex == FEMALE))
        incomplete += [CHROMOSOMES[chrom]] if (is_retained & ~is_tested).any() else []
        is_assayed &= is_tested
    if incomplete:
        log.warning(
            f"{trait}: {(is_retained & ~is_assayed).sum():,} samples have no score, because the model has regions "
            f"on chromosomes {','.join(incomplete)}, where they were not assayed (X and Y also require a known sex)."
        )
    return is_assayed


def _find_genotyped_samples(matrix: GenotypeMatrix, group_norms: Floats, trait: str) -> Mask:
    """Return the mask of samples whose score is not mostly imputed.

    A region below half of the largest group norm counts in proportion to its own, or weak regions would decide.
    """
    counts = np.minimum(group_norms / (group_norms.max(initial=1e-30) / 2), 1, dtype=float)
    is_genotyped = matrix.get_missing().sum_over_variants(counts[:, None])[:, 0] <= MAX_MISSING_FRACTION * counts.sum()
    if count := int((~is_genotyped).sum()):
        log.warning(
            f"{trait}: {count:,} samples have no score, because they are missing at most of the model's regions."
        )
    return is_genotyped


def _attach_missing_runs(matrix: GenotypeMatrix, regions: pl.DataFrame, runs: pl.DataFrame) -> GenotypeMatrix:
    """Mark the non-carriers that are missing at `regions`. Segments would omit a region that has no carrier."""
    regions = regions.with_columns(CHROM_AS_INDEX, IS_DUPLICATION)
    run, region = find_overlaps(runs, regions, _MIN_OVERLAP_FRACTION)
    pairs = pl.DataFrame([runs["sample_index"][run], pl.Series("region", region)])
    pairs = pairs.filter(runs["duplication"][run] == regions["duplication"][region]).unique(maintain_order=True)
    if pairs.is_empty():
        return matrix
    sample_index, first = (column.to_numpy() for column in pairs)
    missing = GenotypeMatrix.from_runs(matrix.sample_count, regions.height, Runs(sample_index, first, first + 1))
    return replace(matrix, missing=missing.subtract_runs(matrix))


def _build_matrix(regions: pl.DataFrame, chromosomes: dict[str, VariantSet], sample_count: int) -> GenotypeMatrix:
    """Return the genotypes at `regions`, in which the rows of one chromosome and CNV type are adjacent."""
    runs = [np.empty((3, 0), np.int64)]
    for (name, cnv_type), block in regions.with_row_index().group_by("chrom", "type"):
        if segments := chromosomes.get(str(name)):
            segments = segments.select_variants((segments.table["type"] == cnv_type).to_numpy())
            carried = VariantSet.from_intervals(segments, block, _MIN_OVERLAP_FRACTION)
            variant_indices = carried.table["index"].to_numpy().astype(np.int64)
            sample_index, start, stop = carried.matrix.get_runs()
            runs.append(np.array([sample_index, variant_indices[start], variant_indices[stop - 1] + 1]))
    return GenotypeMatrix.from_runs(sample_count, regions.height, Runs(*np.hstack(runs)))
