"""Models of the same data side by side. It needs only their saved checks, and so does not import PyMC."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import optimize

from bayescope.inference.checks.cache import as_comparison, attempt
from bayescope.inference.checks.records import Evidence, Loo, Skipped
from bayescope.inference.findings import Finding, listed
from bayescope.inference.results import Comparison, Fit
from bayescope.models.errors import InputError

# A difference in elpd below the first is small, and with fewer observations than the second its standard error is too
# low (Sivula, Magnusson, Matamoros and Vehtari, 2025).
_SMALL_DIFFERENCE, _FEW_OBSERVATIONS = 4, 100


def rank[Name: Hashable](results: Mapping[Name, Comparison | Fit], seed: int | None = None) -> pd.DataFrame:
    """Models by name, with the best predictions of left-out data first. docs/checks.md explains the columns.

    `attrs["verdict"]` says in words what the table shows, and `attrs["findings"]` what casts doubt on it.

    Args:
        seed: For the evidence. A loaded result has the evidence that was saved.

    Raises:
        InputError: If the models were not fitted to the same values in the same rows.
    """
    if not isinstance(results, Mapping) or isinstance(results, Comparison) or len(results) < 2:
        raise InputError("rank takes two or more results by name, as in bs.rank({'a': first, 'b': second}).")
    fitted: dict[Hashable, Comparison] = {name: as_comparison(result) for name, result in results.items()}
    for pair in combinations(fitted, 2):
        _refuse_other_values(fitted, *pair)
    loos = {name: attempt(result, "loo") for name, result in fitted.items()}
    for name, loo in loos.items():
        if isinstance(loo, Skipped):
            raise InputError(f"{name!r} cannot be ranked. {loo.reason}")
    for pair in combinations(fitted, 2):
        _refuse_other_rows(fitted, loos, *pair)

    names = sorted(fitted, key=lambda name: -loos[name].elpd)
    best, evidences = loos[names[0]], {name: attempt(fitted[name], "evidence", seed) for name in names}
    pointwise = np.stack([_sample(loos[name])["elpd"].to_numpy() for name in names])
    rows = [_row(fitted[name], loos[name], evidences[name]) for name in names]
    table = pd.DataFrame(rows, pd.Index(names, name="name", tupleize_cols=False))
    with np.errstate(invalid="ignore"):
        variance = best.observations * np.var(pointwise - pointwise[0], axis=1, ddof=int(best.observations > 1))
    variance[1:] += [best.subsampling_se**2 + loos[name].subsampling_se ** 2 for name in names[1:]]
    table.insert(2, "elpd_diff", table["elpd"] - best.elpd)
    table.insert(3, "diff_se", np.sqrt(variance))
    table.insert(4, "weight", _stacking(pointwise))
    known = table["log_evidence"].dropna()
    table.insert(9, "log_bayes_factor", table["log_evidence"] - (known.iloc[0] if len(known) > 1 else np.nan))
    table.attrs = {"verdict": _verdict(table), "findings": tuple(_findings(fitted, loos, evidences))}
    return table


def _sample(loo: Loo) -> pd.DataFrame:
    """The observations that every model of these data has."""
    return loo.pointwise[loo.pointwise["sampled"]]


def _refuse_other_values(fitted: Mapping[Hashable, Comparison], a: Hashable, b: Hashable) -> None:
    first, second = fitted[a].description, fitted[b].description
    if first.fingerprint == second.fingerprint:
        return
    if first.dropped_rows != second.dropped_rows:
        raise _other_rows(fitted, a, b)
    if first.observations != second.observations:
        cause = f"{first.observations:,} and {second.observations:,} observed values. Fit both to the same data"
    else:
        cause = (
            "as many observed values, but not the same ones in the same order. If one outcome is transformed, model "
            "it on its own scale, as the lognormal family does for log(y)"
        )
    raise InputError(f"{a!r} and {b!r} were fitted to different data: they have {cause}.")


def _refuse_other_rows(
    fitted: Mapping[Hashable, Comparison], loos: Mapping[Hashable, Loo], a: Hashable, b: Hashable
) -> None:
    """The values may be equal although the rows are not, as they often are for a binary outcome."""
    if loos[a].observations != loos[b].observations:
        raise InputError(
            f"{a!r} and {b!r} split the data differently, into {loos[a].observations:,} and {loos[b].observations:,} "
            "observations, so leaving one out does not mean the same. State both likelihoods in the same shape."
        )
    dropped = [fitted[name].description.dropped_rows for name in (a, b)]
    if all(dropped) and dropped[0] != dropped[1]:
        one, other = (pd.Index([*_sample(loos[n])["row"], *rows]) for n, rows in zip((a, b), dropped, strict=True))
        # A file's rows are numbered from its first line, and those of a DataFrame read from it from 0.
        comparable = len(one) == len(other) and one.dtype.kind == other.dtype.kind == "i"
        if not (comparable and (one - other).nunique() == 1):
            raise _other_rows(fitted, a, b)


def _other_rows(fitted: Mapping[Hashable, Comparison], a: Hashable, b: Hashable) -> InputError:
    first, second = (listed(fitted[name].description.dropped_rows) or "none" for name in (a, b))
    return InputError(
        f"{a!r} and {b!r} were fitted to different data: the rows dropped for a missing value are {first} for {a!r}, "
        f"but {second} for {b!r}. Drop the rows that either model lacks, and fit both again."
    )


def _row(result: Comparison, loo: Loo, evidence: Evidence | Skipped) -> dict[str, float]:
    criteria = result["mle"].diagnostics if "mle" in result else {}
    return {
        "elpd": loo.elpd,
        "se": loo.se,
        "p_loo": loo.p,
        "high_k": int((loo.pointwise["pareto_k"] > loo.good_k).sum()),
        "log_evidence": getattr(evidence, "log_evidence", np.nan),
        "evidence_error": getattr(evidence, "error", np.nan),
        **{name: np.nan if criteria.get(name) is None else criteria[name] for name in ("aic", "bic")},
    }


def _stacking(pointwise: np.ndarray) -> np.ndarray:
    """The mixture of the models with the best leave-one-out score (Yao, Vehtari, Simpson and Gelman, 2018)."""
    pointwise = pointwise[:, np.isfinite(pointwise).any(axis=0)]
    densities, count = np.exp(pointwise - pointwise.max(axis=0)), len(pointwise)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # With their sum as a penalty, the best weights add up to 1 with no constraint.
        mixed = weights @ densities + 1e-12
        return weights.sum() - np.log(mixed).mean(), 1 - (densities / mixed).mean(axis=1)

    options = {"ftol": 1e-15, "maxiter": 500}
    start, bounds = np.full(count, 1 / count), [(0, 1)] * count
    weights = optimize.minimize(loss, start, jac=True, method="SLSQP", bounds=bounds, options=options).x.round(12)
    return weights / weights.sum()


def _verdict(table: pd.DataFrame) -> str:
    best, others = table.index[0], table.iloc[1:]
    close = others.index[-others["elpd_diff"] < np.fmax(_SMALL_DIFFERENCE, 2 * others["diff_se"])]
    if len(close):
        return (
            f"{best} predicts best, but the data cannot tell it from {listed(close)}: the difference in elpd is under "
            f"{_SMALL_DIFFERENCE}, or under twice its standard error."
        )
    gap, error = -others["elpd_diff"].iloc[0], others["diff_se"].iloc[0]
    return (
        f"{best} predicts best: its elpd is {gap:,.1f} above that of {others.index[0]}, with an error of {error:,.1f}."
    )


def _findings(
    fitted: Mapping[Hashable, Comparison],
    loos: Mapping[Hashable, Loo],
    evidences: Mapping[Hashable, Evidence | Skipped],
) -> Iterator[Finding]:
    for name, evidence in evidences.items():
        for finding in (*loos[name].findings, *getattr(evidence, "findings", ())):
            yield replace(finding, message=f"{name}: {finding.message}")
        if isinstance(evidence, Skipped):
            yield Finding("no_evidence", (), f"{name}: {evidence.reason}", "Go by its elpd.")
        if "mle" in fitted[name] and fitted[name]["mle"].status == "suspect":
            message = f"{name}: its AIC and BIC come from a suspect MLE."
            yield Finding("suspect_criteria", (), message, "See the findings of the MLE.", "suspect")
    loo, result = next(iter(loos.values())), next(iter(fitted.values()))
    if len({one.discrete for one in loos.values()}) > 1:
        message = "Some of the models give the data probabilities and others densities, which are not on one scale."
        advice = "Compare them only if the outcomes are whole numbers that spread over many values."
        yield Finding("mass_and_density", (), message, advice, "suspect")
    if loo.observations > result.description.observations:
        message = "The data inside a Potential cannot be compared, so the models may be of different data."
        yield Finding("data_unchecked", (), message, "Make sure that they are of the same.", "suspect")
    if loo.observations < _FEW_OBSERVATIONS:
        message = (
            f"With under {_FEW_OBSERVATIONS} observations, the standard errors of the differences tend to be too low."
        )
        yield Finding("few_observations", (), message, "Trust only a difference of several standard errors.")
