"""Maximum likelihood: the mode of the flat-prior variant, with no Jacobian and the group effects integrated out."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayescope.inference.density.model import MLE
from bayescope.inference.findings import Finding, NoAnswer, listed
from bayescope.inference.modes.optimum import Optimum
from bayescope.inference.point_estimate import maximise
from bayescope.inference.problem import Problem
from bayescope.inference.results import Fit

# A profile takes some 50 evaluations. Past this many parameters, or this much work (see `Kernel.work`; about
# a minute), the intervals are Wald's.
MAX_PROFILES = 100
_MAX_PROFILE_WORK = 1e11


def estimate(problem: Problem) -> Fit:
    roles = problem.density.roles
    if names := tuple(potential.name for potential in roles.unassigned):
        message = f"The Potential {listed(names)} may be a prior or part of the likelihood, so the MLE is not defined."
        advice = f"Say which, with potentials={{{names[0]!r}: 'prior'}} or potentials={{{names[0]!r}: 'likelihood'}}."
        raise NoAnswer(Finding("potential_role", names, message, advice, "undefined"))
    if set(roles.free) <= {*roles.uninformed} or not (roles.observed or roles.likelihood):
        message = "No observed data depend on the model's parameters, so there is no likelihood to maximise."
        raise NoAnswer(Finding("no_data", (), message, "Pass the data with observed=.", "undefined"))

    objective = problem.objective(MLE)
    fit = maximise("mle", objective, problem.rng("mle"), profiled=_affordable)

    if fit.log_likelihood is None:
        return fit
    deviance, rows = -2 * fit.log_likelihood, fit.description.observations
    criteria = {"aic": deviance + 2 * objective.size, "bic": deviance + np.log(rows) * objective.size if rows else None}
    return replace(fit, diagnostics={**fit.diagnostics, **criteria})


def _affordable(optimum: Optimum) -> bool:
    count = max(optimum.objective.size, np.sum(~optimum.effects) // 2)
    return bool(count <= MAX_PROFILES and 50 * count * optimum.objective.work <= _MAX_PROFILE_WORK)
