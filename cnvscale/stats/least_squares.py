"""The estimate and the t test of one more term in a linear regression."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from cnvscale.arrays import Floats, Ints


def compute_t_test_log_p(r_squared: Floats, degrees_of_freedom: float) -> Floats:
    """Return the two-sided log p of a term with this partial R-squared."""
    r_squared = np.clip(r_squared, 0, 1 - 1e-12)
    p = 2 * special.stdtr(degrees_of_freedom, -np.sqrt(degrees_of_freedom * r_squared / (1 - r_squared)))
    with np.errstate(divide="ignore"):
        # Where p underflows, use the leading term of the incomplete beta function's expansion.
        tail = degrees_of_freedom / 2 * np.log1p(-r_squared) - np.log(np.sqrt(r_squared) * degrees_of_freedom / 2)
        return np.where(p > 1e-300, np.log(p), tail - special.betaln(degrees_of_freedom / 2, 0.5))


@dataclass(frozen=True)
class AddedTerm:
    """Terms x, each added alone to a null model with residuals r and hat matrix H (Frisch-Waugh-Lovell)."""

    score: Floats
    """x'r."""
    variance: Floats
    """x'(I - H)x, or infinity for a term that cannot be tested."""
    residual_sum_of_squares: Floats | float
    """r'r."""
    degrees_of_freedom: Ints | int
    """The residual degrees of freedom with the term."""

    def estimate_coefficient(self) -> tuple[Floats, Floats]:
        """Return each term's coefficient and standard error, which are NaN if it cannot be tested."""
        variance = np.where(np.isinf(self.variance), np.nan, self.variance)
        r_squared = self.score**2 / self.variance / self.residual_sum_of_squares
        sum_of_squares = self.residual_sum_of_squares * np.maximum(1 - r_squared, 0)
        return self.score / variance, np.sqrt(sum_of_squares / self.degrees_of_freedom / variance)
