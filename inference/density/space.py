"""The unconstrained space of a model, and the model's graph as a function of a point in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import conditional_logp
from pytensor.compile import SharedVariable
from pytensor.graph import Variable
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.basic import LaplaceRV
from pytensor.tensor.random.type import RandomType

from bayescope.inference.density.batches import batched_function
from bayescope.inference.density.centring import centring
from bayescope.inference.density.cholesky_prior import cholesky_log_density, is_cholesky_prior
from bayescope.inference.density.graphs import numpy_function, substitute
from bayescope.models.lineage import parents_of
from bayescope.models.notes import notes_of
from bayescope.models.roles import Roles, transform_of


@dataclass(frozen=True)
class Block:
    """The coordinates of one free variable.

    Attributes:
        input: The graph's input that holds them.
        knob: A second input, with a number per coordinate that can change without recompiling, or None. For group
            effects that were written centred it is the degree of `centring`, from 0 to 1. Under a Laplace prior, 1 or
            -1 extends that side of the density smoothly past the kink, and 0 leaves it as it is.
    """

    rv: Variable
    input: Variable
    knob: Variable | None
    where: slice


class Space:
    """A model's variables as expressions of its unconstrained coordinates.

    The model's `pm.Data` are read once, here, so that a later `pm.set_data` changes no result.

    Attributes:
        start: PyMC's initial point, with every knob at 0.
        values: The expression of each free or observed variable.
        log_jacobians: For each transformed variable, the log of the volume that its transform adds.
        kinks: Per coordinate, the location of its Laplace prior, and NaN for the others.
    """

    def __init__(self, model: pm.Model, roles: Roles) -> None:
        self.roles = roles
        self.transforms = {rv: transform_of(rv, model) for rv in model.free_RVs}
        observations = [model.rvs_to_values[rv] for rv in roles.observed]
        roots = graph_inputs([*model.named_vars.values(), *observations])
        self.data = {var: _frozen(var) for var in roots if _is_data(var)}
        self.values = dict(zip(roles.observed, substitute(observations, self.data), strict=True))
        self.log_jacobians: dict[Variable, Variable] = {}
        self._own_terms: dict[Variable, Variable] = {}
        self.blocks: list[Block] = []

        starts = self._initial_values(model)
        self.values |= {rv: pt.constant(starts[rv][0]) for rv in roles.omitted}
        self.size = sum(starts[rv][1].size for rv in roles.free)
        self.start = np.concatenate([starts[rv][1].ravel() for rv in roles.free]).astype(float)
        self.kinks = np.full(self.size, np.nan)
        self.centrable = np.zeros(self.size, dtype=bool)
        for rv in roles.free:
            self._add(rv, starts[rv][1].shape, built=notes_of(model).latent is not None)
        self.start[self.centrable] = 0

    @property
    def inputs(self) -> list[Variable]:
        return [block.input for block in self.blocks]

    def mask(self, variables: Sequence[Variable]) -> np.ndarray:
        """Which coordinates belong to these free variables."""
        mask = np.zeros(self.size, dtype=bool)
        for block in self.blocks:
            mask[block.where] = block.rv in variables
        return mask

    @cached_property
    def bounded(self) -> np.ndarray:
        """Which coordinates are on a log or logit scale, where infinity is the edge of a support."""
        linear = (None, "zerosum", "sumto1", "circular")
        mask = self.mask([rv for rv in self.roles.free if getattr(self.transforms[rv], "name", None) not in linear])
        for block in self.blocks:
            name, own = getattr(self.transforms[block.rv], "name", None), mask[block.where]
            if name == "ordered":
                own.reshape(block.input.type.shape)[..., 0] = False
            elif name == "cholesky-cov-packed":  # only the diagonal is on a log scale
                own[:] = np.isin(np.arange(len(own)), np.cumsum(np.arange(1, len(own) + 1)) - 1)
        return mask

    def split(self, points: np.ndarray) -> list[np.ndarray]:
        """Points of shape (..., size) as the values of `inputs`."""
        return [points[..., b.where].reshape((*points.shape[:-1], *b.input.type.shape)) for b in self.blocks]

    def knob_values(self, knobs: np.ndarray) -> dict[Variable, np.ndarray]:
        return {b.knob: value for b, value in zip(self.blocks, self.split(knobs), strict=True) if b.knob is not None}

    def express(self, variables: Sequence[Variable], data: Mapping[Variable, Variable] | None = None) -> list[Variable]:
        """Variables of the model as expressions of `inputs` and the knobs, with other `data` if given."""
        return substitute(variables, self.data | dict(data or {}) | self.values)

    @cached_property
    def terms(self) -> dict[Variable, Variable]:
        """The log density of each free variable, observed variable and Potential, elementwise and with no Jacobian."""
        stand_ins = {rv: rv.type() for rv in self.values}
        logps = conditional_logp(stand_ins, warn_rvs=False)
        rvs = [*self.roles.free, *self.roles.observed]
        values = {stand_ins[rv]: value for rv, value in self.values.items()}
        densities = substitute([logps[stand_ins[rv]] for rv in rvs], self.data | self.values | values)
        potentials = [*self.roles.likelihood, *self.roles.prior]
        return dict(zip([*rvs, *potentials], [*densities, *self.express(potentials)], strict=True)) | self._own_terms

    def points_of(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """The points at which the free variables, each with a leading axis, have these values when fully centred."""
        stand_ins = {rv: rv.type() for rv in self.roles.free}
        graphs = [
            transform.forward(value, *substitute(rv.owner.inputs, self.data | self.values | stand_ins))
            if (transform := self.transforms[rv])
            else value
            for rv, value in stand_ins.items()
        ]
        blocks = batched_function(list(stand_ins.values()), graphs)(*(values[rv.name] for rv in stand_ins))
        return np.concatenate([block.reshape(len(block), -1) for block in blocks], axis=1, dtype=float)

    def _initial_values(self, model: pm.Model) -> dict[Variable, tuple[np.ndarray, np.ndarray]]:
        """Each free variable's initial value, on its own scale and unconstrained."""
        rvs = model.free_RVs
        options = {"rvs_to_transforms": self.transforms, "initval_strategies": model.rvs_to_initial_values}
        graphs = make_initial_point_expression(free_rvs=rvs, return_transformed=True, **options)
        own = make_initial_point_expression(free_rvs=rvs, **options) if self.roles.omitted else graphs
        generators = [var for var in graph_inputs([*own, *graphs]) if isinstance(var.type, RandomType)]
        seeded = {var: pytensor.shared(np.random.default_rng(i)) for i, var in enumerate(generators)}
        with np.errstate(all="ignore"):
            values = numpy_function([], substitute([*own, *graphs], seeded))()
        return dict(zip(rvs, zip(values[: len(rvs)], values[len(rvs) :], strict=True), strict=True))

    def _add(self, rv: Variable, shape: tuple[int, ...], built: bool) -> None:
        first = self.blocks[-1].where.stop if self.blocks else 0
        where = slice(first, first + int(np.prod(shape)))
        x, knob = pt.tensor(rv.name, dtype="float64", shape=shape), None
        arguments = self.express(rv.owner.inputs)
        transform, op = self.transforms[rv], rv.owner.op
        parents = parents_of(rv, self.roles.free)
        value = x
        adjustable = rv in self.roles.latent and parents and not built
        if not rv.dtype.startswith("float"):
            value = pt.round(x).astype(rv.dtype)
        elif adjustable and (centred := centring(rv, transform, self.express, x, degree := x.type())):
            knob, value, self._own_terms[rv] = degree, centred.value, centred.log_density
            self.centrable[where.start + centred.first : where.stop] = True
        elif transform is not None:
            value = transform.backward(x, *arguments)
            self.log_jacobians[rv] = transform.log_jac_det(x, *arguments)
            if is_cholesky_prior(rv):
                self._own_terms[rv] = cholesky_log_density(value, shape[0], *arguments[-2:])
        elif isinstance(op, LaplaceRV) and not set(self.inputs) & set(graph_inputs([arguments[-2]])):
            knob, (location, scale) = x.type(), arguments[-2:]
            distance = pt.switch(pt.eq(knob, 0), pt.abs(x - location), knob * (x - location))
            self._own_terms[rv] = -distance / scale - pt.log(2.0 * scale.astype("float64"))
            self.kinks[where] = np.broadcast_to(numpy_function([], [location])()[0], shape).ravel()
        self.values[rv] = value
        self.blocks.append(Block(rv, x, knob, where))


def _is_data(var: Variable) -> bool:
    return isinstance(var, SharedVariable) and isinstance(var.type, pt.TensorType)


def _frozen(var: SharedVariable) -> Variable:
    return pt.constant(var.get_value(), dtype=var.dtype)
