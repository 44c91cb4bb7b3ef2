"""The verdict on a comparison: where its methods agree, where they differ and why, and what to do next."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bayescope.inference.findings import Finding, listed
from bayescope.inference.results import Comparison
from bayescope.reports.differences import Differences, Point
from bayescope.reports.selection import Remark, answered, remarks
from bayescope.reports.text import named

_ALL = {2: "Both", 3: "All three", 4: "All four"}
_HEADINGS = {"suspect": "{} is suspect", "undefined": "There is no {}", "failed": "{} failed"}
# The findings after which nothing but the prior holds some direction of the parameters in place.
_PRIOR_DECIDES = ("separation", "ridge")


@dataclass(frozen=True)
class Verdict:
    """A `headline`, the `points` behind it, the `steps` to take next, and `notes` that cast no doubt."""

    headline: str
    points: list[Point]
    steps: list[str]
    notes: list[Remark]


def verdict(result: Comparison, of_checks: Sequence[Finding] = ()) -> Verdict:
    found = remarks({method: fit.findings for method, fit in result.items()})
    doubts = [remark for remark in found if remark.finding.status != "ok"]
    failed = [finding for finding in of_checks if finding.status != "ok"]
    differences = Differences(result)
    points = [*_doubts(result, doubts, differences), *differences.points()]
    if failed:
        points.append(Point("A check raises doubt", " ".join(finding.message for finding in failed), "suspect"))
    advice = [finding.advice for finding in (*(remark.finding for remark in doubts), *failed)]
    return Verdict(
        " ".join(_headline(result, differences, bool(failed))),
        points,
        list(dict.fromkeys([*_choice(result, differences, bool(failed)), *advice])),
        [remark for remark in found if remark.finding.status == "ok"],
    )


def _with_status(result: Comparison, status: str) -> list[str]:
    return [method for method, fit in result.items() if fit.status == status]


def _headline(result: Comparison, differences: Differences, doubted: bool) -> Iterator[str]:
    methods = answered(result)
    if not methods:
        yield "No method gave an estimate."
        return
    if absent := _with_status(result, "undefined"):
        yield f"There is no {' and no '.join(map(str.upper, absent))}."
    if failed := _with_status(result, "failed"):
        yield f"{named(failed)} failed."
    everyone = f"{_ALL[len(methods)]} methods" if 1 < len(methods) == len(result) else named(methods)
    if len(methods) == 1:
        yield f"{everyone} passed its checks." if result[methods[0]].status == "ok" else f"Only {everyone} answered."
    elif len(differences.apart):
        yield f"The methods differ on {differences.summary(differences.apart)}{differences.cause()}."
    elif len(differences.together):
        yield f"{everyone} {'agree' if differences.sds_agree() else 'give much the same estimates'}."
    if suspect := _with_status(result, "suspect"):
        yield f"{named(suspect)} {'is' if len(suspect) == 1 else 'are'} suspect."
    if doubted:
        yield "A check of the model raises doubt."


def _doubts(result: Comparison, doubts: list[Remark], differences: Differences) -> Iterator[Point]:
    """A point for each set of methods that share their doubts."""
    shared: dict[tuple[tuple[str, ...], str], list[Finding]] = {}
    for remark in doubts:
        shared.setdefault((remark.methods, remark.finding.status), []).append(remark.finding)
    for (methods, status), findings in shared.items():
        heading = _HEADINGS[status].format(named(methods) if status != "undefined" else " or ".join(methods).upper())
        heading = heading.replace(" is ", " are " if len(methods) > 1 else " is ").replace(" OR ", " or ")
        sentences = [finding.message for finding in findings]
        for finding in findings:
            if finding.code == "advi_disagrees":
                heading = differences.advi_fault(finding.parameters[0])
            elif methods == ("mle",) and finding.code in _PRIOR_DECIDES and finding.parameters and answered(result):
                sentences.append(f"The other estimates of {listed(finding.parameters)} therefore rest on the prior.")
        yield Point(heading, " ".join(sentences), status)


def _choice(result: Comparison, differences: Differences, doubted: bool) -> Iterator[str]:
    """Which numbers to report."""
    sound = _with_status(result, "ok")
    if not sound:
        if answered(result):
            yield "Do not report these numbers as they stand: no method passed its checks."
        return
    if "nuts" in sound:
        choice = "report the NUTS estimates and intervals, which describe the full posterior"
    elif "nuts" in result:
        choice = f"rely only on {named(sound)} until NUTS passes its checks"
    else:
        choice = f"use {named(sound)}, and run NUTS to see the full posterior"
    yield (
        f"Look at the doubtful check first. If the model stands, {choice}."
        if doubted
        else f"{choice[0].upper()}{choice[1:]}."
    )
    if len(differences.pulled):
        yield "State the prior and the reason for it, and give the MLE beside the result to show what the data alone say."
    elif len(sound) == len(result) > 1 and not len(differences.apart) and differences.sds_agree():
        yield "The choice of method hardly matters here, so the quickest will do for further fits like this one."
