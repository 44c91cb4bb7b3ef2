"""The part that each variable of a model plays: parameter, group effect, prior or likelihood."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pymc as pm
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayescope.models.errors import InputError
from bayescope.models.lineage import parents_of, shape_of
from bayescope.models.non_centred import scaled_vectors
from bayescope.models.notes import notes_of

# This many scalars with one distribution, as a loop makes them, count as a vector.
_FEWEST_GROUPS = 3
_SCALE_TRANSFORMS = ("log", "interval", "logodds", "log_exp_m1", "cholesky-cov-packed", "cholesky_corr", "simplex")


@dataclass(frozen=True)
class Roles:
    """A model's variables by role.

    Attributes:
        free: The unknowns, parents first, without `omitted`.
        latent: The unknowns that belong to the sampling model, which the MLE and the MAP integrate out.
        omitted: Missing observations that nothing depends on. Leaving them out integrates them out exactly.
        uninformed: The parameters that only shape a prior, so that the likelihood says nothing about them.
        likelihood, prior: The Potentials with each role. `prior` includes `unassigned`.
    """

    free: tuple[Variable, ...]
    observed: tuple[Variable, ...]
    latent: tuple[Variable, ...]
    omitted: tuple[Variable, ...]
    uninformed: tuple[Variable, ...]
    likelihood: tuple[Variable, ...]
    prior: tuple[Variable, ...]
    unassigned: tuple[Variable, ...]

    @property
    def unnormalised(self) -> tuple[Variable, ...]:
        """The group effects whose density PyMC gives without its constant."""
        return tuple(rv for rv in self.latent if type(rv.owner.op).__name__ in ("ICARRV", "CARRV"))

    @property
    def discrete(self) -> tuple[Variable, ...]:
        return tuple(rv for rv in self.free if not rv.dtype.startswith("float"))


def assign_roles(
    model: pm.Model, potentials: Mapping[str, str] | None = None, latent: Sequence[str] | None = None
) -> Roles:
    """Read the roles from the graph. `potentials` and `latent` are the user's word on them."""
    if not isinstance(model, pm.Model):
        raise InputError(f"Expected a pm.Model, but got a {type(model).__name__}.")
    if any(type(var.type).__name__ == "XTensorType" for var in model.named_vars.values()):
        raise InputError(
            "Models written with the experimental pymc.dims are not supported. Use pm's own distributions."
        )
    notes = notes_of(model)
    likelihood, prior, unassigned = _potential_roles(model, potentials or {})
    data = [*model.observed_RVs, *likelihood]
    parents = {var: parents_of(var, model.basic_RVs) for var in [*model.basic_RVs, *model.potentials]}

    missing = [rv for rv in model.free_RVs if is_missing(rv, model)]
    omitted = [rv for rv in missing if _is_univariate(rv) and not any(rv in found for found in parents.values())]
    free = [rv for rv in model.free_RVs if rv not in omitted]
    if not free:
        raise InputError("The model has no unknown to estimate. Give it at least one variable that is not observed.")

    named = notes.latent if latent is None else latent
    effects = _group_effects(model, free, [*data, *unassigned], parents) if named is None else _named(named, free)
    integrated = [rv for rv in free if rv in effects or rv in missing]
    sampling_model = [*data, *integrated]
    informed = {parent for var in sampling_model for parent in parents[var]}.union(integrated)
    uninformed = [rv for rv in free if rv not in informed or rv.name in notes.prior_only]
    groups = free, model.observed_RVs, integrated, omitted, uninformed, likelihood, prior, unassigned
    return Roles(*map(tuple, groups))


def transform_of(rv: Variable, model: pm.Model) -> Transform | None:
    """The map to unconstrained space. A bounded variable gets its usual one even where the user turned it off."""
    return model.rvs_to_transforms[rv] or _default_transform(rv.owner.op, rv)


def is_missing(rv: Variable, model: pm.Model) -> bool:
    """Whether PyMC made this variable to stand for the NaNs in an observed one."""
    stem = rv.name.removesuffix("_unobserved")
    return stem != rv.name and model.named_vars.get(f"{stem}_observed") in model.observed_RVs


def _is_univariate(rv: Variable) -> bool:
    op = rv.owner.inputs[0].owner.op if isinstance(rv.owner.op, PartialObservedRV) else rv.owner.op
    return getattr(op, "ndim_supp", None) == 0


def _potential_roles(model: pm.Model, stated: Mapping[str, str]) -> tuple[list[Variable], ...]:
    names = [potential.name for potential in model.potentials]
    for name, role in stated.items():
        if name not in names:
            raise InputError(f"potentials names {name!r}, but the model's Potentials are {names}.")
        if role not in ("prior", "likelihood"):
            raise InputError(f"The role of the Potential {name!r} must be 'prior' or 'likelihood', but is {role!r}.")
    default = None if model.observed_RVs else "likelihood"
    roles = {var: stated.get(var.name, default) for var in model.potentials}
    wanted = ("likelihood",), ("prior", None), (None,)
    return tuple([var for var, role in roles.items() if role in some] for some in wanted)


def _named(names: Sequence[str], free: Sequence[Variable]) -> list[Variable]:
    by_name = {rv.name: rv for rv in free}
    names = [names] if isinstance(names, str) else names
    for name in names:
        if name not in by_name:
            raise InputError(f"latent names {name!r}, but the model's free variables are {list(by_name)}.")
    return [by_name[name] for name in names]


def _group_effects(
    model: pm.Model, free: Sequence[Variable], data: Sequence[Variable], parents: Mapping[Variable, list[Variable]]
) -> list[Variable]:
    """Vectors of unknowns whose distribution has a parameter that reaches the data through them alone.

    That condition tells a multilevel model from a prior that is merely scaled by the noise. A variable that depends on
    the parameters and reaches no data, such as a prediction, is integrated out too, or it would pull on the MAP.
    """
    direct = {parent for var in data for parent in parents[var]}
    reached = set(ancestors(data))
    # A Laplace prior is a penalty with a kink, which Laplace's method cannot integrate.
    smooth = [rv for rv in free if rv.dtype.startswith("float") and type(rv.owner.op).__name__ != "LaplaceRV"]
    kinds = {rv: (type(rv.owner.op), frozenset(parents[rv])) for rv in smooth}
    alike = Counter(kinds.values())
    vectors = [rv for rv in smooth if rv.ndim > 0 or alike[kinds[rv]] >= _FEWEST_GROUPS]
    centred = [rv for rv in vectors if rv in reached and any(p in free and p not in direct for p in parents[rv])]
    predictions = [rv for rv in smooth if rv not in reached and any(p in free for p in parents[rv])]
    scales = {rv for rv in free if getattr(transform_of(rv, model), "name", None) in _SCALE_TRANSFORMS}
    effects = {rv: set(parents[rv]) for rv in centred} | scaled_vectors(free, model.observed_RVs, data, scales)
    # A scale of its own for every value, as in the horseshoe, makes a prior that shrinks and not a population.
    local = [(rv, s) for rv, near in effects.items() for s in near & scales if s.ndim and shape_of(s) == shape_of(rv)]
    shrunk = {var for pair in local if pair[0] not in scales for var in pair}
    return [*(rv for rv in effects if rv not in shrunk), *predictions]
