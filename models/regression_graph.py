"""A regression as a PyMC graph. Predictors are centred inside it, and what it reports is in the user's units."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayescope.models import horseshoe
from bayescope.models.family import OrderedClasses
from bayescope.models.group_effects import add_group_effects
from bayescope.models.likelihoods import GRAPH
from bayescope.models.notes import attach_notes
from bayescope.models.pilot import Pilot
from bayescope.models.prior_variables import free_extras, free_variable, free_vector
from bayescope.models.regression_priors import RegressionPriors
from bayescope.models.table_model import TableModel

_SPIKE = (
    "There are enough coefficients to fit every row exactly, so the posterior peaks in a spike near sigma = 0 that "
    "holds almost none of its mass. A penalised fit needs sigma held by a narrow prior, such as LogNormal(0, 0.01)."
)


def build_regression(
    coded: TableModel, priors: RegressionPriors, table: pd.DataFrame, y: np.ndarray | None = None
) -> pm.Model:
    """The model of `table`, which may be any of the rows that `coded` and `priors` were made for.

    `y` replaces the table's outcomes, and is coded as the observed variable is.
    """
    design, family, scope = coded.design, coded.family, coded.design.scope(table)
    y, x = coded.outcome.values(scope) if y is None else y, design.slopes(table)
    x -= priors.centres
    ordered = isinstance(family, OrderedClasses)
    by_class = ("category",) if coded.logit_classes else ()
    pilots = [Pilot(coded, priors, table, x, y, category) for category in range(len(coded.logit_classes) or 1)]

    with pm.Model(coords=dict.fromkeys(by_class, coded.logit_classes)) as model:
        beta = None
        if design.names:
            # With no intercept, slopes of 0 can be far from the outcomes or outside the link's range.
            start = None if design.intercept else np.linalg.lstsq(x, np.full(len(x), priors.level))[0]
            beta = free_vector("beta", priors.slopes, ("term", *by_class), start, partial(horseshoe.horseshoe, pilots))
        shift = 0.0 if beta is None else pt.dot(priors.centres, beta)
        extras: dict[str, Any] = {}
        if ordered:
            intercept, extras["threshold"] = _thresholds(coded, priors, y, shift)
        else:
            intercept = _intercept(priors, shift, by_class)
        extras |= free_extras(family, priors.extras, y)

        parts = [] if intercept is None else [intercept]
        parts += [] if beta is None else [pt.dot(x, beta)]
        parts += [design.offset(table).reshape(-1, *(1 for _ in by_class))] if design.formula.offsets else []
        latent: list[str] = []
        if design.groupings:
            effects, latent = add_group_effects(coded, priors, table, pilots, [intercept, beta], extras.get("sigma"))
            parts += effects
        eta = sum(parts[1:], pt.as_tensor(parts[0] if parts else 0.0))
        if by_class:  # the reference class has a logit of 0
            eta = pt.dot(eta, np.eye(len(coded.outcome.classes))[1:])
        kind, arguments = family.likelihood(eta, coded.link, extras | coded.outcome.known(scope))
        kind("y", **arguments, observed=y)
        natural = _natural_parameters(coded, eta, extras)

    shown = ["Intercept", "threshold", "beta", *priors.extras, *natural, "sd", "corr", "effect"]
    scales = tuple(name for name in horseshoe.SCALES if name in model.named_vars)
    notes = coded.notes(
        table,
        title=f"{coded.spec['formula']} ({family.name}, {coded.link.name} link)",
        reported=tuple(name for name in dict.fromkeys(shown) if name in model.named_vars),
        latent=tuple(latent),
        prior_only=scales,
        no_map=horseshoe.NO_MODE if scales else _SPIKE if priors.spiked else None,
        priors=priors.in_words(coded),
        rebuild=partial(build_regression, coded, priors),
    )
    return attach_notes(model, notes)


def _intercept(priors: RegressionPriors, shift: Any, dims: tuple[str, ...]) -> TensorVariable | None:
    """The linear predictor at the centres. `shift` is how much of it the slopes account for."""
    if priors.intercept is None:
        return None
    start = None if priors.intercept.values[:1] == (priors.level,) or priors.level == 0 else priors.level
    if not priors.slopes:
        return free_variable("Intercept", priors.intercept, dims, start)
    if not priors.at_centres:
        return free_variable("Intercept", priors.intercept, dims, start) + shift
    centred = free_variable("Intercept_at_means", priors.intercept, dims, start)
    pm.Deterministic("Intercept", centred - shift, dims=dims or None)
    return centred


def _thresholds(coded: TableModel, priors: RegressionPriors, y: np.ndarray, shift: Any) -> tuple[Any, TensorVariable]:
    """The linear predictor at the centres, and the thresholds, both measured from the thresholds' average."""
    assert priors.intercept is not None
    model, classes = pm.modelcontext(None), coded.outcome.classes
    model.add_coord("cut", [f"{below}|{above}" for below, above in pairwise(classes)])
    start = coded.marginal_thresholds(y)
    if priors.gap is None:
        order = {"default_transform": pm.distributions.transforms.ordered} if len(classes) > 2 else {}
        thresholds = free_variable("threshold", priors.intercept, ("cut",), start, **order)
        return shift - thresholds.mean(), thresholds - thresholds.mean()
    # An average and gaps, unlike a prior cut down to ordered values, integrate to 1, which the evidence needs.
    average = free_variable("threshold_average", priors.intercept, start=start.mean())
    around = pt.zeros(1)
    if len(classes) > 2:
        model.add_coord("inner_class", classes[1:-1])
        gaps = free_variable("threshold_gap", priors.gap, ("inner_class",), np.diff(start))
        steps = np.tri(len(start), len(start) - 1, -1)
        around = pt.dot(steps - steps.mean(axis=0), gaps)
    pm.Deterministic("threshold", average + around + shift, dims="cut")
    return -average, around


def _natural_parameters(coded: TableModel, eta: TensorVariable, extras: dict[str, Any]) -> list[str]:
    """For `y ~ 1`, which is the distribution of one column, add the parameters by which that is known."""
    family, formula = coded.family, coded.design.formula
    if formula.terms != ((),) or formula.offsets or formula.groups or isinstance(family, OrderedClasses):
        return []
    if coded.outcome.classes:
        pm.modelcontext(None).add_coord("level", coded.outcome.classes)
        return [pm.Deterministic("p", pt.special.softmax(eta, axis=-1), dims="level").name]
    mu = coded.link.inverse(GRAPH, eta)
    own = {} if coded.link.name == "identity" else {family.mu_name: mu}
    return [pm.Deterministic(name, value).name for name, value in (own | family.derived(mu, **extras)).items()]
