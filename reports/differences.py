"""Where the methods' estimates differ, sorted by the cause that the numbers show.

The MAP differs from the MLE by the prior alone, and from the posterior mean by the posterior's shape alone. A cause
counts only where both fits that show it passed their checks.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayescope.inference.results import METHODS, Comparison
from bayescope.reports.selection import answered, draws_of, group_effects, labels_of, yardstick

# Estimates agree within this many sds, at which a 95% interval still covers 94.3%. Sds agree within this factor.
MAX_GAP, MAX_SD_FACTOR = 0.25, 1.25


class Differences:
    """The gaps between the methods, group effects aside. Each is a Series by parameter, in sds, the largest first.

    Attributes:
        together, apart: The range of all the estimates, where it is within `MAX_GAP` and where it is not.
        pulled: The MAP's distance from the MLE, where it is beyond `MAX_GAP`.
        zeros, edges, skewed, averaged: The same for the posterior mean's distance from the MAP: where a Laplace prior
            holds the MAP, where a bound does, where the parameter's own skew accounts for half of it, and elsewhere.
        unexplained: What is left of `apart`.
        narrowed, understated: The MAP's sd over the MLE's and over the posterior's, where it is much the smaller.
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

        ranges = self.ranges(self.methods)
        self.together, self.apart = ranges[ranges <= MAX_GAP], ranges[ranges > MAX_GAP]
        self.pulled, shape = self._gaps("map", "mle"), self._gaps("nuts", "map")
        known = [*self.pulled.index, *shape.index, *self._found("advi", "advi_disagrees")]
        self.unexplained = self.apart[~self.apart.index.isin(known)]

        zeros, edges = self._found("map", "exact_zero"), self._found("map", "boundary")
        self.zeros, self.edges = shape[shape.index.isin(zeros)], shape[shape.index.isin(edges)]
        shape = shape[~shape.index.isin([*zeros, *edges])]
        # A mean lies about skewness / 2 sds from its mode.
        by_skew = np.array([self._skewness(label) / 2 / gap >= 0.5 for label, gap in shape.items()], dtype=bool)
        self.skewed, self.averaged = shape[by_skew], shape[~by_skew]

        # Where the MAP holds a value fixed, its other sds shrink for that reason too.
        narrowed = self._smaller_sds("mle")
        self.narrowed = narrowed[~narrowed.index.isin(self.pulled.index) & (not (zeros or edges))]
        self.understated = self._smaller_sds("nuts")

    @property
    def sds_agree(self) -> bool:
        return not (self.sds.max(axis=1) > MAX_SD_FACTOR * self.sds.min(axis=1)).any()

    def sound(self, *methods: str) -> bool:
        return all(method in self.result and self.result[method].status == "ok" for method in methods)

    def ranges(self, methods: list[str]) -> pd.Series:
        """The range of these methods' estimates, for each parameter that two of them estimate."""
        estimates = self.estimates[methods]
        ranges = ((estimates.max(axis=1) - estimates.min(axis=1)) / self.scale)[estimates.count(axis=1) > 1]
        return ranges.dropna().sort_values(ascending=False, kind="stable")

    def _gaps(self, method: str, other: str) -> pd.Series:
        gaps = (self.estimates[method] - self.estimates[other]) / self.scale
        gaps = gaps[(gaps.abs() > MAX_GAP) & self.sound(method, other)]
        return gaps.sort_values(key=np.abs, ascending=False, kind="stable")

    def _smaller_sds(self, other: str) -> pd.Series:
        ratios = self.sds["map"] / self.sds[other]
        return ratios[(ratios < 1 / MAX_SD_FACTOR) & self.sound("map", other)].sort_values(kind="stable")

    def _found(self, method: str, code: str) -> Sequence[str]:
        findings = self.result[method].findings if method in self.result else ()
        return [label for finding in findings if finding.code == code for label in finding.parameters]

    def _skewness(self, label: str) -> float:
        return float(pd.Series(draws_of(self.result["nuts"], label).ravel()).skew())
