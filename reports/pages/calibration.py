"""The page of a model's calibration on simulated data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from bayescope.inference.settings import checked_settings
from bayescope.reports.charts import calibration as charts
from bayescope.reports.charts.catalogue import MAX_DENSITIES
from bayescope.reports.pages.page import Page, Table, call_options, download
from bayescope.reports.selection import remarks
from bayescope.reports.text import NO_NUMBER, fixed, named, number, without_folders

if TYPE_CHECKING:
    from bayescope.inference.calibration import Calibration


def page(calibration: Calibration) -> Page:
    table, found = calibration.table(), remarks(calibration.findings)
    labels = table.index.unique("parameter")
    flagged = [label for remark in found if remark.finding.status != "ok" for label in remark.finding.parameters]
    shown = labels[labels.isin(list(dict.fromkeys([*flagged, *labels]))[:MAX_DENSITIES])]
    ranks = calibration.records["rank"].dropna()
    ranked = shown[shown.isin(ranks.index.unique("parameter"))]
    cells = {
        "fits": table["fits"].map("{:,}".format),
        "bias": [number(bias, se, 2) for bias, se in zip(table["bias"], table["bias_se"], strict=True)],
        "its se": table["bias_se"].map(lambda se: number(se, digits=2)),
        "RMSE": table["rmse"].map(number),
        "coverage": table["coverage"].map(lambda share: NO_NUMBER if pd.isna(share) else f"{share:.1%}"),
        "rank p": table["rank_p"].map(lambda p: "< 0.001" if p < 0.001 else fixed(p, 3)),
    }
    failures = pd.Series(calibration.failures, name="reason", dtype=str).map(without_folders).rename_axis("simulation")
    variables = {
        "title": "Calibration on simulated data",
        "calibration": calibration,
        "headline": _headline(calibration),
        "remarks": found,
        "summary": Table.of(pd.DataFrame(cells)),
        "failures": Table.of(failures.to_frame(), ["reason"]) if len(failures) else None,
        "csv": download(table),
        "options": call_options(calibration.settings, checked_settings(seed=0)),
    }
    pictures = {
        "coverage": [charts.coverage(label, table.loc[label]) for label in shown],
        "ranks": [charts.ranks(label, ranks.xs(label, level="parameter")) for label in ranked],
    }
    return Page("calibration.html", pictures, variables)


def _headline(calibration: Calibration) -> str:
    passed = [method for method, status in calibration.statuses.items() if status == "ok"]
    failed = [method for method in calibration.statuses if method not in passed]
    if not (passed and failed):
        return f"{'Every' if passed else 'No'} method passes on data simulated from this model."
    return (
        f"{named(passed)} pass{'es' * (len(passed) == 1)} on data simulated from this model, but not {named(failed)}."
    )
