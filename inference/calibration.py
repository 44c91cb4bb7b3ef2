"""Which estimator can be trusted for a model: simulate from its prior, fit again, and compare with the truth.

The ranks are those of simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018): if a
posterior is right, the rank of the true value among its draws is uniform.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special

from bayescope.inference.calibration_simulation import Simulation, Simulations, with_observed
from bayescope.inference.findings import Finding, FitWarning, Status, listed, worst_status
from bayescope.inference.many import compare_in_worker
from bayescope.inference.many_workers import Failure, run_each
from bayescope.inference.results import LEVEL, METHODS, Fit, for_notebook
from bayescope.inference.settings import checked_settings, whole_number
from bayescope.models.errors import InputError

RANK_DRAWS = 99  # evenly thinned from thousands, so nearly independent, as the ranks require
FALSE_ALARMS = 0.01  # the chance that a check flags a right estimator, over all of its parameters
MIN_SIMULATIONS = 20  # below this the rank test's chi-square approximation is poor

_POSTERIORS = ("nuts", "advi")
_DEPARTURES = (("too high", "too low"), ("too wide", "too narrow"), ("skewed",) * 2, ("wrong in its tails",) * 2)


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """How each method fared on data simulated from the model.

    Attributes:
        records: By (simulation, parameter, method): the `truth`, the `estimate`, `lower` and `upper`, the fit's
            `status`, and for "nuts" and "advi" the `rank` of the truth among 99 draws, from 0 to 99.
        findings: By method. A method that passes has none.
        failures: By number, why a simulation could not be drawn or fitted.
    """

    records: pd.DataFrame
    findings: Mapping[str, tuple[Finding, ...]]
    failures: Mapping[int, str]
    settings: Mapping[str, Any]

    @property
    def statuses(self) -> dict[str, Status]:
        return {method: worst_status(findings) for method, findings in self.findings.items()}

    def table(self) -> pd.DataFrame:
        """By (parameter, method), over the `fits` that gave an estimate: the `bias` and its standard error, the `rmse`,
        the `coverage` of the 95% interval, and the p-value of the test that the ranks are uniform."""
        return _summarised(self.records).drop(columns=["intervals", "departure"])

    def __repr__(self) -> str:
        statuses = ", ".join(f"{method}: {status}" for method, status in self.statuses.items())
        messages = (f"{method}: {finding.message}" for method, found in self.findings.items() for finding in found)
        return "\n".join([statuses, self.table().to_string(max_rows=60, float_format="{:.3g}".format), *messages])

    def _repr_html_(self) -> str:
        return for_notebook("Calibration", self.table(), self.findings)


def calibrate(
    model: pm.Model,
    *,
    simulations: int = 200,
    executor: Executor | None = None,
    methods: Sequence[str] = METHODS,
    seed: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Calibration:
    """Fit `model` to data sets simulated from its own prior, with its predictors kept as they are.

    Args:
        executor: As for `fit_many`.
        options: The other options of `compare`.
    """
    simulations = whole_number("simulations", simulations, MIN_SIMULATIONS)
    settings = checked_settings(methods, seed, **options)
    results = run_each(
        partial(_refit, model, settings), Simulations(model, simulations, settings["seed"]), executor, progress
    )
    failures = {number: result.message for number, result in results.items() if isinstance(result, Failure)}
    if len(failures) == simulations:
        raise InputError(f"No simulation could be drawn and fitted. The first failed with: {failures[0]}")
    records = pd.concat({n: result for n, result in results.items() if n not in failures}, names=["simulation"])
    summary = _summarised(records)
    findings = {
        method: tuple(_findings(summary.xs(method, level="method"), simulations)) for method in settings["methods"]
    }
    calibration = Calibration(records, findings, failures, {**settings, "simulations": simulations})
    for method, status in calibration.statuses.items():
        if status != "ok":
            warnings.warn(f"{method}: {' '.join(f.message for f in findings[method])}", FitWarning, stacklevel=2)
    return calibration


def _refit(model: pm.Model, settings: Mapping[str, Any], number: int, simulation: Simulation) -> pd.DataFrame:
    comparison = compare_in_worker(with_observed(model, simulation.observed), settings, number)
    rng = np.random.default_rng(comparison.settings["seed"])
    tables = {
        method: fit.estimates.drop(columns="sd").assign(
            truth=simulation.truth, rank=_ranks(fit, simulation.truth, rng), status=fit.status
        )
        for method, fit in comparison.items()
    }
    return pd.concat(tables, names=["method"]).swaplevel().loc[comparison.table().index]


def _ranks(fit: Fit, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How many of the thinned draws are below the truth, with ties broken at random."""
    if fit.method not in _POSTERIORS or not fit.has_estimates:
        return np.full(len(truth), np.nan)
    posterior = fit.idata.posterior
    count = posterior.sizes["chain"] * posterior.sizes["draw"]
    kept = np.linspace(0, count - 1, RANK_DRAWS).astype(int)
    variables = [variable for variable in fit.description.variables if variable.labels]
    draws = np.hstack([posterior[variable.name].to_numpy().reshape(count, -1)[kept] for variable in variables])
    draws = draws[:, pd.Index([label for v in variables for label in v.labels]).get_indexer(fit.estimates.index)]
    return (draws < truth).sum(axis=0) + rng.integers((draws == truth).sum(axis=0) + 1)


def _summarised(records: pd.DataFrame) -> pd.DataFrame:
    error = records["estimate"] - records["truth"]
    has_interval = records[["lower", "upper"]].notna().all(axis=1)
    covered = records["truth"].between(records["lower"], records["upper"]).astype(float).where(has_interval)
    columns = {
        "error": error,
        "square": error**2,
        "covered": covered,
        "rank": records["rank"],
        "truth": records["truth"],
    }
    groups = pd.DataFrame(columns).groupby(level=["parameter", "method"], sort=False)
    tests = [_uniformity(ranks.dropna().to_numpy()) for _, ranks in groups["rank"]]
    summary = pd.DataFrame(
        {
            "fits": groups["error"].count(),
            "bias": groups["error"].mean(),
            "bias_se": groups["error"].sem(),
            "rmse": np.sqrt(groups["square"].mean()),
            "coverage": groups["covered"].mean(),
            "intervals": groups["covered"].count(),
            "rank_p": [p for p, _ in tests],
            "departure": [departure for _, departure in tests],
        }
    )
    # A constant, such as the diagonal of a correlation matrix, differs from its estimate by rounding alone.
    return summary[groups["truth"].std() > 1e-12 * groups["truth"].mean().abs()]


def _uniformity(ranks: np.ndarray) -> tuple[float, str]:
    """The p-value of Neyman's smooth test (1937) that ranks are uniform, and how the posterior most departs from it.

    Its components are the means of orthonormal polynomials of the rank, which answer to the posterior's location,
    width, skew and tails in turn.
    """
    if len(ranks) < MIN_SIMULATIONS:
        return np.nan, ""
    basis, triangle = np.linalg.qr(np.vander(np.linspace(-1, 1, RANK_DRAWS + 1), len(_DEPARTURES) + 1, increasing=True))
    basis *= np.sign(np.diag(triangle)) * np.sqrt(RANK_DRAWS + 1)
    components = basis[ranks.astype(int), 1:].mean(axis=0) * np.sqrt(len(ranks))
    largest = np.abs(components).argmax()
    return special.chdtrc(len(components), components @ components), _DEPARTURES[largest][int(components[largest] > 0)]


def _findings(summary: pd.DataFrame, simulations: int) -> Iterator[Finding]:
    """What one method's rows of the summary show."""
    threshold = FALSE_ALARMS / len(summary)  # Bonferroni
    if len(wrong := summary[summary["rank_p"] < threshold]):
        faults = [f"{row.departure} for {row.Index} (p = {row.rank_p:.1g})" for row in wrong.itertuples()]
        advice = "Use a method that passes. If NUTS fails too, reparameterise the model, and check any custom density."
        yield Finding("miscalibrated", tuple(wrong.index), f"The posterior is {listed(faults)}.", advice, "suspect")

    intervals = summary["intervals"]
    chance = special.bdtr((summary["coverage"] * intervals).fillna(0).round(), intervals, LEVEL)
    if len(short := summary[chance < threshold]):
        rates = [f"{coverage:.0%} of the time for {label}" for label, coverage in short["coverage"].items()]
        advice = "Take intervals for these parameters from a method whose coverage holds."
        yield Finding(
            "low_coverage",
            tuple(short.index),
            f"The {LEVEL:.0%} interval held the truth only {listed(rates)}.",
            advice,
            "suspect",
        )

    if (fits := summary["fits"].min()) < simulations:
        yield Finding(
            "fits_left_out",
            tuple(summary.index[summary["fits"] < simulations]),
            f"Only {fits:,} of {simulations:,} simulations gave an estimate, and the figures describe those alone.",
            "See `failures` and the statuses in `records`. A wide prior can simulate data that no method can fit.",
            "ok" if fits >= max(MIN_SIMULATIONS, simulations / 2) else "suspect",
        )
