"""ADVI: the Gaussian in unconstrained space with the highest ELBO, found deterministically."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import softmax

from bayescope.inference.findings import Finding, listed
from bayescope.inference.posterior.elbo import Ascent, ascend, linear_response
from bayescope.inference.posterior.gaussian import Gaussian, matched_normals
from bayescope.inference.posterior.laplace import DENSE_NUMBERS, Laplace, laplace
from bayescope.inference.posterior.summary import as_idata, summarise
from bayescope.inference.problem import Problem
from bayescope.inference.results import Fit, Source, gap

# Above this, importance ratios have so heavy a tail that the Gaussian misses much of the posterior (Yao et al., 2018).
MAX_PARETO_K = 0.7
# How far ADVI may be from the posterior: in sds for a mean, and as a factor either way for an sd.
MAX_SHIFT, MAX_SD_FACTOR = 0.2, 1.18
# The most coordinates that get a full-rank Gaussian by default, without and with group effects among them.
MAX_FULL_RANK, MAX_FULL_RANK_WITH_GROUPS = 1000, 60
_MAX_RESPONSES = 300
# Checks of the approximation that need no NUTS, and that a healthy NUTS fit overrules.
_INDIRECT = ("pareto_k", "importance_shift")


@dataclass(frozen=True, eq=False)
class Approximation:
    """The ELBO's maximum, and `gaussian`: the same with linear-response covariances, if `corrected`."""

    family: str
    ascent: Ascent
    gaussian: Gaussian
    corrected: bool


def approximate(problem: Problem) -> Approximation:
    start, rng = problem.shared(laplace), problem.rng("elbo")
    target, size, gaussian = start.density.target(), start.density.size, start.gaussian
    family, rank = _family(start, problem.advi)
    if not start.at_mode and rank:
        gaussian = ascend(target, matched_normals(rng, 16, size, 0), gaussian).gaussian
    guide = gaussian.with_rank(max(gaussian.rank, min(start.parameters, _MAX_RESPONSES))) if rank == 0 else None

    # Matched draws are exact for a Gaussian posterior. Any other needs many more, or the fit adapts to their accidents.
    cheap = 4e6 / (target.work + 1000)
    pairs = (
        max(rank + 16, 1.2 * rank) if start.fits else max(32, (3 if rank == size else 4) * rank, min(cheap / 8, 256))
    )
    z = matched_normals(rng, int(max(pairs, size + 1 if size < 500 and not rank else 0)), size, rank)
    ascent = ascend(target, z, gaussian.with_rank(rank), guide)

    # A full-rank Gaussian gets most sds right, but not those of group scales.
    corrected = None
    if (rank < size or start.parameters < size) and 0 < start.parameters <= _MAX_RESPONSES:
        corrected = linear_response(target, z, ascent.gaussian, guide or ascent.gaussian, start.parameters)
    return Approximation(family, ascent, corrected or ascent.gaussian, corrected is not None)


def estimate(problem: Problem) -> Fit:
    start, found = problem.shared(laplace), problem.shared(approximate)
    density, best, target = start.density, found.ascent.gaussian, start.density.target()
    z = matched_normals(problem.rng("advi"), 2 * problem.draws, density.size, 0 if density.size > 500 else density.size)
    points = found.gaussian.at(z)
    z = z[:: 4 if target.work > 1e6 or density.size > MAX_FULL_RANK else 1].copy()
    values = density.values(points)
    table = summarise(density.layout.columns(values), density.layout.labels)

    proposals = best.at(z)
    log_ratios = target(proposals)[0] + np.sum(z**2 + np.log(2 * np.pi), axis=1) / 2 + best.log_determinant
    inside = np.isfinite(log_ratios)
    weights, pareto_k = _weights(log_ratios[inside])

    findings = []
    if not found.ascent.converged:
        message = "The ELBO was still rising when ADVI stopped, so this is not yet the best Gaussian."
        findings.append(Finding("elbo_unconverged", (), message, "Use NUTS.", "suspect"))
    if inside.mean() < 0.999:
        message = f"{1 - inside.mean():.1%} of the Gaussian lies where the posterior has no density."
        advice = "Give each parameter a prior with the right bounds, such as a truncated one, or use NUTS."
        findings.append(Finding("outside_support", (), message, advice, "suspect"))
    if start.rivals:
        message = "The posterior has more than one mode of weight, and a Gaussian covers only one."
        findings.append(Finding("several_modes", (), message, "Use NUTS.", "suspect"))
    # Ratios that hardly vary can have a high k-hat and still do no harm.
    if pareto_k > MAX_PARETO_K and np.sum(weights**2) * len(weights) > 1.1:
        message = (
            f"Pareto k-hat is {pareto_k:.2f}, above {MAX_PARETO_K}: the Gaussian misses part of the joint posterior."
        )
        findings.append(Finding("pareto_k", (), message, "Use NUTS, or run it to check these numbers.", "suspect"))
    else:
        columns = density.parameters(proposals[inside])
        mean = weights @ columns
        reweighted = pd.DataFrame({"estimate": mean, "sd": np.sqrt(weights @ (columns - mean) ** 2)}, table.index)
        findings += _differences(table, reweighted[table["sd"] > 0], "importance_shift", "importance sampling")

    diagnostics = {
        "family": found.family,
        "linear_response": found.corrected,
        "elbo": float(log_ratios[inside].mean()),
        "elbo_error": float(log_ratios[inside].std() / np.sqrt(inside.sum() / 2)),
        "elbo_history": found.ascent.history,
        "pareto_k": pareto_k,
        "converged": found.ascent.converged,
    }
    idata, source = as_idata(density, values, 1), Source(density, points[None])
    return Fit("advi", density.description, table, tuple(findings), idata, None, diagnostics, source)


def checked_against(fit: Fit, nuts: Fit) -> Fit:
    """An ADVI fit, judged by a healthy NUTS fit of the same model."""
    if nuts.status != "ok" or not fit.has_estimates:
        return fit
    differences = _differences(fit.estimates, nuts.estimates, "advi_disagrees", "NUTS")
    findings = [finding for finding in fit.findings if finding.code not in _INDIRECT]
    for finding in fit.findings:
        if finding.code == "pareto_k" and not differences:
            advice = "Each mean and sd agrees with NUTS, so they can be used. For tails and joint statements, use NUTS."
            findings.append(replace(finding, advice=advice, status="ok"))
    return replace(fit, findings=(*findings, *differences))


def _family(start: Laplace, wanted: str) -> tuple[str, int]:
    size = start.density.size
    limit = MAX_FULL_RANK if start.parameters == size else MAX_FULL_RANK_WITH_GROUPS
    if wanted == "full_rank" or (wanted == "auto" and size <= limit):
        return "full rank", size
    if wanted == "auto" and 0 < start.parameters < size and start.parameters * size <= 10 * DENSE_NUMBERS:
        return "mean-field group effects", start.parameters
    return "mean-field", 0


def _weights(log_ratios: np.ndarray) -> tuple[np.ndarray, float]:
    """Importance weights that sum to 1, Pareto-smoothed if k-hat allows, and k-hat."""
    if np.ptp(log_ratios) < 1e-6:  # the posterior is this very Gaussian, and there is no tail to fit
        return np.full(len(log_ratios), 1 / len(log_ratios)), 0.0
    log_weights, pareto_k = array_stats.psislw(-log_ratios)  # it negates what it is given
    return softmax(log_weights if pareto_k <= MAX_PARETO_K else log_ratios), float(pareto_k)


def _differences(table: pd.DataFrame, reference: pd.DataFrame, code: str, source: str) -> list[Finding]:
    gaps = gap(table, reference.reindex(table.index))
    excess = np.fmax(gaps["shift"].abs() / MAX_SHIFT, np.abs(np.log(gaps["sd_ratio"])) / np.log(MAX_SD_FACTOR))
    names = tuple(excess[excess > 1].sort_values(ascending=False).index)
    if not names:
        return []
    shift, ratio = gaps.to_numpy()[np.nanargmax(excess)]
    message = (
        f"ADVI disagrees with {source} on {listed(names)}. For {names[0]}, its mean is {abs(shift):.2f} sd too "
        f"{'high' if shift > 0 else 'low'} and its sd is {ratio:.2f} times the posterior's."
    )
    return [Finding(code, names, message, "Use NUTS: no Gaussian fits this posterior well.", "suspect")]
