"""Leave-one-out cross-validation from the draws of one fit (Vehtari, Gelman and Gabry, 2017)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pandas as pd

from bayescope.inference.checks.draws import Draws, Values, role_doubts, spaced
from bayescope.inference.checks.observations import Observed
from bayescope.inference.checks.psis import leave_one_out
from bayescope.inference.checks.records import Loo
from bayescope.inference.checks.simulation import Conditionals
from bayescope.inference.findings import Finding, listed
from bayescope.inference.results import Comparison
from bayescope.models.errors import InputError

# Past the first number of observations, those used are a random sample and the ones that vary most between draws.
MAX_OBSERVATIONS, _SAMPLED, _INFLUENTIAL = 20_000, 10_000, 500
_SCREENING_DRAWS = 8
# The log-likelihood values to compute in all, some ten seconds' worth. Beyond that the draws are thinned.
_BUDGET, _FEWEST_DRAWS = 4e8, 400
_CHUNK, _BLOCK = 500_000, 10_000_000  # values held at once, when rows can be computed apart and when they cannot


class _Part:
    """Some of the observations: each value of one variable, or each row of a table with all its variables."""

    def __init__(self, variables: list[Observed], by_row: bool) -> None:
        self.variables, self.first = variables, variables[0]
        self.shape = self.first.shape[:1] if by_row else self.first.shape
        self.cells = np.arange(self.shape[0]) if by_row else self.first.cells
        self.widths = [int(np.prod(one.shape[len(self.shape) :])) for one in variables]

    def log_likelihood(self, draws: Values) -> Callable[[np.ndarray], np.ndarray]:
        functions = [one.log_likelihood(draws) for one in self.variables]

        def total(chosen: np.ndarray) -> np.ndarray:
            cells = self.cells[chosen]
            if self.widths == [1]:
                return functions[0](cells)
            terms = [
                function((cells[:, None] * width + np.arange(width)).ravel()).reshape(-1, len(cells), width).sum(axis=2)
                for function, width in zip(functions, self.widths, strict=True)
            ]
            return np.sum(terms, axis=0)

        return total

    def step(self, draws: int) -> int:
        size = _CHUNK if all(one.separable for one in self.variables) else _BLOCK
        return max(1, size // (draws * sum(self.widths)))

    def work(self, count: int, draws: int) -> float:
        """The values computed per draw for `count` observations."""
        passes = -(-count // self.step(draws))
        return sum(one.work * (count / len(self.cells) if one.separable else passes) for one in self.variables)


def loo(result: Comparison, _rng: np.random.Generator, subsample: bool = True) -> Loo:
    draws = Draws(result, "Cross-validation")
    parts = _parts(draws)
    starts = np.cumsum([0, *(len(part.cells) for part in parts)])
    total = int(starts[-1])
    sampled, used, guess = np.arange(total), np.arange(total), np.zeros(total)
    if subsample and total > MAX_OBSERVATIONS:
        guess, spread = np.concatenate([_screened(part, draws) for part in parts], axis=1)
        # Every model of the same data gets the same sample, so that their differences are paired.
        sampled = np.random.default_rng(0).choice(total, _SAMPLED, replace=False)
        certain = np.argpartition(spread, -_INFLUENTIAL)[-_INFLUENTIAL:]
        used = np.union1d(sampled, certain)
    else:
        certain = used
    chosen = [used[(used >= a) & (used < b)] - a for a, b in pairwise(starts)]

    count = len(draws.points)
    work = sum(part.work(len(own), count) for part, own in zip(parts, chosen, strict=True))
    kept = spaced(count, max(_FEWEST_DRAWS, _BUDGET / work) if subsample else count)
    values = draws.values(kept if len(kept) < count else slice(None))
    share = draws.relative_ess()
    share = max(share, min(1.0, share * count / len(kept)))
    tables = [
        _pointwise(part, own, values, len(kept), share, draws.density.cores)
        for part, own in zip(parts, chosen, strict=True)
        if len(own)
    ]
    pointwise = pd.concat(tables).set_axis(pd.Index(used, name="observation"))
    pointwise["sampled"] = np.isin(used, sampled)

    # The difference estimator (Magnusson, Andersen, Jonasson and Vehtari, 2020): the sample corrects the guesses.
    by_chance = ~np.isin(used, certain)
    weights = np.where(by_chance, (total - len(certain)) / max(1, int(by_chance.sum())), 1.0)
    elpd, errors = pointwise["elpd"].to_numpy(), pointwise["elpd"].to_numpy() - guess[used]
    estimate = guess.sum() + weights @ errors
    squares = np.sum((guess - estimate / total) ** 2) + weights @ (errors * (elpd + guess[used] - 2 * estimate / total))
    added = np.sqrt(np.sum(weights * (weights - 1))) * errors[by_chance].std(ddof=1) if by_chance.any() else 0.0
    p = weights @ (pointwise.pop("fitted").to_numpy() - elpd)
    good_k = float(min(1 - 1 / np.log10(len(kept)), 0.7))
    findings = (*draws.findings, *_findings(pointwise, good_k, total, added, draws))
    discrete = all(not one.outcome.dtype.startswith("float") for part in parts for one in part.variables)
    numbers = float(estimate), float(np.sqrt(np.maximum(squares, 0) * total / max(1, total - 1))), float(p)
    return Loo(*numbers, total, len(kept), float(added), good_k, pointwise, findings, discrete)


def _parts(draws: Draws) -> list[_Part]:
    roles, rows = draws.density.roles, draws.density.notes.rows
    model, example = Conditionals(draws.density), draws.values(slice(1))
    variables = [Observed(model, var, example) for var in (*roles.observed, *roles.likelihood)]
    if not variables:
        raise InputError("Cross-validation needs observed data, and the model has none.")
    if summed := [one.name for one in variables if one.values is None and not one.shape]:
        raise InputError(
            f"Cross-validation needs each observation's own likelihood, but the Potential {listed(summed)} is one "
            "number. Leave out the sum, so that it has a value for each observation."
        )
    if len(variables) == 1 and not variables[0].shape and draws.fit.description.observations > 1:
        raise InputError(
            f"Cross-validation needs separate observations, but the distribution of {variables[0].name!r} makes one "
            "of all its values. For a series, write each value's distribution given the earlier ones."
        )
    if torn := [one.name for one in variables if one.torn]:
        raise InputError(
            f"Some multivariate observations of {listed(torn)} are partly missing, and have no likelihood of their "
            "own to cross-validate. Leave those rows out."
        )
    if rows is not None and all(one.shape[:1] == (len(rows),) for one in variables):
        return [_Part(variables, by_row=True)]
    # In the order of their data, so that two models that state the same variables in another order line up.
    variables.sort(key=lambda one: one.name.encode() if one.values is None else one.values.astype(float).tobytes())
    return [_Part([one], by_row=False) for one in variables]


def _screened(part: _Part, draws: Draws) -> np.ndarray:
    """Every observation's log-likelihood at the posterior mean, and its variance over a few draws."""
    centre = draws.density.values(draws.points.mean(axis=0, keepdims=True))
    few = draws.values(spaced(len(draws.points), _SCREENING_DRAWS))
    function = part.log_likelihood({name: np.concatenate([centre[name], few[name]]) for name in centre})
    step, pieces = part.step(1 + _SCREENING_DRAWS), []
    for first in range(0, len(part.cells), step):
        terms = function(np.arange(first, min(first + step, len(part.cells))))
        pieces.append([np.where(np.isfinite(terms[0]), terms[0], terms[1]), terms[1:].var(axis=0)])
    return np.nan_to_num(np.concatenate(pieces, axis=1), nan=1e300, neginf=0)


def _pointwise(part: _Part, chosen: np.ndarray, values: Values, draws: int, share: float, cores: int) -> pd.DataFrame:
    function, step, width = part.log_likelihood(values), part.step(draws), max(1, _CHUNK // draws)

    def smoothed(first: int) -> np.ndarray:
        with np.errstate(all="ignore"):
            terms = function(chosen[first : first + step])
            return np.hstack([leave_one_out(terms[:, i : i + width].T, share) for i in range(0, terms.shape[1], width)])

    with ThreadPoolExecutor(cores) as pool:
        elpd, k, fitted = np.hstack(list(pool.map(smoothed, range(0, len(chosen), step))))
    rows = part.first.labels(part.cells[chosen], part.shape)
    return pd.DataFrame({"variable": part.first.name, "row": rows, "elpd": elpd, "pareto_k": k, "fitted": fitted})


def _bounded_by_parameters(draws: Draws) -> list[str]:
    """The observed variables that become impossible just beyond the draws, if the chains ran into such an edge."""
    if not draws.fit.diagnostics.get("edge_hits"):
        return []
    density, centre = draws.density, draws.points.mean(axis=0)
    beyond = centre + 4 * (draws.points[spaced(len(draws.points), 100)] - centre)
    totals = density.evaluate([density.space.terms[rv].sum() for rv in density.roles.observed], beyond)
    return [rv.name for rv, total in zip(density.roles.observed, totals, strict=True) if np.isneginf(total).any()]


def _findings(pointwise: pd.DataFrame, good_k: float, total: int, added: float, draws: Draws) -> Iterator[Finding]:
    several = pointwise["variable"].nunique() > 1

    def named(rows: pd.DataFrame) -> str:
        names = [
            f"{row} of {name}" if several else row for name, row in zip(rows["variable"], rows["row"], strict=True)
        ]
        return f"row{'s' * (len(rows) > 1)} {listed(names)}"

    impossible = np.isneginf(pointwise["elpd"])
    if impossible.any():
        message = f"Some draws give no probability to {named(pointwise[impossible])}, so the elpd is minus infinity."
        yield Finding("loo_impossible", (), message, "Use the draws of NUTS, which stay inside the support.", "suspect")
    if len(high := pointwise[(pointwise["pareto_k"] > good_k) & ~impossible].sort_values("pareto_k", ascending=False)):
        message = (
            f"Leaving out {named(high)} changes the posterior too much for importance sampling (Pareto k up to "
            f"{high['pareto_k'].max():.2f}, above {good_k:.2f}), so the elpd is probably too high."
        )
        advice = "Check these rows for errors. Try a family with heavier tails, or cross-validate by refitting."
        yield Finding("high_pareto_k", (), message, advice, "suspect")
    if names := _bounded_by_parameters(draws):
        message = (
            f"The support of {listed(names)} moves with the parameters. No draw rules out its extreme rows, as a fit "
            "without them might, so the elpd is too high."
        )
        yield Finding("moving_support", (), message, "Cross-validate those rows by refitting.", "suspect")
    if len(pointwise) < total:
        message = (
            f"Cross-validation used {len(pointwise):,} of the {total:,} observations, which adds an error of "
            f"{added:.2g} to the elpd."
        )
        yield Finding("loo_subsampled", (), message, "To use them all, call bs.loo with subsample=False.")
    yield from role_doubts(draws.density, "Cross-validation")
