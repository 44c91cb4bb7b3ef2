"""Maximum a posteriori: the mode of prior x likelihood on the user's scale, with the group effects integrated out."""

from __future__ import annotations

from bayescope.inference.density.model import MAP
from bayescope.inference.findings import Finding, NoAnswer
from bayescope.inference.point_estimate import maximise
from bayescope.inference.problem import Problem
from bayescope.inference.results import Fit


def estimate(problem: Problem) -> Fit:
    if reason := problem.density.notes.no_map:
        raise NoAnswer(Finding("no_mode", (), reason, "Use the posterior.", "undefined"))
    return maximise("map", problem.objective(MAP), problem.rng("map"), profiled=lambda _: False)
