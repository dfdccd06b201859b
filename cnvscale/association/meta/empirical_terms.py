"""The scores of a quantitative or survival trait, as weighted draws from each cohort's residuals."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, override

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints
from cnvscale.association.meta.terms import (
    INFORMATION,
    PART_SIGNS,
    SCORE,
    Terms,
    compute_leverage,
    is_testable,
    read_column,
    read_information,
)
from cnvscale.association.models.draws import Draws
from cnvscale.stats import empirical_saddlepoint, weighted_saddlepoint
from cnvscale.stats.empirical_saddlepoint import CumulantTables

_LOSS_INFORMATION = 3
"""The column of the moments, if there are losses."""


@dataclass(frozen=True)
class ResidualDistributions:
    """The cohorts' distributions on one chromosome, each over its standard deviation."""

    histograms: list[Floats]
    deviations: Floats
    pooled: CumulantTables
    """Of all cohorts' samples together."""
    pooled_deviation: float
    step: float
    """The continuity correction, in the units of the scores."""

    @classmethod
    def from_nulls(cls, nulls: pl.DataFrame, step: float) -> Self:
        """Read rows of `null_distributions`."""
        histograms = [np.array(row, float) for row in nulls["values", "counts"].iter_rows()]
        pooled = np.hstack(histograms)
        histograms.append(pooled[:, np.argsort(pooled[0])])
        deviations = np.array(
            [np.cov(values, aweights=counts, ddof=0).clip(1e-12) ** 0.5 for values, counts in histograms]
        )
        *scaled, pooled = (each / [[deviation], [1]] for each, deviation in zip(histograms, deviations, strict=True))
        return cls(scaled, deviations[:-1], CumulantTables.from_histograms([pooled]), float(deviations[-1]), step)

    @cached_property
    def tables(self) -> CumulantTables:
        """Each cohort's CGF."""
        return CumulantTables.from_histograms(self.histograms)

    def tilt_tables(self, tilts: Floats) -> CumulantTables:
        """Return the CGFs for tilts of shape (2, cohorts), in that order."""
        pairs = zip(self.histograms * 2, (tilts * self.deviations).ravel(), strict=True)
        tables = (CumulantTables.from_histograms([histogram], tilt) for histogram, tilt in pairs)
        return CumulantTables(*map(np.concatenate, zip(*tables, strict=True)))


@dataclass(frozen=True)
class EmpiricalTerms(Terms):
    """A row's score is `weight` times the sum of its gains' draws less the sum of its losses' draws."""

    distributions: ResidualDistributions
    tables: CumulantTables
    table_index: Ints
    counts: Floats
    weight: Floats
    slopes: Floats
    """The change of a part's score for each unit added to the mean of its table."""

    @classmethod
    def from_rows(cls, rows: pl.DataFrame, distributions: ResidualDistributions) -> Self:
        """Match each row's variance and leverage, as the scan does."""
        information, leverage, fractions = read_information(rows)
        deviation = distributions.deviations[cohort := rows["cohort"].to_numpy()]
        draws = Draws.from_leverage(row_counts := information / deviation**2, leverage)
        weight = np.divide(deviation, draws.factors, out=np.zeros(len(cohort)), where=draws.factors != 0)
        weight *= np.sqrt(row_counts.clip(None, 1))
        slopes = fractions * row_counts * deviation
        tables = distributions, distributions.tables, np.broadcast_to(cohort, fractions.shape)
        return cls(cohort, read_column(rows, "score"), leverage, *tables, draws.counts * fractions, weight, slopes)

    @property
    @override
    def information(self) -> Floats:
        return self.slopes * self.distributions.deviations[self.cohort] * self.tables.variances[self.table_index]

    @override
    def _list_shape_columns(self) -> list[Floats]:
        return [*self.information[1:]]

    @override
    def apply_tilts(self, tilts: Floats) -> Self:
        tables, part_count = self.distributions.tilt_tables(tilts), len(self.counts)
        table_index = self.cohort + tilts.shape[1] * np.arange(part_count)[:, np.newaxis]
        shifts = PART_SIGNS[:part_count] * self.slopes * (tables.means[table_index] - self.tables.means[self.cohort])
        return replace(self, score=self.score - shifts.sum(axis=0), tables=tables, table_index=table_index)

    @override
    def compute_pooled_log_p(self, totals: Floats) -> Floats:
        (cumulants, edges, _), unit = self.distributions.pooled, self.distributions.pooled_deviation
        information, step = totals[:, INFORMATION] * is_testable(totals), self.distributions.step / unit
        draws = Draws.from_leverage(information / unit**2, compute_leverage(totals))
        score = draws.factors * totals[:, SCORE] / unit
        if len(self.counts) == 1:
            return empirical_saddlepoint.compute_pooled_log_p(cumulants, edges, score, draws.counts, step, True)
        skewness = (1 - 2 * totals[:, _LOSS_INFORMATION] / information.clip(1e-300)).clip(-1, 1)
        return weighted_saddlepoint.compute_signed_log_p(cumulants, score, draws.counts, skewness, step)

    @override
    def compute_log_p(self, bounds: Ints, totals: Floats, two_sided: bool = True) -> Floats:
        part_count = len(self.counts)
        max_weights = np.maximum.reduceat(np.abs(self.weight), bounds[:-1]).clip(1e-100)
        weights = PART_SIGNS[:part_count] * self.weight / np.repeat(max_weights, np.diff(bounds))
        terms = np.stack([self.table_index.T, self.counts.T, weights.T], axis=-1).reshape(-1, 3)
        score, steps = totals[:, SCORE] / max_weights, self.distributions.step / max_weights
        cumulants, edges, _ = self.tables
        return empirical_saddlepoint.compute_mixed_log_p(
            cumulants, edges, score, part_count * bounds, terms, steps, two_sided
        )
