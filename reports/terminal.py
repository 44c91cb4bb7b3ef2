"""Results as plain text for a terminal. It holds no escape codes, so it reads the same in a file."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import pandas as pd
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from bayescope.inference.checks.records import findings_in
from bayescope.inference.findings import listed
from bayescope.inference.many_results import ManyFits
from bayescope.inference.results import Comparison
from bayescope.reports import tables
from bayescope.reports.many_selection import shared_findings, shared_parameters
from bayescope.reports.selection import Remark, answered, folded, main_parameters, remarks
from bayescope.reports.text import INTERVAL, NO_NUMBER, counted, is_number, named, printable

_NARROWEST, _WIDEST = 80, 100
# Up to this many parameters get a line per method. More get a line each, up to the second limit.
_MAX_IN_FULL, _MAX_PARAMETERS = 12, 40
_MAX_ROWS, _MAX_MANY_ROWS, _MAX_NOTES = 1000, 120, 20
_LONG_LABEL = 30
_GAP = "  "


def render(result: Comparison | ManyFits | pd.DataFrame) -> str:
    """A result's table, and each of its findings once."""
    if isinstance(result, Comparison):
        blocks = _comparison(result)
    else:
        blocks = _many(result) if isinstance(result, ManyFits) else _frame(result)
    return "\n\n".join(filter(None, blocks))


def _comparison(result: Comparison) -> Iterator[str]:
    description, labels = result.description, main_parameters(result, _MAX_PARAMETERS)
    facts = f"{counted(description.observations, 'observation')}, seed {result.settings['seed']}"
    yield _paragraphs([description.title, facts, *description.codings])
    yield "   ".join(f"{method.upper()}: {fit.status}" for method, fit in result.items())
    if methods := answered(result):
        yield from _estimates(result, labels, methods)
        if rest := folded(description, labels):
            names = listed([f"{len(labels):,} of {name}" for name, labels in rest.items()])
            yield _wrapped(f"Not shown: {names}. The report and --json have every estimate.")
    yield from map(_remark, remarks({method: fit.findings for method, fit in result.items()}))


def _estimates(result: Comparison, labels: list[str], methods: list[str]) -> Iterator[str]:
    if len(labels) > _MAX_IN_FULL and len(methods) > 1:
        table = result.table().loc[labels]
        wide = tables.side_by_side(table)[[method.upper() for method in methods]]
        best = "nuts" if "nuts" in methods else methods[0]
        wider = wide.assign(**{f"{best.upper()} {INTERVAL}": tables.rounded(table)[INTERVAL].xs(best, level="method")})
        yield _table(wider if "\n\n" not in _table(wider) else wide)
        yield "Each cell is an estimate and its sd."
        return
    table = tables.estimates(result, labels)
    yield _table(table[table.index.isin(methods, "method")])
    if "shift" in table:
        yield "shift: the distance from NUTS in posterior sds. sd ratio: the sd over NUTS's."


def _many(many: ManyFits) -> Iterator[str]:
    codings = {summary.codings for summary in many.summaries.values()}
    yield _paragraphs([many.title, many.headline(), *(codings.pop() if len(codings) == 1 else ())])
    if many.summaries:
        table = many.table()
        wide = tables.side_by_side(table[table.index.isin(shared_parameters(many, _MAX_IN_FULL), "parameter")])
        yield _table(wide.head(_MAX_MANY_ROWS))
        total = len(table) // len(many.settings["methods"])
        rest = total - min(len(wide), _MAX_MANY_ROWS)
        more = f" Not shown: {counted(rest, 'row')}. The report and --json have every estimate." if rest else ""
        yield _wrapped(f"Each cell is an estimate and its sd.{more}")
    for shared in shared_findings(many):
        yield _remark(shared.remark, shared.lead)
    failures = [f"Failed, {name}: {message}" for name, message in islice(many.failures.items(), _MAX_NOTES)]
    if len(many.failures) > _MAX_NOTES:
        failures.append(f"{len(many.failures) - _MAX_NOTES:,} more failed. The report and --json have them all.")
    yield _paragraphs(failures)


def _frame(frame: pd.DataFrame) -> Iterator[str]:
    text = tables.rounded(frame.head(_MAX_ROWS))
    yield _table(text.loc[:, (text != NO_NUMBER).any()] if tables.is_ranking(frame) else text)
    if len(frame) > _MAX_ROWS:
        yield f"These are the first {_MAX_ROWS:,} of {len(frame):,} rows."
    yield _wrapped(frame.attrs.get("verdict", ""))
    yield from (_remark(Remark(finding)) for finding in findings_in(frame))


def _remark(remark: Remark, lead: str = "") -> str:
    finding = remark.finding
    status = "note" if finding.status == "ok" else finding.status
    heading = " ".join(filter(None, [named(remark.methods) + "," * bool(remark.methods), status, f"({finding.code})"]))
    return "\n".join([f"{heading}:", _paragraphs([f"{lead}{finding.message}", finding.advice], _GAP)])


def _table(text: pd.DataFrame) -> str:
    """Text in aligned columns. Those that do not fit follow in another block, with the row labels again."""
    levels = _row_labels(text.index)
    # A long label gets a line of its own, so that it does not push every number to the right.
    above = ["", "", *(f"{label}\n" * (cell_len(label) > _LONG_LABEL) for label in levels[0])]
    levels[0] = ["" if line else label for label, line in zip(levels[0], above[2:], strict=True)]
    labels = [_column(name or "", level, right=False) for name, level in zip(text.index.names, levels, strict=True)]
    blocks = [labels.copy()]
    for name, cells in text.items():
        column = _column(name, cells, right=all(map(is_number, cells)))
        used = sum(cell_len(one[0]) + len(_GAP) for one in blocks[-1])
        if used + cell_len(column[0]) > _width() and len(blocks[-1]) > len(labels):
            blocks.append(labels.copy())
        blocks[-1].append(column)
    return "\n\n".join(
        "\n".join(line + _GAP.join(row).rstrip() for line, *row in zip(above, *block, strict=True)) for block in blocks
    )


def _row_labels(index: pd.Index) -> list[list[str]]:
    """Each level's labels. An outer one is blank where it only repeats the row above."""
    levels, new = [], np.arange(len(index)) == 0
    for level, name in enumerate(index.names):
        labels = np.array([printable(label) for label in index.get_level_values(level)], dtype=object)
        new = new | (labels != np.roll(labels, 1)) | (level == index.nlevels - 1)
        levels.append([label.upper() if name == "method" else label for label in np.where(new, labels, "")])
    return levels


def _column(heading: object, values: Iterable[object], right: bool) -> list[str]:
    cells = [printable(value) for value in (heading, *values)]
    width = max(map(cell_len, cells))
    padding = [" " * (width - cell_len(cell)) for cell in cells]
    first, *rest = (pad + cell if right else cell + pad for cell, pad in zip(cells, padding, strict=True))
    return [first, "-" * width, *rest]


def _paragraphs(texts: Iterable[str], indent: str = "") -> str:
    return "\n".join(_wrapped(text, indent) for text in texts if text)


def _wrapped(text: str, indent: str = "") -> str:
    lines = Text(printable(text)).wrap(Console(), _width() - len(indent))  # textwrap miscounts wide characters
    return "\n".join(indent + line.plain.rstrip() for line in lines)


def _width() -> int:
    return min(max(shutil.get_terminal_size((_WIDEST, 0)).columns, _NARROWEST), _WIDEST)
