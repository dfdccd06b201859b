"""The fixed-effect test of one type's variants on one chromosome, over cohorts whose breakpoints differ."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.association.meta.binary_terms import BinaryTerms
from cnvscale.association.meta.empirical_terms import EmpiricalTerms, ResidualDistributions
from cnvscale.association.meta.terms import EXPLAINED, INFORMATION, PART_SIGNS, SCORE, Terms, is_testable, read_column
from cnvscale.association.models.empirical_null import TAIL_LOG_P
from cnvscale.association.phenotypes import TraitKind
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs
from cnvscale.genotypes.variant_types import PER_COPY_TYPES, list_related_types
from cnvscale.options.models import DEFAULT_TYPES

_REFINED_LOG_P, _REFINED_Z = np.log(0.005), 3.5
"""Beyond either, the pooled approximation is replaced by the saddlepoint over each cohort's own distribution."""
_LOG_P_TOLERANCE, _RELATIVE_TOLERANCE = 0.1, 0.01
"""The differences in log p that two accurate approximations can have."""
_BISECTION_COUNT = 9


@dataclass(frozen=True)
class CohortNulls:
    """The null distributions of the cohorts that tested a chromosome."""

    kind: TraitKind
    rows: pl.DataFrame
    """A row of `null_distributions` for each cohort, with its name as `cohort`."""

    @cached_property
    def _distributions(self) -> ResidualDistributions:
        return ResidualDistributions.from_nulls(self.rows, self.step)

    @property
    def step(self) -> float:
        """The spacing of the lattice that scores are close to, or 0."""
        return 1 if self.kind == "binary" else float(np.average(self.rows["step"], weights=self.rows["sample_count"]))

    def build_terms(self, rows: pl.DataFrame) -> Terms:
        """Return the terms of result rows, whose `cohort` indexes these."""
        if self.kind == "binary":
            return BinaryTerms.from_rows(rows, self.rows)
        return EmpiricalTerms.from_rows(rows, self._distributions)

    def select_tilts(self, variant_type: str, direction: int) -> tuple[Floats, Floats]:
        """Return the tilts that move the null mean furthest in `direction`, and their errors, for gains and losses."""
        names = [name for name in DEFAULT_TYPES if list_related_types(name, [variant_type])]
        by_part = [["DUP"], ["DEL"]] if variant_type in PER_COPY_TYPES else [names, []]
        tilts, errors = np.zeros((2, 2, self.rows.height))
        for part, sign in enumerate(PART_SIGNS.ravel() * direction):
            for name in by_part[part]:
                values, deviations = (read_column(self.rows, f"{name.lower()}_tilt{end}") for end in ("", "_error"))
                is_further = sign * values > sign * tilts[part]
                tilts[part, is_further], errors[part, is_further] = values[is_further], deviations[is_further]
        if variant_type not in PER_COPY_TYPES:  # Its only losses are the non-carriers of folded rows.
            tilts[1], errors[1] = -tilts[0], errors[0]
        return tilts, errors


@dataclass(frozen=True)
class Combination:
    """Cohorts' result rows, as the samples of a matrix in which each row is a run over the variants that it covers."""

    type: str
    nulls: CohortNulls
    rows: pl.DataFrame
    matrix: GenotypeMatrix
    terms: Terms
    tail_scores: Floats
    """The scores to test: those of `terms`, reduced where they would give a smaller p than their cohort reported."""

    @classmethod
    def from_rows(cls, variant_type: str, nulls: CohortNulls, rows: pl.DataFrame, matrix: GenotypeMatrix) -> Self:
        """Build the terms. A cohort's own p allows for its relatives and strata, so its score is matched to that."""
        terms, reported = nulls.build_terms(rows), -np.log(10) * read_column(rows, "neg_log10_p")
        scores, is_two_sided = terms.score.copy(), nulls.rows["is_two_sided"].to_numpy()[terms.cohort]
        # A far heavier tail than that of the terms can leave the reported p outside the tail.
        is_extreme = (reported < TAIL_LOG_P) | (scores**2 > _REFINED_Z**2 * read_column(rows, "score_variance"))
        is_extreme &= rows["expected_cases"].is_null().to_numpy()  # Those rows have the terms of their own test.
        for two_sided in (True, False):
            if len(indices := np.flatnonzero(is_extreme & (is_two_sided == two_sided) & (two_sided | (scores > 0)))):
                scores[indices] = _shrink_scores(terms.select_rows(indices), reported[indices], two_sided)
        return cls(variant_type, nulls, rows, matrix, terms, scores)

    @cached_property
    def totals(self) -> Floats:
        """Each variant's sums of `Terms.list_moments`."""
        return self.matrix.sum_over_samples(self.terms.list_moments())

    @property
    def variances(self) -> Floats:
        """The null variance of each variant's score."""
        return _get_variances(self.totals)

    @cached_property
    def is_opposed(self) -> Mask:
        """Whether a variant has carriers as the majority of one cohort or stratum and the minority of another."""
        is_common = self.terms.leverage > 0.5
        is_folded = (read_column(self.rows, "skewness") < 1) & (self.type not in PER_COPY_TYPES)
        if not (is_common | is_folded).any():
            return np.zeros(self.matrix.variant_count, np.bool_)
        common_counts, folded_counts = (self.matrix.sum_over_samples(each) for each in (is_common, is_folded))
        return (folded_counts > 0) | ((common_counts > 0) & (common_counts < self.matrix.carrier_counts))

    def list_pairs(self, is_selected: Mask | None = None) -> tuple[Ints, Ints]:
        """Return the row indices and the renumbered variant indices of the selected variants, sorted by variant."""
        row_indices, variants = self.matrix.get_runs(is_selected).expand_pairs()
        order = np.lexsort((row_indices, variants))
        return row_indices[order], variants[order]

    def group_rows(self, is_selected: Mask) -> tuple[Ints, Ints]:
        """Return the selected variants' row indices, and the bounds of each variant's among them."""
        row_indices, variants = self.list_pairs(is_selected)
        return row_indices, np.append(0, np.cumsum(np.bincount(variants)))

    def select_pairs(self, row_indices: Ints, variants: Ints, variant_count: int) -> Self:
        """Return the combination with a separate row for each of `row_indices`, at one of the sorted `variants`."""
        runs = Runs(np.arange(len(variants)), variants, variants + 1)
        return replace(
            self,
            rows=self.rows[row_indices],
            matrix=GenotypeMatrix.from_runs(len(variants), variant_count, runs),
            terms=self.terms.select_rows(row_indices),
            tail_scores=self.tail_scores[row_indices],
        )

    def select_variants(self, is_selected: Mask) -> Self:
        """Return the selected variants, with each one's rows adjacent."""
        return self.select_pairs(*self.list_pairs(is_selected), int(np.count_nonzero(is_selected)))

    def compute_log_p(self) -> tuple[Floats, Floats, Floats]:
        """Return the plain and the guarded log p, and the part of each score that uneven calling cannot explain."""
        terms, totals = replace(self.terms, score=self.tail_scores), self.totals
        if not np.array_equal(self.tail_scores, self.terms.score):
            totals = np.column_stack([self.matrix.sum_over_samples(self.tail_scores), totals[:, SCORE + 1 :]])
        log_p = self._test_variants(terms, totals, is_testable(totals))
        guarded_log_p, scores = log_p.copy(), totals[:, SCORE] * is_testable(totals)
        for direction in (-1, 1):
            tilts, errors = self.nulls.select_tilts(self.type, direction)
            if not tilts.any():
                continue
            tilted, is_affected = terms.apply_tilts(tilts), scores * direction > 0
            totals = self.matrix.sum_over_samples(tilted.list_moments())
            error_variances = np.square(errors[: len(tilted.information), terms.cohort] * tilted.information)
            inflation = 1 + self.matrix.sum_over_samples(error_variances.sum(axis=0)).clip(0) / _get_variances(totals)
            totals[:, SCORE] = direction * (direction * totals[:, SCORE]).clip(0) / np.sqrt(inflation)
            scores[is_affected] = totals[is_affected, SCORE]
            tilted_log_p = self._test_variants(tilted, totals, is_affected & (scores != 0))
            guarded_log_p[is_affected] = np.maximum(log_p, tilted_log_p)[is_affected]
        return log_p, guarded_log_p, scores

    def compute_conditional_log_p(self, is_selected: Mask, explained_scores: Floats) -> Floats:
        """Return the guarded log p of the selected variants, without this much of each one's score."""
        selected = self.select_variants(is_selected)
        scores, counts = selected.tail_scores.copy(), selected.matrix.carrier_counts
        scores[np.cumsum(counts) - counts] -= explained_scores
        return replace(selected, tail_scores=scores).compute_log_p()[1]

    def _test_variants(self, terms: Terms, totals: Floats, is_selected: Mask) -> Floats:
        log_p = np.zeros(len(totals))
        log_p[is_selected] = terms.compute_pooled_log_p(totals if is_selected.all() else totals[is_selected])
        is_far = np.square(totals[:, SCORE]) > _REFINED_Z**2 * _get_variances(totals)
        if (is_tail := is_selected & (is_far | self.is_opposed | (log_p < _REFINED_LOG_P))).any():
            row_indices, bounds = self.group_rows(is_tail)
            refined = terms.select_rows(row_indices).compute_log_p(bounds, totals[is_tail])
            # As in a scan: one cohort's histogram can lack the extreme values that the others show to be possible.
            is_bounded = (self.nulls.kind == "quantitative") & ~self.is_opposed[is_tail]
            log_p[is_tail] = np.where(is_bounded, np.maximum(refined, log_p[is_tail]), refined)
        return log_p


def _get_variances(totals: Floats) -> Floats:
    return (totals[:, INFORMATION] - totals[:, EXPLAINED]).clip(1e-12)


def _shrink_scores(terms: Terms, min_log_p: Floats, two_sided: bool) -> Floats:
    """Return each score or, if its log p is below `min_log_p`, the smaller one that has that log p."""
    limits = min_log_p * (1 + _RELATIVE_TOLERANCE) - _LOG_P_TOLERANCE
    scores, indices = terms.score.copy(), np.flatnonzero(terms.compute_row_log_p(two_sided) < limits)
    terms, low = terms.select_rows(indices), np.zeros(len(indices))
    for step in 0.5 ** np.arange(1, _BISECTION_COUNT + 1) if len(indices) else ():
        low += step * (
            replace(terms, score=terms.score * (low + step)).compute_row_log_p(two_sided) >= min_log_p[indices]
        )
    scores[indices] *= low
    return scores
