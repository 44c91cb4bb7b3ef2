"""The differences between the methods, in sentences."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from bayescope.inference.findings import listed
from bayescope.inference.results import Comparison
from bayescope.reports.differences import MAX_GAP, Differences
from bayescope.reports.text import counted, fixed, named, number, typeset

_NAMES_IN_A_HEADLINE, _CHARACTERS_IN_A_HEADLINE, _NAMES_IN_A_SENTENCE = 3, 40, 6
# As shares of all the gaps: the least for a cause to be named, and for the named ones to be the main or the only ones.
_NAMED, _MAIN, _WHOLE = 0.2, 0.5, 0.85


@dataclass(frozen=True)
class Point:
    """One statement of a verdict. Its `advice` and `status` are those of the findings that it reports."""

    heading: str
    text: str
    advice: str = ""
    status: str = "ok"


def disagreement(gaps: Differences) -> str:
    """One sentence on where the methods differ, with the causes that account for most of it."""
    which, total = _names(gaps.apart), len(gaps.apart) + len(gaps.together)
    if len(gaps.apart) > _NAMES_IN_A_HEADLINE or len(which) > _CHARACTERS_IN_A_HEADLINE:
        share = "all" if len(gaps.apart) == total > 2 else f"{len(gaps.apart):,} of"
        which = f"{share} {counted(total, 'main parameter' if gaps.without_effects else 'parameter')}"
    only_skew = not (len(gaps.averaged) or len(gaps.zeros))
    shape = "the posterior is skewed" if only_skew else "the posterior’s peak is not its mean"
    sizes = {
        "the prior pulls": gaps.pulled.abs().sum(),
        shape: sum(part.abs().sum() for part in (gaps.skewed, gaps.edges, gaps.averaged, gaps.zeros)),
    }
    shares = pd.Series(sizes).sort_values(ascending=False, kind="stable") / gaps.apart.sum()
    causes = shares[shares > _NAMED]
    because = f", {'mainly ' if causes.sum() < _WHOLE else ''}because {_names(causes)}"
    return f"The methods differ on {which}{because if causes.sum() > _MAIN else ''}."


def explanations(gaps: Differences) -> Iterator[Point]:
    if len(gaps.pulled):
        yield Point("The prior pulls", _pull(gaps))
    if len(gaps.narrowed):
        text = (
            f"It leaves {_names(gaps.narrowed)} near the MLE, but more certain: {_sd_share(gaps.narrowed)} the MLE’s."
        )
        yield Point("The prior narrows", text)
    yield from _shapes(gaps)
    if len(gaps.understated):
        text = f"The curvature at the peak understates the spread of {_names(gaps.understated)}:"
        yield Point("The MAP is too certain", f"{text} {_sd_share(gaps.understated)} the posterior’s.")
    # Beside real causes, a few gaps just over the limit are not worth a point.
    if len(gaps.unexplained) > len(gaps.apart) / 2 or gaps.unexplained.max() > 2 * MAX_GAP:
        yield Point("Other differences" if len(gaps.unexplained) < len(gaps.apart) else "They differ", _rest(gaps))
    if agreement := " ".join(_agreement(gaps)):
        yield Point("Where they agree", agreement)


def advi_fault(result: Comparison, label: str) -> str:
    """How ADVI departs most from NUTS on a parameter."""
    advi, nuts = (result[method].estimates.loc[label] for method in ("advi", "nuts"))
    stretch = math.log(advi["sd"] / nuts["sd"]) if advi["sd"] > 0 else -math.inf
    if abs(advi["estimate"] - nuts["estimate"]) / nuts["sd"] > abs(stretch):
        return "ADVI is off centre"
    return "ADVI is too narrow" if stretch < 0 else "ADVI is too wide"


def _pull(gaps: Differences) -> str:
    label, others = gaps.pulled.index[0], gaps.pulled.iloc[1:]
    text = f"It moves {label} from {_value(gaps, label, 'mle')} (MLE) to {_value(gaps, label, 'map')} (MAP), "
    text += f"a distance of {_size(gaps.pulled.iloc[0])} {_unit(gaps)}."
    if len(others):
        which = _names(others) if len(others) <= _NAMES_IN_A_SENTENCE else f"{len(others):,} others"
        text += f" It also moves {which} by more than {MAX_GAP} sd."
    return text


def _shapes(gaps: Differences) -> Iterator[Point]:
    averaging = "The MAP takes the other parameters at their best values, and the mean averages over them."
    if len(gaps.estimates) == 1:
        averaging = "The posterior is not symmetric about its peak."
    for shifts, heading, lead in (
        (gaps.zeros, "The MAP is sparse", "The Laplace prior holds the MAP of {} at its centre, but not the posterior"),
        (gaps.edges, "The MAP is on a boundary", "The MAP of {} is at the edge of its range, and the mass lies inside"),
        (gaps.skewed, "The posterior is skewed", "A long tail draws the mean of {} away from the peak"),
        (gaps.averaged, "The peak is not the mean", f"{averaging} That matters for {{}}"),
    ):
        if len(shifts):
            label, shift = shifts.index[0], shifts.iloc[0]
            mean = f"the mean{f' of {label}' * (len(shifts) > 1)}, {_value(gaps, label, 'nuts')},"
            place = f"{_size(shift)} sd {'above' if shift > 0 else 'below'} the MAP, {_value(gaps, label, 'map')}"
            yield Point(heading, f"{lead.format(_names(shifts))}: {mean} is {place}.")


def _rest(gaps: Differences) -> str:
    label, others = gaps.unexplained.index[0], gaps.unexplained.iloc[1:]
    ends = gaps.estimates.loc[label].idxmin(), gaps.estimates.loc[label].idxmax()
    low, high = (f"{_value(gaps, label, method)} ({method.upper()})" for method in ends)
    text = f"The estimates of {label} run from {low} to {high}, {_size(gaps.unexplained.iloc[0])} {_unit(gaps)} apart."
    if doubted := [method for method in ends if not gaps.sound(method)]:
        text += f" No cause is given, since {named(doubted)} {'is' if len(doubted) == 1 else 'are'} suspect."
    elif gaps.sound("mle", "map", "nuts"):
        text += " No single cause is large: small ones add up."
    elif "mle" in ends and "map" not in gaps.methods:
        text += " The prior and the posterior’s shape can each do that; only a MAP could tell which."
    if len(others):
        text += f" Those of {_names(others)} are also over {MAX_GAP} sd apart."
    return text


def _agreement(gaps: Differences) -> Iterator[str]:
    """Where all the methods agree, and then where all but the MLE, or else the two posteriors, do."""
    estimates = gaps.estimates

    def which(labels: pd.Index) -> str:
        if len(labels) == len(estimates) > 2:
            return f"all {len(labels):,} parameters{' other than the group effects' * gaps.without_effects}"
        return listed(list(labels)) if len(labels) <= _NAMES_IN_A_SENTENCE else counted(len(labels), "parameter")

    def within(gap: float) -> str:
        return f"within {max(math.ceil(100 * gap), 1) / 100:.2f} {_unit(gaps)} of each other"

    if len(labels := estimates.index[estimates.index.isin(gaps.together.index)]):
        methods = named(method for method in gaps.methods if estimates.loc[labels, method].notna().any())
        yield f"For {which(labels)}, the estimates of {methods} are {within(gaps.together.max())}."
    for some in (["map", "nuts", "advi"], ["nuts", "advi"]):
        if len(gaps.apart) and gaps.sound(*some) and (widest := gaps.ranges(some).max()) <= MAX_GAP:
            yield f"{named(some)} are {within(widest)} for {which(estimates.index)}."
            return


def _sd_share(ratios: pd.Series) -> str:
    return f"the MAP’s sd{f' of {ratios.index[0]}' * (len(ratios) > 1)} is {ratios.iloc[0]:.0%} of"


def _value(gaps: Differences, label: str, method: str) -> str:
    return typeset(number(gaps.estimates.loc[label, method], gaps.scale[label], 2))


def _unit(gaps: Differences) -> str:
    return "posterior sd" if {"nuts", "advi"} & set(gaps.methods) else "sd"


def _names(values: pd.Series) -> str:
    return listed(list(values.index))


def _size(gap: float) -> str:
    return typeset(fixed(abs(gap), 2 if abs(gap) < 1 else 1))
