"""A page, and how its template becomes HTML. Every value is escaped, and the page holds no script."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import pandas as pd
from markupsafe import Markup

from bayescope.inference.checks.records import Skipped, findings_in
from bayescope.inference.findings import listed
from bayescope.inference.results import LEVEL
from bayescope.reports import text
from bayescope.reports.charts.catalogue import Charts
from bayescope.reports.charts.style import COLOURS, MARKERS
from bayescope.reports.charts.svg import KeyEntry, Picture, picture
from bayescope.reports.spreadsheet import as_csv

# A longer table is cut short on the page. A download is never cut.
MAX_ROWS = 1500


@dataclass(frozen=True)
class Page:
    """A template's name, the charts that it shows, and its other variables."""

    template: str
    charts: Charts
    variables: Mapping[str, Any]

    def html(self) -> str:
        pictures = {
            kind: [picture(chart, f"c{place}-{number}") for number, chart in enumerate(charts)]
            for place, (kind, charts) in enumerate(self.charts.items())
        }
        return _templates().get_template(self.template).render(pictures=pictures, **self.variables)


@dataclass(frozen=True)
class Table:
    """Text in rows. A column's kind is "label", "method", "status", "words" or "number".

    Attributes:
        rows: Whether each row starts a group of rows, and its cells.
        left_out: The number of rows past the limit.
    """

    headings: list[str]
    kinds: list[str]
    rows: list[tuple[bool, list[str]]]
    left_out: int

    @classmethod
    def of(
        cls, cells: pd.DataFrame, words: Collection[str] = (), statuses: Collection[str] = (), limit: int = MAX_ROWS
    ) -> Table:
        """From rounded text. The columns hold numbers, except for those named in `words` and `statuses`."""
        levels = ["method" if name == "method" else "label" for name in cells.index.names]
        kinds = ["words" if name in words else "status" if name in statuses else "number" for name in cells]
        rows, above = [], None
        for key, *values in cells.head(limit).itertuples(name=None):
            first, *inner = map(str, key if len(levels) > 1 else [key])
            shown = [text.typeset(v) if kind == "number" else v for v, kind in zip(values, kinds, strict=True)]
            starts = not inner or first != above
            rows.append((starts, [first if starts else "", *inner, *shown]))
            above = first
        headings = [str(name or "") for name in (*cells.index.names, *cells.columns)]
        return cls(headings, levels + kinds, rows, len(cells) - len(rows))


def download(table: pd.DataFrame) -> str:
    """A link's address that holds the whole table as CSV."""
    return f"data:text/csv;charset=utf-8,{quote(as_csv(table), safe=',+')}"


def call_options(settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    """The keywords that repeat a run, each after a comma: its seed, and the settings that are not the defaults."""
    stated = {name: value for name, value in settings.items() if name == "seed" or value != defaults.get(name)}
    return "".join(f", {name}={value!r}" for name, value in stated.items())


def _key_of(pictures: Iterable[Picture]) -> list[KeyEntry]:
    return list({entry.label: entry for one in pictures for entry in one.key}.values())


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1] / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else text.printable(value, keep="\n"),
        lstrip_blocks=True,
    )
    templates.globals |= {"COLOURS": COLOURS, "MARKERS": MARKERS, "LEVEL": f"{LEVEL:.0%}"}
    templates.tests["skipped"] = lambda check: isinstance(check, Skipped)
    templates.filters |= {
        "counted": text.counted,
        "duration": text.duration,
        "findings": findings_in,
        "fixed": lambda value, decimals=2: text.typeset(text.fixed(value, decimals)),
        "key": _key_of,
        "listed": listed,
        "named": text.named,
        "without_folders": text.without_folders,
        "number": lambda *values: text.typeset(text.number(*values)),
    }
    return templates
