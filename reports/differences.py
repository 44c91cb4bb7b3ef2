"""Where the methods' estimates differ, and the cause that the numbers show.

The MAP differs from the MLE by the prior alone, and from the posterior mean by the posterior's shape alone. A cause is
named only where both fits that show it passed their checks.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayescope.inference.findings import listed
from bayescope.inference.results import METHODS, Comparison
from bayescope.reports.selection import answered, draws_of, group_effects, labels_of, yardstick
from bayescope.reports.text import counted, fixed, named, number, typeset

# Estimates agree within this many sds, at which a 95% interval still covers 94.3%. Sds agree within this factor.
MAX_GAP, MAX_SD_FACTOR = 0.25, 1.25
_NAMES_IN_A_HEADLINE, _CHARACTERS_IN_A_HEADLINE = 3, 40
_MAX_SKEWS = 50


@dataclass(frozen=True)
class Point:
    """One statement of a verdict. Its `advice` and `status` are those of the findings that it reports."""

    heading: str
    text: str
    advice: str = ""
    status: str = "ok"


class Differences:
    """The gaps between the methods. Each is a Series by parameter, in sds, the largest first.

    Attributes:
        together, apart: The range of all the estimates, where it is within `MAX_GAP` and where it is not.
        pulled: The MAP's distance from the MLE, where it is beyond `MAX_GAP`.
        skewed, averaged: The same for the posterior mean's distance from the MAP, where the parameter's own skew
            accounts for at least half of it and where it does not.
        unexplained: What is left of `apart`.
    """

    def __init__(self, result: Comparison) -> None:
        self.result, self.methods = result, answered(result)
        labels = labels_of(result)
        main = labels[~labels.isin(group_effects(result.description))]
        self.without_effects = 0 < len(main) < len(labels)
        labels = main if len(main) else labels
        self.estimates, self.sds = (
            pd.DataFrame({method: result[method].estimates[column] for method in self.methods}, labels, METHODS, float)
            for column in ("estimate", "sd")
        )
        self.scale = yardstick(result)["sd"][labels].where(lambda sd: sd > 0)
        self.unit = "posterior sd" if {"nuts", "advi"} & set(self.methods) else "sd"

        ranges = self._ranges(self.methods)
        self.together, self.apart = ranges[ranges <= MAX_GAP], ranges[ranges > MAX_GAP]
        self.pulled = self._gaps("map", "mle")
        shape = self._gaps("nuts", "map")
        known = [*self.pulled.index, *shape.index, *self._found("advi", "advi_disagrees")]
        self.zeros = shape[shape.index.isin(self._found("map", "exact_zero"))]
        self.edges = shape[shape.index.isin(self._found("map", "boundary"))]
        shape = shape.drop([*self.zeros.index, *self.edges.index], errors="ignore").head(_MAX_SKEWS)
        by_skew = np.array([self._skew(label) / 2 / gap >= 0.5 for label, gap in shape.items()], dtype=bool)
        self.skewed, self.averaged = shape[by_skew], shape[~by_skew]  # a mean lies about skew / 2 sds from its mode
        self.unexplained = self.apart[~self.apart.index.isin(known)]

    def points(self) -> Iterator[Point]:
        if len(self.pulled):
            yield Point("The prior pulls", self._pull())
        if len(self.zeros):
            text = f"The Laplace prior holds the MAP of {_names(self.zeros)} exactly at its centre, as the lasso does."
            yield Point("The MAP is sparse", f"{text} The posterior is not: {self._mean_and_mode(self.zeros)}")
        if len(self.edges):
            text = (
                f"The posterior of {_names(self.edges)} peaks at the edge of what is allowed, and its mass lies inside:"
            )
            yield Point("The MAP is on a boundary", f"{text} {self._mean_and_mode(self.edges)}")
        if len(self.skewed):
            text = f"A long tail draws the mean of {_names(self.skewed)} away from the peak:"
            yield Point("The posterior is skewed", f"{text} {self._mean_and_mode(self.skewed)}")
        if len(self.averaged):
            text = "The MAP takes the other parameters at their best values, and the mean averages over them."
            text += f" That matters for {_names(self.averaged)}: {self._mean_and_mode(self.averaged)}"
            yield Point("The peak is not the mean", text)
        # Beside real causes, a few gaps just over the limit are not worth a point.
        if len(self.unexplained) > len(self.apart) / 2 or self.unexplained.max() > 2 * MAX_GAP:
            yield Point("Other differences" if len(self.unexplained) < len(self.apart) else "They differ", self._rest())
        if len(narrowed := self._narrowed().drop(self.pulled.index, errors="ignore")):
            text = f"It leaves the estimate of {_names(narrowed)} near the MLE, but makes it more certain:"
            text += f" the MAP's sd of {narrowed.index[0]} is {narrowed.iloc[0]:.0%} of the MLE's."
            yield Point("The prior narrows", text)
        if agreement := " ".join(self._agreement()):
            yield Point("Where they agree", agreement)

    def summary(self, gaps: pd.Series) -> str:
        """The parameters' names if they are few, and otherwise their number."""
        if len(gaps) <= _NAMES_IN_A_HEADLINE and len(_names(gaps)) <= _CHARACTERS_IN_A_HEADLINE:
            return _names(gaps)
        total = len(self.apart) + len(self.together)
        share = "all" if len(gaps) == total > 2 else f"{len(gaps):,} of"
        return f"{share} {counted(total, 'main parameter' if self.without_effects else 'parameter')}"

    def cause(self) -> str:
        """The end of a sentence that names the main causes of the differences, if they account for most of them."""
        lopsided = pd.concat([self.skewed, self.edges])
        causes = {"the prior pulls": self.pulled, "the posterior is skewed": lopsided}
        if len(self.averaged) or len(self.zeros):
            shape = pd.concat([causes.pop("the posterior is skewed"), self.averaged, self.zeros])
            causes["the posterior’s peak is not its mean"] = shape
        shares = pd.Series({words: gaps.abs().sum() for words, gaps in causes.items()}) / self.apart.sum()
        main = shares[shares > 0.2].sort_values(ascending=False)
        if main.sum() <= 0.5:
            return ""
        return f", {'mainly ' if main.sum() < 0.85 else ''}because {listed(list(main.index))}"

    def sds_agree(self) -> bool:
        return not (self.sds.max(axis=1) > MAX_SD_FACTOR * self.sds.min(axis=1)).any()

    def advi_fault(self, label: str) -> str:
        """How ADVI departs from NUTS on a parameter."""
        advi, nuts = (self.result[method].estimates.loc[label] for method in ("advi", "nuts"))
        stretch = math.log(advi["sd"] / nuts["sd"]) if advi["sd"] > 0 else -math.inf
        if abs(advi["estimate"] - nuts["estimate"]) / nuts["sd"] > abs(stretch):
            return "ADVI is off centre"
        return "ADVI is too narrow" if stretch < 0 else "ADVI is too wide"

    def _sound(self, *methods: str) -> bool:
        return all(method in self.result and self.result[method].status == "ok" for method in methods)

    def _gaps(self, method: str, other: str) -> pd.Series:
        gaps = (self.estimates[method] - self.estimates[other]) / self.scale
        gaps = gaps[(gaps.abs() > MAX_GAP) & self._sound(method, other)]
        return gaps.sort_values(key=np.abs, ascending=False, kind="stable")

    def _found(self, method: str, code: str) -> Sequence[str]:
        findings = self.result[method].findings if method in self.result else ()
        return [label for finding in findings if finding.code == code for label in finding.parameters]

    def _skew(self, label: str) -> float:
        return float(pd.Series(draws_of(self.result["nuts"], label).ravel()).skew())

    def _narrowed(self) -> pd.Series:
        ratios = self.sds["map"] / self.sds["mle"]
        # Where the MAP holds a value fixed, its other sds shrink for that reason too.
        free = not (self._found("map", "exact_zero") or self._found("map", "boundary"))
        return ratios[(ratios < 1 / MAX_SD_FACTOR) & self._sound("map", "mle") & free].sort_values()

    def _value(self, label: str, method: str) -> str:
        return typeset(number(self.estimates.loc[label, method], self.scale[label], 2))

    def _pull(self) -> str:
        label, gap = self.pulled.index[0], abs(self.pulled.iloc[0])
        text = f"It moves {label} from {self._value(label, 'mle')} (MLE) to {self._value(label, 'map')} (MAP), "
        text += f"a distance of {_size(gap)} {self.unit}."
        if len(self.pulled) > 1:
            others = _names(self.pulled[1:]) if len(self.pulled) <= 7 else f"{len(self.pulled) - 1:,} others"
            text += f" It also moves {others} by more than {MAX_GAP} sd."
        return text

    def _mean_and_mode(self, gaps: pd.Series) -> str:
        label, gap = gaps.index[0], gaps.iloc[0]
        return (
            f"the mean{f' of {label}' * (len(gaps) > 1)}, {self._value(label, 'nuts')}, is {_size(abs(gap))} sd "
            f"{'above' if gap > 0 else 'below'} the MAP, {self._value(label, 'map')}."
        )

    def _rest(self) -> str:
        label = self.unexplained.index[0]
        ends = self.estimates.loc[label].idxmin(), self.estimates.loc[label].idxmax()
        low, high = (f"{self._value(label, method)} ({method.upper()})" for method in ends)
        text = (
            f"The estimates of {label} run from {low} to {high}, {_size(self.unexplained.iloc[0])} {self.unit} apart."
        )
        if doubted := [method for method in ends if not self._sound(method)]:
            text += f" No cause is given, since {named(doubted)} {'is' if len(doubted) == 1 else 'are'} suspect."
        elif self._sound("mle", "map", "nuts"):
            text += " No single cause is large: small ones add up."
        elif "mle" in ends and "map" not in self.methods:
            text += " The prior and the posterior’s shape can each do that; only a MAP could tell which."
        if len(self.unexplained) > 1:
            text += f" Those of {_names(self.unexplained[1:])} are also over {MAX_GAP} sd apart."
        return text

    def _agreement(self) -> Iterator[str]:
        """Where all the methods agree, and then where all but the MLE, or else the two posteriors, do."""
        labels = self.estimates.index[self.estimates.index.isin(self.together.index)]
        if len(labels):
            methods = named(method for method in self.methods if self.estimates.loc[labels, method].notna().any())
            yield f"For {self._which(labels)}, the estimates of {methods} are {self._within(self.together.max())}."
        for some in (["map", "nuts", "advi"], ["nuts", "advi"]):
            if len(self.apart) and self._sound(*some) and (widest := self._ranges(some).max()) <= MAX_GAP:
                yield f"{named(some)} are {self._within(widest)} for {self._which(self.estimates.index)}."
                return

    def _which(self, labels: pd.Index) -> str:
        if len(labels) == len(self.estimates) > 2:
            return f"all {len(labels):,} parameters{' other than the group effects' * self.without_effects}"
        return listed(list(labels)) if len(labels) <= 2 * _NAMES_IN_A_HEADLINE else counted(len(labels), "parameter")

    def _within(self, gap: float) -> str:
        return f"within {max(math.ceil(100 * gap), 1) / 100:.2f} {self.unit} of each other"

    def _ranges(self, methods: list[str]) -> pd.Series:
        estimates = self.estimates[methods]
        ranges = ((estimates.max(axis=1) - estimates.min(axis=1)) / self.scale)[estimates.count(axis=1) > 1]
        return ranges.dropna().sort_values(ascending=False, kind="stable")


def _names(gaps: pd.Series) -> str:
    return listed(list(gaps.index))


def _size(gap: float) -> str:
    return fixed(gap, 2 if gap < 1 else 1)
