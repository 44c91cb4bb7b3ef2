"""Turn columns of text into numbers, truth values or labels, guessing nothing."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# No one means these as a label, so they are missing in any column.
_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!")
# Among numbers these are missing; among words they are labels. In lower case.
MISSING_MARKS = ("na", "n/a", "n.a.", "<na>", "nan", "null", "none", "\\n", ".", "..", "-", "--", "–", "—", "?")

_FIRST_CELLS = 100  # most columns show their kind in these, which spares a pass over the rest
MAX_NUMBERED_LEVELS = 12  # more distinct numbers than months, grades or points of a rating scale are a measurement


def _number_pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+"
    digits = rf"(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return rf"[+-]?(?:(?:{digits})(?:[eE][+-]?\d+)?|(?i:inf|infinity))"


NUMBER_BY_MARK = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
NUMBER = "|".join(f"(?:{pattern})" for pattern in NUMBER_BY_MARK.values())


class _Numerals(NamedTuple):
    """A column of numbers, as text or already read, and the decimal marks under which all of them can be read."""

    cells: pa.Array
    marks: tuple[str, ...]


def is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, cell.strip().replace("−", "-")) is not None


def is_text(column: pd.Series) -> bool:
    return not isinstance(column.dtype, pd.CategoricalDtype) and pd.api.types.infer_dtype(column) == "string"


def _all_match(text: pa.Array, pattern: str) -> bool:
    """Whether every cell that is not null is `pattern`."""
    parts = (text[:_FIRST_CELLS], text[_FIRST_CELLS:])
    return all(pc.all(pc.match_substring_regex(part, f"^(?:{pattern})$"), min_count=0).as_py() for part in parts)


def trimmed(text: pa.Array) -> pa.Array:
    """Text without the spaces around it, and with null for an empty cell."""
    text = pc.utf8_trim_whitespace(text)
    return _without(text, pc.equal(pc.binary_length(text), 0))


def plain(text: pa.Array) -> pa.Array:
    """Text as numbers are read from it: with ASCII digits and signs, and null for the marks of a missing value."""
    if not _is_ascii(text):
        text = pc.replace_substring(_normalised(text, "NFKC"), "−", "-")
    return _without(text, pc.is_in(pc.ascii_lower(text), pa.array(MISSING_MARKS)))


def typed_columns(
    columns: Sequence[pa.Array], separator: str | None = None, *, digits_are_labels: bool = False
) -> list[pd.Series]:
    """Each column as numbers, truth values or text.

    A column such as "1.234" takes its decimal mark from the other columns, and stays text if they leave it open.

    Args:
        separator: Of the file. Semicolons go with decimal commas.
        digits_are_labels: For sources with types, where whole numbers are text only if someone made them so.
    """
    read = [_read(column, digits_are_labels) for column in columns]
    marks = {column.marks[0] for column in read if isinstance(column, _Numerals) and len(column.marks) == 1}
    usual_mark = marks.pop() if len(marks) == 1 else None
    return [_numbers(column, usual_mark, separator) if isinstance(column, _Numerals) else column for column in read]


def _read(column: pa.Array, digits_are_labels: bool) -> _Numerals | pd.Series:
    if pa.types.is_floating(column.type):
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
        return column.to_pandas()
    if digits_are_labels:
        column = trimmed(column)
        if column.null_count < len(column) and _all_match(column, r"\d+"):
            return column.to_pandas()
    if _decimal_marks(column[:_FIRST_CELLS]) == (".",):
        with suppress(pa.ArrowInvalid):  # the common case, in a third of the time
            return _Numerals(column.cast(pa.float64()), (".",))
    column = _without(column, pc.is_in(column, pa.array(_SPREADSHEET_ERRORS)))
    text = plain(column)
    if text.null_count == len(text):
        # Marks alone show nothing of the column's kind, and a row to predict for may well have the level "None".
        return (column if column.null_count < len(column) else pa.nulls(len(column), pa.float64())).to_pandas()
    if _all_match(text, "(?i:true|false)"):
        truth = pc.equal(pc.ascii_lower(text), "true").to_pandas()
        return truth.astype("boolean" if text.null_count else bool)
    marks = _decimal_marks(text)
    if marks and not (text.null_count > column.null_count and _none_is_a_level(column)):
        return _Numerals(text, marks)
    return (column if _is_ascii(column) else _normalised(column, "NFC")).to_pandas()


def _decimal_marks(text: pa.Array) -> tuple[str, ...]:
    return tuple(mark for mark, pattern in NUMBER_BY_MARK.items() if _all_match(text, pattern))


def _none_is_a_level(column: pa.Array) -> bool:
    """Whether "None" stands beside a few repeated numbers, as it does for the controls among doses."""
    counts = column.to_pandas().str.lower().value_counts()
    return counts.get("none", 0) > 1 and len(counts) <= MAX_NUMBERED_LEVELS and counts.min() > 1


def _numbers(column: _Numerals, usual_mark: str | None, separator: str | None) -> pd.Series:
    text, marks = column
    if pa.types.is_floating(text.type):
        return text.to_pandas()
    mark = marks[0] if len(marks) == 1 else _settled_mark(text, usual_mark, separator)
    if mark is None:
        return text.to_pandas()
    with suppress(pa.ArrowInvalid):
        if mark == ".":
            return _cast(text)
    bare = pc.replace_substring_regex(text, "[ '’+,]" if mark == "." else "[ '’+.]", "")
    return _cast(pc.replace_substring(bare, ",", "."))


def _settled_mark(text: pa.Array, usual_mark: str | None, separator: str | None) -> str | None:
    """The decimal mark of a column that reads both ways, or None if the rest of the table does not settle it."""
    written = next((mark for mark in ".," if pc.any(pc.match_substring(text, mark)).as_py()), None)
    if written is None:
        return "."
    if usual_mark is None:
        return "." if written == "." and separator != ";" else None
    fits_separator = (usual_mark == ",") == (separator == ";")
    return usual_mark if written == usual_mark or fits_separator else None


def _cast(text: pa.Array) -> pd.Series:
    if not text.null_count and _all_match(text, r"-?\d{1,18}"):
        return text.cast(pa.int64()).to_pandas()
    numbers = text.cast(pa.float64())
    is_huge = pc.max(pc.abs(numbers)).as_py() > 2**53
    if is_huge and _all_match(text, r"\d+") and len(pc.unique(numbers)) < len(pc.unique(text)):
        return text.to_pandas()  # long identifiers, which floating point would merge
    return numbers.to_pandas()


def _without(text: pa.Array, unwanted: pa.Array) -> pa.Array:
    return pc.if_else(unwanted, None, text) if pc.any(unwanted).as_py() else text


def _is_ascii(text: pa.Array) -> bool:
    return pc.all(pc.string_is_ascii(text), min_count=0).as_py()


def _normalised(text: pa.Array, form: Literal["NFC", "NFKC"]) -> pa.Array:
    distinct = pc.unique(text).drop_null()
    forms = pa.array([unicodedata.normalize(form, cell) for cell in distinct.to_pylist()], text.type)
    return forms.take(pc.index_in(text, distinct))
