"""A first Gaussian for the posterior, from its mode. ADVI starts there, and NUTS is whitened by it where it fits."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayescope.inference.density.model import POSTERIOR, Density
from bayescope.inference.findings import Finding, NoAnswer, listed
from bayescope.inference.modes.certificate import Certificate
from bayescope.inference.modes.climb import Peak, climb
from bayescope.inference.modes.corners import kinks_of
from bayescope.inference.modes.frame import measure
from bayescope.inference.modes.marginal import Conditional, Marginal
from bayescope.inference.modes.objective import Objective
from bayescope.inference.modes.optimum import Optimum
from bayescope.inference.modes.search import Search, search
from bayescope.inference.posterior.gaussian import Gaussian, matched_normals
from bayescope.inference.problem import Problem

# Up to this many numbers in L, multiplying by it costs less than the density and the steps that it saves.
DENSE_NUMBERS = 200_000
# A second mode matters if leaving it out would change a variance by this share.
_MATTERS = 0.05


@dataclass(frozen=True, eq=False)
class Laplace:
    """The Gaussian at the posterior's mode, with the group effects integrated out to find it.

    Attributes:
        density: With each group effect centred as far as its data call for. The Gaussians live in its space.
        parameters: How many coordinates are not group effects.
        at_mode: False if no proper mode was found, and `gaussian` is only a rough scale at the initial point.
        misfit: The mean log density that draws from it lose beyond what they would in a Gaussian posterior.
        rivals: The Gaussians at other modes that hold enough of the posterior to matter.
    """

    density: Density
    gaussian: Gaussian
    parameters: int
    at_mode: bool
    misfit: float = np.inf
    rivals: tuple[Gaussian, ...] = ()

    @property
    def fits(self) -> bool:
        return abs(self.misfit) < max(0.3, 0.02 * self.density.size)


def laplace(problem: Problem) -> Laplace:
    problem.need_gradient()
    density, rng = problem.density, problem.rng("laplace")
    latent = density.space.mask(density.roles.latent)
    order, parameters = np.argsort(latent, kind="stable"), int(np.sum(~latent))
    objective = None
    # A model that is known to have no mode has a joint one all the same, unless it can fit its data exactly.
    if not (density.notes.no_map and density.size > density.description.observations):
        with suppress(NoAnswer):
            objective = problem.objective(POSTERIOR)
    if objective is None:
        return Laplace(density, _rough(problem, order), parameters, at_mode=False)
    found = search(objective, rng, with_find_map=False)
    _refuse_improper(objective, found.best)
    if found.best.kind != "regular":
        return Laplace(density, _rough(problem, order), parameters, at_mode=False)

    if isinstance(objective, Marginal) and density.space.centrable.any():
        objective = _recentred(objective, found.best)
    gaussian = _gaussian(objective, found.best, order)
    z = matched_normals(rng, 16, density.size, 0)
    density = objective.density.rounded(0)
    values = density.target()(np.vstack([gaussian.mean, gaussian.at(z)]))[0]
    misfit = np.mean(values[0] - values[1:]) - density.size / 2
    rivals = tuple(_gaussian(objective, rival, order) for rival in _weighty(found))
    return Laplace(density, gaussian, parameters, True, misfit, rivals)


def _gaussian(objective: Objective, certificate: Certificate, order: np.ndarray) -> Gaussian:
    point = certificate.peak.full[objective.free]
    basis = _basis(objective, certificate, point).T
    walled = ~np.isin(objective.free, certificate.peak.objective.free) & np.isnan(kinks_of(objective))
    if walled.any():
        point[walled] -= 1 / objective.at(point)[1][walled]  # the mean of an exponential that falls from the wall
    if not isinstance(objective, Marginal):
        return Gaussian(point, order, basis, np.empty(0))
    mode = objective.conditional(point)
    assert mode is not None
    pattern, size = mode.factor.pattern, len(mode.full)
    dense = np.arange(pattern.size) if size**2 <= DENSE_NUMBERS else pattern.border
    dense = dense if len(dense) * size <= DENSE_NUMBERS else dense[:0]
    rest = np.setdiff1d(np.arange(pattern.size), dense)
    columns = np.zeros((len(dense), size))
    columns[:, objective.latent] = mode.root(1.0 * (dense[:, None] == np.arange(pattern.size)))
    order = np.concatenate([objective.free, objective.latent[dense], objective.latent[rest]])
    scales = _conditional_sds(mode, with_border=len(dense) == 0)[rest]
    return Gaussian(mode.full, order, np.vstack([objective.response(mode, basis), columns]), scales)


def _basis(objective: Objective, certificate: Certificate, point: np.ndarray) -> np.ndarray:
    """A root of the covariance at the mode. A Laplace prior has no curvature, so a Normal stands in for it."""
    kinked = np.isfinite(kinks_of(objective))
    if not kinked.any() and certificate.peak.objective.size == objective.size:
        return certificate.peak.frame.basis
    rising = objective.smoothed(1.0 * kinked)
    gradient = rising.at(point)[1]
    # Against a wall the density falls off exponentially, as it does beside a kink.
    slopes = np.where(kinked, (objective.smoothed(-1.0 * kinked).at(point)[1] - gradient) / 2, gradient)
    frame = measure(rising, point, gradient)
    triangle = np.linalg.qr(np.vstack([frame.inverse, np.diag(slopes / np.sqrt(2))]) * frame.units, mode="r")
    return frame.units[:, None] * np.linalg.inv(triangle)


def _conditional_sds(mode: Conditional, with_border: bool) -> np.ndarray:
    pattern = mode.factor.pattern
    return np.linalg.norm(mode.root(pattern.colours[: None if with_border else pattern.slots.shape[1]]), axis=0)


def _recentred(objective: Marginal, certificate: Certificate) -> Marginal:
    """Centre each group effect in so far as its data, and not its prior, decide it."""
    density, point = objective.density, certificate.peak.full[objective.free]
    mode = objective.conditional(point)
    assert mode is not None
    knobs = np.zeros(density.size)
    # The share of the prior's variance that is left, doubled because a funnel does more harm than a curved ridge.
    knobs[objective.latent] = np.clip(1 - 2 * _conditional_sds(mode, with_border=True) ** 2, 0, 1)
    centred = density.with_knobs(knobs * density.space.centrable)
    other = Marginal(centred, POSTERIOR, objective.base, np.zeros(density.size, dtype=bool), objective.pattern)
    return other if abs(other.at(point)[0] - objective.at(point)[0]) < 1e-3 else objective


def _weighty(found: Search) -> list[Certificate]:
    best = found.best
    return [
        other
        for other in found.others
        if _log_mass(other.peak) - _log_mass(best.peak) + np.log1p(best.peak.distance(other.peak.full) ** 2)
        > np.log(_MATTERS)
    ]


def _rough(problem: Problem, order: np.ndarray) -> Gaussian:
    """A narrow mean-field Gaussian at the initial point, scaled by the curvature along a few random moves."""
    start, bounded = problem.start, problem.density.space.bounded
    steps = 1e-4 * np.where(bounded | (start == 0), 1, np.abs(start))
    signs = problem.rng("rough").choice([-1.0, 1.0], (16, len(start)))
    gradients = problem.density.target()(np.vstack([start, start + signs * steps]))[1]
    curvatures = np.abs(np.mean((gradients[1:] - gradients[0]) * signs, axis=0)) / steps
    scales = np.where(curvatures > 0, curvatures, (1e4 * steps) ** -2) ** -0.5
    return Gaussian(start, order, np.empty((0, len(start))), np.where(bounded, np.minimum(scales, 0.5), scales)[order])


def _refuse_improper(objective: Objective, best: Certificate) -> None:
    """In unconstrained space, a density whose mass does not die away in some direction has no finite integral."""
    peak, involved = best.peak, best.involved
    if best.kind == "ridge":
        far = 1e4 * (peak.frame.units[:, None] * peak.frame.axes[:, ~best.sound]).T
        improper = peak.objective(peak.point + np.concatenate([far, -far]))[0].max() > peak.value - 1
    elif best.kind in ("infinite", "boundary", "unbounded"):
        # A level or rising density may still be proper, if it narrows like the neck of a funnel.
        way = peak.point - peak.objective.start if best.outward is None else best.outward
        points = peak.point + np.outer([0, 1] if best.kind == "infinite" else [-0.5, -0.25], way * involved)
        nearer, further = (climb(peak.objective.holding(involved, point), point[~involved]) for point in points)
        improper = _log_mass(further) > _log_mass(nearer) - 0.1
    else:
        return
    if improper:
        optimum = Optimum(objective, best)
        names = optimum.names(optimum.involved)
        message = f"The posterior is improper: neither the data nor the prior keep {listed(names)} from the extremes."
        raise NoAnswer(
            Finding("improper", names, message, "Give these a proper prior that rules those out.", "undefined")
        )


def _log_mass(peak: Peak) -> float:
    return peak.value + np.log(peak.frame.units).sum() + np.log(peak.frame.lengths).sum()
