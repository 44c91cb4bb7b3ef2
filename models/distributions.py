"""The distribution of one column, in the parameters by which each family is known."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayescope.models.errors import InputError
from bayescope.models.families import family_named, spread
from bayescope.models.family import Classes
from bayescope.models.formula.syntax import quoted
from bayescope.models.notes import attach_notes, notes_of
from bayescope.models.priors import Prior, PriorChoices
from bayescope.models.regression_priors import WEAK
from bayescope.models.table_model import TableModel, code_table
from bayescope.models.tables import read_table

if TYPE_CHECKING:
    import pymc as pm


def distribution(values: Any, family: str = "normal", priors: Mapping[str, Any] | None = None) -> pm.Model:
    """Independent values from one distribution. It is the model `y ~ 1`, with its priors on the natural parameters.

    Args:
        values: A Series, a list or a one-dimensional array. Missing values are left out and counted.
        family: normal, t, lognormal, exponential, gamma, beta, bernoulli, poisson, negativebinomial or categorical.
        priors: Such as {"p": "Beta(2, 2)"}, by parameter.
    """
    entry, choices = family_named(family), PriorChoices(priors)
    if entry.name in ("binomial", "cumulative"):
        raise InputError(f"For one column use the bernoulli or categorical family, or bs.regression for {family}.")
    if isinstance(values, pd.DataFrame | Mapping) or np.ndim(values) != 1 or not len(values):
        raise InputError(f"values must be one column with at least one value, but has shape {np.shape(values)}.")
    column = pd.Series(values)
    table = read_table(column.to_frame("y" if column.name is None else column.name))
    link = None if isinstance(entry, Classes) else "identity"
    coded, table, dropped = code_table("distribution", f"{quoted(table.columns[0])} ~ 1", table, family, link)

    y = coded.outcome.values(coded.design.scope(table))
    kind = "probabilities" if coded.outcome.classes else entry.support.mean
    chosen = {entry.mu_name: choices.pick([entry.mu_name], _default_prior(kind, entry.measured(y)), kind)}
    chosen |= {name: choices.pick([name], prior(y), "positive") for name, prior in entry.extras.items()}
    choices.check_all_used()
    model = _build(coded, chosen, table)
    call = f"bs.models.distribution(values, {family!r}{f', priors={choices.texts!r}' if priors else ''})"
    return attach_notes(model, replace(notes_of(model), call=call, dropped_rows=dropped))


def _default_prior(kind: str, y: np.ndarray) -> Prior:
    if kind == "real":
        return Prior("Normal", (y.mean(), WEAK * spread(y)))
    if kind == "positive":
        return Prior("HalfCauchy", (WEAK * (y.mean() or 1.0),))
    return Prior("Beta", (1, 1)) if kind == "unit" else Prior("Dirichlet", (1,))


def _build(coded: TableModel, priors: dict[str, Prior], table: pd.DataFrame) -> pm.Model:
    import pymc as pm

    from bayescope.models.prior_variables import free_extras, free_variable

    family, classes = coded.family, coded.outcome.classes
    y, prior = coded.outcome.values(coded.design.scope(table)), priors[family.mu_name]
    with pm.Model(coords={"level": classes} if classes else {}) as model:
        if classes:
            pm.Categorical(
                "y", pm.Dirichlet("p", np.full(len(classes), float(prior.values[0])), dims="level"), observed=y
            )
        else:
            mu = free_variable(family.mu_name, prior, start=family.measured(y).mean())
            extras = free_extras(family, priors, y)
            kind, arguments = family.likelihood(mu, coded.link, extras)
            kind("y", **arguments, observed=y)
            for name, value in family.derived(mu, **extras).items():
                pm.Deterministic(name, value)
    notes = coded.notes(
        table,
        title=f"The {family.name} distribution of {coded.outcome.node.label}",
        priors={name: str(prior) for name, prior in priors.items()},
        rebuild=partial(_build, coded, priors),
        **({"codings": ()} if classes else {}),
    )
    return attach_notes(model, notes)
