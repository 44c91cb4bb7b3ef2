"""Which charts a result gets. The page and `bs.figures` both take them from here."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from bayescope.inference.checks.records import Assessment, Loo, Predictive, Skipped
from bayescope.inference.many_results import ManyFits
from bayescope.inference.results import Comparison
from bayescope.reports.charts import checks, computation, densities, forests, graph
from bayescope.reports.charts.style import COLOURS, GREY, Chart
from bayescope.reports.many_selection import shared_parameters
from bayescope.reports.selection import YARDSTICKS, answered, folded, main_parameters, yardstick

# How many charts of each kind keep the page short enough to read, and within its size at any number of parameters.
MAX_FORESTS, MAX_DENSITIES, MAX_PANELS = 24, 12, 6

Charts = dict[str, list[Chart]]


def of_comparison(result: Comparison, assessment: Assessment) -> Charts:
    """The charts by kind, in the page's order. A kind that does not apply has none."""
    methods, variables = answered(result), result.description.variables
    table = result.table()
    table = table[table.index.isin(methods, "method")]
    main = main_parameters(result, MAX_FORESTS + 1) if methods else []
    main = main if len(main) <= MAX_FORESTS else main_parameters(result, MAX_DENSITIES)
    effects = assessment.marginal_effects
    curves = {} if isinstance(assessment.prior_curves, Skipped) else assessment.prior_curves
    sds = yardstick(result)["sd"]
    drawn = [label for label in main_parameters(result, MAX_DENSITIES) if methods and sds[label] != 0]
    loo = assessment.loo
    return {
        "forest": [forests.forest(label, table.loc[label]) for label in main],
        "groups": _vectors(result, table, main),
        "marginal_effects": _effects(effects, methods) if isinstance(effects, pd.DataFrame) else [],
        "parameters": [densities.parameter(result, label, curves.get(label)) for label in drawn],
        **_influence(assessment.prior_influence, sds[main]),
        "posterior_predictive": _predictive(assessment.posterior_predictive, COLOURS[_posterior_of(methods)]),
        "prior_predictive": _predictive(assessment.prior_predictive, GREY),
        "pareto_k": [checks.pareto_k(loo)] if isinstance(loo, Loo) and loo.pointwise["pareto_k"].count() > 1 else [],
        **_chains(result, main),
        "elbo": [computation.elbo(result["advi"])] if "advi" in methods else [],
        "graph": [graph.graph(variables)] if len(variables) <= graph.MAX_NODES else [],
    }


def of_many(many: ManyFits) -> Charts:
    table = many.table()
    table = table[np.isfinite(table["estimate"])]
    doubted = {(name, method) for name, method, finding in many.findings() if finding.status == "suspect"}
    present = set(table.index.unique("parameter"))
    labels = [label for label in shared_parameters(many, MAX_DENSITIES) if label in present]
    return {"forest": [forests.across(label, table.xs(label, level="parameter"), doubted) for label in labels]}


def _posterior_of(methods: list[str]) -> str:
    return next((method for method in YARDSTICKS if method in methods), "nuts")


def _vectors(result: Comparison, table: pd.DataFrame, main: list[str]) -> list[Chart]:
    """An overview of each vector that the main table leaves out, by the best posterior and the plainest optimum."""
    order = [method for method in YARDSTICKS if method in answered(result)]
    table = table[table.index.isin(order[:1] + order[-1:], "method") & np.isfinite(table["estimate"])]
    families: dict[str, dict[str, str]] = {}
    rest = folded(result.description, main)
    for variable in result.description.variables:
        for label in variable.labels if variable.name in rest else ():
            # The innermost index names the member, so effect[x|site[a]] is member a of effect[x|site].
            if parts := re.fullmatch(r"(.*)\[([^\[\]]*)\](.*)", label, re.DOTALL):
                families.setdefault(parts[1] + parts[3], {})[label] = parts[2]
    charts = []
    for title, members in list(families.items())[:MAX_PANELS]:
        rows = table[table.index.isin(members, "parameter")]
        if len(rows):
            rows.index = rows.index.remove_unused_levels()
            charts.append(forests.across(title, rows.rename(index=members, level="parameter")))
    return charts


def _effects(effects: pd.DataFrame, methods: list[str]) -> list[Chart]:
    table = effects[effects.index.isin(methods, "method")]
    return [forests.forest(name, table.loc[name]) for name in table.index.unique(0)[:MAX_DENSITIES]]


def _influence(path: pd.DataFrame | Skipped, sds: pd.Series) -> Charts:
    """The paths that move most among the parameters of `sds`, and all penalised ones together if they are many."""
    if isinstance(path, Skipped):
        return {"prior_influence": [], "regularisation": []}
    maps = path["map"].unstack().replace([-np.inf, np.inf], np.nan).dropna(axis=1, how="all")
    penalised = maps.columns.intersection(
        path["penalty"].dropna().index.unique("parameter") if "penalty" in path else []
    )
    sds = sds[sds.index.isin(maps.columns)]
    moves = ((maps.max() - maps.min())[sds.index] / sds).fillna(0)
    labels = sds.index[sds.index.isin(moves.nlargest(MAX_PANELS).index)]
    return {
        "prior_influence": [checks.influence(label, path.xs(label, level="parameter"), sds[label]) for label in labels],
        "regularisation": [checks.regularisation(maps[penalised])] if len(penalised) >= MAX_PANELS else [],
    }


def _predictive(check: Predictive | Skipped, colour: str) -> list[Chart]:
    return [] if isinstance(check, Skipped) else [checks.predictive(one, colour) for one in check.panels[:MAX_PANELS]]


def _chains(result: Comparison, main: list[str]) -> Charts:
    if "nuts" not in answered(result):
        return {"trace": [], "energy": [], "pair": []}
    nuts = result["nuts"]
    varying = computation.worst_mixed(nuts).index
    worst = varying[:MAX_PANELS] if nuts.status != "ok" else varying[varying.isin(main)][:MAX_PANELS]
    candidates = list(dict.fromkeys([*(label for label in main if label in varying), *worst]))
    return {
        "trace": [computation.trace(nuts, label) for label in nuts.estimates.index[nuts.estimates.index.isin(worst)]],
        "energy": [computation.energy(nuts)] if "energy" in nuts.idata["sample_stats"] else [],
        "pair": [computation.pair(nuts, candidates)] if len(candidates) > 1 else [],
    }
