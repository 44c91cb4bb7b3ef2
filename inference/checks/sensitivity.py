"""Power-scaling: how far each posterior moves when the prior or the likelihood is raised to a power near 1.

The measure is that of Kallioinen, Paananen, Bürkner and Vehtari (2024), as in ArviZ's `psense`, with one sort of each
parameter's draws in place of eight.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayescope.inference.checks.draws import Draws, role_doubts, spaced
from bayescope.inference.findings import Finding, listed
from bayescope.inference.results import Comparison

THRESHOLD = 0.05  # the paper's
CONFLICT, WEAK = "prior-data conflict", "strong prior, weak likelihood"
_POWERS = (0.99, 1.01)
# The work (see `Kernel.work`) for the density's terms, about a second. A parameter costs as much as 150 numbers a draw.
_BUDGET, _PER_PARAMETER, _FEWEST_DRAWS = 1e9, 150, 500
_COLUMNS_AT_ONCE, _NOISE_COLUMNS = 32, 16
_ABOVE_NOISE = 4  # times the mean of pure noise, which one parameter in a thousand reaches


def sensitivity(result: Comparison, _rng: np.random.Generator) -> pd.DataFrame:
    draws = Draws(result, "Power-scaling")
    layout = draws.density.layout
    compiled = draws.fit.diagnostics.get("sampler") != "pymc"
    work = draws.density.kernel.work if compiled else 50 * draws.density.description.observations
    kept = spaced(len(draws.points), max(_FEWEST_DRAWS, _BUDGET / (work + _PER_PARAMETER * len(layout.labels))))
    terms = _terms(draws, kept, compiled)
    finite = np.isfinite(terms["prior"] + terms["likelihood"])
    columns = layout.columns(draws.values(kept[finite])).T
    logs = np.stack([terms["prior"][finite], terms["likelihood"][finite]])
    table = pd.DataFrame(_gradients(columns, logs), layout.labels, ["prior", "likelihood"])

    # With many parameters the weights vary so much that they move even an unrelated one. Other draws' weights show it.
    unrelated = _gradients(columns[spaced(len(columns), _NOISE_COLUMNS)], np.roll(logs[:1], logs.shape[1] // 2, axis=1))
    threshold = max(THRESHOLD, _ABOVE_NOISE * float(unrelated.mean()))
    pulled = table["prior"] >= threshold
    table["diagnosis"] = np.where(pulled, np.where(table["likelihood"] >= THRESHOLD, CONFLICT, WEAK), "")
    findings = (*draws.findings, *role_doubts(draws.density, "Power-scaling"), *_findings(table))
    table.attrs = {"threshold": threshold, "findings": findings}
    return table


def _terms(draws: Draws, kept: np.ndarray, compiled: bool) -> dict[str, np.ndarray]:
    """The log prior and log-likelihood as they were sampled. The group effects' own density is in neither."""
    density, roles, points = draws.density, draws.density.roles, draws.points[kept]
    if compiled:
        return density.target().terms(points)
    parameters = [rv for rv in roles.free if rv not in roles.latent]
    members = {"prior": [*parameters, *roles.prior], "likelihood": [*roles.observed, *roles.likelihood]}
    return {
        name: sum(density.evaluate([density.space.terms[var].sum() for var in own], points), np.zeros(len(points)))
        if own
        else np.zeros(len(points))
        for name, own in members.items()
    }


def _gradients(columns: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """For each parameter's draws and each log density, the distance moved per doubling of the power."""
    weights = [[softmax((power - 1) * log) for power in _POWERS] for log in logs]
    values = np.zeros((len(columns), len(logs)))
    for first in range(0, len(columns), _COLUMNS_AT_ONCE):
        block = np.ascontiguousarray(columns[first : first + _COLUMNS_AT_ONCE])
        order = block.argsort(axis=1)
        widths = np.diff(np.take_along_axis(block, order, axis=1), axis=1)
        for i in np.flatnonzero(np.ptp(logs, axis=1)):
            for power, own in zip(_POWERS, weights[i], strict=True):
                below = own[order].cumsum(axis=1)[:, :-1]
                distance = np.maximum(_distance(widths, below), _distance(widths[:, ::-1], 1 - below[:, ::-1]))
                values[first : first + len(block), i] += distance / abs(np.log2(power)) / len(_POWERS)
    return np.nan_to_num(values)


def _distance(widths: np.ndarray, weighted: np.ndarray) -> np.ndarray:
    """The cumulative Jensen-Shannon distance of each weighted distribution function from the unweighted one."""
    plain = np.arange(1, widths.shape[1] + 1) / (widths.shape[1] + 1)
    both = plain + weighted
    # The divergence's second-order expansion, which is all there is for powers this near 1.
    divergence = np.einsum("ij,ij->i", widths, (weighted - plain) ** 2 / both) / (2 * np.log(2))
    return np.sqrt(divergence / np.einsum("ij,ij->i", widths, both))


def _findings(table: pd.DataFrame) -> Iterator[Finding]:
    worst_first = table.sort_values("prior", ascending=False, kind="stable")
    if names := tuple(worst_first.index[worst_first["diagnosis"] == CONFLICT]):
        message = (
            f"The posterior of {listed(names)} moves with the strength of both the prior and the data, so the two may "
            "be pulling different ways."
        )
        advice = "If the prior was not meant to be informative, widen it. Otherwise report results under another too."
        yield Finding("prior_data_conflict", names, message, advice, "suspect")
    if names := tuple(worst_first.index[worst_first["diagnosis"] == WEAK]):
        message = f"The posterior of {listed(names)} follows the prior, and the data hardly move it."
        yield Finding("weak_likelihood", names, message, "Make sure that the prior says what you believe.")
