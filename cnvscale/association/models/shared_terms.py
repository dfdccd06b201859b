"""The design matrix that the null models of all traits of a cohort have in common."""

import weakref

import numpy as np

from cnvscale.arrays import Mask
from cnvscale.association.covariates import Covariates, validate_term_count
from cnvscale.association.phenotypes import SampleDesign
from cnvscale.genome.chromosomes import X
from cnvscale.genome.ploidy import MALE
from cnvscale.stats.masked_design import MaskedDesign

_MIN_SINGLE_PRECISION_PIVOT = 1e-4
"""Terms that are more nearly collinear would amplify their rounding errors, so they stay in double precision."""

_cache: dict[int, dict[int, SharedTerms]] = {}
"""By the `id` of a live `Covariates` object, and then by chromosome."""


class SharedTerms:
    """The strata and covariates of the samples that can be tested on a chromosome. X also has a term for sex."""

    def __init__(self, design: SampleDesign, chrom: int, covariates: Covariates) -> None:
        if chrom == X:
            covariates = covariates.add_terms({"sex": (design.sex == MALE).astype(float)})
        validate_term_count(len(covariates.names))
        self.design, self._names, self.is_testable = design, covariates.names, design.is_tested(chrom)
        for dtype in (np.float32, np.float64):
            self._terms = MaskedDesign.from_samples(design.stratum, covariates.values.astype(dtype), self.is_testable)
            pivots = self._terms.gram.compute_relative_pivots()
            if (pivots[pivots > 0] >= _MIN_SINGLE_PRECISION_PIVOT).all():
                break

    def select_samples(self, is_tested: Mask) -> tuple[MaskedDesign, list[str]]:
        """Return the design of one trait's samples, and the terms dropped as constant or collinear in them."""
        terms = self._terms.select_samples(is_tested)
        is_kept = terms.gram.compute_relative_pivots() > 0
        return terms.select_columns(is_kept), [
            name for name, keep in zip(self._names, is_kept, strict=True) if not keep
        ]


def can_share_x_model(design: SampleDesign, covariates: Covariates) -> bool:
    """Return whether every trait's model of X is that of chromosome 1: the samples are the same, and sex is a term."""
    is_tested = design.is_tested(X) & covariates.is_complete
    if not is_tested.any() or not np.array_equal(is_tested, design.is_tested(0) & covariates.is_complete):
        return False
    terms, _ = get_shared_terms(design, X, covariates).select_samples(is_tested)
    return len(covariates.names) not in terms.columns


def get_shared_terms(design: SampleDesign, chrom: int, covariates: Covariates) -> SharedTerms:
    """Return the terms, which are built once and kept for as long as `covariates` exists."""
    if id(covariates) not in _cache:
        weakref.finalize(covariates, _cache.pop, id(covariates), None)
    by_chromosome = _cache.setdefault(id(covariates), {})
    if (terms := by_chromosome.get(chrom)) is None or terms.design is not design:
        terms = by_chromosome[chrom] = SharedTerms(design, chrom, covariates)
    return terms
