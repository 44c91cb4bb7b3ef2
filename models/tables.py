"""Read a table as people save it."""

from os import PathLike
from pathlib import Path

import pandas as pd

from bayescope.models.errors import InputError

_MISSING = ("", "NA", "N/A", "NaN", "nan", "null", "None")


def read_table(source: pd.DataFrame | str | PathLike[str], *, encoding: str | None = None) -> pd.DataFrame:
    """The table in a DataFrame or in a CSV, TSV, Excel or Parquet file."""
    if isinstance(source, pd.DataFrame):
        return source.copy(deep=False)
    path = Path(source)
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}. Check its name and folder.")
    table = pd.read_csv(path, encoding=encoding or "utf-8-sig", keep_default_na=False, na_values=[""])
    table.index = pd.RangeIndex(2, len(table) + 2, name="line")
    for name, column in table.items():
        numbers = pd.to_numeric(column, errors="coerce")
        if numbers.notna().any() and (numbers.notna() | column.isna() | column.isin(_MISSING)).all():
            table[name] = numbers
    return table


def check_no_stray_words(column: pd.Series) -> None:
    """Raise `InputError`, naming the row and the value, if a text column is mostly numbers."""
    values = column.dropna()
    words = values[pd.to_numeric(values.astype(str), errors="coerce").isna()]
    if not pd.api.types.is_bool_dtype(column) and 0 < len(words) < len(values) / 2:
        raise InputError(f"Column {column.name!r} holds numbers, but row {words.index[0]} has {words.iloc[0]!r}.")
