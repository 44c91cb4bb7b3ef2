"""Find a table among what surrounds it: titles above, and empty rows, totals and footnotes below."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayescope.models.errors import InputError
from bayescope.models.tables.cells import MISSING_MARKS, is_number, typed_columns

TOP_ROWS = 200  # the header is looked for in these; instruments write preambles of some tens of lines
_BOTTOM_ROWS = 12  # totals and footnotes are looked for in these

_FOOTNOTE = re.compile(r"```|(#|\*+) |(notes?|sources?|注|备注|数据来源)\s*[:：]", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |overall )?totals?|sum|summe|gesamt|totale|totaal|итого|合计|总计|合計|總計|합계")
_MEAN = re.compile(r"mean|average|avg|mittelwert|moyenne|平均值?|均值")
_SUMMARY_TOLERANCE = 0.005  # relative: a summary is often rounded to three digits


@dataclass(frozen=True)
class Grid:
    """The cells under a file's header.

    Attributes:
        columns: Trimmed text or, where the file stores them as such, numbers. An empty cell is null.
        lines: The line of the file that each row starts on.
        separator: Of a text file. It hints at the decimal mark.
    """

    names: list[str]
    columns: list[pa.Array]
    lines: np.ndarray
    separator: str | None = None

    def keeping(self, rows: np.ndarray) -> "Grid":
        if rows.all():
            return self
        return replace(self, columns=[column.filter(rows) for column in self.columns], lines=self.lines[rows])

    def cells(self, row: int) -> list[str]:
        return ["" if (cell := column[row].as_py()) is None else str(cell) for column in self.columns]


def find_header(rows: list[list[str]]) -> int:
    """Which of a file's first rows holds the column names: the row of words above the data that names most columns."""
    filled = {at: cells for at, row in enumerate(rows) if (cells := [cell.strip() for cell in row if cell.strip()])}
    if not filled:
        return len(rows)
    lower_half = list(filled)[len(filled) // 2 :]
    width = _commonest([len(filled[at]) for at in lower_half])
    length = _commonest([len(rows[at]) for at in lower_half])

    def named(at: int) -> int:
        # pandas and R leave the column of row names unnamed.
        return min(width, len(filled[at]) + (not rows[at][0].strip() and all(rows[at][1:])))

    def is_data(at: int) -> bool:
        return any(is_number(cell) or cell.casefold() in MISSING_MARKS for cell in filled[at])

    wide = [at for at in filled if named(at) > width / 2]
    first_data = next((at for at in wide if is_data(at) and named(at) == width and len(rows[at]) == length), None)
    worded = [at for at in wide if not is_data(at) and (first_data is None or at < first_data)]

    def merit(at: int) -> tuple[bool, ...]:
        after_gap = first_data is not None and at > 0 and at - 1 not in filled
        is_comment = filled[at][0].startswith(("# ", "##", "sep="))
        return named(at) == width, len(rows[at]) == length, not is_comment, after_gap

    if worded:
        return max(worded, key=merit)
    # Some names are numbers, such as years, or the names are missing.
    at = wide[0] if first_data is None else first_data
    if all(map(is_number, filled[at])):
        raise InputError(
            f"The table starts with numbers ({', '.join(filled[at][:5])}) under no row that names each column. "
            "Put the column names in the row above the data."
        )
    return at


def _commonest(counts: list[int]) -> int:
    return Counter(sorted(counts, reverse=True)).most_common(1)[0][0]


def without_footer(grid: Grid) -> Grid:
    """The grid without its empty rows, and without the footnotes and the row of totals under the data."""
    if not grid.columns:
        return grid
    grid = grid.keeping(np.asarray(reduce(pc.or_, map(pc.is_valid, grid.columns))))
    count = len(grid.lines)
    end = _start_of_footnotes(grid)
    for row in range(max(2, end - _BOTTOM_ROWS), end):
        if _is_summary(grid, row, is_last=row == end - 1):
            end = row
    return grid.keeping(np.arange(count) < end)


def _start_of_footnotes(grid: Grid) -> int:
    """Footnotes are the last rows with one cell of text each, set off by an empty row or by how they begin."""
    start = count = len(grid.lines)
    for row in range(count - 1, max(0, count - _BOTTOM_ROWS), -1):
        cells = [cell for cell in grid.cells(row) if cell]
        if len(cells) > 1 or is_number(cells[0]):
            break
        set_off = grid.lines[row] > grid.lines[row - 1] + 1 and " " in cells[0] and sum(map(bool, grid.cells(0))) > 1
        if set_off or _FOOTNOTE.match(cells[0]):
            start = row
    return start


def _is_summary(grid: Grid, row: int, *, is_last: bool) -> bool:
    """Whether a row is the total or the mean of those above, by its label and its numbers. Doubt is an error."""
    cells = grid.cells(row)
    at, label = next(((at, cell) for at, cell in enumerate(cells) if cell and not is_number(cell)), (0, ""))
    word = label.casefold().rstrip(":： ")
    is_total = bool(_TOTAL.fullmatch(word))
    is_unlabelled = (
        is_last
        and not label
        and any(not cell and column.null_count == 1 for cell, column in zip(cells, grid.columns, strict=True))
    )
    if not (is_total or is_unlabelled or _MEAN.fullmatch(word)):
        return False
    if label and pc.sum(pc.equal(grid.columns[at], label)).as_py() > 1:
        return False  # a level, as in a total knee replacement
    columns = typed_columns([column[: row + 1] for column in grid.columns], grid.separator)
    numbers = [column.to_numpy(float) for column in columns if column.dtype.kind in "if" and column.notna().iloc[-1]]
    agree = [_summarises(values[-1], values[:-1], by_mean=bool(label) and not is_total) for values in numbers]
    if label and any(agree) and is_last:
        return True
    if (label and any(agree)) or (is_total and is_last) or (is_unlabelled and agree and all(agree)):
        raise InputError(
            f"Line {grid.lines[row]} ({', '.join(filter(None, cells))[:80]}) looks like a summary of the rows above. "
            "Delete the summary rows or, if it is data, move it to the top."
        )
    return False


def _summarises(value: float, above: np.ndarray, *, by_mean: bool) -> bool:
    above = above[np.isfinite(above)]
    if len(np.unique(above)) < 3:  # so few values agree by chance
        return False
    return bool(np.isclose(value, above.mean() if by_mean else above.sum(), rtol=_SUMMARY_TOLERANCE, atol=0))
