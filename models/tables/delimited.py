"""Split a CSV or TSV file into cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import batched, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bayescope.models.errors import InputError
from bayescope.models.tables.cells import is_number, trimmed
from bayescope.models.tables.layout import TOP_ROWS, Grid, find_header

# In order of precedence: commas also occur inside the numbers and names of files that use one of the others.
_SEPARATORS = ("\t", ";", "|", ",")
_ROWS_PER_BATCH = 20_000
_QUOTED = r'"[^"]*"'
_BARE_IN_R = re.compile(r"NA|NaN|Inf|TRUE|FALSE|(?<=\d)[eE](?=[+-]?\d)")  # all the letters that R leaves unquoted

Record = tuple[int, list[str]]  # the line that a row starts on, and its cells


def read_delimited(path: Path, encoding: str | None) -> Grid:
    """The cells under the header of a text file, as text."""
    codec = encoding or "utf-8"
    try:
        "".encode(codec)
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding. Give --encoding a name such as gbk or cp1252.") from None
    try:
        return _read(path, codec)
    except UnicodeError:
        raise InputError(
            f"'{path}' is not {encoding or 'UTF-8'} text. Name its encoding with --encoding (encoding= in Python), "
            "such as gbk, cp1252 or utf-16, or save it as UTF-8 CSV, Excel or Parquet."
        ) from None


def _read(path: Path, encoding: str) -> Grid:
    with path.open(encoding=encoding) as file:
        top = list(islice(file, TOP_ROWS))
        if any("\0" in line for line in top):
            raise UnicodeError
        separator = _find_separator(top)
        file.seek(0)
        records = list(islice(_records(file, separator), TOP_ROWS))
        at = find_header([cells for _, cells in records])
        if at + 1 >= len(records):
            return Grid([], [], np.arange(0))
        names, first_line = records[at][1], records[at + 1][0]
        marks = ["NA"] if _quotes_all_text(top[records[at][0] - 1 :]) else []
        columns = _plain_columns(path, encoding, separator, len(names), first_line, marks)
        if columns:
            return Grid(names, columns, np.arange(len(columns[0])) + first_line, separator)
        file.seek(0)
        bare_mark = re.compile(rf"({_QUOTED})|(?<![^{separator}])NA(?![^{separator}\n])")
        lines = (bare_mark.sub(r"\1", line) if marks and "NA" in line else line for line in file)
        body = islice(_records(lines, separator), at + 1, None)
        return Grid(names, *_ragged_columns(body, len(names), _cells_needed(records[at + 1 :], len(names))), separator)


def _find_separator(lines: list[str]) -> str:
    """The separator that gives most lines one and the same number of cells."""

    def agreeing_lines(separator: str) -> int:
        unquoted = [line for line in re.sub(_QUOTED, "q", "".join(lines)).split("\n") if separator in line]
        # With no names to separate, the commas are the decimal commas of a single column.
        if len(unquoted) < 2 or (separator == "," and all(is_number(line) for line in unquoted)):
            return 0
        return max(Counter(line.count(separator) for line in unquoted).values())

    return max(_SEPARATORS, key=agreeing_lines)


def _quotes_all_text(lines: list[str]) -> bool:
    """Whether the names and labels are all in quotes, as R writes them. A bare NA is then missing, and no label."""
    return not any(map(str.isalpha, _BARE_IN_R.sub("", re.sub(_QUOTED, "", "".join(lines)))))


def _records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """The rows of a file. Strict quoting keeps a stray quote from swallowing the rows below it."""
    space_after_quote = re.compile(f'" +(?={re.escape(separator)}|$)')
    tidy = (space_after_quote.sub('"', line) if '" ' in line else line for line in lines)
    reader = csv.reader(
        (line.lstrip("\ufeff") for line in tidy), delimiter=separator, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'Line {line} has a quote (") that is not closed at the end of its cell ({error}). Remove it or close it.'
        ) from None


def _plain_columns(
    path: Path, encoding: str, separator: str, width: int, first_line: int, marks: list[str]
) -> list[pa.Array] | None:
    """The columns by Arrow's fast reader, if every line is one whole row with ordinary quoting.

    `marks` are missing values, except in quotes.
    """
    names = [str(at) for at in range(width)]
    with suppress(pa.ArrowInvalid), pa.OSFile(str(path)) as file:
        table = pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=first_line - 1, encoding=encoding, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=marks,
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        texts = (chunk.buffers()[2].to_pybytes() for column in table.columns for chunk in column.chunks)
        if not any(mark in text for text in texts for mark in (b"\n", b"\r", b'"')):
            columns, table = table.columns, None
            return [trimmed(columns.pop(0)) for _ in names]  # popped, so that the text is never held twice
    return None


def _cells_needed(records: list[Record], width: int) -> int:
    """How many cells a row must have. It may stop before trailing text, such as remarks, but a row that lacks a
    number could lack any of them, which would shift the others."""
    return max((at for _, cells in records for at, cell in enumerate(cells[:width], 1) if is_number(cell)), default=1)


def _ragged_columns(records: Iterable[Record], width: int, needed: int) -> tuple[list[pa.Array], np.ndarray]:
    """The columns and line numbers of any file, row by row."""
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    lines: list[int] = []
    for batch in batched(records, _ROWS_PER_BATCH):
        rows = [cells if len(cells) == width else _fitted(line, cells, width, needed) for line, cells in batch]
        lines.extend(line for line, _ in batch)
        for column, cells in zip(chunks, zip(*rows, strict=True), strict=True):
            column.append(trimmed(pa.array(cells, pa.string())))
    return [pa.chunked_array(column) for column in chunks], np.array(lines)


def _fitted(line: int, cells: list[str], width: int, needed: int) -> list[str]:
    """A row with too few or too many cells, brought to the header's width where that is safe."""
    filled = [cell for cell in cells if cell.strip()]
    if not filled or cells[0].startswith("# "):
        return [""] * width
    is_remark = len(cells) == 1 and not is_number(cells[0])
    if "".join(cells[width:]).strip() or (len(cells) < needed and not is_remark):
        raise InputError(
            f"Line {line} has {len(cells)} cells ({', '.join(map(repr, cells))[:200]}), but the header has {width}. "
            "Give every column a name and every row a cell for it, and quote any value that holds the separator."
        )
    return (cells + [""] * width)[:width]
