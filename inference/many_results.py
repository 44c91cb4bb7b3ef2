"""The result of fitting one model to many data sets. Importing it does not import PyMC."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bayescope.inference.findings import Finding, Status, listed, worst_status
from bayescope.inference.results import COLUMNS, Comparison, for_notebook


@dataclass(frozen=True, eq=False)
class Summary:
    """What is kept of one data set's comparison. It holds no draws, so it is small enough to send and to pile up.

    Attributes:
        estimates: The comparison's table, by (parameter, method).
        findings: By method, for every method that was asked for.
        path: The file that holds the whole comparison, if there was an output folder.
        resumed: Whether it was read from that file rather than computed again.
    """

    title: str
    observations: int
    codings: tuple[str, ...]
    seed: int
    estimates: pd.DataFrame
    findings: Mapping[str, tuple[Finding, ...]]
    path: Path | None = None
    resumed: bool = False

    @classmethod
    def of(cls, comparison: Comparison) -> Summary:
        description = comparison.description
        findings = {method: fit.findings for method, fit in comparison.items()}
        return cls(
            description.title,
            description.observations,
            description.codings,
            comparison.settings["seed"],
            comparison.table(),
            findings,
        )

    @property
    def statuses(self) -> dict[str, Status]:
        return {method: worst_status(findings) for method, findings in self.findings.items()}


@dataclass(frozen=True, eq=False, repr=False)
class ManyFits:
    """One model's fits to many data sets, in the order in which the data sets were given.

    Attributes:
        summaries: By name, for each data set that could be fitted.
        failures: By name, why each of the others could not.
        settings: The options that `fit_many` ran with, the seed and the methods included, as plain JSON data.
        versions: The versions of the libraries that computed it.
        seconds: The time that the whole run took.
    """

    summaries: Mapping[Hashable, Summary]
    failures: Mapping[Hashable, str]
    settings: Mapping[str, Any]
    versions: Mapping[str, str]
    seconds: float

    @property
    def title(self) -> str:
        return next((summary.title for summary in self.summaries.values()), "PyMC model")

    def table(self) -> pd.DataFrame:
        """The estimate, sd and 95% interval by (name, parameter, method)."""
        tables = [summary.estimates for summary in self.summaries.values()]
        rows = [(name, *row) for name, table in zip(self.summaries, tables, strict=True) for row in table.index]
        index = pd.MultiIndex.from_tuples(rows, names=["name", "parameter", "method"])
        return pd.concat(tables).set_axis(index) if tables else pd.DataFrame(index=index, columns=COLUMNS, dtype=float)

    def statuses(self) -> pd.DataFrame:
        """The status of each fit: a row per name and a column per method."""
        rows = [summary.statuses for summary in self.summaries.values()]
        names = pd.Index(list(self.summaries), name="name", tupleize_cols=False)
        return pd.DataFrame(rows, names, self.settings["methods"])

    def findings(self) -> list[tuple[Hashable, str, Finding]]:
        """Every finding, after its data set's name and its method."""
        return [
            (name, method, finding)
            for name, summary in self.summaries.items()
            for method, findings in summary.findings.items()
            for finding in findings
        ]

    @property
    def resumed(self) -> list[Hashable]:
        """The names whose fits were read from the output folder rather than computed again."""
        return [name for name, summary in self.summaries.items() if summary.resumed]

    @property
    def needing_attention(self) -> list[Hashable]:
        """The names that have a fit whose status is not "ok"."""
        return [name for name, summary in self.summaries.items() if set(summary.statuses.values()) != {"ok"}]

    def headline(self) -> str:
        """How many data sets were fitted, and which need attention or failed."""
        sentences = [f"Fitted {len(self.summaries):,} of {len(self.summaries) + len(self.failures):,} data sets."]
        if doubtful := self.needing_attention:
            sentences.append(f"Not every fit is ok for {listed(doubtful)}.")
        if self.failures:
            sentences.append(f"Could not fit {listed(list(self.failures))}.")
        return " ".join(sentences)

    def __repr__(self) -> str:
        return f"{self.headline()}\n{self.table()!r}"

    def _repr_html_(self) -> str:
        return for_notebook(f"{self.title}. {self.headline()}", self.table(), {})
