"""Finding the table among the rows of a text file or a sheet."""

import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from tabbench.data.readers.cells import cell_text, is_unnamed, tidy_name, unique_names
from tabbench.data.readers.opening import check_columns
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec

Row = tuple[int, list[Any]]  # the number of the line on which it starts, and its cells

HEAD_ROWS = 200
TITLE_ROWS = 40  # the most that may stand above the header
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)


@dataclass(frozen=True)
class Wanted:
    """What is known of a table before it is read: names in its header, its sheet and encoding.

    For prediction a row without any value is kept, so that the output lines up with the input.
    A file of scores may be typed by hand, and its rows may end early.
    """

    names: Collection[str] = ()
    for_prediction: bool = False
    sheet: str | None = None
    encoding: str | None = None
    of_scores: bool = False

    def found_in(self, cells: Iterable[Any]) -> set[str]:
        return self._folded.intersection(tidy_name(cell).casefold() for cell in set(cells))

    @cached_property
    def _folded(self) -> set[str]:
        return {tidy_name(name).casefold() for name in self.names}


@dataclass
class Grid:
    """A header, and the data rows below it, all of its width."""

    header: list[Any]
    rows: Iterator[Row]
    first_line: int
    notices: list[str]

    @cached_property
    def names(self) -> list[str]:
        return unique_names(self.header)


def find_table(rows: Iterator[Row], path: Path, spec: DatasetSpec, wanted: Wanted) -> Grid:
    if spec.header:
        rows = (row for row in rows if row[0] >= spec.header)
    head = list(islice(rows, 1))
    check_columns(path, len(head[0][1]) if head else 0, spec)
    head += islice(rows, HEAD_ROWS)
    filled = [row for row in head if not _is_empty(row[1])]
    if not filled:
        below = f" from line {spec.header} on" if spec.header else ""
        raise InputError(f"{path} is empty{below}. It needs a header and rows of data.")
    position = _header_position(filled, wanted) if spec.header is None else 0
    line, header = filled[position]
    check_columns(path, len(header), spec)
    if spec.header == 0:
        line, header = 0, list(range(1, len(header) + 1))
    below_header = chain((row for row in head if row[0] > line), rows)
    first_line = next((number for number, _ in head if number > line), sys.maxsize)
    notices: list[str] = []
    data = _data_rows(below_header, header, path, wanted, notices)
    grid = Grid(header, data, first_line, notices)
    if position:
        grid.notices.append(
            f"Took line {line} as the header and skipped what is above it. "
            "dataset.header chooses another line."
        )
    return grid


def trimmed(frame: pd.DataFrame, grid: Grid, wanted: Wanted) -> pd.DataFrame:
    """The frame without nameless empty columns, and without a last row of totals."""
    if wanted.for_prediction or frame.empty:
        return frame
    frame = frame.drop(columns=[n for n in frame if is_unnamed(n) and _is_empty(frame[n].dropna())])
    name, label = next(((n, c) for n, c in frame.iloc[-1].dropna().items() if c != ""), (None, ""))
    if _TOTAL.fullmatch(cell_text(label).strip()) and (frame[name] == label).sum() == 1:
        grid.notices.append(f"Skipped the last row, which is labelled {label!r}.")
        return frame.iloc[:-1]
    return frame


def _header_position(rows: Sequence[Row], wanted: Wanted) -> int:
    """The first row that spans the table, unless a later one has the names that we expect."""
    filled = [{i for i, cell in enumerate(cells) if str(cell).strip()} for _, cells in rows]
    body = filled[len(filled) // 2 :]
    counts = Counter(chain.from_iterable(body))
    # The first column proves nothing: a title fills it, and a saved index has no name.
    usual = {column for column, count in counts.items() if column and count > len(body) / 2}
    spanning = [i for i, cells in enumerate(filled) if 2 * len(cells & usual) > len(usual)]
    found = {i: wanted.found_in(rows[i][1]) for i in (spanning or range(len(rows)))[:TITLE_ROWS]}
    first, named = min(found), max(found, key=lambda i: len(found[i]))
    # A name that comes up again and again is a value, such as a class given as the target.
    is_value = sum(names == found[named] for names in found.values()) > 1
    return first if is_value else named


def _data_rows(
    rows: Iterable[Row], header: list[Any], path: Path, wanted: Wanted, notices: list[str]
) -> Iterator[Row]:
    width = len(header)
    named = max(i for i, name in enumerate(header, 1) if not _is_empty([name]))
    hint = "" if wanted.of_scores else " Is dataset.separator or dataset.header needed?"
    held_back = 0  # empty rows count only if data follows them
    for line, cells in rows:
        if _is_empty(cells):
            # In a file of one column, a gap is a blank line.
            held_back += wanted.for_prediction and max(len(cells), 1) >= named
            continue
        if len(cells) != width:
            if (len(cells) < named and not wanted.of_scores) or not _is_empty(cells[width:]):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} fields, but the header has {named}. "
                    "Correct or remove that line, or put quotes around values that hold the "
                    f"separator.{hint}"
                )
            cells = (cells + [""] * width)[:width]
        if held_back:
            yield from [(line, [""] * width)] * held_back
            held_back = 0
        yield line, cells
    if held_back:
        notices.append(f"Empty rows at the end of {path.name} ({held_back:,}) get no prediction.")


def _is_empty(cells: Iterable[Any]) -> bool:
    return not any(not isinstance(cell, str) or cell.strip() for cell in cells)
