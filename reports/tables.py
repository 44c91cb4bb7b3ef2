"""Results as tables of rounded text, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from bayescope.inference.results import COLUMNS, Comparison
from bayescope.reports.selection import answered
from bayescope.reports.text import INTERVAL, NO_NUMBER, fixed, interval, number

_SDS_IN_AN_INTERVAL = 4
_tenths, _whole = partial(fixed, decimals=1), partial(fixed, decimals=0)
_RANKING: dict[str, tuple[str, Callable[[float], str]]] = {
    "elpd": ("elpd", _tenths),
    "se": ("se", _tenths),
    "elpd_diff": ("difference", _tenths),
    "diff_se": ("its se", _tenths),
    "weight": ("weight", fixed),
    "p_loo": ("p_loo", _tenths),
    "high_k": ("high k", _whole),
    "log_evidence": ("log evidence", fixed),
    "evidence_error": ("its error", partial(number, digits=1)),
    "log_bayes_factor": ("log Bayes factor", fixed),
    "aic": ("AIC", _tenths),
    "bic": ("BIC", _tenths),
}


def estimates(result: Comparison, labels: list[str]) -> pd.DataFrame:
    """By (parameter, method): the estimate, sd and interval, and the shift and sd ratio if NUTS has estimates."""
    table = rounded(result.table().loc[labels])
    if "nuts" in (methods := answered(result)) and len(methods) > 1:
        gaps = result.agreement().loc[labels]
        others = gaps.index.get_level_values("method") != "nuts"
        table["shift"] = np.where(others, gaps["shift"].map(partial(fixed, sign="+")), "")
        table["sd ratio"] = np.where(others, gaps["sd_ratio"].map(fixed), "")
    return table


def side_by_side(table: pd.DataFrame) -> pd.DataFrame:
    """A table whose last level is the method, with a column of "estimate (sd)" for each method instead."""
    cells = [
        number(estimate, scale) + (f" ({number(sd, scale)})" if np.isfinite(sd) else "")
        for estimate, sd, scale in zip(table["estimate"], table["sd"], _scales(table), strict=True)
    ]
    rows, methods = table.index.droplevel(-1).unique(), table.index.unique(-1)
    wide = pd.Series(cells, table.index).unstack(fill_value=NO_NUMBER)
    return wide.reindex(index=rows, columns=methods).rename(columns=str.upper)


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Any table as text. An estimate and its interval are rounded by their uncertainty."""
    if is_ranking(table):
        columns = {title: table[name].map(show) for name, (title, show) in _RANKING.items() if name in table}
        return pd.DataFrame(columns)
    text = table.astype(object).map(_cell)
    if {"estimate", "lower", "upper"} <= set(table) and len(table):
        scales = _scales(table)
        for name in {"estimate", "sd"} & set(table):
            text[name] = list(map(number, table[name], scales))
        text["lower"] = list(map(interval, table["lower"], table["upper"], scales))
        text = text.drop(columns="upper").rename(columns={"lower": INTERVAL})
    return text


def is_ranking(table: pd.DataFrame) -> bool:
    return {"elpd", "elpd_diff", "diff_se", "weight"} <= set(table)


def _scales(table: pd.DataFrame) -> np.ndarray:
    """The uncertainty that sets each row's last digit. The methods of one quantity share the middle one of theirs."""
    numbers = table.reindex(columns=COLUMNS).astype(float)
    scales = numbers["sd"].fillna((numbers["upper"] - numbers["lower"]) / _SDS_IN_AN_INTERVAL)
    scales = scales.where(np.isfinite(scales) & (scales > 0))
    others = [level for level, name in enumerate(table.index.names) if name != "method"]
    if others and len(others) < table.index.nlevels:
        scales = scales.groupby(level=others, sort=False, dropna=False).transform("median")
    return scales.to_numpy()


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return _tenths(float(value)) if abs(float(value)) >= 100 else number(float(value))
    return NO_NUMBER if value is None or value is pd.NA else str(value)
