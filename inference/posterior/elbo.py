"""The ELBO on fixed draws: a smooth function, so that L-BFGS finds its maximum with no step size to tune.

Giordano, Ingram and Broderick (2024), "Black box variational inference with a deterministic objective", JMLR 25.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.sparse import linalg as sparse

from bayescope.inference.density.model import Target
from bayescope.inference.modes.climb import finite_loss
from bayescope.inference.posterior.gaussian import Gaussian

# Converged: no mean is pulled by more than this many sds and no scale by this share, or a whole round gains so little.
_SLOPE, _GAIN = 3e-3, 1e-2
# Kinks stop the search a little short. If a slope is still above this, a wall has stopped it far short.
_STALLED = 0.2
_ITERATIONS_PER_ROUND, _ROUNDS = 40, 30
# The work (see `Kernel.work`) after which no new round starts: about a minute.
_PATIENCE = 1e11
_DIFFERENCE = 0.02  # long enough to average over the kinks of a Laplace prior


class Elbo:
    """The ELBO, less a constant, of Gaussians near `base`, in coordinates in which its curvature is about 1.

    Its argument holds a shift of the mean in the coordinates of `guide`, then a triangular change to the dense columns
    and the logs of changes to the scales, both in the coordinates of `base`.
    """

    def __init__(self, target: Target, z: np.ndarray, base: Gaussian, guide: Gaussian) -> None:
        self.target, self.z, self.base, self.guide = target, z, base, guide
        self.size, self.rank = len(base.mean), base.rank
        self.origin = np.zeros(2 * self.size + self.rank * (self.size - 1))
        self._diagonal = np.arange(self.rank), np.arange(self.rank)

    def gaussian(self, change: np.ndarray) -> Gaussian:
        shift, mixing, logs = self._split(change)
        mixing = np.triu(mixing, 1)
        mixing[self._diagonal] = np.exp(self._split(change)[1][self._diagonal])
        mean = self.base.mean + self.guide.times(shift[None])[0]
        return Gaussian(mean, self.base.order, self.base.times(mixing), self.base.scales * np.exp(logs))

    def __call__(self, change: np.ndarray) -> tuple[float, np.ndarray]:
        (_, mixing, logs), gaussian, z, rank = self._split(change), self.gaussian(change), self.z, self.rank
        values, gradients = self.target(gaussian.at(z))
        by_mixing = np.triu(self.base.pull(z[:, :rank].T @ gradients / len(z)))
        by_mixing[self._diagonal] = by_mixing[self._diagonal] * np.exp(mixing[self._diagonal]) + 1
        by_logs = np.mean(gradients[:, gaussian.order[rank:]] * z[:, rank:], axis=0) * gaussian.scales + 1
        slopes = [self.guide.pull(gradients.mean(axis=0)[None])[0], by_mixing.ravel(), by_logs]
        return values.mean() + mixing[self._diagonal].sum() + logs.sum(), np.concatenate(slopes)

    def _split(self, change: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shift, mixing, logs = np.split(change, [self.size, self.size * (1 + self.rank)])
        return shift, mixing.reshape(self.rank, self.size), logs


@dataclass(frozen=True, eq=False)
class Ascent:
    """The best Gaussian, and the ELBO on the fixed draws after each iteration."""

    gaussian: Gaussian
    converged: bool
    history: list[float]


def ascend(target: Target, z: np.ndarray, gaussian: Gaussian, guide: Gaussian | None = None) -> Ascent:
    """Maximise the ELBO, whitening afresh by the current Gaussian after each round of L-BFGS.

    Args:
        guide: The posterior's shape as far as it is known, if the Gaussian is mean-field and cannot learn it.
    """
    for _ in range(20):
        if np.isfinite(target(gaussian.at(z))[0]).all():
            break
        gaussian = Gaussian(gaussian.mean, gaussian.order, gaussian.columns / 2, gaussian.scales / 2)
    history: list[float] = []
    for _ in range(_ROUNDS):
        elbo = Elbo(target, z, gaussian, guide or gaussian)
        gaussian, gain, steps = _round(elbo, history)
        if steps == 0 or (gain < _GAIN and steps < _ITERATIONS_PER_ROUND) or gain < _GAIN / 10:
            elbo = Elbo(target, z, gaussian, guide or gaussian)
            value, slopes = elbo(elbo.origin)
            return Ascent(gaussian, bool(np.isfinite(value) and np.abs(slopes).max() < _STALLED), history)
        if len(history) * len(z) * target.work > _PATIENCE:
            break
    return Ascent(gaussian, False, history)


def _round(elbo: Elbo, history: list[float]) -> tuple[Gaussian, float, int]:
    first = elbo(elbo.origin)
    level = first[0] + elbo.base.log_determinant + elbo.size / 2 * (1 + np.log(2 * np.pi))
    if not history:
        history.append(float(level))
    if not np.isfinite(level) or np.abs(first[1]).max() < _SLOPE:
        return elbo.base, 0, 0

    def gained(change: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = elbo(change) if change.any() else first
        return value - first[0], slopes

    found = optimize.minimize(
        finite_loss(gained),
        elbo.origin,
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _ITERATIONS_PER_ROUND, "gtol": _SLOPE, "ftol": 1e-7},
        callback=lambda intermediate_result: history.append(float(level - intermediate_result.fun)),
    )
    return elbo.gaussian(found.x), -found.fun, found.nit


def linear_response(
    target: Target, z: np.ndarray, gaussian: Gaussian, guide: Gaussian, leading: int
) -> Gaussian | None:
    """`gaussian` with the covariances of its `leading` coordinates taken from how its means respond to a tilt.

    Those covariances are columns of the inverse of the ELBO's Hessian (Giordano, Broderick and Jordan, JMLR 2018).
    None if they are not positive definite.
    """
    elbo = Elbo(target, z, gaussian, guide)
    slopes = elbo(elbo.origin)[1]

    def curvature(change: np.ndarray) -> np.ndarray:
        step = _DIFFERENCE / (np.linalg.norm(change) + 1e-300)
        return (slopes - elbo(step * change)[1]) / step

    operator = sparse.LinearOperator((len(slopes), len(slopes)), curvature, dtype=float)
    tilts = (1.0 * (np.arange(len(slopes)) == i) for i in range(leading))
    responses = np.array([sparse.cg(operator, tilt, rtol=0.03, maxiter=30)[0][: elbo.size] for tilt in tilts])
    try:
        root = np.linalg.cholesky((responses[:, :leading] + responses[:, :leading].T) / 2)
    except np.linalg.LinAlgError:
        return None
    widened = gaussian.with_rank(max(gaussian.rank, leading))
    columns = np.vstack([guide.times(np.linalg.solve(root, responses)), widened.columns[leading:]])
    return Gaussian(gaussian.mean, gaussian.order, columns, widened.scales) if np.isfinite(columns).all() else None
