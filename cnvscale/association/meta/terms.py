"""Each cohort's score as a sum of independent draws, so that the cohorts' total is one too.

A *row* is one cohort's result for one variant. Its draws are in one *part*, or in two if the matrix has losses, which
count negatively, as do the non-carriers of a folded row. Arrays have the shape (rows,) or (parts, rows). Dey et al.,
"Robust meta-analysis of biobank-based genome-wide association studies with unbalanced binary phenotypes".
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.stats.saddlepoint import MIN_RESIDUAL_FRACTION

PART_SIGNS = np.array([[1], [-1]])
SCORE, INFORMATION, EXPLAINED = range(3)
"""The first columns of `Terms.list_moments`. `EXPLAINED` is the information times the leverage."""


@dataclass(frozen=True)
class Terms(ABC):
    """The null distributions of rows."""

    cohort: Ints
    score: Floats
    leverage: Floats

    def select_rows(self, rows: Ints) -> Self:
        """Return the rows at these indices."""
        arrays: dict[str, Any] = {
            name: value[..., rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)

    def list_moments(self) -> Floats:
        """Return columns whose sums over a variant's rows are what `compute_pooled_log_p` needs."""
        information = self.information.sum(axis=0)
        columns = self.score, information, information * self.leverage, *self._list_shape_columns()
        return np.column_stack(columns)

    def compute_row_log_p(self, two_sided: bool = True) -> Floats:
        """Return each row's log p on its own."""
        return self.compute_log_p(np.arange(len(self.score) + 1), self.list_moments(), two_sided)

    @property
    @abstractmethod
    def information(self) -> Floats:
        """Each part's variance before the strata and covariates are projected out."""

    @abstractmethod
    def _list_shape_columns(self) -> list[Floats]: ...

    @abstractmethod
    def apply_tilts(self, tilts: Floats) -> Self:
        """Return the terms under the guard's tilts of the residuals, which have the shape (2, cohorts)."""

    @abstractmethod
    def compute_pooled_log_p(self, totals: Floats) -> Floats:
        """Approximate log p from each variant's sums of `list_moments`. This is accurate outside the tails."""

    @abstractmethod
    def compute_log_p(self, bounds: Ints, totals: Floats, two_sided: bool = True) -> Floats:
        """Return the saddlepoint log p of each variant j, whose rows are `bounds[j]` to `bounds[j + 1] - 1`."""


def read_column(rows: pl.DataFrame, name: str) -> Floats:
    """Return a column in double precision, with NaN for null."""
    return rows[name].to_numpy().astype(float)


def read_information(rows: pl.DataFrame) -> tuple[Floats, Floats, Floats]:
    """Return the rows' information and leverage, and each part's fraction of the information."""
    leverage = read_column(rows, "leverage").clip(0, 1 - 2 * MIN_RESIDUAL_FRACTION)
    skewness = read_column(rows, "skewness")
    fractions = (1 + PART_SIGNS[: 1 + int(skewness.min(initial=1) < 1)] * skewness) / 2
    return read_column(rows, "score_variance") / (1 - leverage), leverage, fractions


def compute_leverage(totals: Floats) -> Floats:
    """Return each variant's leverage, which is 1 if it has no information."""
    return np.where(is_testable(totals), totals[:, EXPLAINED] / totals[:, INFORMATION].clip(1e-300), 1).clip(0, 1)


def is_testable(totals: Floats) -> Mask:
    """Return which variants have more information than the rounding error of a running sum."""
    return totals[:, INFORMATION] > 1e-8
