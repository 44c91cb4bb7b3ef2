"""From a formula and a table to a PyMC model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bayescope.models.errors import InputError
from bayescope.models.formula.terms import read_formula
from bayescope.models.notes import attach_notes, notes_of
from bayescope.models.priors import PriorChoices
from bayescope.models.regression_priors import choose_priors
from bayescope.models.table_model import Data, call_text, code_table
from bayescope.models.tables import read_table

if TYPE_CHECKING:
    import pymc as pm


def regression(
    formula: str,
    data: Data,
    family: str = "gaussian",
    link: str | None = None,
    priors: str | Mapping[str, Any] | None = None,
    encoding: str | None = None,
) -> pm.Model:
    """A generalised linear model, with group effects if the formula has any. docs/formulas.md is the reference.

    Args:
        formula: Such as "y ~ x + C(site) + (1 + x | subject)".
        data: A DataFrame, or the path of a CSV, TSV, Excel or Parquet file.
        family: gaussian, t, lognormal, exponential, gamma, beta, poisson, negativebinomial, bernoulli, binomial,
            categorical or cumulative.
        link: One of the family's links, if not its default.
        priors: "flat", "ridge", "lasso" or "horseshoe" for the slopes, or a dict such as {"x": "Normal(0, 2)"} by term
            or parameter, in the units of the data.
        encoding: That of a text file, if not UTF-8.

    Raises:
        InputError: If any argument cannot be used. That is found before PyMC is imported.
    """
    read_formula(formula, ["."])  # a typing error need not wait for a large file to be read
    choices = PriorChoices(priors)
    coded, table, dropped = code_table("regression", formula, read_table(data, encoding=encoding), family, link)
    design = coded.design
    if not (design.intercept or design.names or design.groupings or coded.family.extras):
        raise InputError(f"The formula {formula!r} leaves nothing to estimate. Add a predictor or the intercept, 1.")
    chosen = choose_priors(coded, table, design.slopes(table), choices)

    from bayescope.models.regression_graph import build_regression

    model = build_regression(coded, chosen, table)
    stated = priors if isinstance(priors, str) else choices.texts or None
    call = call_text(
        "bs.regression", formula, data, family=coded.family.name, link=link, priors=stated, encoding=encoding
    )
    return attach_notes(model, replace(notes_of(model), call=call, dropped_rows=dropped))
