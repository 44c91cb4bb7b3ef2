"""A table as a CSV file in which users' text stays text."""

from __future__ import annotations

import re

import pandas as pd

# A spreadsheet runs a cell that starts with one of these as a formula. A number with a sign is harmless.
_FORMULA = re.compile(r"(?![-+]\d+(\.\d*)?$)\s*[=+\-@]|[\t\r]")


def as_csv(table: pd.DataFrame, digits: int | None = None) -> bytes:
    """The table and its index, in UTF-8 with the mark that Excel needs. Numbers are exact unless `digits` is given."""
    flat = table.reset_index(allow_duplicates=True).map(_inert).rename(columns=_inert)
    text = flat.to_csv(index=False, float_format=f"%.{digits}g" if digits else None, lineterminator="\r\n")
    return text.encode("utf-8-sig", "backslashreplace")


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
