"""A result as an HTML page, or as Matplotlib figures."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayescope.inference.checks.assessment import assess
from bayescope.inference.checks.cache import as_comparison
from bayescope.inference.files import replacing
from bayescope.inference.many_results import ManyFits
from bayescope.inference.results import Comparison, Fit
from bayescope.models.errors import InputError
from bayescope.reports.charts.paper import figure_of
from bayescope.reports.pages import calibration, comparison, many, ranking
from bayescope.reports.pages.page import Page
from bayescope.reports.tables import is_ranking

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayescope.inference.calibration import Calibration

type Result = Comparison | Fit | ManyFits | Calibration | pd.DataFrame


def report(result: Result, path: str | os.PathLike[str]) -> Path:
    """Write one offline HTML page, and return its path. An older file is replaced only by a whole one.

    Args:
        result: What `compare`, `fit`, `load`, `rank`, `fit_many` or `calibrate` returned. The checks of a comparison or
            a fit that have not been run yet are run first, and kept with it.
    """
    with replacing(path) as draft:
        draft.write_bytes(_page(result).html().encode())
    return Path(path).expanduser()


def figures(result: Result) -> dict[str, Figure]:
    """The figures of a result's report, by name. They are not known to pyplot, so they need no closing."""
    return {name: figure_of(charts) for name, charts in _page(result).charts.items() if charts}


def _page(result: Any) -> Page:
    if isinstance(result, Comparison | Fit):
        fits = as_comparison(result)
        return comparison.page(fits, assess(fits))
    if isinstance(result, ManyFits):
        return many.page(result)
    if isinstance(result, pd.DataFrame) and is_ranking(result):
        return ranking.page(result)

    from bayescope.inference.calibration import Calibration  # it imports PyMC, which no other result needs

    if isinstance(result, Calibration):
        return calibration.page(result)
    raise InputError(
        f"Expected the result of compare, fit, load, rank, fit_many or calibrate, but got a {type(result).__name__}."
    )
