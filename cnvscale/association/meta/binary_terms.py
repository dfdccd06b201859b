"""A binary trait's scores, as sums over bins of case probabilities."""

from dataclasses import dataclass, replace
from typing import Self, override

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.association.meta.terms import (
    INFORMATION,
    PART_SIGNS,
    SCORE,
    Terms,
    compute_leverage,
    read_column,
    read_information,
)
from cnvscale.stats import saddlepoint

_MIN_PROBABILITY = 1e-9
_CASES = 3
"""The column of the moments with the gains' expected cases. With losses, their cases and their information follow."""


@dataclass(frozen=True)
class BinaryTerms(Terms):
    """A loss is a draw of the controls, as minus the residual of a case label is the residual of its complement."""

    counts: Floats
    probability: Floats
    """The mean case probability of each part's draws."""
    dispersion: Floats
    """The fraction of the binomial variance that differences between the carriers' probabilities remove."""
    is_exact: Mask
    """Whether the cohort tested the row by an exact test."""

    @classmethod
    def from_rows(cls, rows: pl.DataFrame, nulls: pl.DataFrame) -> Self:
        """Match each row's variance. Without `expected_cases`, its draws have its cohort's mean probability."""
        information, leverage, fractions = read_information(rows)
        cohort, carriers = rows["cohort"].to_numpy(), read_column(rows, "carriers").clip(1)
        is_known = ~np.isnan(expected := read_column(rows, "expected_cases"))
        probability = np.where(is_known, expected / carriers, read_column(nulls, "probability")[cohort])
        probability = probability.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        min_counts = information / (probability * (1 - probability))
        counts = np.where(is_known & (information > 0), carriers, min_counts)
        dispersion = (1 - min_counts / counts.clip(1e-300)).clip(0, 1)
        probability = np.broadcast_to(probability, fractions.shape)
        is_exact = is_known & nulls["is_exact"].to_numpy()[cohort]
        return cls(cohort, read_column(rows, "score"), leverage, counts * fractions, probability, dispersion, is_exact)

    @property
    @override
    def information(self) -> Floats:
        return self.counts * self.probability * (1 - self.probability) * (1 - self.dispersion)

    @override
    def _list_shape_columns(self) -> list[Floats]:
        return [*self.counts * self.probability, *self.information[1:]]

    @override
    def apply_tilts(self, tilts: Floats) -> Self:
        odds = np.exp(tilts[: len(self.counts), self.cohort] * (1 - self.dispersion))
        probability = self.probability * odds / (1 - self.probability + self.probability * odds)
        shift = (PART_SIGNS[: len(self.counts)] * self.counts * (probability - self.probability)).sum(axis=0)
        return replace(self, score=self.score - shift, probability=probability, is_exact=np.zeros_like(self.is_exact))

    @override
    def compute_pooled_log_p(self, totals: Floats) -> Floats:
        score, leverage = totals[:, SCORE].copy(), compute_leverage(totals)
        if len(self.counts) == 1:
            moments = totals[:, _CASES].copy(), totals[:, INFORMATION].copy()
            return saddlepoint.compute_central_log_p(score, *moments, leverage)
        cases, loss_information = totals[:, _CASES : _CASES + 2].clip(1e-12), totals[:, _CASES + 2]
        information = np.column_stack([totals[:, INFORMATION] - loss_information, loss_information])
        probability = (1 - information / cases).clip(1e-6, 1 - 1e-6)
        bins = np.stack([np.abs(probability - [0, 1]), cases / probability], axis=-1).reshape(-1, 2)
        return saddlepoint.compute_full_log_p(score, 2 * np.arange(len(score) + 1), bins, leverage, True)

    @override
    def compute_log_p(self, bounds: Ints, totals: Floats, two_sided: bool = True) -> Floats:
        score, (terms, leverage) = totals[:, SCORE].copy(), self.complement_common_rows(bounds)
        log_p = saddlepoint.compute_full_log_p(score, *terms.list_bins(bounds), leverage, two_sided)
        # Where the pooled samples would get an exact test, the other tail follows that test's rule.
        has_one_sign = np.logical_or.reduceat(self.counts > 0, bounds[:-1], axis=1).sum(axis=0) == 1
        is_exact = (
            np.logical_and.reduceat(self.is_exact | ~self.counts.any(axis=0), bounds[:-1]) & has_one_sign & two_sided
        )
        if is_exact.any():
            sizes = np.diff(bounds)
            bins = terms.select_rows(np.flatnonzero(np.repeat(is_exact, sizes))).list_bins(
                np.append(0, np.cumsum(sizes[is_exact]))
            )
            log_p[is_exact] = saddlepoint.compute_fisher_log_p(score[is_exact], *bins, leverage[is_exact])
        return log_p

    def complement_common_rows(self, bounds: Ints) -> tuple[Self, Floats]:
        """Return terms that count the non-carriers' controls where leverage is above 1/2, and each variant's leverage.

        That leaves a row's distribution unchanged. `saddlepoint` gives all rows of a variant one leverage, which
        would be far from each row's own if most of one cohort and few of another were carriers.
        """
        leverage = np.minimum(self.leverage, 1 - self.leverage)
        terms = replace(
            self,
            leverage=leverage,
            counts=self.counts * (1 - self.leverage) / (1 - leverage),
            probability=np.where(self.leverage > 0.5, 1 - self.probability, self.probability),
        )
        return terms, compute_leverage(np.add.reduceat(terms.list_moments(), bounds[:-1]))

    def list_bins(self, bounds: Ints) -> tuple[Ints, Floats]:
        """Return the bounds and bins of `saddlepoint`.

        Each part has two bins, with the first three moments of the beta distribution of its mean and dispersion.
        """
        mean, dispersion = self.probability, self.dispersion
        center = (1 - 2 * mean) * dispersion / (1 + dispersion)
        center *= 1 - 2 / self.counts.sum(axis=0).clip(2)  # Two values have no skewness.
        radius = np.sqrt(center**2 + dispersion * mean * (1 - mean)) + 1e-15
        bins = np.empty((len(dispersion), len(mean), 2, 2))
        for index, sign in enumerate((-1, 1)):
            probability = (mean + center + sign * radius).clip(1e-12, 1 - 1e-12)
            probability[1:] = 1 - probability[1:]
            bins[:, :, index, 0], bins[:, :, index, 1] = (
                probability.T,
                (self.counts * (1 - sign * center / radius) / 2).T,
            )
        return 2 * len(mean) * bounds, bins.reshape(-1, 2)

    def get_null_moments(self, totals: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the variance of each variant's count of cases with a gain and controls with a loss."""
        mean = totals[:, _CASES].copy()
        if len(self.counts) > 1:
            cases, information = totals[:, _CASES + 1], totals[:, _CASES + 2]
            mean += cases * information / (cases - information).clip(1e-12)
        return mean, totals[:, INFORMATION].copy()
