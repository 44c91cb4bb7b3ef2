"""Local optimisers: a trust region that needs no scaling, and quasi-Newton methods for coordinates already scaled."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayescope.inference.modes.frame import Frame, bounded_limit, measure, rounding
from bayescope.inference.modes.objective import Objective

Function = Callable[[np.ndarray], tuple[float, np.ndarray]]

# A change in log density below this counts as none.
FLAT = 1e-4
# On a log or logit scale: the longest step, so as not to leap onto a plateau, and where the search gives up.
_BOUNDED_STEP = 3
RUNAWAY = 100
_SCALE_LADDER = np.array([0.5, 1, 2, 3, 4, 6, 8, 11, 14, 18, 23, 30, 40])
# The work (see `Kernel.work`) after which a climb stops if it has had 60 iterations: about half a minute.
_PATIENCE = 5e10


@dataclass(frozen=True, eq=False)
class Peak:
    """Where a climb ended. Its objective holds any coordinate that lies on a kink or against a wall.

    Attributes:
        noise: The smallest gain in value that the climb could tell from rounding error.
    """

    objective: Objective
    point: np.ndarray
    value: float
    gradient: np.ndarray
    frame: Frame
    noise: float

    @property
    def flat(self) -> float:
        """A change in value below this counts as none."""
        return max(FLAT, 10 * self.noise, self.blur)

    @cached_property
    def blur(self) -> float:
        """The error in value that the spacing of floating-point numbers causes. It matters in a nearly exact fit."""
        return min(30 * rounding(self.point, self.frame.finest), 0.5)

    @cached_property
    def full(self) -> np.ndarray:
        return self.objective.embed(self.point)

    def distance(self, full: np.ndarray) -> float:
        """How many standard errors away a point of the density is."""
        return float(np.linalg.norm(self.frame.inverse @ (full[self.objective.free] - self.point)))


def climb(objective: Objective, point: np.ndarray, frame: Frame | None = None) -> Peak:
    """Newton's method in a trust region, scaled by the largest curvature seen (Moré, 1978).

    The curvature is taken in absolute value, so that every step goes uphill.
    """
    value, gradient = objective.at(point)
    frame = measure(objective, point, gradient, frame)
    radius = max(1, np.linalg.norm(point / frame.units), np.linalg.norm(gradient * frame.units))
    bounded, size = objective.bounded, objective.size
    iterations = int(np.clip(_PATIENCE / (1 + 2 * size * objective.work + 10 * size**3), 60, 1000))
    for _ in range(iterations):
        resolution = _resolution(objective, point, value, gradient, frame)
        slopes = (gradient * frame.units) @ frame.axes
        # Along a ridge the slope is rounding error, and following it would only lead away for ever.
        error = 30 * rounding(point, frame.finest) / max(1, frame.lengths.min(initial=1e10))
        error += 1e-14 * np.abs(slopes).max(initial=0)
        longest = bounded_limit(objective, frame.units[:, None] * frame.axes, _BOUNDED_STEP)
        slopes[((frame.lengths > 1e4) & (np.abs(slopes) < error)) | (np.abs(slopes) * longest < 10 * resolution)] = 0
        while True:
            move = np.clip(_within(slopes, frame.lengths, radius), -longest, longest)
            step = frame.units * (frame.axes @ move)
            shrink = max(1, np.abs(step[bounded]).max(initial=0) / _BOUNDED_STEP)
            move, step = move / shrink, step / shrink
            promised = slopes @ move - np.sum((move / frame.lengths) ** 2) / 2
            if not resolution < promised < np.inf:
                break
            reached, new_gradient = objective.at(point + step)
            ratio = (reached - value) / promised
            if not ratio >= 0.25:
                radius = np.linalg.norm(move) / 4
            elif ratio > 0.75:
                radius = max(radius, 3 * np.linalg.norm(move))
            if ratio > 1e-3:
                break
        if not resolution < promised < np.inf:
            # A saddle has no gradient to follow, but it has a way up.
            if frame.uphill is None:
                break
            # Rounding error can curve a ridge upwards, and far along it can pass for higher ground.
            way = frame.uphill * min(1, 100 / np.linalg.norm(frame.uphill / frame.units))
            way = way * min(1, bounded_limit(objective, way[:, None], _BOUNDED_STEP)[0])
            steps = np.outer([1, -1, 0.1, -0.1, 1e-3, -1e-3], way)
            if (values := objective(point + steps)[0]).max() < value + 1e4 * resolution:
                break
            step = steps[values.argmax()]
            reached, new_gradient = objective.at(point + step)
            radius = max(radius, np.linalg.norm(step / frame.units))
        elif ratio > 1.2 and promised > 1e4:
            step, reached, new_gradient = _extended(objective, point, step, step, reached, new_gradient, 1)
        elif ratio > 1.1 and promised < 0.01 and (onward := step * (bounded & (np.abs(step) > 0.3))).any():
            step, reached, new_gradient = _extended(objective, point, step, onward, reached, new_gradient, 0)
        point, value, gradient = point + step, reached, new_gradient
        frame = measure(objective, point, gradient, frame)
        exact_fit = rounding(point, frame.units) > 0.1 and np.any(bounded & (point < objective.start - 10))
        if exact_fit or np.abs(point[bounded]).max(initial=0) > RUNAWAY:
            break
    return Peak(objective, point, value, gradient, frame, resolution)


def _resolution(objective: Objective, point: np.ndarray, value: float, gradient: np.ndarray, frame: Frame) -> float:
    """The smallest gain that can be told from rounding error."""
    resolution, bounded = objective.noise + 1e-15 * abs(value), objective.bounded
    if not np.any(bounded & (np.abs(point - objective.start) > 8) & (np.abs(gradient) < 0.01)):
        return resolution
    # Far out in a shape parameter, log-gamma terms cancel, and their rounding errors would pass for gains.
    jittered = objective(point + 1e-7 * np.outer(np.arange(6), bounded * frame.units))[0]
    return max(resolution, min(10 * np.nan_to_num(np.abs(np.diff(jittered, 2)).max()), 1e-2))


def _extended(
    objective: Objective,
    point: np.ndarray,
    step: np.ndarray,
    onward: np.ndarray,
    value: float,
    gradient: np.ndarray,
    gain: float,
) -> tuple[np.ndarray, float, np.ndarray]:
    """`step` with its part `onward` doubled for as long as that gains more than `gain`, and the objective there.

    On the side of an exponential, Newton's steps are all of one length, however far there is to go.
    """
    while np.abs(step[objective.bounded]).max(initial=0) < _BOUNDED_STEP:
        further, further_gradient = objective.at(point + step + onward)
        if not further > value + gain or (gain == 0 and (further_gradient * onward < 0).any()):
            break
        step, onward, value, gradient = step + onward, 2 * onward, further, further_gradient
    return step, value, gradient


def _within(slopes: np.ndarray, lengths: np.ndarray, radius: float) -> np.ndarray:
    """The step no longer than about `radius` that maximises a quadratic with these slopes and standard errors."""
    curvatures = lengths**-2.0
    for _ in range(50):
        move = slopes / curvatures
        length = np.linalg.norm(move)
        if not length > 1.1 * radius:
            break
        curvatures = curvatures + (length / radius - 1) / np.sum((move / length) ** 2 / curvatures)
    return move


def settle_scales(objective: Objective, point: np.ndarray) -> np.ndarray:
    """Move each scale parameter alone to about its best value, so that a noise scale starts at the residuals' size."""
    point, (value, gradient) = point.copy(), objective.at(point)
    pulls = np.abs(gradient) * objective.bounded
    for j in np.argsort(-pulls)[:5]:
        if objective.bounded[j] and abs(gradient[j]) > 2:
            best = point.copy()
            for shift in np.sign(gradient[j]) * _SCALE_LADDER:
                trial = point.copy()
                trial[j] += shift
                reached, slope = objective.at(trial)
                if reached < value + 0.5:
                    break
                best, value, gradient = trial, reached, slope
            point = best
    return point


def quasi_newton(
    function: Function,
    point: np.ndarray,
    inverse: np.ndarray,
    tolerance: float,
    iterations: int,
    until: Callable[[np.ndarray], bool] = lambda _: False,
    shorten: Callable[[np.ndarray], np.ndarray] = lambda step: step,
) -> tuple[np.ndarray, float, bool]:
    """Maximise by BFGS with backtracking, which unlike SciPy's line search copes with -inf.

    `inverse` is the first guess at the inverse curvature, and is updated in place. Returns the point, its value, and
    whether the gain still promised fell below `tolerance` or `until` held.
    """
    value, gradient = function(point)
    if not np.isfinite(value):
        return point, value, False
    for _ in range(iterations):
        step = inverse @ gradient
        slope = gradient @ step
        if slope < 2 * tolerance or until(point):
            return point, value, True
        step = shorten(step)
        slope = gradient @ step
        fraction = min(1, (10 + np.linalg.norm(point)) / np.linalg.norm(step))
        for _ in range(30):
            reached, new_gradient = function(point + fraction * step)
            if reached > value + 1e-4 * fraction * slope:
                break
            fraction *= np.clip(fraction * slope / (2 * (value + fraction * slope - reached)), 0.1, 0.5)
        else:
            return point, value, slope < 1e3 * tolerance
        step, change = fraction * step, gradient - new_gradient
        point, value, gradient = point + step, reached, new_gradient
        if (curvature := step @ change) > 0:
            image = inverse @ change
            half = np.outer(step, (1 + change @ image / curvature) / 2 * step - image) / curvature
            inverse += half + half.T
    return point, value, False


def finite_loss(function: Function) -> Function:
    """Minus `function`, for SciPy's L-BFGS-B. That gives up at an infinite loss, but backs off from a high one."""
    first: list[float] = []

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = function(point)
        if not first:
            first.append(-value)
        ceiling = first[0] + 10 * (1 + abs(first[0]))
        return (-value, -gradient) if -value < ceiling else (ceiling, np.zeros_like(point))

    return loss
