"""The one density of a model, which every estimator and check uses."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Variable
from pytensor.graph.traversal import graph_inputs

from bayescope.inference.density.batches import batched_function
from bayescope.inference.density.cheap_rows import summed_log_likelihood
from bayescope.inference.density.graphs import graph_hash, substitute
from bayescope.inference.density.kernel import Kernel
from bayescope.inference.density.layout import Layout, describe
from bayescope.inference.density.native import HEAD, TERMS, each_point
from bayescope.inference.density.rounded_rows import is_kinked, rounded_log_likelihood
from bayescope.inference.density.space import Space
from bayescope.models.notes import notes_of
from bayescope.models.roles import assign_roles

# Machine code does not hear Ctrl-C, so it is given about this much work (see `Kernel.work`) at a time: some 20 ms.
_WORK_PER_CALL = 10_000_000


class Weights(NamedTuple):
    """The weight of each term of the log density. `groups` is the group effects' own density, Jacobian included."""

    likelihood: float = 1.0
    groups: float = 1.0
    prior: float = 1.0
    jacobian: float = 1.0


POSTERIOR = Weights()
MAP = Weights(jacobian=0.0)
MLE = Weights(prior=0.0, jacobian=0.0)


class Density:
    """A model's log density over its unconstrained space. Points have shape (n, size).

    Attributes:
        model: The user's model, which is only ever read.
        knobs: The setting of each coordinate's knob (see `Block`).
        kinked: Whether the likelihood has a kink at each observation.
        rounding: The width to which those kinks are rounded, in units of the likelihood's scale.
        cores: How many threads may evaluate it at once.
    """

    def __init__(
        self,
        model: pm.Model,
        potentials: Mapping[str, str] | None = None,
        latent: Sequence[str] | None = None,
        cores: int = 1,
    ) -> None:
        self.model, self.cores = model, cores
        self.roles = assign_roles(model, potentials, latent)
        self.notes = notes_of(model)
        self.space = Space(model, self.roles)
        self.size, self.start = self.space.size, self.space.start
        self.knobs = np.zeros(self.size)
        self.kinked, self.rounding = any(map(is_kinked, self.roles.observed)), 0.0
        self.layout = Layout(model, self.space)
        self.description = describe(model, self.space, self.layout)
        self._weights = pt.vector(shape=(len(TERMS),), dtype="float64")
        self._width = pt.scalar(dtype="float64")
        self._functions: dict[tuple[Variable, ...], Callable[..., list[np.ndarray]]] = {}

    def with_knobs(self, knobs: np.ndarray) -> Density:
        other = copy.copy(self)
        other.knobs = knobs
        return other

    def rounded(self, width: float | None = None) -> Density:
        """With its kinks rounded: by default, widely enough for the curvature to average over many observations."""
        if not self.kinked:
            return self
        other = copy.copy(self)
        other.rounding = min(0.5, 2 * (self.size / self.description.observations) ** 0.5) if width is None else width
        return other

    @cached_property
    def kernel(self) -> Kernel:
        space, roles = self.space, self.roles

        def total(graphs: Mapping[Variable, Variable], variables: Sequence[Variable]) -> Variable:
            return sum((graphs[var].sum() for var in variables if var in graphs), pt.constant(0.0, dtype="float64"))

        parameters = [rv for rv in roles.free if rv not in roles.latent]
        observed = {
            rv: rounded_log_likelihood(rv, space, self._width) if is_kinked(rv) else summed_log_likelihood(rv, space)
            for rv in roles.observed
        }
        terms = [
            total(space.terms | observed, [*roles.observed, *roles.likelihood]),
            total(space.terms, roles.latent) + total(space.log_jacobians, roles.latent),
            total(space.terms, [*parameters, *roles.prior]),
            total(space.log_jacobians, parameters),
        ]
        return Kernel(space.inputs, list(self._settings(POSTERIOR)), terms, _with_gradient)

    @cached_property
    def differentiable(self) -> bool:
        try:
            return bool(self.kernel)
        except (NotImplementedError, NullTypeGradError):
            return False

    def target(self, weights: Weights = POSTERIOR) -> Target:
        return Target(self.kernel, self._settings(weights), HEAD + self.size, self.cores)

    def _settings(self, weights: Weights) -> dict[Variable, np.ndarray]:
        width = {self._width: np.array(self.rounding)} if self.kinked else {}
        return {self._weights: np.array(weights), **self.space.knob_values(self.knobs), **width}

    def evaluate(self, expressions: Sequence[Variable], points: np.ndarray) -> list[np.ndarray]:
        """Expressions of `space.inputs`, such as `space.terms`, at each point. Nothing is compiled."""
        key, knobs = tuple(expressions), self.space.knob_values(self.knobs)
        if key not in self._functions:
            self._functions[key] = batched_function([*self.space.inputs, *knobs], expressions)
        repeated = [np.broadcast_to(value, (len(points), *value.shape)) for value in knobs.values()]
        return self._functions[key](*self.space.split(points), *repeated)

    def compute(
        self, variables: Sequence[Variable], points: np.ndarray, data: Mapping[str, np.ndarray] | None = None
    ) -> list[np.ndarray]:
        """Variables of the model, such as an observed variable's mean, at each point, with other `pm.Data` if given.

        Observed variables among their parents stand for their observed values.
        """
        replaced = {
            self.model[name]: pt.constant(value, dtype=self.model[name].dtype) for name, value in (data or {}).items()
        }
        knobs = {knob: pt.constant(value) for knob, value in self.space.knob_values(self.knobs).items()}
        graphs = substitute(self.space.express(variables, replaced), knobs)
        return batched_function(self.space.inputs, graphs)(*self.space.split(points))

    def values(self, points: np.ndarray, names: Sequence[str] | None = None) -> dict[str, np.ndarray]:
        """The value at each point of these variables: by default, the free ones and the reported Deterministics."""
        names = list(self.layout.expressions) if names is None else names
        return dict(zip(names, self.evaluate([self.layout.expressions[name] for name in names], points), strict=True))

    def parameters(self, points: np.ndarray) -> np.ndarray:
        """The reported parameters at each point, with a column for each of `layout.labels`."""
        return self.layout.columns(self.values(points))

    def reach(self, coordinates: np.ndarray, point: np.ndarray) -> np.ndarray:
        """Which reported parameters change, near `point`, when these coordinates do."""
        noise = np.random.default_rng(0).uniform(0.01, 0.02, (2, self.size)) * np.maximum(np.abs(point), 1e-3)
        noise = np.where(self.space.bounded, 0.5 * noise / np.maximum(np.abs(point), 1e-3), noise)
        # Off the boundary, where a scale of 0 would hide what it multiplies.
        before = np.where(self.space.bounded & (np.abs(point - self.start) > 10), self.start, point) + noise[0]
        after = before.copy()
        after[coordinates] += noise[1, coordinates]
        values = self.parameters(np.stack([before, after]))
        return ~np.isclose(values[0], values[1], rtol=1e-13, atol=0, equal_nan=True)


class Target:
    """A compiled graph with its settings fixed: for the density, its weights and knobs."""

    def __init__(self, kernel: Kernel, settings: Mapping[Variable, np.ndarray], width: int, cores: int = 1) -> None:
        self.entry, self.width, self.cores, self.work = kernel.address, width, cores, kernel.work
        self.table, self._alive = kernel.table(settings)
        self._table_address = self.table.ctypes.data

    def outputs(self, points: np.ndarray) -> np.ndarray:
        """The kernel's outputs, a row per point, and NaN where it raised."""
        points = np.ascontiguousarray(points, dtype=np.float64)
        count, size = points.shape
        outs = np.empty((count, self.width))
        source, sink, each = points.ctypes.data, outs.ctypes.data, each_point()
        step = max(1, _WORK_PER_CALL // self.work)

        def run(first: int) -> None:
            rows = min(step, count - first)
            each(
                self.entry,
                self._table_address,
                rows,
                source + 8 * first * size,
                size,
                sink + 8 * first * self.width,
                self.width,
            )

        if self.cores > 1 and count > 1 and count * self.work > _WORK_PER_CALL // 4:
            step = min(step, -(-count // self.cores))
            with ThreadPoolExecutor(self.cores) as pool:
                list(pool.map(run, range(0, count, step)))
        else:
            for first in range(0, count, step):
                run(first)
        return outs

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density and its gradient. Wherever either is not finite, they are -inf and 0."""
        outs = self.outputs(points)
        values, gradients = outs[:, 0], outs[:, HEAD:]
        invalid = ~np.isfinite(values + gradients.sum(axis=1))
        if invalid.any():
            values[invalid], gradients[invalid] = -np.inf, 0
        return values, gradients

    def terms(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The log density's terms, unweighted and named as in `Weights`."""
        return dict(zip(TERMS, self.outputs(points)[:, 1:HEAD].T, strict=True))


def model_fingerprint(model: pm.Model) -> str:
    """A hash of all that decides a model's results: its graph, data, names, coordinates, initial values and notes."""
    variables = [*model.named_vars.values(), *(model.rvs_to_values[rv] for rv in model.observed_RVs)]
    data = {
        var: pt.constant(var.get_value())
        for var in graph_inputs(variables)
        if isinstance(var, pt.sharedvar.TensorSharedVariable)
    }
    notes = notes_of(model)
    words = [
        graph_hash([], substitute(variables, data)),
        [list(model.named_vars), dict(model.named_vars_to_dims), dict(model.coords)],
        [np.asarray(value).tolist() for value in model.rvs_to_initial_values.values()],
        [getattr(transform, "name", None) for transform in model.rvs_to_transforms.values()],
        [notes.title, notes.reported, notes.latent, notes.dropped_rows, notes.spec],
    ]
    return hashlib.sha256(repr(words).encode()).hexdigest()


def _with_gradient(blocks: list[Variable], settings: list[Variable], terms: list[Variable]) -> list[Variable]:
    # A term of -inf with a weight of 0 gives NaN, which is how the flat-prior variant keeps each prior's support.
    value = pt.add(*(settings[0][i] * term for i, term in enumerate(terms)))
    return [value, *terms, *pt.grad(value, blocks, disconnected_inputs="ignore", return_disconnected="zero")]
