"""Which priors are proper distributions as they were sampled, and draws from those."""

from __future__ import annotations

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayescope.inference.checks.draws import Values
from bayescope.inference.checks.simulation import Conditionals
from bayescope.inference.density.batches import at_draws

FLAT = "has a flat prior, which is improper"
_IN_PYMC = {
    "FlatRV": FLAT,
    "HalfFlatRV": FLAT,
    "ICARRV": "has an intrinsic autoregressive prior, which is improper",
    "CARRV": "has a prior whose constant PyMC leaves out, so it is not normalised",
    "CensoredRV": "has a censored prior, whose point masses NUTS cannot reach, so it is not normalised",
}


class PriorDraws:
    """Draws of each free variable that has a proper prior, and whose parents have.

    Attributes:
        values: The draws, NaN where a sampler's parameters were out of range.
        faults: For each variable or Potential that makes the prior improper or not normalised, the rest of a sentence
            that starts with its name.
    """

    def __init__(self, model: Conditionals, count: int, rng: np.random.Generator) -> None:
        roles = model.density.roles
        self.values: Values = {}
        self.faults = {
            potential.name: "is a Potential that is not marked as likelihood, so the prior is not normalised"
            for potential in roles.prior
        }
        for rv in roles.free:
            graph = model.of(rv)
            kinds = [type(var.owner.op).__name__ for var in ancestors([graph]) if var.owner]
            if fault := next((_IN_PYMC[kind] for kind in kinds if kind in _IN_PYMC), None):
                self.faults[rv.name] = fault
            elif set(model.parents(graph)) <= set(self.values):
                try:
                    draws = model.draw(rv, self.values, count, rng)
                except NotImplementedError:
                    self.faults[rv.name] = "has a prior with no sampler, which may be improper or not normalised"
                    continue
                if _is_cut(model, rv, graph, self.values | {rv.name: draws}, count):
                    name = getattr(model.density.space.transforms[rv], "name", "own")
                    self.faults[rv.name] = f"has a prior that its {name} transform cuts down, so it is not normalised"
                else:
                    self.values[rv.name] = draws
        reshaped = {var.name for var in ancestors(roles.prior) if var in roles.free}
        for rv in roles.free:
            if reshaped & {rv.name, *model.parents(model.of(rv))}:
                reshaped.add(rv.name)
                self.values.pop(rv.name, None)

    def objection(self) -> str:
        """The first few faults as one clause, or "" if there is none."""
        return "; ".join(f"{name!r} {fault}" for name, fault in list(self.faults.items())[:3])


def _is_cut(model: Conditionals, rv: Variable, graph: Variable, values: Values, count: int) -> bool:
    """Whether the user's own transform cannot reach some of the prior's draws, as `ordered` cannot."""
    transform, usual = model.density.space.transforms[rv], _default_transform(rv.owner.op, rv)
    if transform is None or transform is usual:
        return False
    value, arguments = model.inputs[rv.name], graph.owner.inputs
    again = transform.backward(transform.forward(value, *arguments), *arguments)
    (kept,) = at_draws([pt.all(pt.isclose(again, value, rtol=1e-6, atol=1e-9))], model.feed(values), count)
    return not kept[np.isfinite(values[rv.name].reshape(count, -1)).all(axis=1)].all()
