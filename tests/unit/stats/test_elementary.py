"""The vectorizable elementary functions, against NumPy's."""

import numpy as np
from numpy.testing import assert_allclose

from cnvscale.stats.elementary import compute_exp, compute_log


def test_exp_is_accurate_and_has_a_floor():
    values = -np.append(0, np.geomspace(1e-12, 1e6, 2000))
    assert_allclose(list(map(compute_exp, values)), np.exp(values.clip(-700)), rtol=1e-13)


def test_log_is_accurate_and_has_the_right_sign():
    values = np.append([1, 1 - 1e-15, 1 + 1e-15], np.geomspace(1e-300, 1e300, 2000))
    actual = np.array(list(map(compute_log, values)))
    assert_allclose(actual, np.log(values), rtol=0, atol=2e-7)
    assert (np.sign(actual) == np.sign(values - 1)).all()
