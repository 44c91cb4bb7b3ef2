"""Draw a model's variables given their parents, through NumPy and without touching the model's generators."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.scalar.loop import ScalarLoop
from pytensor.scan.op import Scan
from pytensor.tensor.random.type import RandomType

from bayescope.inference.checks.draws import Values
from bayescope.inference.checks.row_graphs import folded, frontier
from bayescope.inference.density.batches import Example, at_draws
from bayescope.inference.density.graphs import numpy_function, substitute
from bayescope.inference.density.model import Density
from bayescope.inference.density.numpy_forms import for_numpy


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
        return substitute([var], {key: value for key, value in self._given.items() if key is not var})[0]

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
    (graph,) = for_numpy([graph])
    parameters = [var for var in frontier([graph], _generators(graph)) if draws.keys() & set(ancestors([var]))]
    inputs = {var: var.type() for var in parameters}
    generators = {var: var.type() for var in _generators(graph)}
    values, arguments = at_draws(parameters, draws, count), [*inputs.values(), *generators.values()]
    (graph,) = substitute([graph], inputs | generators)
    if any(isinstance(getattr(node.op, "scalar_op", node.op), Scan | ScalarLoop) for node in toposort([graph])):
        sampler = pytensor.function(arguments, [graph], on_unused_input="ignore")  # a loop would crawl in Python
    else:
        sampler = numpy_function(arguments, [graph])
    results, failure = {}, None
    for i in range(count):
        try:
            (results[i],) = sampler(*(array[i] for array in values), *rng.spawn(len(generators)))
        except (ValueError, OverflowError, np.linalg.LinAlgError) as error:
            failure = error
    if not results:
        raise NotImplementedError(str(failure))
    missing = np.full(next(iter(results.values())).shape, np.nan)
    return np.stack([results.get(i, missing) for i in range(count)])


def _generators(graph: Variable) -> list[Variable]:
    return [var for var in graph_inputs([graph]) if isinstance(var.type, RandomType)]
