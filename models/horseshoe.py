"""The regularised horseshoe (Piironen and Vehtari, 2017), in coordinates that suit both large slopes and nil ones.

Let exp(rb - wb^2 / 2) approximate what the data say about a slope b, whose prior precision is P. The free variable is
(b - r / (P + w)) sqrt(P + w). As with `group_effects`, it is near standard normal whatever P is, and its prior keeps
the model exact for any r and w. The usual non-centred form, w = 0, diverges on any slope that the data fix well.
"""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import softmax

from bayescope.models.pilot import Pilot
from bayescope.models.prior_variables import free_variable, shape_of
from bayescope.models.priors import Prior
from bayescope.models.regression_priors import WEAK, column_sizes

SCALES = ("horseshoe_local", "horseshoe_global", "horseshoe_slab")
NO_MODE = "The horseshoe prior is infinite where a slope is 0, so the posterior has no mode."
_SLAB_DEGREES = 4  # of freedom of the slab's Student t
_LOG_SCALES = np.arange(-8.25, 16, 0.5)  # a grid for the log of the local scale times the global one


def horseshoe(
    pilots: Sequence[Pilot], name: str, prior: Prior, dims: tuple[str, ...], at: np.ndarray
) -> TensorVariable:
    """The slopes at these positions, counted from the end, by their equation 2.8. There is a pilot per class."""
    global_scale, slab_scale = prior.values
    local = free_variable(SCALES[0], Prior("HalfCauchy", (1,)), dims)
    overall = free_variable(SCALES[1], Prior("HalfCauchy", (1,)))
    slab = free_variable(SCALES[2], Prior("InverseGamma", (_SLAB_DEGREES / 2, _SLAB_DEGREES / 2)))
    precision = (global_scale * overall * local) ** -2 + 1 / (slab_scale**2 * slab)

    on_grid = 1 / (
        (np.reshape(global_scale, (-1, 1)) * np.exp(_LOG_SCALES)) ** -2 + np.reshape(slab_scale, (-1, 1)) ** -2
    )
    shape = shape_of(dims)
    w, r = np.stack([_data_on_slopes(pilot, at, on_grid) for pilot in pilots], axis=-1).reshape(2, *shape)
    root = pt.sqrt(precision + w)
    whitened = pm.Normal(name, -r / root, root / pt.sqrt(precision), dims=dims, initval=np.zeros(shape))
    return (whitened + r / root) / root


def _data_on_slopes(pilot: Pilot, at: np.ndarray, on_grid: np.ndarray) -> np.ndarray:
    """w and r, shape (2, slopes): each slope's likelihood, with the others under Gaussian stand-ins for their priors.

    `on_grid` is each slope's prior variance at each of `_LOG_SCALES`. A stand-in's variance is its slope's mean square.
    """
    x = pilot.fixed
    sizes = column_sizes(x)
    x, on_grid = x / sizes, on_grid * sizes[at, None] ** 2
    variances = np.full(len(sizes), (100 * WEAK * pilot.unit) ** 2)
    variances[at] = pilot.unit**2 / len(at)
    found = np.zeros((2, len(at)))

    def sweep() -> tuple[np.ndarray, np.ndarray]:
        covariance = np.linalg.inv((x.T * pilot.weights) @ x + np.diag(1 / variances))
        mean, own = covariance @ ((pilot.weights * pilot.target) @ x), covariance.diagonal()[at]
        found[:] = np.maximum(1 / own - 1 / variances[at], 0), mean[at] / own
        w, r = found[..., None]
        given = on_grid / (1 + w * on_grid)
        # The log of a product of two half-Cauchy variables has a density proportional to t / sinh(t).
        chances = softmax(np.log(_LOG_SCALES / np.sinh(_LOG_SCALES)) + (np.log(given / on_grid) + r**2 * given) / 2, 1)
        variances[at] = (chances * (given + (given * r) ** 2)).sum(axis=1)
        return x @ mean, np.einsum("ij,ij->i", x @ covariance, x)

    pilot.run(sweep)
    return found * [sizes[at] ** 2, sizes[at]]
