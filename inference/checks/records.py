"""What the checks return: small plain data that a report draws and a file keeps. Importing it does not import PyMC.

A check whose result is one table returns a DataFrame, with its findings in `attrs["findings"]`. A check's finding has
the status "suspect" if it casts doubt on the check's own numbers or on the model, and "ok" if it is only a remark.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np
import pandas as pd

from bayescope.inference.findings import Finding


@dataclass(frozen=True)
class Skipped:
    """A check that could not be computed. `reason` is one or two full sentences."""

    reason: str


@dataclass(frozen=True)
class Evidence:
    """The log of the marginal likelihood P(data), and its Monte Carlo standard error, both in nats."""

    log_evidence: float
    error: float
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, eq=False)
class Loo:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling.

    Attributes:
        p: The effective number of parameters.
        observations: The number of observations, of which `pointwise` may hold a random sample.
        subsampling_se: The error that this sampling adds to `elpd`, and 0 if every observation was used.
        good_k: The Pareto k above which an observation's value is unreliable.
        pointwise: Indexed by the observation's position among all, with its `variable`, its `row` as the user's table
            labels it, its `elpd` and its `pareto_k`, which is NaN where the weights have no tail to fit. `sampled` is
            False for one that is not in the random sample, and was added for being influential.
        discrete: Whether `elpd` is made of probabilities, and not of densities.
    """

    elpd: float
    se: float
    p: float
    observations: int
    draws: int
    subsampling_se: float
    good_k: float
    pointwise: pd.DataFrame
    findings: tuple[Finding, ...] = ()
    discrete: bool = False


@dataclass(frozen=True, eq=False)
class Panel:
    """One picture of a predictive check: the data beside data simulated from the model.

    `table` has the columns `observed`, and `lower`, `median` and `upper` (95%) of the simulations. By `kind`, its index
    and values are:

    - "density": a grid of outcomes, and the density there. The index's name says so if they are on a log scale.
    - "frequency": the name of a class, a count or a range of counts, and the share of the observations in it.
    - "calibration": the mean predicted probability in a bin, and the share of its observations that are in the class.
    - "intervals": the label of a row, and its outcome. This is for a variable with only a few observations.

    Attributes:
        title: The outcome's name, and for calibration the class.
        replicates: For "density", the curves of a few simulated data sets, shape (curves, len(table)). Otherwise empty.
    """

    title: str
    kind: Literal["density", "frequency", "calibration", "intervals"]
    table: pd.DataFrame
    replicates: np.ndarray


@dataclass(frozen=True, eq=False)
class Predictive:
    """The predictive check of the prior or of the posterior.

    Attributes:
        statistics: By (outcome, statistic), such as the sd or the share of zeros: its `observed` value, the `lower`,
            `median` and `upper` of its simulations, and the two-sided `p_value`.
        draws: The number of simulated data sets.
        rows: The most rows that any of them has. Past a limit, they are a random sample of the data's rows.
    """

    panels: tuple[Panel, ...]
    statistics: pd.DataFrame
    draws: int
    rows: int
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, eq=False)
class PredictiveChecks:
    prior: Predictive | Skipped
    posterior: Predictive | Skipped

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (*findings_in(self.prior), *findings_in(self.posterior))


@dataclass(frozen=True, eq=False)
class PriorCurve:
    """A parameter's marginal prior density on the user's scale, over a range a little wider than the fits cover.

    Attributes:
        kind: "exact"; "simulated", from draws of the prior; or "flat", whose `density` is 1 inside the support.
    """

    value: np.ndarray
    density: np.ndarray
    kind: Literal["exact", "simulated", "flat"]


@dataclass(frozen=True, eq=False)
class Assessment:
    """Every check of one comparison.

    Attributes:
        sensitivity: By parameter: the sensitivity to power-scaling the `prior` and the `likelihood`, and a `diagnosis`,
            which is "", "prior-data conflict" or "strong prior, weak likelihood". `attrs["threshold"]` is its limit.
        prior_influence: By (data_weight, parameter): `mle`, `map`, and `prior_pull`, the MAP's distance from the MLE in
            the MLE's standard errors at that weight. Under a ridge or lasso prior there is also `penalty`, and
            `attrs["penalty"]` has a sentence that defines it.
        prior_curves: By parameter. One is missing if its prior can neither be evaluated nor drawn from, and where there
            are hundreds of parameters only the main ones have a curve.
        marginal_effects, held_out: What the functions of these names return. None unless the model is of a table and,
            for `held_out`, the user has run it.
    """

    evidence: Evidence | Skipped
    loo: Loo | Skipped
    prior_predictive: Predictive | Skipped
    posterior_predictive: Predictive | Skipped
    sensitivity: pd.DataFrame | Skipped
    prior_influence: pd.DataFrame | Skipped
    prior_curves: Mapping[str, PriorCurve] | Skipped
    marginal_effects: pd.DataFrame | Skipped | None
    held_out: pd.DataFrame | None

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Those of every check, each once."""
        return tuple(dict.fromkeys(one for field in fields(self) for one in findings_in(getattr(self, field.name))))


def findings_in(check: object) -> tuple[Finding, ...]:
    """The findings of any check's result, a ranking included."""
    return tuple(check.attrs.get("findings", ()) if isinstance(check, pd.DataFrame) else getattr(check, "findings", ()))
