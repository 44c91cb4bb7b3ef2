"""Draw a model's variables given their parents, with no compilation and without touching the model's generators."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.compile import Mode
from pytensor.graph import Variable
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor.random.basic import CategoricalRV
from pytensor.tensor.random.type import RandomType

from bayescope.inference.checks.draws import Values
from bayescope.inference.checks.row_graphs import Example, at_draws, folded, frontier
from bayescope.inference.density.graphs import substitute
from bayescope.inference.density.model import Density

_NUMPY = Mode("py", RewriteDatabaseQuery(include=["inline_SymbolicRandomVariable"]))


class Conditionals:
    """A model's graph as a function of its free variables' values, with the data and the observations held.

    Attributes:
        inputs: What stands for each free variable, by name.
    """

    def __init__(self, density: Density) -> None:
        self.density, space, shapes = density, density.space, density.layout.shapes
        self.inputs = {rv.name: pt.tensor(rv.name, dtype=rv.dtype, shape=shapes[rv.name]) for rv in density.roles.free}
        self._given = space.data | space.values | {rv: self.inputs[rv.name] for rv in density.roles.free}

    def of(self, var: Variable) -> Variable:
        """A variable's distribution, or a Deterministic's expression, given the values of its parents."""
        (graph,) = substitute([var], {key: value for key, value in self._given.items() if key is not var})
        return substitute([graph], {old: pytensor.shared(np.random.default_rng(0)) for old in _generators(graph)})[0]

    def parents(self, graph: Variable) -> list[str]:
        used = set(graph_inputs([graph]))
        return [name for name, var in self.inputs.items() if var in used]

    def feed(self, values: Values) -> dict[Variable, np.ndarray]:
        return {var: np.asarray(values[name], var.dtype) for name, var in self.inputs.items() if name in values}

    def example(self, values: Values) -> Example:
        return {var: draws[0] for var, draws in self.feed(values).items()}

    def draw(self, rv: Variable, values: Values, count: int, rng: np.random.Generator) -> np.ndarray:
        """A value of a free variable for each of `count` draws of its parents."""
        graph = self.of(rv)
        if not self.parents(graph):
            with suppress(NotImplementedError):
                return simulate(change_dist_size(graph, count, expand=True), {}, 1, rng)[0]
        return simulate(folded(graph, self.example(values)), self.feed(values), count, rng)


def simulate(graph: Variable, draws: Example, count: int, rng: np.random.Generator) -> np.ndarray:
    """A value of a random graph at each draw of its inputs, and NaN where those are out of its sampler's range.

    Its parameters are computed for all draws at once. Not every sampler can be vectorised, so that is called per draw.

    Raises:
        NotImplementedError: If the distribution has no sampler.
    """
    parameters = [var for var in frontier([graph], _generators(graph)) if draws.keys() & set(ancestors([var]))]
    inputs = {var: var.type() for var in parameters}
    options = {"random_seed": int(rng.integers(2**31)), "mode": _NUMPY, "on_unused_input": "ignore"}
    values = at_draws(parameters, draws, count)
    # A sampler with a loop builds an inner function in the default mode, which would compile it.
    with pm.Model(model=None), pytensor.config.change_flags(mode="FAST_COMPILE"):
        sampler = pm.compile(list(inputs.values()), substitute([graph], inputs)[0], **options)
        results, failure = {}, None
        for i in range(count):
            try:
                results[i] = sampler(*(array[i] for array in values))
            except (ValueError, OverflowError, np.linalg.LinAlgError) as error:
                failure = error
    if not results:
        raise NotImplementedError(str(failure))
    missing = np.full(next(iter(results.values())).shape, np.nan)
    return np.stack([results.get(i, missing) for i in range(count)])


def by_inversion(outcome: Variable) -> Variable:
    """The same distribution. For a categorical one, in a form that does not loop over its rows in Python."""
    if not isinstance(outcome.owner.op, CategoricalRV):
        return outcome
    rng, size, p = outcome.owner.inputs
    chance = pt.random.uniform(size=size, rng=rng, return_next_rng=True)[1]
    return (chance[..., None] > p.cumsum(axis=-1)[..., :-1]).sum(axis=-1)


def _generators(graph: Variable) -> list[Variable]:
    return [var for var in graph_inputs([graph]) if isinstance(var.type, RandomType)]
