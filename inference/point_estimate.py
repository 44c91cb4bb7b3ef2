"""What the MLE and the MAP share: search for the optimum, certify it and make the fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import xarray as xr

from bayescope.inference.findings import Finding, NoAnswer, listed
from bayescope.inference.modes.certificate import HigherGround
from bayescope.inference.modes.intervals import Profile, as_dataset, profiles
from bayescope.inference.modes.objective import Objective
from bayescope.inference.modes.optimum import Optimum
from bayescope.inference.modes.search import search, summit
from bayescope.inference.modes.verdicts import findings_of, no_estimate, support_moves
from bayescope.inference.results import Fit, Source


def maximise(method: str, objective: Objective, rng: np.random.Generator, profiled: Callable[[Optimum], bool]) -> Fit:
    """The fit at the highest point of `objective`.

    Parameters on a boundary get a profile interval. The others get one if `profiled`, and otherwise a Wald interval.
    """
    subject = "posterior density" if objective.weights.prior else "likelihood"
    found = search(objective, rng)
    curves: dict[str, Profile] = {}
    for attempts_left in reversed(range(4)):
        optimum = Optimum(objective, found.best)
        if finding := no_estimate(optimum, subject):
            raise NoAnswer(finding)
        try:
            curves = profiles(optimum, _wanted(optimum, profiled(optimum)))
            break
        except HigherGround as higher:
            best = summit(objective, higher.full[objective.free])
            others = (found.best, *found.others) if found.best.kind == "regular" else found.others
            found = replace(found, best=best if attempts_left > 1 else replace(best, kind="uncertified"), others=others)

    table, findings = optimum.table(), list(findings_of(optimum, found, subject))
    for label, curve in curves.items():
        if not curve.lost:
            table.loc[label, ["lower", "upper"]] = curve.lower, curve.upper
    if lost := tuple(label for label, curve in curves.items() if curve.lost):
        message = f"The profile of {listed(lost)} could not be followed to its end, so the interval is Wald's."
        findings.append(Finding("profile_lost", lost, message, "Check it against the posterior's.", "suspect"))

    idata, peak, density = optimum.idata(), found.best.peak, objective.density
    if curves and not objective.weights.prior:
        idata["profile"] = xr.DataTree(as_dataset(curves))
    log_prior = density.target().terms(optimum.mode[None])["prior"][0] if objective.weights.prior else 0.0
    diagnostics = {
        "certificate": found.best.kind,
        "newton_decrement": found.best.decrement,
        "condition_number": float((peak.frame.lengths.max(initial=1) / peak.frame.lengths.min(initial=1)) ** 2),
        "starts": found.starts,
        "peaks": 1 + len(found.others),
        "free_parameters": objective.size,
        "interval": "profile" if profiled(optimum) else "wald",
        "integrated": [rv.name for rv in density.roles.latent],
    }
    log_likelihood = None if density.roles.unassigned or density.roles.unnormalised else float(peak.value - log_prior)
    source = Source(density, optimum.points[None], optimum.mode)
    return Fit(method, density.description, table, tuple(findings), idata, log_likelihood, diagnostics, source)


def _wanted(optimum: Optimum, everything: bool) -> np.ndarray:
    if optimum.certificate.kind == "uncertified":
        return np.zeros(len(optimum.labels), dtype=bool)
    if optimum.density.kinked:  # its table has no sds
        varies = (optimum.sd > 0) & ~optimum.uninformed
    else:
        varies = optimum.table()["sd"].gt(0).to_numpy()
    on_edge = optimum.pinned | (optimum.walled & (not support_moves(optimum)))
    return on_edge | (everything & varies & ~optimum.effects)
