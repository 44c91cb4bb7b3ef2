"""The marginal likelihood by bridge sampling (Meng and Wong, 1996), between the posterior and a Gaussian like it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy import linalg, optimize
from scipy.special import expit

from bayescope.inference.checks.draws import Draws, spaced
from bayescope.inference.checks.priors import PriorDraws
from bayescope.inference.checks.records import Evidence
from bayescope.inference.checks.simulation import Conditionals
from bayescope.inference.density.graphs import without_checks
from bayescope.inference.density.model import Density, Target
from bayescope.inference.findings import Finding
from bayescope.inference.results import Comparison
from bayescope.models.errors import InputError

# The samples grow through these sizes until the error is small, as far as this work (see `Kernel.work`) allows.
_SIZES, _FEWEST, _BUDGET = (1_000, 4_000, 16_000), 100, 5e8
_MAX_DENSE = 1_200  # dimensions, past which the Gaussian has no correlations
_PRIOR_DRAWS = 500
_PRECISE, _ROUGH, _UNUSABLE = 0.002, 0.1, 0.5  # errors, in nats

LogDensity = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class _Gaussian:
    """`root` is a lower triangular factor of the covariance, or a vector of sds."""

    mean: np.ndarray
    root: np.ndarray

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        z = rng.standard_normal((count, len(self.mean)))
        return self.mean + (z * self.root if self.root.ndim == 1 else z @ self.root.T)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        offsets, dense = points - self.mean, self.root.ndim == 2
        z = linalg.solve_triangular(self.root, offsets.T, lower=True).T if dense else offsets / self.root
        log_volume = np.log(np.sqrt(2 * np.pi) * (self.root.diagonal() if dense else self.root)).sum()
        return -0.5 * np.einsum("ij,ij->i", z, z) - log_volume


def evidence(result: Comparison, rng: np.random.Generator) -> Evidence:
    draws = Draws(result, "The evidence", ("nuts",))
    density = draws.density
    if objection := PriorDraws(Conditionals(density), _PRIOR_DRAWS, rng).objection():
        raise InputError(f"The model has no evidence: {objection}. Give every parameter a proper, normalised prior.")
    smooth = draws.fit.diagnostics["sampler"] == "nutpie"
    chains, lower, upper = _continuous(density, draws.chains, rng)
    unbounded = _compiled(density) if smooth else _interpreted(density)

    def log_density(points: np.ndarray) -> np.ndarray:
        inside, values = ((points >= lower) & (points <= upper)).all(axis=1), np.full(len(points), -np.inf)
        values[inside] = unbounded(points[inside]) if inside.any() else []
        return np.where(np.isfinite(values), values, -np.inf)

    work = density.kernel.work if smooth else 50 * (density.description.observations + density.size)
    affordable = int(np.clip(_BUDGET / (work + 50 * density.size), _FEWEST, _SIZES[-1]))
    for count in sorted({min(size, affordable) for size in _SIZES}):
        estimate, error = _estimate(log_density, density.target() if smooth else None, chains, count, rng)
        if error < _PRECISE:
            break
    return Evidence(estimate, error, (*draws.findings, *_findings(error)))


def _estimate(
    log_density: LogDensity, target: Target | None, chains: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[float, float]:
    """The first half of each chain shapes the Gaussian, and up to `count` draws of the second half cross the bridge."""
    half, size = chains.shape[1] // 2, chains.shape[2]
    early, late = chains[:, :half].reshape(-1, size), chains[:, half:]
    late = late[:, spaced(late.shape[1], count / len(late))].reshape(-1, size)
    scored = early[spaced(len(early), max(count, min(2 * size, 10 * count)))]
    candidates = _gaussians(early, scored, target(scored)[1] if target else None)
    gaussian = min(candidates, key=lambda one: -one.log_density(late).mean())

    def log_ratios(points: np.ndarray) -> np.ndarray:
        """Averaged with each point's mirror image, which takes out the skew (warp III: Meng and Schilling, 2002)."""
        return (
            np.logaddexp(log_density(points), log_density(2 * gaussian.mean - points))
            - np.log(2)
            - gaussian.log_density(points)
        )

    batches = (gaussian.draw(min(1000, count - first), rng) for first in range(0, count, 1000))
    proposed = np.concatenate([log_ratios(points) for points in batches])
    return _bridge(log_ratios(late).reshape(len(chains), -1), proposed)


def _compiled(density: Density) -> LogDensity:
    target = density.target()
    return lambda points: target.outputs(points)[:, 0]


def _interpreted(density: Density) -> LogDensity:
    space = density.space
    total = sum(term.sum() for term in without_checks([*space.terms.values(), *space.log_jacobians.values()]))
    step = max(1, 1_000_000 // max(1, density.description.observations))
    return lambda points: np.concatenate(
        [density.evaluate([total], points[first : first + step])[0] for first in range(0, len(points), step)]
    )


def _continuous(
    density: Density, chains: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draws from a density that has the evidence as its integral over a box, and that box's corners.

    An angle is kept to one turn. A whole number is spread over the interval that rounds to it.
    """
    space = density.space
    lower, upper = np.full(density.size, -np.inf), np.full(density.size, np.inf)
    whole = space.mask(density.roles.discrete)
    angles = space.mask([rv for rv in density.roles.free if getattr(space.transforms[rv], "name", "") == "circular"])
    if not (whole.any() or angles.any()):
        return chains, lower, upper
    chains = chains.copy()
    lower[whole], upper[whole] = chains[..., whole].min(axis=(0, 1)) - 0.5, chains[..., whole].max(axis=(0, 1)) + 0.5
    chains[..., whole] += rng.uniform(-0.5, 0.5, chains[..., whole].shape)
    lower[angles] = np.angle(np.exp(1j * chains[..., angles]).mean(axis=(0, 1))) - np.pi
    upper[angles] = lower[angles] + 2 * np.pi
    chains[..., angles] = lower[angles] + (chains[..., angles] - lower[angles]) % (2 * np.pi)
    return chains, lower, upper


def _gaussians(points: np.ndarray, scored: np.ndarray, gradients: np.ndarray | None) -> Iterator[_Gaussian]:
    """Gaussians with the draws' moments, and those that match the gradients at the `scored` draws best.

    The latter, of least Fisher divergence, are exact for a Gaussian posterior as soon as there
    are more draws than dimensions, where moments would need many times as many.
    """
    size, mean, sd = points.shape[1], points.mean(axis=0), points.std(axis=0)
    yield _Gaussian(mean, sd)
    dense = size <= _MAX_DENSE
    if dense and len(points) > 2 * size:
        yield _Gaussian(mean, _root((points - mean) / np.sqrt(len(points))))
    if gradients is None or not gradients.std(axis=0).all():
        return
    centre, slope = scored.mean(axis=0), gradients.mean(axis=0)
    variance = scored.std(axis=0) / gradients.std(axis=0)
    yield _Gaussian(mean, np.sqrt(variance))
    if dense and len(scored) > size + 1:
        # The covariance S with S Cov(gradient) S = Cov(draw), from the two samples' triangular factors.
        factor = _root((gradients - slope) * sd).T
        _, values, axes = np.linalg.svd(_root((scored - centre) / sd).T @ factor.T)
        root = sd[:, None] * _root(np.linalg.lstsq(factor, axes.T * np.sqrt(values))[0].T)
        if root.diagonal().all():
            yield _Gaussian(centre + root @ (root.T @ slope), root)


def _root(rows: np.ndarray) -> np.ndarray:
    """The Cholesky factor of `rows.T @ rows`, without squaring its condition number."""
    upper = np.linalg.qr(rows, mode="r")
    return upper.T * np.sign(upper.diagonal())


def _bridge(posterior: np.ndarray, proposed: np.ndarray) -> tuple[float, float]:
    """The log evidence and its standard error (Frühwirth-Schnatter, 2004), from both samples' log density ratios."""

    def effective(values: np.ndarray) -> float:
        return float(np.fmin(array_stats.ess(values, method="mean"), values.size))

    if not np.isfinite(proposed).any():
        return np.nan, np.inf
    odds = np.log(effective(posterior) / len(proposed))

    def shares(estimate: float) -> tuple[np.ndarray, np.ndarray]:
        return expit(estimate - odds - posterior), expit(proposed + odds - estimate)

    def imbalance(estimate: float) -> float:
        across, back = shares(estimate)
        return float(np.exp(odds) * across.mean() - back.mean())

    finite = np.concatenate([posterior.ravel(), proposed[np.isfinite(proposed)]])
    estimate = optimize.brentq(imbalance, finite.min() - 50, finite.max() + 50, xtol=1e-9, maxiter=2000)
    across, back = shares(estimate)
    variance = np.var(across / across.mean()) / effective(across / across.mean())
    return float(estimate), float(np.sqrt(variance + np.var(back / back.mean()) / len(back)))


def _findings(error: float) -> Iterator[Finding]:
    if not error < _UNUSABLE:
        raise InputError(
            "The evidence cannot be estimated: the posterior is so far from a Gaussian, for its number of dimensions, "
            "that the two hardly overlap. Compare models by cross-validation."
        )
    if error > _ROUGH:
        message = (
            f"The log evidence has a Monte Carlo error of {error:.2f} nats, and so large an error is itself rough."
        )
        yield Finding("evidence_imprecise", (), message, "Take more draws, or compare by cross-validation.", "suspect")
