"""Refuse a column of text that was not meant as labels, before each of its values becomes a level."""

import re

import pandas as pd
import pyarrow as pa

from bayescope.models.errors import InputError
from bayescope.models.tables.cells import MAX_NUMBERED_LEVELS, NUMBER, NUMBER_BY_MARK, is_text, plain

# A number with a currency, a unit, a bound or an accountant's sign, or a date or time.
_QUANTITY = rf"[-(<>~≤≥]?\s*[$€£¥₹]?\s*(?:{NUMBER})\s*[^\d\s]*\d?|\d{{1,4}}(?:[-/.]\d\d?[-/.]\d{{1,4}}|:\d\d).*"
_GENOTYPE = re.compile(r"(?:(\w)\1)+")  # AA, Aa and aa differ by case on purpose


def check_no_stray_words(column: pd.Series) -> None:
    """Raise `InputError`, naming the row and the value, if a text column from `read_table` is not plainly labels.

    That is a column of numbers with a word among them, with units, or with an unclear decimal mark, and a column in
    which one label is spelled in two ways. Any other column passes, a pandas Categorical included.
    """
    if is_text(column):
        counts = column.value_counts(sort=False)
        if problem := _among_numbers(counts) or _second_spelling(counts):
            name = column.name if str(column.name).isidentifier() else f"`{column.name}`"
            raise InputError(f"{_worded(column, *problem)} If its values are labels, write C({name}) in the formula.")


def check_one_spelling(column: pd.Series) -> None:
    """Raise `InputError` if a column that is known to hold labels spells one of them in two ways."""
    if is_text(column) and (problem := _second_spelling(column.value_counts(sort=False))):
        raise InputError(_worded(column, *problem))


def _worded(column: pd.Series, value: str, cause: str, remedy: str) -> str:
    row = column.index[column.isin([value]).to_numpy().argmax()]
    place = "line" if column.index.name == "line" else "row"
    return f"Column '{column.name}' has {value!r} in {place} {row}, {cause}. {remedy}"


def _among_numbers(counts: pd.Series) -> tuple[str, str, str] | None:
    """The value that keeps a column from being numbers, why, and what to do. `counts` is by value, in row order."""
    text = plain(pa.array(counts.index, pa.string())).to_pandas().set_axis(counts.index)
    present = text.dropna()
    if present.empty:
        return None
    rows = counts[present.index]

    def is_measurement(values: pd.Series) -> bool:
        return values.sum() > MAX_NUMBERED_LEVELS or (values.sum() > 3 and rows[values].mean() < 2)

    is_number = present.str.fullmatch(NUMBER)
    if is_number.all():
        if unclear := _unclear_number(present):
            return unclear
        if len(present) < len(text):
            return text.index[text.isna()][0], "among numbers", "Write a number, or leave the cell empty."
        if present.str.fullmatch(r"\d+").all() and not is_measurement(is_number):
            return None
        return present.index[0], "and all its numbers are stored as text", "Convert it with pd.to_numeric."
    if rows[is_number].sum() > rows.sum() / 2 or is_number.sum() > MAX_NUMBERED_LEVELS:
        return present.index[~is_number][0], "among numbers", "Correct it, or leave the cell empty if it is missing."
    is_quantity = present.str.fullmatch(_QUANTITY)
    if rows[is_quantity].sum() > rows.sum() / 2 and is_measurement(is_quantity):
        return (
            present.index[is_quantity & ~is_number][0],
            "which is no plain number",
            "Write bare numbers, in one unit.",
        )
    return None


def _unclear_number(numbers: pd.Series) -> tuple[str, str, str] | None:
    point, comma = (numbers.str.fullmatch(pattern) for pattern in NUMBER_BY_MARK.values())
    remedy = "Save the numbers with decimal points and no thousands marks, in a file with commas between its columns."
    if not point.all() and not comma.all():
        odd, usual = sorted((numbers.index[~point], numbers.index[~comma]), key=len)
        return odd[0], f"but {usual[0]!r} elsewhere, with another decimal mark", remedy
    marked = numbers.index[numbers.str.contains("[.,]")]
    if point.all() and comma.all() and len(marked):
        return marked[0], "whose mark could set off either decimals or thousands", remedy
    return None


def _second_spelling(counts: pd.Series) -> tuple[str, str, str] | None:
    """The rarer of two labels that differ only in case, width, spacing or a final full stop."""
    labels = counts.sort_values(ascending=False, kind="stable").index.to_series()
    keys = labels.str.normalize("NFKC").str.casefold().str.replace(r"\s+", " ", regex=True).str.rstrip(".")
    for label, key in keys[keys.duplicated()].items():
        if not _GENOTYPE.fullmatch(key):
            return label, f"but {keys.index[keys == key][0]!r} elsewhere", "Spell the label in one way."
    return None
