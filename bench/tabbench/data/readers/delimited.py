"""Delimited text: its separator and its records."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from tabbench.data.readers.opening import open_bytes, open_text, unmarked
from tabbench.data.readers.outline import (
    HEAD_ROWS,
    TITLE_ROWS,
    Grid,
    Row,
    Wanted,
    find_table,
    trimmed,
)
from tabbench.data.table import Source
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec

_SEPARATORS = "\t;|,"  # a tie goes to the first, since commas also occur in numbers
_CELLS_AT_A_TIME = 50_000


def read_delimited(path: Path, spec: DatasetSpec, wanted: Wanted) -> Source:
    with open_text(path, spec, wanted.encoding) as file:
        grid, separator = find_grid(file, path, spec, wanted)
        cells = _read_regular(path, spec, file.encoding, separator, grid) or _pack(grid)
    frame = cells.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    frame = trimmed(frame, grid, wanted)
    return Source(path.name, frame, separator=separator, notices=tuple(grid.notices))


def find_grid(
    file: Iterable[str], path: Path, spec: DatasetSpec, wanted: Wanted
) -> tuple[Grid, str]:
    """The table in a text file, and its separator."""
    lines = unmarked(file)
    head = list(islice(lines, HEAD_ROWS))
    if "\0" in "".join(head[:1]).strip():
        raise UnicodeError("a header holds no NUL")
    separator = spec.separator or max(_SEPARATORS, key=lambda s: _fitness(head, s, wanted))
    return find_table(_records(chain(head, lines), separator, path), path, spec, wanted), separator


def _fitness(lines: list[str], separator: str, wanted: Wanted) -> tuple[bool, int, int]:
    """Whether a separator splits the lines, how many known names it shows, and how evenly."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows += filter(None, csv.reader(lines, delimiter=separator, skipinitialspace=True))
    width, count = max(Counter(map(len, rows)).items(), key=lambda w: w[::-1], default=(0, 0))
    names = len(wanted.found_in(chain.from_iterable(rows[:TITLE_ROWS])))
    may_be_one_column = wanted.for_prediction and len(wanted.names) == names == 1
    return width > 1 or may_be_one_column, names, count


def _records(lines: Iterable[str], separator: str, path: Path) -> Iterator[Row]:
    record: list[str] = []

    def remember(line: str) -> str:
        record.append(line)
        return line

    number = 1
    try:
        for cells in csv.reader(map(remember, lines), delimiter=separator, skipinitialspace=True):
            if len(record) > 1:  # a line break in a value, or a stray quote that swallows rows
                list(csv.reader(record, delimiter=separator, skipinitialspace=True, strict=True))
            yield number, cells
            number += len(record)
            record.clear()
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number}: {error}. Is a quotation mark on that line never closed?"
        ) from None


def _read_regular(
    path: Path, spec: DatasetSpec, encoding: str, separator: str, grid: Grid
) -> pa.Table | None:
    """The cells, if each line is one full row. Arrow reads those four times faster than `csv`."""
    if not path.is_file():  # a pipe cannot be read again
        return None
    n_rows, blanks = 0, f'{separator}" \t\n\N{NO-BREAK SPACE}'
    with io.TextIOWrapper(open_bytes(path, spec), encoding) as file:
        for line in islice(file, grid.first_line - 1, None):
            is_padded = line[0] == " " or separator + " " in line
            if is_padded and (' "' in line or separator == " "):  # Arrow would miss that quote
                return None
            if line != "\n" or len(grid.names) == 1:
                n_rows += 1
                if not line.lstrip(blanks):
                    return None
        if not n_rows:
            return None
        file.seek(0)
        try:
            cells = pyarrow.csv.read_csv(
                file.buffer,
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=2**24,
                    skip_rows=grid.first_line - 1,
                    column_names=grid.names,
                    encoding=encoding,
                ),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(grid.names, pa.large_string())
                ),
            )
        except ValueError:
            return None
    return cells if len(cells) == n_rows else None


def _pack(grid: Grid) -> pa.Table:
    """Pack the cells into Arrow arrays as they come: Python strings take five times the memory."""
    width = len(grid.names)
    columns: list[list[pa.Array]] = [[] for _ in grid.names]
    while rows := [cells for _, cells in islice(grid.rows, max(_CELLS_AT_A_TIME // width, 200))]:
        cells = pa.array(rows, pa.list_(pa.large_string())).flatten()
        by_column = cells.take(np.arange(len(cells)).reshape(-1, width).T.ravel())
        for position, chunks in enumerate(columns):
            chunks.append(by_column.slice(position * len(rows), len(rows)))
    arrays = [pa.chunked_array(chunks, pa.large_string()) for chunks in columns]
    return pa.table(arrays, grid.names)
