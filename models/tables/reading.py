"""From a DataFrame or a file to a DataFrame with one type per column."""

from collections import Counter
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow as pa

from bayescope.models.errors import InputError
from bayescope.models.tables.cells import is_text, typed_columns
from bayescope.models.tables.delimited import read_delimited
from bayescope.models.tables.layout import Grid, without_footer
from bayescope.models.tables.workbook import read_workbook

MAX_FILE_BYTES = 4 * 2**30  # twenty times a table of a million rows by ten columns at full precision

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")


def read_table(source: pd.DataFrame | str | PathLike[str], *, encoding: str | None = None) -> pd.DataFrame:
    """The table in a DataFrame, which is left unchanged, or in a local CSV, TSV, Excel or Parquet file.

    Columns of numbers come out numeric, with NaN for marks such as "NA". A column that cannot be read with certainty
    stays text, for `check_no_stray_words` to refuse if it is used. Column names are unique strings.

    Args:
        encoding: Of a text file. The default is UTF-8, with or without a byte-order mark.

    Returns:
        A table with the DataFrame's own index or, for a file, the number of each row's line in it (named "line").
    """
    if isinstance(source, pd.DataFrame):
        # Reading a file's text a second time would settle by default what its separator had left in doubt.
        return _from_frame(source, read_text=source.index.name != "line")
    if not isinstance(source, str | PathLike):
        raise InputError(f"The data must be a pandas DataFrame or a file's path, not {type(source).__name__}.")
    path = Path(source).expanduser()
    try:
        table = _from_file(path, encoding)
    except FileNotFoundError:
        raise InputError(f"There is no file '{source}'. Give the path of a file on this computer.") from None
    except OSError as error:
        raise InputError(f"Cannot read '{source}': {error.strerror or error}.") from None
    pa.default_memory_pool().release_unused()  # Arrow would keep the file's text, which is most of the peak
    if table.empty:
        raise InputError(f"'{source}' has no rows of data. It needs a row of column names with the data below it.")
    return table


def _from_file(path: Path, encoding: str | None) -> pd.DataFrame:
    size = path.stat().st_size
    if not path.is_file():
        raise InputError(f"'{path}' is a folder or a stream. Give a CSV, TSV, Excel or Parquet file.")
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"'{path}' takes {size / 2**30:.1f} GiB, and the limit is {MAX_FILE_BYTES // 2**30} GiB. "
            "Save only the columns that the model uses, or pass a DataFrame."
        )
    if path.suffix.lower() in _PARQUET:
        return _from_frame(_read_parquet(path), read_text=True)
    return _from_grid(read_workbook(path) if path.suffix.lower() in _WORKBOOKS else read_delimited(path, encoding))


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        with path.open("rb") as file:
            frame = pd.read_parquet(file)
    except pa.ArrowException as error:
        raise InputError(f"'{path}' is not a readable Parquet file ({error}). Save it again.") from None
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="line"))


def _from_grid(grid: Grid) -> pd.DataFrame:
    grid = without_footer(grid)
    columns = zip(_unique_names(grid.names), grid.names, typed_columns(grid.columns, grid.separator), strict=True)
    table = pd.DataFrame(
        {name: cells for name, written, cells in columns if written or cells.notna().any()}, copy=False
    )
    return table.set_axis(pd.Index(grid.lines, name="line")) if len(table) else table


def _from_frame(frame: pd.DataFrame, *, read_text: bool) -> pd.DataFrame:
    columns = [_unboxed(column) for _, column in frame.reset_index(drop=True).items()]
    texts = {
        at: pa.array(column, pa.large_string(), from_pandas=True)
        for at, column in enumerate(columns)
        if read_text and is_text(column)
    }
    for at, column in zip(texts, typed_columns(list(texts.values()), digits_are_labels=True), strict=True):
        columns[at] = column
    names = _unique_names([str(name) for name in frame.columns])
    return pd.DataFrame(dict(zip(names, columns, strict=True)), pd.RangeIndex(len(frame)), copy=False).set_axis(
        frame.index
    )


def _unboxed(column: pd.Series) -> pd.Series:
    """A column of Python objects as numbers or truth values if that is what they are, and as text if they are mixed."""
    kind = pd.api.types.infer_dtype(column) if column.dtype == object else None
    if kind in ("integer", "floating", "mixed-integer-float", "integer-na", "decimal"):
        return pd.to_numeric(column)
    if kind == "boolean":
        return column.astype("boolean" if column.hasnans else bool)
    if kind in ("mixed", "mixed-integer"):
        return column.map(str).where(column.notna())
    return column


def _unique_names(written: Sequence[str]) -> list[str]:
    """Column names without stray spaces. Namesakes are all numbered, so that a formula cannot pick one by chance."""
    names = [" ".join(name.strip().splitlines()) or f"column {at}" for at, name in enumerate(written, 1)]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} (column {at})" for at, name in enumerate(names, 1)]
