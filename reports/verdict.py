"""The verdict on a comparison: where its methods agree, where they differ and why, and what to do next."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bayescope.inference.findings import Finding, listed
from bayescope.inference.results import Comparison
from bayescope.reports.differences import Differences
from bayescope.reports.explanations import Point, advi_fault, disagreement, explanations
from bayescope.reports.selection import Remark, answered, remarks
from bayescope.reports.text import named, without_folders

_ALL = {2: "Both", 3: "All three", 4: "All four"}
# The findings after which nothing but the prior holds some direction of the parameters in place.
_PRIOR_DECIDES = ("separation", "ridge")
# The headings of the checks' findings. The first kind is about the model itself, and so joins the headline.
_MODEL_DOUBTS = {
    "predictive_misfit": "The model misses part of the data",
    "prior_excludes_data": "The prior hardly allows such data",
}
_CHECKS = _MODEL_DOUBTS | {
    "prior_data_conflict": "Prior and data may conflict",
    "high_pareto_k": "Some rows weigh heavily",
}
# These only pass a fit's own doubts on to a check, so they stay in that check's section.
_INHERITED = ("suspect_draws", "approximate_draws", "path_suspect")


@dataclass(frozen=True)
class Verdict:
    """A `headline`, the `points` behind it, the `steps` to take next, and `notes` that cast no doubt."""

    headline: str
    points: list[Point]
    steps: list[str]
    notes: list[Remark]


def verdict(result: Comparison, of_checks: Sequence[Finding] = ()) -> Verdict:
    found = remarks({method: fit.findings for method, fit in result.items()})
    differences = Differences(result)
    checks = [
        Point(_CHECKS.get(finding.code, "A check is in doubt"), finding.message, finding.advice, finding.status)
        for finding in of_checks
        if finding.status != "ok" and finding.code not in _INHERITED
    ]
    of_model = list(dict.fromkeys(point.heading for point in checks if point.heading in _MODEL_DOUBTS.values()))
    return Verdict(
        " ".join([*_headline(result, differences), *(f"{heading}." for heading in of_model)]),
        [*_doubts(result, found), *explanations(differences), *checks],
        list(_steps(result, differences, bool(of_model))),
        [remark for remark in found if remark.finding.status == "ok"],
    )


def _with_status(result: Comparison, status: str) -> list[str]:
    return [method for method, fit in result.items() if fit.status == status]


def _stated(methods: Sequence[str], status: str) -> str:
    if status == "undefined":
        return f"There is no {named(methods).replace(' and ', ' or ')}{' estimate' * (methods[-1] in ('nuts', 'advi'))}"
    return (
        f"{named(methods)} {'failed' if status == 'failed' else 'is suspect' if len(methods) == 1 else 'are suspect'}"
    )


def _headline(result: Comparison, differences: Differences) -> Iterator[str]:
    methods = answered(result)
    if not methods:
        yield "No method gave an estimate."
        return
    for status in ("undefined", "failed"):
        if absent := _with_status(result, status):
            yield f"{_stated(absent, status)}."
    everyone = f"{_ALL[len(methods)]} methods" if 1 < len(methods) == len(result) else named(methods)
    if len(differences.apart):
        yield disagreement(differences)
    elif len(differences.together):
        yield f"{everyone} {'agree' if differences.sds_agree else 'give much the same estimates'}."
    elif differences.sound(*methods):
        yield f"{everyone} passed {'its' if len(methods) == 1 else 'their'} checks."
    if suspect := _with_status(result, "suspect"):
        yield f"{_stated(suspect, 'suspect')}."


def _doubts(result: Comparison, found: list[Remark]) -> Iterator[Point]:
    """A point for each set of methods that share their doubts."""
    shared: dict[tuple[tuple[str, ...], str], list[Finding]] = {}
    for remark in found:
        if remark.finding.status != "ok":
            shared.setdefault((remark.methods, remark.finding.status), []).append(remark.finding)
    for (methods, status), findings in shared.items():
        heading = _stated(methods, status)
        sentences = [finding.message for finding in findings]
        for finding in findings:
            if finding.code == "advi_disagrees":
                heading = advi_fault(result, finding.parameters[0])
            elif methods == ("mle",) and finding.code in _PRIOR_DECIDES and finding.parameters and answered(result):
                sentences.append(f"The other estimates of {listed(finding.parameters)} therefore rest on the prior.")
        steps = (step for finding in findings for step in re.split(r"(?<=\.) ", finding.advice))
        text, advice = " ".join(sentences), " ".join(dict.fromkeys(steps))
        yield Point(heading, without_folders(text) if status == "failed" else text, advice, status)


def _steps(result: Comparison, differences: Differences, misfit: bool) -> Iterator[str]:
    sound = _with_status(result, "ok")
    if not sound:
        yield "No method passed its checks, so there is nothing to report yet. Follow the advice above, and fit again."
        return
    if misfit:
        yield "Look at the predictive checks first: every estimate here assumes that the model is right."
    if "nuts" in sound:
        lead = "If the model stands, report" if misfit else "Report"
        yield f"{lead} the NUTS estimates and intervals, which describe the full posterior."
    elif "nuts" in result:
        yield f"Mend NUTS first, by the advice above. {named(sound)} passed, but only NUTS could confirm the intervals."
    else:
        yield f"Use {named(sound)}, and run NUTS to see the full posterior."
    if len(differences.pulled):
        yield "State the prior and the reason for it, and give the MLE too, to show what the data alone say."
    elif len(sound) == len(result) > 1 and not (misfit or len(differences.apart)) and differences.sds_agree:
        yield "The choice of method hardly matters here, so the quickest will do for further fits like this one."
