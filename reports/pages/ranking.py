"""The page of several models ranked on the same data."""

from __future__ import annotations

import pandas as pd

from bayescope.inference.checks.records import findings_in
from bayescope.reports import tables
from bayescope.reports.charts import forests
from bayescope.reports.pages.page import Page, Table, download
from bayescope.reports.text import NO_NUMBER, counted

_BY_EVIDENCE = ["log evidence", "its error", "log Bayes factor", "AIC", "BIC"]


def page(ranking: pd.DataFrame) -> Page:
    cells = tables.rounded(ranking).rename_axis("model")
    others = cells.loc[:, cells.columns.isin(_BY_EVIDENCE) & (cells != NO_NUMBER).any()]
    variables = {
        "title": f"A ranking of {counted(len(ranking), 'model')}",
        "headline": ranking.attrs.get("verdict", ""),
        "findings": findings_in(ranking),
        "by_loo": Table.of(cells.drop(columns=_BY_EVIDENCE, errors="ignore")),
        "by_evidence": Table.of(others) if others.size else None,
        "csv": download(ranking),
    }
    return Page("ranking.html", {"ranking": [forests.ranking(ranking)]}, variables)
