"""Fit one model by several methods."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pymc as pm
from loky import cpu_count

from bayescope.inference import advi as advi_method
from bayescope.inference import map as map_method
from bayescope.inference import mle as mle_method
from bayescope.inference import nuts as nuts_method
from bayescope.inference.density.model import Density
from bayescope.inference.findings import Finding, FitWarning, NoAnswer, listed
from bayescope.inference.problem import Problem
from bayescope.inference.progress import Stages
from bayescope.inference.quiet import quietly
from bayescope.inference.results import METHODS, Comparison, Fit
from bayescope.inference.settings import DRAWS, checked_settings, library_versions, whole_number
from bayescope.models.roles import is_missing

_ESTIMATORS = {
    "mle": mle_method.estimate,
    "map": map_method.estimate,
    "nuts": nuts_method.estimate,
    "advi": advi_method.estimate,
}


def compare(
    model: pm.Model,
    methods: Sequence[str] = METHODS,
    *,
    seed: int | None = None,
    draws: int = DRAWS,
    advi: str = "auto",
    potentials: Mapping[str, str] | None = None,
    latent: Sequence[str] | None = None,
    cores: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Fit a PyMC model by each method. The model is left unchanged.

    A method that cannot give an answer does not raise: its fit's status and findings say why, and the others still run.
    Each fit that is not "ok" issues a `FitWarning`.

    Args:
        methods: Any of "mle", "map", "nuts" and "advi".
        seed: Repeats the result. Without one, a seed is drawn and kept in the result's `settings`.
        draws: Per chain of NUTS, which takes more where its checks call for them. ADVI takes four times as many.
        advi: "full_rank", "mean_field", or "auto" for full rank unless the model is too large.
        potentials: The role of each `pm.Potential` by name: "prior" or "likelihood".
        latent: The variables that the MLE and the MAP integrate out. By default, the group effects that are found.
        cores: The threads to use, by default one per core. The result does not depend on it.
        progress: Whether to show progress on standard error. By default, only on a terminal or in a notebook.

    Raises:
        InputError: If an option cannot be used, or the data are impossible under the model.
    """
    settings = checked_settings(methods, seed, draws, advi, potentials, latent)
    cores = whole_number("cores", _cores() if cores is None else cores, 1)

    fits: dict[str, Fit] = {}
    with Stages(progress) as stages, quietly():
        with stages.stage("compile"):
            problem = Problem(Density(model, potentials, latent, cores), settings["seed"], settings["draws"], advi)
            _ = problem.start
        remarks = tuple(_remarks(problem.density))
        for method in settings["methods"]:
            with stages.stage(method):
                fitted = _attempt(method, problem)
            fits[method] = replace(
                fitted, findings=(*fitted.findings, *remarks), settings=settings, versions=library_versions()
            )
    if {"advi", "nuts"} <= set(fits):
        fits["advi"] = advi_method.checked_against(fits["advi"], fits["nuts"])

    for method, fitted in fits.items():
        if fitted.status != "ok":
            reasons = " ".join(f"{f.message} {f.advice}" for f in fitted.findings if f.status != "ok")
            warnings.warn(f"{method} is {fitted.status}. {reasons}", FitWarning, skip_file_prefixes=(_HERE,))
    return Comparison(fits, stages.seconds)


def fit(model: pm.Model, method: str, **options: Any) -> Fit:
    """Fit a PyMC model by one method: "mle", "map", "nuts" or "advi". The options are those of `compare`."""
    return compare(model, [method], **options)[method]


_HERE = f"{Path(__file__).parent}{os.sep}"
_cores = cache(cpu_count)


def _attempt(method: str, problem: Problem) -> Fit:
    try:
        return _ESTIMATORS[method](problem)
    except NoAnswer as stop:
        return problem.no_answer(method, stop.finding)
    except Exception as error:  # whatever went wrong, the other methods can still answer
        message = f"The computation stopped with {type(error).__name__}: {error}"
        return problem.no_answer(
            method, Finding("error", (), message, "Use another method, and report this.", "failed")
        )


def _remarks(density: Density) -> Iterator[Finding]:
    """What holds for every method alike."""
    if dropped := density.notes.dropped_rows:
        rows = f"{len(dropped):,} rows were" if len(dropped) > 1 else "1 row was"
        message = f"{rows} dropped for a missing value in a column that the model uses: "
        message += f"row{'s' * (len(dropped) > 1)} {listed(dropped)}."
        yield Finding("dropped_rows", (), message, "Estimates may be biased unless those values are missing by chance.")
    if names := tuple(
        rv.name.removesuffix("_unobserved") for rv in density.model.free_RVs if is_missing(rv, density.model)
    ):
        message = f"The missing observations in {listed(names)} are integrated out, and not treated as parameters."
        yield Finding(
            "missing_observations", names, message, "Estimates may be biased unless they are missing by chance."
        )
