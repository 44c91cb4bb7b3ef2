"""Draw parameters from a model's prior and data from its likelihood, and put such data into a copy of the model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.type import RandomType

from bayescope.inference.density.graphs import numpy_function, substitute
from bayescope.inference.density.model import Density
from bayescope.models.errors import InputError
from bayescope.models.notes import notes_of

_MAX_REJECTIONS = 20_000  # enough to draw six values in order by chance, which one draw in 720 is


class Simulation(NamedTuple):
    """The true value of each reported parameter, and the values of each observed variable by its name."""

    truth: np.ndarray
    observed: dict[str, np.ndarray]


class Simulations(Mapping[int, Simulation]):
    """Simulations by number, each drawn when it is asked for and the same every time."""

    def __init__(self, model: pm.Model, count: int, seed: int) -> None:
        _refuse_what_cannot_be_drawn(model)
        density = Density(model)
        self.count, self.seed, self.labels = count, seed, density.layout.labels
        self.names = [rv.name for rv in model.observed_RVs]
        truth = pt.concatenate([model[name].astype("float64").ravel() for name in density.layout.reported])
        graphs = [_is_allowed(density.space.transforms), truth, *model.observed_RVs]
        self.generators = {var: var.type() for var in graph_inputs(graphs) if isinstance(var.type, RandomType)}
        allowed, *outputs = substitute(graphs, self.generators | density.space.data)
        self.allowed = numpy_function(list(self.generators.values()), [allowed])
        self.draw = numpy_function(list(self.generators.values()), outputs)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.count))

    def __getitem__(self, number: int) -> Simulation:
        source = np.random.default_rng([self.seed, number])
        with np.errstate(all="ignore"):
            for _ in range(_MAX_REJECTIONS):
                generators = source.spawn(len(self.generators))
                if self.allowed(*generators)[0]:
                    truth, *observed = self.draw(*generators)
                    return Simulation(truth, dict(zip(self.names, observed, strict=True)))
        raise InputError(
            f"None of {_MAX_REJECTIONS:,} draws from the prior met its transforms' constraints, such as an order. "
            "State the prior on the increments instead."
        )


def with_observed(model: pm.Model, observed: Mapping[str, np.ndarray]) -> pm.Model:
    """The same model with other observed values. `pm.observe` would refuse one that has initial values."""
    notes = notes_of(model)
    if notes.latent and notes.rebuild:  # its group effects are whitened for the outcomes that it was built on
        (y,) = observed.values()
        return notes.rebuild(notes.table, y=y)
    values = {model[name]: pt.constant(value, name, dtype=model[name].dtype) for name, value in observed.items()}
    other = object.__new__(type(model))
    other.__dict__.update(model.__dict__, rvs_to_values={**model.rvs_to_values, **values})
    return other


def _is_allowed(transforms: Mapping[Variable, Transform | None]) -> Variable:
    """Whether a draw is in the range of every transform. PyMC's draws ignore a transform that orders or bounds them."""
    inside = [
        pt.all(~pt.isnan(transform.forward(rv, *rv.owner.inputs))) for rv, transform in transforms.items() if transform
    ]
    return pt.all([np.array(True), *inside])


def _refuse_what_cannot_be_drawn(model: pm.Model) -> None:
    if not isinstance(model, pm.Model):
        raise InputError(f"Expected a pm.Model, but got a {type(model).__name__}.")
    for potential in model.potentials:
        raise InputError(
            f"The Potential {potential.name!r} cannot be simulated. To calibrate, write it as a distribution."
        )
    if not model.observed_RVs:
        raise InputError("The model has no observed variable, so there are no data to simulate.")
    for rv in model.free_RVs:
        if isinstance(rv.owner.op, pm.Flat.rv_type | pm.HalfFlat.rv_type):
            raise InputError(f"{rv.name!r} has a flat prior, from which nothing can be drawn. Give it a proper prior.")
