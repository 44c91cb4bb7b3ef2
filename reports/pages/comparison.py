"""The page of one model's comparison."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from bayescope.inference.checks.records import Assessment, Loo, Predictive
from bayescope.inference.findings import listed
from bayescope.inference.posterior.convergence import MAX_R_HAT, MIN_BFMI, MIN_ESS
from bayescope.inference.results import Comparison, Description
from bayescope.inference.settings import checked_settings
from bayescope.reports import tables
from bayescope.reports.charts import catalogue
from bayescope.reports.charts.computation import worst_mixed
from bayescope.reports.charts.forests import MAX_NAMED
from bayescope.reports.differences import MAX_GAP
from bayescope.reports.pages.page import Page, Table, call_options, download
from bayescope.reports.selection import answered, labels_of, main_parameters
from bayescope.reports.text import fixed, interval, number
from bayescope.reports.verdict import verdict

_MAX_CHECKED, _MAX_ROWS_NAMED = 12, 10
_MAX_DROPPED = 200


def page(result: Comparison, assessment: Assessment) -> Page:
    charts, methods, description = catalogue.of_comparison(result, assessment), answered(result), result.description
    main = [chart.title for chart in charts["forest"]]
    everything = result.table()
    rest = everything[everything.index.isin(methods, "method") & ~everything.index.isin(main, "parameter")]
    estimates = tables.estimates(result, main) if main else None
    statuses = everything.index.get_level_values("method").map({method: fit.status for method, fit in result.items()})
    linked = re.fullmatch(r"(.*) \((\w+, \w+ link)\)", description.title, re.DOTALL)
    title, family = linked.groups() if linked else (description.title, "")
    variables = {
        "title": title,
        "family": family,
        "result": result,
        "description": description,
        "checks": assessment,
        "methods": methods,
        "parameters": len(labels_of(result)),
        "verdict": verdict(result, assessment.findings),
        "estimates": _of_methods(estimates, methods),
        "rest": Table.of(tables.side_by_side(rest)) if len(rest) else None,
        "csv": download(everything.assign(status=statuses)),
        **_effects(assessment.marginal_effects, [chart.title for chart in charts["marginal_effects"]], result),
        "sensitivity": _sensitivity(assessment.sensitivity, main_parameters(result, _MAX_CHECKED)),
        "penalty": _penalty(assessment.prior_influence),
        "posterior_statistics": _statistics(assessment.posterior_predictive),
        "prior_statistics": _statistics(assessment.prior_predictive),
        "high_k": _high_k(assessment.loo),
        "held_out": _held_out(assessment.held_out),
        "convergence": _convergence(result, main),
        "optima": _optima(result),
        "definitions": _definitions(description),
        "priors": Table.of(pd.Series(description.priors, name="prior").rename_axis("for").to_frame(), ["prior"]),
        "dropped": [str(row) for row in description.dropped_rows[:_MAX_DROPPED]],
        "options": call_options(result.settings, checked_settings(seed=0)),
        "limits": {"gap": MAX_GAP, "r_hat": MAX_R_HAT, "ess": MIN_ESS, "bfmi": MIN_BFMI, "named": MAX_NAMED},
    }
    return Page("comparison.html", charts, variables)


def _of_methods(table: pd.DataFrame | None, methods: list[str]) -> Table | None:
    return None if table is None else Table.of(table[table.index.isin(methods, "method")])


def _effects(effects: object, drawn: list[str], result: Comparison) -> dict[str, Any]:
    if not isinstance(effects, pd.DataFrame) or not drawn:
        return {"effects": None}
    methods = answered(result)
    values, coefficients = effects["estimate"].xs(methods[0], level="method"), result[methods[0]].estimates["estimate"]
    rest = effects[effects.index.isin(methods, "method") & ~effects.index.isin(drawn, 0)]
    return {
        "effects": _of_methods(tables.rounded(effects.loc[drawn]), methods),
        "effects_repeat": all(np.isclose(coefficients, value, rtol=1e-6, atol=0).any() for value in values),
        "more_effects": Table.of(tables.side_by_side(rest.assign(sd=np.nan))) if len(rest) else None,
        "effects_csv": download(effects),
    }


def _sensitivity(table: object, main: list[str]) -> Table | None:
    """The rows of the main parameters, after those that have a diagnosis."""
    if not isinstance(table, pd.DataFrame):
        return None
    flagged = table[table["diagnosis"] != ""]["prior"].nlargest(_MAX_CHECKED).index
    rows = table[table.index.isin([*flagged, *main])]
    cells = {f"to the {name}": rows[name].map(lambda value: fixed(value, 3)) for name in ("prior", "likelihood")}
    return Table.of(pd.DataFrame({**cells, "diagnosis": rows["diagnosis"].replace("", "none")}), ["diagnosis"])


def _penalty(path: object) -> str:
    """The definition of the penalty that a ridge or lasso prior amounts to, and its value for these data."""
    if not isinstance(path, pd.DataFrame) or "penalty" not in path:
        return ""
    values = path["penalty"][path.index.get_level_values("data_weight") == 1].dropna().droplevel("data_weight")
    texts = values.map(number)
    each = [f"{text} for {label}" for label, text in texts.items()]
    stated = f"{texts.iloc[0]} for each" if len(texts) > texts.nunique() == 1 else listed(each)
    return f"{path.attrs['penalty']} For your data it is {stated}." if stated else ""


def _statistics(check: object) -> Table | None:
    if not isinstance(check, Predictive) or check.statistics.empty:
        return None
    table = check.statistics.head(4 * _MAX_CHECKED)
    scales = np.fmin(table["upper"] - table["lower"], table["observed"].abs().where(table["observed"] != 0) * 4) / 4
    cells = {
        "observed": list(map(_statistic, table["observed"], scales)),
        "simulated": list(map(_statistic, table["median"], scales)),
        "95% of simulations": list(map(interval, table["lower"], table["upper"], 10 * scales)),
        "p": table["p_value"].map(lambda p: fixed(p, 3 if p < 0.1 else 2) if p else f"< {2 / check.draws:.2g}"),
    }
    frame = pd.DataFrame(cells, table.index)
    return Table.of(frame if len(table.index.unique(0)) > 1 else frame.droplevel(0))


def _statistic(value: float, scale: float) -> str:
    return number(value, scale, 2)


def _high_k(loo: object) -> Table | None:
    if not isinstance(loo, Loo):
        return None
    rows = loo.pointwise[loo.pointwise["pareto_k"] > loo.good_k].nlargest(_MAX_ROWS_NAMED, "pareto_k")
    rows = rows.set_index(["variable", "row"])
    cells = pd.DataFrame({"Pareto k": rows["pareto_k"].map(fixed), "elpd": rows["elpd"].map(fixed)})
    return Table.of(cells) if len(rows) else None


def _held_out(scores: pd.DataFrame | None) -> Table | None:
    if scores is None:
        return None
    headings = {"log_loss": "log loss", "difference_se": "its se"}
    return Table.of(scores.map(lambda value: fixed(value, 4)).rename(columns=headings))


def _convergence(result: Comparison, main: list[str]) -> Table | None:
    if "nuts" not in answered(result):
        return None
    table = worst_mixed(result["nuts"])
    failing = table.index[(table["r_hat"] > MAX_R_HAT) | (table[["ess_bulk", "ess_tail"]].min(axis=1) < MIN_ESS)]
    labels = labels_of(result)
    table = table.loc[labels[labels.isin([*main, *failing[:_MAX_CHECKED]]) & labels.isin(table.index)]]
    cells = {
        "R-hat": table["r_hat"].map(lambda value: fixed(value, 3)),
        "bulk ESS": table["ess_bulk"].map(lambda value: fixed(value, 0)),
        "tail ESS": table["ess_tail"].map(lambda value: fixed(value, 0)),
        "error of the mean": table["mcse_mean"].map(lambda value: number(value, digits=2)),
    }
    return Table.of(pd.DataFrame(cells))


def _optima(result: Comparison) -> Table | None:
    """The optimiser's certificate: a row per measurement and a column per method."""
    columns = {}
    for method in (method for method in ("mle", "map") if method in answered(result)):
        fit = result[method]
        found = {**fit.diagnostics, "log_likelihood": fit.log_likelihood}
        found = {name: np.nan if value is None else value for name, value in found.items()}
        columns[method.upper()] = {
            "Kind of optimum": found["certificate"],
            "Step still to go, in standard errors": number(found["newton_decrement"], digits=1),
            "Condition number": number(found["condition_number"], digits=2),
            "Starting points": str(found["starts"]),
            "Peaks found": str(found["peaks"]),
            "Free parameters": fixed(found["free_parameters"], 0),
            "Intervals": found["interval"].capitalize(),
            "Log-likelihood": fixed(found["log_likelihood"]),
            "AIC": fixed(found.get("aic", np.nan)),
            "BIC": fixed(found.get("bic", np.nan)),
        }
    return Table.of(pd.DataFrame(columns)) if columns else None


def _definitions(description: Description) -> Table:
    rows = {
        variable.name: {
            "role": "likelihood" if variable.role == "observed" else variable.role,
            "size": " × ".join(f"{length:,}" for length in variable.shape) or "1",
            "definition": variable.definition.replace("<constant>", "…"),
        }
        for variable in description.variables
        if variable.role != "data"
    }
    return Table.of(
        pd.DataFrame.from_dict(rows, orient="index").rename_axis("variable"), ["role", "size", "definition"]
    )
