"""Split a table into one table for each value of a column."""

from collections.abc import Hashable
from difflib import get_close_matches

import numpy as np
import pandas as pd
import pyarrow as pa

from bayescope.models.errors import InputError
from bayescope.models.tables.cells import typed_columns
from bayescope.models.tables.strays import check_no_stray_words, check_one_spelling


def split_table(table: pd.DataFrame, by: str) -> dict[Hashable, pd.DataFrame]:
    """The rows of a table from `read_table` for each value of the column `by`, in sorted order.

    Rows with no value there are in no part. A stray word among numbers spoils only the part that it is in.
    """
    if by not in table:
        nearest = "".join(f" Did you mean {name!r}?" for name in get_close_matches(by, table.columns, 1))
        raise InputError(f"There is no column {by!r} to split by.{nearest} The columns are {list(table.columns[:30])}.")
    keys = table[by].convert_dtypes()  # so that site 3 is not called 3.0 when another row has no site
    if keys.isna().all():
        raise InputError(f"The column {by!r} is empty, so there is nothing to split by.")
    check_one_spelling(keys)
    spoiled = [name for name, column in table.items() if _has_strays(column)]
    parts = table.groupby(keys, observed=True)
    return {key.item() if isinstance(key, np.generic) else key: _read_again(part, spoiled) for key, part in parts}


def _has_strays(column: pd.Series) -> bool:
    try:
        check_no_stray_words(column)
    except InputError:
        return True
    return False


def _read_again(part: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    # As if alone in a file with semicolons, where nothing settles a doubtful decimal mark.
    columns = {name: typed_columns([pa.array(part[name], pa.string(), from_pandas=True)], ";")[0] for name in names}
    return part.assign(**{name: column.set_axis(part.index) for name, column in columns.items()})
