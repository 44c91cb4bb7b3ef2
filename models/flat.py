"""The flat-prior variant of a model, whose mode is the MLE."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pymc as pm
import pytensor.tensor as pt

from bayescope.models.errors import InputError
from bayescope.models.roles import assign_roles


def flat_prior(
    model: pm.Model, *, potentials: Mapping[str, str] | None = None, latent: Sequence[str] | None = None
) -> pm.Model:
    """A copy of `model` in which every parameter has a flat prior on its own support.

    Each prior is cancelled by a Potential, since swapping in `pm.Flat` would break the transforms of bounded variables.
    Group effects keep their distribution, which is part of the sampling model. `pm.find_MAP` of the copy is the MLE if
    there are none; otherwise it is a joint mode, and `fit(model, "mle")` is what integrates them out.
    """
    roles = assign_roles(model, potentials, latent)
    if roles.unassigned:
        name = roles.unassigned[0].name
        raise InputError(
            f"The Potential {name!r} may be a prior or part of the likelihood. "
            f"Say which, with potentials={{{name!r}: 'prior'}} or potentials={{{name!r}: 'likelihood'}}."
        )

    # PyMC refuses to copy a model with initial values, so they are carried over by hand.
    plain = object.__new__(type(model))
    plain.__dict__.update(model.__dict__, rvs_to_initial_values=dict.fromkeys(model.rvs_to_initial_values))
    flat = plain.copy()
    for rv, value in model.rvs_to_initial_values.items():
        flat.set_initval(flat[rv.name], value)

    priors = {rv.name: pm.logp(flat[rv.name], flat[rv.name]) for rv in roles.free if rv not in roles.latent}
    priors |= {potential.name: flat[potential.name] for potential in roles.prior}
    for name, log_prior in priors.items():
        # Outside the support the sum must stay -inf, which adding +inf would turn into NaN.
        pm.Potential(f"{name}_flattened", pt.switch(pt.isinf(log_prior), 0.0, -log_prior), model=flat)
    return flat
