"""Elementary functions for kernels. A loop that calls these is vectorized, and one that calls the C library is not."""

import math

import numpy as np

from cnvscale.arrays import inlined

_LOG_2 = math.log(2)
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_MIN_EXPONENT = -700.0
_E2, _E3, _E4, _E5, _E6, _E7, _E8, _E9, _E10, _E11 = (1 / math.factorial(power) for power in range(2, 12))


@inlined
def compute_exp(x: float) -> float:
    """Return exp(max(x, -700)) for x <= 0, with a relative error below 1e-13."""
    x = x if x > _MIN_EXPONENT else _MIN_EXPONENT
    power = np.rint(x * (1 / _LOG_2))
    r = x - power * _LOG_2
    r2 = r * r
    low = 1 + r + r2 * (_E2 + r * _E3)
    middle, high = _E4 + r * _E5 + r2 * (_E6 + r * _E7), _E8 + r * _E9 + r2 * (_E10 + r * _E11)
    scale = np.int64((np.int64(np.int32(power)) + _EXPONENT_BIAS) << _MANTISSA_BITS).view(np.float64)
    return (low + r2 * r2 * (middle + r2 * r2 * high)) * scale


@inlined
def compute_log(x: float) -> float:
    """Return log(x) for a normal x > 0, with an absolute error below 2e-7. It is monotonic, and exact at 1."""
    bits = np.float64(x).view(np.int64)
    power = np.int32((bits >> _MANTISSA_BITS) - _EXPONENT_BIAS)
    mantissa = np.int64(bits - (np.int64(power) << _MANTISSA_BITS)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    s2 = s * s
    series = 2 + s2 * (2 / 3 + s2 * (2 / 5 + s2 * (2 / 7 + s2 * (2 / 9 + s2 * (2 / 11)))))
    return power * _LOG_2 + s * series
