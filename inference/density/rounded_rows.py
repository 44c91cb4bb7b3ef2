"""The likelihoods of median and quantile regression, whose kink at each observation can be rounded at run time."""

from __future__ import annotations

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.continuous import AsymmetricLaplaceRV
from pytensor.graph import Variable
from pytensor.tensor.random.basic import LaplaceRV

from bayescope.inference.density.space import Space


def is_kinked(rv: Variable) -> bool:
    return isinstance(rv.owner.op, LaplaceRV | AsymmetricLaplaceRV)


def rounded_log_likelihood(rv: Variable, space: Space, width: Variable) -> Variable:
    """The log-likelihood with sqrt(u² + width²) for the size of each standardised residual u. A width of 0 is exact."""
    arguments = [pt.cast(part, "float64") for part in space.express(rv.owner.op.dist_params(rv.owner))]
    rate, kappa, centre = (
        (1 / arguments[1], pt.ones(()), arguments[0]) if isinstance(rv.owner.op, LaplaceRV) else arguments
    )
    u = (space.values[rv] - centre) * rate
    size = pt.sqrt(pt.sqr(u) + (pt.sqr(width) + np.finfo(float).tiny))  # so that u = 0 has a slope of 0, and not NaN
    rows = pt.log(rate / (kappa + 1 / kappa)) - (kappa * (size + u) + (size - u) / kappa) / 2
    return pt.switch(pt.all(rate > 0) & pt.all(kappa > 0), rows.sum(), -np.inf)
