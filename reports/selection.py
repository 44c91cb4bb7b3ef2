"""What to show first when there is too much to show: the main and the worst parameters, and each finding once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd

from bayescope.inference.findings import Finding, Status
from bayescope.inference.results import Comparison, Description, Fit, gap

# A vector with more values than this gives way to the other parameters.
LONG_VECTOR = 12
# The order in which a fit is taken as the yardstick for the others.
YARDSTICKS = ("nuts", "advi", "map", "mle")


@dataclass(frozen=True)
class Remark:
    """A finding, with the methods that made it. A check's finding has none."""

    finding: Finding
    methods: tuple[str, ...] = ()


def remarks(findings: Mapping[str, Iterable[Finding]]) -> list[Remark]:
    """Each distinct finding of the methods once, the gravest first."""
    makers: dict[Finding, list[str]] = {}
    for method, found in findings.items():
        for finding in found:
            makers.setdefault(finding, []).append(method)
    return sorted((Remark(one, tuple(methods)) for one, methods in makers.items()), key=lambda r: -gravity(r.finding))


def gravity(finding: Finding) -> int:
    return get_args(Status).index(finding.status)


def answered(result: Comparison) -> list[str]:
    """The methods that have estimates."""
    return [method for method, fit in result.items() if fit.has_estimates]


def labels_of(result: Comparison) -> pd.Index:
    return next(iter(result.values())).estimates.index


def yardstick(result: Comparison) -> pd.DataFrame:
    """Each parameter's estimate and sd from the most complete method that has them. Rounding and axes follow it."""
    table = next(iter(result.values())).estimates * np.nan
    for method in YARDSTICKS:
        if method in result:
            table = table.fillna(result[method].estimates)
    return table


def group_effects(description: Description) -> set[str]:
    """The labels of the group effects, and of the vectors computed from them."""
    variables = {variable.name: variable for variable in description.variables}
    names = {name for name, variable in variables.items() if variable.role == "group effect"}
    for name, variable in variables.items():  # a model lists a variable after its parents
        if variable.role == "deterministic" and np.prod(variable.shape) > 1 and names & set(variable.parents):
            names.add(name)
    return {label for name in names for label in variables[name].labels}


def main_parameters(result: Comparison, limit: int) -> list[str]:
    """At most `limit` labels in the model's order, with no group effect unless a fit is in doubt over it.

    First come those that a fit is in doubt over, then single values and short vectors, and then the values of long
    vectors on which the methods differ most.
    """
    labels, effects = labels_of(result), group_effects(result.description)
    if effects >= set(labels):
        effects = set()
    doubts = [finding for fit in result.values() for finding in fit.findings if finding.status != "ok"]
    doubted = [label for finding in doubts for label in finding.parameters[:1] if label in labels]
    short = [label for one in result.description.variables if len(one.labels) <= LONG_VECTOR for label in one.labels]
    reference = yardstick(result)
    shifts = pd.concat([gap(fit.estimates, reference)["shift"].abs() for fit in result.values()], axis=1)
    worst = shifts.fillna(0).max(axis=1).sort_values(ascending=False, kind="stable").index
    ordered = dict.fromkeys([*doubted, *(label for label in (*short, *worst) if label not in effects)])
    chosen = set(list(ordered)[:limit])
    return [label for label in labels if label in chosen]


def folded(description: Description, shown: Iterable[str]) -> dict[str, list[str]]:
    """The labels that are not shown, by their variable."""
    shown = set(shown)
    rest = {one.name: [label for label in one.labels if label not in shown] for one in description.variables}
    return {name: labels for name, labels in rest.items() if labels}


def draws_of(fit: Fit, label: str) -> np.ndarray:
    """A parameter's draws, shape (chain, draw)."""
    variable = next(variable for variable in fit.description.variables if label in variable.labels)
    values = fit.idata["posterior"][variable.name].to_numpy()
    return values.reshape(*values.shape[:2], -1)[..., variable.labels.index(label)].astype(float)
