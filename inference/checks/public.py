"""The checks as users call them. Each runs once per result. On a loaded result they return what was saved."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDData, ELPDDataLOO, ELPDDataLOOSubsample

from bayescope.inference.checks.cache import answer, attempt
from bayescope.inference.checks.records import Evidence, PredictiveChecks
from bayescope.inference.findings import Finding
from bayescope.inference.results import Comparison, Fit
from bayescope.models.errors import InputError

if TYPE_CHECKING:
    import pymc as pm


def evidence(result: Comparison | Fit, seed: int | None = None) -> Evidence:
    """The log of the marginal likelihood P(data), by bridge sampling on the draws of NUTS, and its Monte Carlo error.

    Raises:
        InputError: If a prior is improper or not normalised, naming the variable, or if NUTS has no draws.
    """
    return answer(result, "evidence", seed)


@dataclass(kw_only=True, repr=False)
class _Elpd(ELPDDataLOO):
    findings: tuple[Finding, ...] = ()

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *(finding.message for finding in self.findings)])


@dataclass(kw_only=True, repr=False)
class _SubsampledElpd(_Elpd, ELPDDataLOOSubsample):
    pass


def loo(result: Comparison | Fit, subsample: bool = True) -> ELPDData:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling, as ArviZ's `ELPDData`.

    `elpd_i` and `pareto_k` are labelled by the rows of the user's table, and `findings` names the troublesome ones.

    Args:
        subsample: Whether, past 20,000 observations, to use a sample of them. `subsampling_se` is the error that adds.
    """
    record = answer(result, "loo", **({} if subsample else {"subsample": False}))
    table = record.pointwise
    coords = {"row": pd.Index(table["row"], tupleize_cols=False), "observed": ("row", table["variable"].to_numpy())}
    fields = {
        **{name: getattr(record, name) for name in ("elpd", "se", "p", "good_k", "findings")},
        "n_samples": record.draws,
        "n_data_points": record.observations,
        "scale": "log",
        "warning": any(finding.status != "ok" for finding in record.findings),
        "elpd_i": xr.DataArray(table["elpd"].to_numpy(), coords, "row", "elpd_i"),
        "pareto_k": xr.DataArray(table["pareto_k"].to_numpy(), coords, "row", "pareto_k"),
    }
    if len(table) == record.observations:
        return _Elpd(**fields)
    sample = {
        "subsample_size": len(table),
        "loo_subsample_observations": table.index.to_numpy(),
        "elpd_loo_approx": None,
    }
    return _SubsampledElpd(**fields, **sample, subsampling_se=record.subsampling_se)


def predictive_checks(result: Comparison | Fit, seed: int | None = None) -> PredictiveChecks:
    """The data beside data simulated from the `prior` and from the `posterior`.

    A check that cannot be made, such as that of a flat prior, is `Skipped` and has the `reason`.
    """
    return PredictiveChecks(attempt(result, "prior_predictive", seed), attempt(result, "posterior_predictive", seed))


def sensitivity(result: Comparison | Fit) -> pd.DataFrame:
    """By parameter, how far the posterior moves when the `prior` or the `likelihood` is power-scaled.

    The `diagnosis` is "", "prior-data conflict" or "strong prior, weak likelihood".
    """
    return answer(result, "sensitivity")


def prior_influence(
    model: pm.Model | Comparison | Fit, data_weights: Iterable[float] | None = None, **options: Any
) -> pd.DataFrame:
    """The `mle` and the `map` by (data_weight, parameter), as if the data had been seen that many times.

    `prior_pull` is the MAP's distance from the MLE in the MLE's standard errors at that weight. A coefficient with a
    ridge or lasso prior has the equivalent `penalty`, which `attrs["penalty"]` defines.

    Args:
        model: A model, or a result, whose fits are then reused.
        data_weights: Numbers above 0. By default they run from 0.01 to 1,000, with fewer for a large model.
        options: For a model, those of `compare`, such as `potentials`.
    """
    chosen: dict[str, Any] = {} if data_weights is None else {"data_weights": _checked(data_weights)}
    if isinstance(model, Comparison | Fit):
        if options:
            raise InputError(f"{', '.join(options)} applies to a model, but this is a result that is already fitted.")
        return answer(model, "prior_influence", **chosen)
    from bayescope.inference.comparison import compare

    options.setdefault("seed", 0)
    return answer(compare(model, ["mle", "map"], **options), "prior_influence", **chosen)


def _checked(data_weights: Any) -> list[float]:
    weights = list(data_weights) if isinstance(data_weights, Iterable) else [data_weights]
    if not weights or not all(isinstance(weight, Real) and 0 < float(weight) < np.inf for weight in weights):
        raise InputError(f"data_weights must be numbers above 0, such as [1, 10, 100], but is {data_weights!r}.")
    return list(dict.fromkeys(map(float, weights)))
