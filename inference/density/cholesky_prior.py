"""The density of `pm.LKJCholeskyCov`, in a form that stays exact when one sd is far smaller than another.

PyMC takes each variance as a difference of running sums. The rounding error then looks like a peak to an optimiser.
"""

from __future__ import annotations

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.multivariate import _lkj_normalizing_constant, _LKJCholeskyCovRV
from pytensor.graph import Variable


def is_cholesky_prior(rv: Variable) -> bool:
    return isinstance(rv.owner.op, _LKJCholeskyCovRV) and rv.ndim == 1


def cholesky_log_density(packed: Variable, length: int, eta: Variable, sds: Variable) -> Variable:
    """Of a packed lower triangle of `length` entries, whose rows' lengths follow the distribution `sds`."""
    size = int((2 * length) ** 0.5)
    (rows, columns), order = np.tril_indices(size), np.arange(size)
    variances = pt.dot(1.0 * (order[:, None] == rows), pt.sqr(packed))
    log_sds = pt.log(variances) / 2
    log_cosines = pt.log(packed[np.flatnonzero(rows == columns)]) - log_sds
    by_row = (2 * eta + (size - 2.0 - order)) * log_cosines - order * log_sds
    return by_row.sum() + pm.logp(sds, pt.sqrt(variances)).sum() + _lkj_normalizing_constant(eta, size)
