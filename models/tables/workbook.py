"""Take the cells of a table out of an Excel or OpenDocument workbook."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from bayescope.models.errors import InputError
from bayescope.models.tables.cells import is_number, trimmed
from bayescope.models.tables.layout import TOP_ROWS, Grid, find_header


def read_workbook(path: Path) -> Grid:
    """The cells under the header of the first visible sheet that holds a table."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            rows = _first_table(workbook, has_merges=path.suffix.lower() != ".ods")
    except CalamineError as error:
        raise InputError(f"'{path}' is not a readable workbook ({error}). Save it again as .xlsx or .csv.") from None
    at = find_header(_top(rows))
    body = rows[at + 1 :]
    if not body:
        return Grid([], [], np.arange(0))
    columns = [_column(cells) for cells in zip(*body, strict=True)]
    return Grid([_text(cell) for cell in rows[at]], columns, np.arange(len(body)) + at + 2)


def _first_table(workbook: CalamineWorkbook, *, has_merges: bool) -> list[list[Any]]:
    """The rows of the first sheet with numbers in it, which passes over a cover note; failing that, the longest."""
    longest: list[list[Any]] = []
    for about in workbook.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            rows = _rows(workbook.get_sheet_by_name(about.name, load_merged_cells=has_merges), has_merges)
            if sum(any(map(is_number, row)) for row in _top(rows)) > 1:
                return rows
            longest = max(longest, rows, key=len)
    return longest


def _rows(sheet: CalamineSheet, has_merges: bool) -> list[list[Any]]:
    """A sheet from its first row on. A cell that is merged over several rows counts for each of them."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if has_merges else ():
        for row in rows[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _top(rows: list[list[Any]]) -> list[list[str]]:
    return [[_text(cell) for cell in row] for row in rows[:TOP_ROWS]]


def _text(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _column(cells: tuple[Any, ...]) -> pa.Array:
    """Numbers if the workbook stores all of the cells as numbers, and otherwise their text."""
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    return trimmed(pa.array([_text(cell) for cell in cells], pa.string()))
