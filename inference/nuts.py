"""The posterior by NUTS: four chains in whitened coordinates, run again with more care while a check fails."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from bayescope.inference.advi import approximate
from bayescope.inference.density.model import Density
from bayescope.inference.findings import Finding, listed
from bayescope.inference.posterior import compound, convergence
from bayescope.inference.posterior.gaussian import Gaussian
from bayescope.inference.posterior.laplace import DENSE_NUMBERS, laplace
from bayescope.inference.posterior.sampler import Chains, Effort, sample
from bayescope.inference.posterior.summary import as_idata, summarise
from bayescope.inference.problem import Problem
from bayescope.inference.results import Fit, Source

CHAINS = 4
# An attempt that took this much work (see `Kernel.work`), about a minute, is not followed by a longer one.
_PATIENCE = 1e11
_HOPELESS_R_HAT = 1.2


def estimate(problem: Problem) -> Fit:
    attempts = _by_nutpie(problem) if problem.has_gradient else _by_pymc(problem)
    for number, fit in enumerate(attempts, 1):
        fit = replace(fit, diagnostics={**fit.diagnostics, "attempts": number})
        if fit.status == "ok":
            break
    return fit


def _by_nutpie(problem: Problem) -> Iterator[Fit]:
    start, rng = problem.shared(laplace), problem.rng("nuts")
    density, target = start.density, start.density.target()
    # With the group effects integrated out, the mode whitens a multilevel model as well as ADVI would, and sooner.
    good = start.fits or (start.at_mode and (start.parameters < density.size or start.misfit == np.inf))
    gaussians = [start.gaussian if good else problem.shared(approximate).gaussian, *start.rivals[: CHAINS - 1]]
    gaussians = [_cheapest(gaussian, target.work) for gaussian in gaussians]
    effort = Effort(150 if start.fits else 300, problem.draws, 0.8)
    for accept, factor in ((0.95, 2), (0.99, 4), (None, None)):
        # Chains that all start from one Gaussian would agree with each other and never see a second mode.
        shares = np.bincount(np.arange(CHAINS) % len(gaussians))
        first, *others = (sample(target, one, int(n), effort, rng) for one, n in zip(gaussians, shares, strict=True))
        chains = sum(others, first)
        fit = _fit(density, chains, effort, "nutpie")
        if start.rivals and any(finding.code == "r_hat" for finding in fit.findings):
            message = (
                "The posterior has several modes, and the chains do not cross between them often enough to weigh them."
            )
            advice = "If the modes mirror each other, break the symmetry with an order or a sign."
            fit = replace(fit, findings=(Finding("several_modes", (), message, advice, "suspect"), *fit.findings))
        yield fit

        hopeless = effort.tune == 1000 and fit.diagnostics["r_hat"] > _HOPELESS_R_HAT
        if accept is None or factor is None or hopeless or chains.statistics["n_steps"].sum() * target.work > _PATIENCE:
            return
        diverged = fit.diagnostics["divergences"] or effort.target_accept > 0.9
        effort = Effort(1000, factor * problem.draws, accept if diverged else 0.9)
        if not start.rivals and density.size**2 <= DENSE_NUMBERS / 4:
            gaussians = [_fitted_to(chains.points.reshape(-1, density.size), gaussians[0])]


def _cheapest(gaussian: Gaussian, work: int) -> Gaussian:
    """`gaussian`, or its scales alone if the longer trajectories would cost less than multiplying by its matrix."""
    size, dense = len(gaussian.mean), gaussian.columns.size / 2
    if gaussian.rank < size or dense < work + 5000:
        return gaussian
    sds = np.linalg.norm(gaussian.columns, axis=0)
    if np.linalg.cond(gaussian.columns / sds) * (work + 20 * size) > dense + work + 20 * size:
        return gaussian
    return Gaussian(gaussian.mean, gaussian.order, gaussian.columns[:0], sds[gaussian.order])


def _fitted_to(points: np.ndarray, previous: Gaussian) -> Gaussian:
    """The Gaussian of the draws, with a little of the `previous` one so that it has full rank."""
    mean, size = points.mean(axis=0), points.shape[1]
    rows = np.vstack([(points - mean) / np.sqrt(len(points)), 0.03 * previous.with_rank(size).columns])
    return Gaussian(mean, np.arange(size), np.linalg.qr(rows, mode="r"), np.empty(0))


def _by_pymc(problem: Problem) -> Iterator[Fit]:
    density, rng = problem.density, problem.rng("nuts")
    names = tuple(rv.name for rv in density.roles.discrete)
    reason = f"discrete unknowns ({listed(names)})" if names else "an operation that has no gradient"
    message = f"The model has {reason}, so these draws come from PyMC's compound sampler and not from NUTS alone."
    finding = Finding(
        "compound_sampler", names, message, "Nothing is needed. It mixes more slowly, which the checks allow for."
    )
    centred = density.with_knobs(1.0 * density.space.centrable)
    for effort in (Effort(500, problem.draws, 0.8), Effort(1000, 5 * problem.draws, 0.8)):
        fit = _fit(centred, compound.sample(density, problem.start, CHAINS, effort, rng), effort, "pymc")
        yield replace(fit, findings=(finding, *fit.findings))


def _bounded(density: Density, points: np.ndarray, columns: np.ndarray, which: np.ndarray) -> np.ndarray:
    """Whether these parameters level off beyond their most extreme draws. A correlation has no tail, however skewed."""
    points, own = points.reshape(-1, density.size), columns[:, which]
    centre, offsets = np.median(points, axis=0), np.abs(own - np.median(own, axis=0))
    further = density.parameters(centre + 10 * (points[offsets.argmax(axis=0)] - centre))[np.arange(len(which)), which]
    return np.abs(further - np.median(own, axis=0)) < 5 * offsets.max(axis=0)


def _fit(density: Density, chains: Chains, effort: Effort, sampler: str) -> Fit:
    layout = density.layout
    values = density.values(chains.points.reshape(-1, density.size))
    columns = layout.columns(values)
    table = summarise(columns, layout.labels)
    checks = convergence.by_parameter(columns.reshape(CHAINS, effort.draws, -1), layout.labels, density.cores)
    if len(doubtful := np.flatnonzero(checks["tail_index"].notna())):
        checks.loc[checks.index[doubtful[_bounded(density, chains.points, columns, doubtful)]], "tail_index"] = np.nan
    measured = convergence.overall(checks, chains.statistics)
    findings = tuple(convergence.findings_of(checks, table["sd"].to_numpy(), measured))

    steps = {"chain": pd.RangeIndex(CHAINS), "draw": pd.RangeIndex(effort.draws)}
    statistics = xr.Dataset({name: (list(steps), own) for name, own in chains.statistics.items()}, steps)
    per_parameter = xr.Dataset(
        {name: ("parameter", own.to_numpy()) for name, own in checks.items()}, {"parameter": list(layout.labels)}
    )
    idata = as_idata(density, values, CHAINS, sample_stats=statistics, convergence=per_parameter)
    diagnostics = {"sampler": sampler, "chains": CHAINS, **vars(effort), **measured}
    return Fit("nuts", density.description, table, findings, idata, None, diagnostics, Source(density, chains.points))
