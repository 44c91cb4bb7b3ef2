"""The results: a fit per method, and their comparison. Importing them does not import PyMC."""

from __future__ import annotations

import html
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescope.inference.findings import Finding, Status, worst_status

if TYPE_CHECKING:
    from bayescope.inference.density.model import Density

METHODS = ("mle", "map", "nuts", "advi")
LEVEL = 0.95
COLUMNS = ("estimate", "sd", "lower", "upper")


@dataclass(frozen=True)
class Variable:
    """One named variable of a model.

    Attributes:
        role: "parameter", "group effect", "missing", "observed", "deterministic", "potential" or "data".
        definition: Its distribution or expression, as text.
        parents: The names of the variables that it depends on directly.
        labels: The label of each of its values in the tables, in C order. Empty if it is not reported.
    """

    name: str
    role: str
    definition: str
    shape: tuple[int, ...]
    parents: tuple[str, ...]
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Description:
    """A model as plain data, so that a result needs no model to be shown.

    Attributes:
        observations: The number of observed values.
        fingerprint: A hash of the observed values.
        title, call, priors, codings, dropped_rows, spec: The builder's `Notes` of the same names.
    """

    title: str
    call: str | None
    variables: tuple[Variable, ...]
    observations: int
    fingerprint: str
    priors: Mapping[str, str]
    codings: tuple[str, ...]
    dropped_rows: tuple[Any, ...]
    spec: Mapping[str, Any] | None


@dataclass(frozen=True, eq=False)
class Source:
    """What ties a fit to its model. A loaded fit has none.

    Attributes:
        points: The draws of `idata.posterior` in the density's unconstrained space, shape (chain, draw, size).
        mode: The optimum in that space, for "mle" and "map".
    """

    density: Density
    points: np.ndarray | None = None
    mode: np.ndarray | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """One method's answer for one model.

    Attributes:
        estimates: What `table()` returns. Where the method has no answer, the numbers are NaN.
        idata: For "nuts" and "advi", `posterior` holds the draws. For "mle" and "map", `estimate` holds the optimum as
            one draw and `posterior` holds draws from the normal approximation around it. The MLE's `profile` has
            `value` and `log_likelihood` (below the maximum, so at most 0) by parameter and point, padded with NaN.
        log_likelihood: At the estimate, constants included, for "mle" and "map".
        diagnostics: The method's own measurements, as plain JSON data. docs/estimators.md lists them.
        settings: The options that `compare` ran with, the seed included, as plain JSON data.
        versions: The versions of the libraries that computed it.
    """

    method: str
    description: Description
    estimates: pd.DataFrame
    findings: tuple[Finding, ...] = ()
    idata: xr.DataTree = field(default_factory=xr.DataTree)
    log_likelihood: float | None = None
    diagnostics: Mapping[str, Any] = field(default_factory=dict)
    source: Source | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)

    @property
    def status(self) -> Status:
        """The worst that any finding says: "ok", "suspect", "undefined" or "failed"."""
        return worst_status(self.findings)

    @property
    def has_estimates(self) -> bool:
        return self.status in ("ok", "suspect")

    def table(self) -> pd.DataFrame:
        """The estimate, sd and 95% interval of each parameter."""
        return self.estimates.copy()

    def __repr__(self) -> str:
        return "\n".join([f"{self.method}: {self.status}", repr(self.estimates), *(f.message for f in self.findings)])

    def _repr_html_(self) -> str:
        return for_notebook(self.description.title, self.estimates, {self.method: self.findings})


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Mapping[str, Fit]):
    """The fits of one model, by method.

    Attributes:
        seconds: The time that each stage took: "compile", then each method.
        checks: The results of the checks that have been run so far, by name. They are saved with the comparison.
    """

    fits: Mapping[str, Fit]
    seconds: Mapping[str, float]
    checks: dict[str, Any] = field(default_factory=dict)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __getitem__(self, method: str) -> Fit:
        return self.fits[method]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    @property
    def description(self) -> Description:
        return next(iter(self.values())).description

    @property
    def settings(self) -> Mapping[str, Any]:
        return {**next(iter(self.values())).settings, "methods": list(self)}

    @property
    def versions(self) -> Mapping[str, str]:
        return next(iter(self.values())).versions

    def table(self) -> pd.DataFrame:
        """The estimate, sd and 95% interval by (parameter, method)."""
        return _by_parameter({method: fit.estimates for method, fit in self.items()})

    def agreement(self) -> pd.DataFrame:
        """How far each method is from NUTS, by (parameter, method), and the MAP from the MLE.

        `shift` is the difference of the estimates in posterior sds and `sd_ratio` the method's sd over the
        posterior's. `shift_from_mle`, for the MAP, is its distance from the MLE in the MLE's standard errors.
        """
        missing = next(iter(self.values())).estimates * np.nan
        nuts, mle = (self[method].estimates if method in self else missing for method in ("nuts", "mle"))
        return _by_parameter(
            {
                method: gap(fit.estimates, nuts).assign(
                    shift_from_mle=gap(fit.estimates, mle)["shift"] if method == "map" else np.nan
                )
                for method, fit in self.items()
            }
        )

    def __repr__(self) -> str:
        statuses = ", ".join(f"{method}: {fit.status}" for method, fit in self.items())
        messages = dict.fromkeys(finding.message for fit in self.values() for finding in fit.findings)
        return "\n".join([statuses, repr(self.table()), *messages])

    def _repr_html_(self) -> str:
        return for_notebook(self.description.title, self.table(), {name: fit.findings for name, fit in self.items()})


def for_notebook(title: str, table: pd.DataFrame, findings: Mapping[str, Iterable[Finding]]) -> str:
    """HTML for a title, each method's status, a table and each finding once. Names stay text, even with $ in them."""
    statuses = ", ".join(f"{method}: {worst_status(found)}" for method, found in findings.items())
    notes = dict.fromkeys(f"{one.message} {one.advice}" for found in findings.values() for one in found)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(title)}</b><br>{statuses}</p>'
        f"{table.to_html(max_rows=60, na_rep='', border=0, notebook=True)}"
        f"{''.join(f'<p>{html.escape(note)}</p>' for note in notes)}</div>"
    )


def gap(estimates: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """The `shift` of each estimate in the reference's sds, and the `sd_ratio`."""
    sd = reference["sd"].where(reference["sd"] > 0)
    return pd.DataFrame(
        {"shift": (estimates["estimate"] - reference["estimate"]) / sd, "sd_ratio": estimates["sd"] / sd}
    )


def _by_parameter(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Tables with the same rows, interleaved so that each parameter's methods stand together."""
    first = next(iter(tables.values()))
    values = np.stack([table.to_numpy() for table in tables.values()], axis=1).reshape(-1, first.shape[1])
    methods = list(tables)
    labels = np.repeat(first.index.to_numpy(), len(methods)), np.tile(methods, len(first))
    return pd.DataFrame(values, pd.MultiIndex.from_arrays(labels, names=["parameter", "method"]), first.columns)
