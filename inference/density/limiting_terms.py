"""The t and the negative binomial, in forms that stay exact as they approach the Normal and the Poisson.

PyMC's subtract two log-gammas that grow without limit. The rounding error then looks like a peak to an optimiser.
"""

from __future__ import annotations

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from scipy.special import gammaln

_STIRLING = 200  # from here on, two terms of the series leave an error under 3e-15


def student_t(y: np.ndarray, nu: Variable, mean: Variable, scale: Variable) -> tuple[Variable, Variable]:
    """The log-likelihood, for one `nu`: a term per row, and the rest."""
    rows = -(nu + 1) / 2 * pt.log1p(pt.sqr((y - mean) / scale) / nu) - pt.log(scale)
    return rows, pt.switch(nu > 0, len(y) * (_log_rising(nu / 2, 0.5) - np.log(2 * np.pi) / 2), -np.inf)


def negative_binomial(y: np.ndarray, n: Variable, logit: Variable) -> tuple[Variable, Variable]:
    """The log-likelihood, for one `n`: a term per row, and the rest."""
    rows = y * (pt.log(n) - pt.softplus(logit)) - n * pt.softplus(-logit)
    # A row of zeros is added so that the arrays' length, which may otherwise be 1, is no part of the compiled code.
    values, counts = (np.append(array, 0.0) for array in np.unique(y, return_counts=True))
    return rows, (counts * _log_rising(n, values)).sum() - gammaln(y + 1).sum()


def _log_rising(a: Variable, d: float | np.ndarray) -> Variable:
    """log Gamma(a + d) - log Gamma(a) - d log a, which goes to 0 as `a` grows."""
    small, large = pt.minimum(a, _STIRLING), pt.maximum(a, _STIRLING)
    before, after = 1 / large, 1 / (large + d)
    series = (large + d - 0.5) * pt.log1p(d / large) - d + (after - before) / 12 - (after**3 - before**3) / 360
    return pt.switch(a > _STIRLING, series, pt.gammaln(small + d) - pt.gammaln(small) - d * pt.log(small))
