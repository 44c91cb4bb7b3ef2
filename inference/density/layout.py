"""Which variables of a model are reported, under what labels, and the model as plain data."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.printing import str_for_dist
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayescope.inference import results
from bayescope.inference.density.batches import at
from bayescope.inference.density.space import Space
from bayescope.models.lineage import parents_of
from bayescope.models.notes import notes_of
from bayescope.models.roles import is_missing


class Layout:
    """The variables that a fit stores and reports.

    Attributes:
        expressions: Each stored variable as an expression of the space's inputs: the free ones and the reported ones.
        shapes: The shape of each named variable of the model.
        reported: The labels of each reported variable's values, by its name.
        labels: Those labels in one index, as in a fit's table.
        observations: The values of each observed variable.
    """

    def __init__(self, model: pm.Model, space: Space) -> None:
        roles, wanted = space.roles, notes_of(model).reported
        variables = [*roles.free, *model.deterministics, *roles.observed]
        graphs = dict(zip(variables, space.express(variables), strict=True))
        values = dict(zip(variables, _at_start(space, list(graphs.values())), strict=True))
        self.shapes = {var.name: value.shape for var, value in values.items()}
        self.observations = {rv.name: values[rv] for rv in roles.observed}

        if wanted is None:
            unobserved = [var for var in model.named_vars.values() if var in graphs and var not in roles.observed]
            wanted = tuple(var.name for var in unobserved if self._is_reported(var, model, space))
        self.expressions = {var.name: graphs[var] for var in variables if var in roles.free or var.name in wanted}
        self.dims: dict[str, list[str]] = {}
        self.coords: dict[str, pd.Index] = {}
        for name in [*self.expressions, *self.observations]:
            self._name_axes(name, model)
        self.reported = {name: self.labels_of(name) for name in wanted}
        self.labels = pd.Index([label for labels in self.reported.values() for label in labels], name="parameter")

    def labels_of(self, name: str) -> list[str]:
        """ArviZ's label for each value of a stored variable."""
        cells = product(*(self.coords[dim] for dim in self.dims[name]))
        return [f"{name}[{', '.join(map(str, cell))}]" if cell else name for cell in cells]

    def columns(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Stored variables with a leading axis, as a matrix with a column for each label."""
        return np.concatenate([values[name].reshape(len(values[name]), -1) for name in self.reported], 1, dtype=float)

    def dataset(self, values: Mapping[str, np.ndarray], chains: int | None) -> xr.Dataset:
        """Variables as ArviZ stores them. With `chains`, their leading axis is split into chains and draws."""
        lead = [] if chains is None else ["chain", "draw"]
        shaped = {k: v if chains is None else v.reshape(chains, -1, *self.shapes[k]) for k, v in values.items()}
        coords = {dim: self.coords[dim] for name in values for dim in self.dims[name]}
        coords |= {dim: pd.RangeIndex(n) for dim, n in zip(lead, next(iter(shaped.values())).shape, strict=False)}
        return xr.Dataset({name: ([*lead, *self.dims[name]], value) for name, value in shaped.items()}, coords)

    def _is_reported(self, var: Variable, model: pm.Model, space: Space) -> bool:
        if var in space.roles.free:
            return True
        # A Deterministic with a value per data row is left out, unless the model has an unknown per row anyway.
        rows = {
            self.shapes[rv.name][0] for rv in space.roles.observed if rv.ndim > getattr(rv.owner.op, "ndim_supp", 0)
        }
        sources = [rv for rv in ancestors([var]) if rv in model.free_RVs]
        if any(is_missing(rv, model) for rv in sources):
            return False
        rows -= {length for rv in sources for length in self.shapes[rv.name]}
        return not (rows - {1}) & set(self.shapes[var.name])

    def _name_axes(self, name: str, model: pm.Model) -> None:
        shape = self.shapes[name]
        stated = [*model.named_vars_to_dims.get(name, ()), *[None] * len(shape)]
        self.dims[name] = []
        for axis, (dim, length) in enumerate(zip(stated, shape, strict=False)):
            values = model.coords.get(dim)
            index = (
                pd.RangeIndex(length)
                if values is None or len(values) != length
                else pd.Index(values, tupleize_cols=False)
            )
            if dim is None or "/" in dim or dim in self.dims[name] or len(self.coords.get(dim, index)) != length:
                dim = f"{name}_dim_{axis}"
            self.dims[name].append(dim)
            self.coords[dim] = index


def describe(model: pm.Model, space: Space, layout: Layout) -> results.Description:
    roles, notes = space.roles, notes_of(model)
    named = list(model.named_vars.values())
    kinds = [
        ("missing", [rv for rv in model.free_RVs if is_missing(rv, model)]),
        ("group effect", roles.latent),
        ("parameter", roles.free),
        ("observed", roles.observed),
        ("deterministic", model.deterministics),
        ("potential", model.potentials),
    ]

    def record(var: Variable) -> results.Variable:
        role = next((role for role, members in kinds if var in members), "data")
        parents = tuple(dict.fromkeys(parent.name for parent in parents_of(var, named)))
        if var in model.basic_RVs:
            definition = str_for_dist(var, named_vars=set(named)).partition(" ~ ")[2]
        else:
            definition = f"f({', '.join(parents)})" if parents else ""
        shape = layout.shapes.get(var.name, space.data.get(var, var).type.shape)
        shape = () if None in shape else shape
        return results.Variable(var.name, role, definition, shape, parents, tuple(layout.reported.get(var.name, ())))

    digest = hashlib.sha256()
    for values in sorted(np.asarray(values, dtype=float).tobytes() for values in layout.observations.values()):
        digest.update(values)
    return results.Description(
        title=notes.title,
        call=notes.call,
        variables=tuple(map(record, named)),
        observations=sum(values.size for values in layout.observations.values()),
        fingerprint=digest.hexdigest(),
        priors=dict(notes.priors),
        codings=notes.codings,
        dropped_rows=notes.dropped_rows,
        spec=notes.spec,
    )


def _at_start(space: Space, graphs: list[Variable]) -> list[np.ndarray]:
    knobs = space.knob_values(np.zeros(space.size))
    with np.errstate(all="ignore"):
        return at(graphs, dict(zip(space.inputs, space.split(np.nan_to_num(space.start)), strict=True)) | knobs)
