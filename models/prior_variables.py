"""Priors as the free variables of the PyMC model that is being built."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayescope.models.family import Family
from bayescope.models.priors import Prior


def free_variable(
    name: str, prior: Prior, dims: tuple[str, ...] = (), start: Any = None, **options: Any
) -> TensorVariable:
    """One variable. `start` is its initial value, unless the prior rules that out."""
    lower, upper = prior.bounds
    usable = start is not None and np.all((lower < start) & (start < upper))
    arguments = {key: np.asarray(value, dtype=float) for key, value in prior.arguments.items()}
    shape = shape_of(dims)
    initval = np.broadcast_to(start, shape).astype(float) if usable else None
    return getattr(pm, prior.name)(name, **arguments, dims=dims or None, shape=shape, initval=initval, **options)


def free_extras(family: Family, priors: Mapping[str, Prior], y: np.ndarray) -> dict[str, TensorVariable]:
    """A family's further parameters. A stated prior may be far from the data, so its start is the default's."""
    defaults = {name: default(y) for name, default in family.extras.items()}
    return {
        name: free_variable(name, priors[name], start=None if priors[name] == default else default.typical)
        for name, default in defaults.items()
    }


def shape_of(dims: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(len(pm.modelcontext(None).coords[dim]) for dim in dims)


def free_vector(
    name: str,
    priors: Mapping[str, Prior],
    dims: tuple[str, ...],
    start: np.ndarray | None = None,
    horseshoe: Callable[..., TensorVariable] | None = None,
) -> TensorVariable:
    """A variable with a prior for each entry along `dims[0]`, whose coordinates are the keys of `priors`.

    Entries with the same kind of prior share a free variable, so the graph does not grow with their number.
    `horseshoe` builds those that have that prior.
    """
    model, labels = pm.modelcontext(None), np.array(list(priors), dtype=object)
    model.add_coord(dims[0], labels.tolist())
    kinds = np.array([prior.name for prior in priors.values()])
    column = (-1, *(1 for _ in dims[1:]))
    pieces, order = [], []
    for kind in dict.fromkeys(kinds.tolist()):
        chosen = np.flatnonzero(kinds == kind)
        values = zip(*(priors[label].values for label in labels[chosen]), strict=True)
        columns: Any = tuple(np.reshape(value, column) for value in values)  # a Prior with a value per entry
        stacked = Prior(kind, columns)
        piece_start = None if start is None else start[chosen].reshape(column)
        if len(chosen) == len(kinds) and kind != "Horseshoe":
            return free_variable(name, stacked, dims, piece_start)
        piece, piece_dims = f"{name}_{kind.lower()}", (f"{dims[0]}_{kind.lower()}", *dims[1:])
        model.add_coord(piece_dims[0], labels[chosen].tolist())
        if horseshoe and kind == "Horseshoe":
            pieces.append(horseshoe(piece, stacked, piece_dims, chosen - len(kinds)))
        else:
            pieces.append(free_variable(piece, stacked, piece_dims, piece_start))
        order += chosen.tolist()
    return pm.Deterministic(name, pt.concatenate(pieces)[np.argsort(order)] if pieces[1:] else pieces[0], dims=dims)
