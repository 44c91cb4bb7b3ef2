"""The page of one model fitted to many data sets."""

from __future__ import annotations

import pandas as pd

from bayescope.inference.many_results import ManyFits
from bayescope.inference.settings import checked_settings
from bayescope.reports import tables
from bayescope.reports.charts import catalogue
from bayescope.reports.charts.forests import MAX_DRAWN, MAX_NAMED
from bayescope.reports.many_selection import shared_findings
from bayescope.reports.pages.page import MAX_ROWS, Page, Table, call_options, download
from bayescope.reports.text import without_folders


def page(many: ManyFits) -> Page:
    charts, table, statuses = catalogue.of_many(many), many.table(), many.statuses()
    drawn = [chart.title for chart in charts["forest"]]
    doubtful = statuses[statuses.index.isin(many.needing_attention)].rename(columns=str.upper)
    codes = [
        ", ".join(
            dict.fromkeys(f.code for own in many.summaries[name].findings.values() for f in own if f.status != "ok")
        )
        for name in doubtful.index
    ]
    by_fit = {(name, method): status for name, one in many.summaries.items() for method, status in one.statuses.items()}
    table = table.assign(status=[by_fit[name, method] for name, _, method in table.index])
    failures = pd.DataFrame(
        {"reason": list(map(without_folders, many.failures.values()))}, pd.Index(map(str, many.failures), name="name")
    )
    variables = {
        "title": many.title
        if len({one.title for one in many.summaries.values()}) == 1
        else "One model, many data sets",
        "many": many,
        "counts": {method: column.value_counts().to_dict() for method, column in statuses.items()},
        "codings": {summary.codings for summary in many.summaries.values()},
        "observations": sum(summary.observations for summary in many.summaries.values()),
        "shared": shared_findings(many),
        "doubtful": Table.of(doubtful.assign(findings=codes), ["findings"], list(doubtful)) if len(doubtful) else None,
        "failures": Table.of(failures, ["reason"]) if len(failures) else None,
        "parameters": len(table.index.unique("parameter")),
        "estimates": {label: _estimates(table, label, MAX_ROWS // len(drawn)) for label in drawn},
        "csv": download(table),
        "options": call_options(many.settings, checked_settings(seed=0)),
        "limits": {"named": MAX_NAMED, "drawn": MAX_DRAWN},
    }
    return Page("many.html", charts, variables)


def _estimates(table: pd.DataFrame, label: str, limit: int) -> Table:
    rows = table.xs(label, level="parameter")
    return Table.of(tables.side_by_side(rows), limit=limit)
