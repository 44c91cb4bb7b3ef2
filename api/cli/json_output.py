"""Results as strict JSON, in which a number that is not finite is null."""

import json
import math
import sys
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from bayescope.inference.checks.records import findings_in
from bayescope.inference.many_results import ManyFits
from bayescope.inference.results import Comparison


def as_json(document: Mapping[str, Any]) -> str:
    is_unicode = (sys.stdout.encoding or "").lower() == "utf-8"
    return json.dumps(_plain(document), ensure_ascii=not is_unicode, allow_nan=False)


def rows_of(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.reset_index().to_dict("records")


def comparison_document(result: Comparison) -> dict[str, Any]:
    about = result.description
    return {
        "model": about.title,
        "estimates": [row | {"status": result[row["method"]].status} for row in rows_of(result.table())],
        "statuses": {method: fit.status for method, fit in result.items()},
        "findings": [{"method": method, **asdict(f)} for method, fit in result.items() for f in fit.findings],
        "log_likelihood": {method: fit.log_likelihood for method, fit in result.items()},
        "observations": about.observations,
        "dropped_rows": about.dropped_rows,
        "codings": about.codings,
        "priors": about.priors,
        "settings": result.settings,
    }


def many_document(result: ManyFits) -> dict[str, Any]:
    statuses = {name: summary.statuses for name, summary in result.summaries.items()}
    return {
        "model": result.title,
        "estimates": [row | {"status": statuses[row["name"]][row["method"]]} for row in rows_of(result.table())],
        "statuses": statuses,
        "findings": [{"name": name, "method": method, **asdict(f)} for name, method, f in result.findings()],
        "failures": result.failures,
        "files": {name: summary.path for name, summary in result.summaries.items() if summary.path},
        "settings": result.settings,
    }


def ranking_document(ranking: pd.DataFrame) -> dict[str, Any]:
    findings = [asdict(finding) for finding in findings_in(ranking)]
    return {"ranking": rows_of(ranking), "verdict": ranking.attrs["verdict"], "findings": findings}


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return _plain(value.item()) if isinstance(value, np.generic) else str(value)
