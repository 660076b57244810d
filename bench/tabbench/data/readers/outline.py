"""Finding the table among the rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, pairwise, takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from tabbench.data.readers.cells import GAP_WORDS, cell_text, is_unnamed, tidy_name, unique_names
from tabbench.data.readers.opening import check_columns
from tabbench.data.table import Source
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec
from tabbench.wording import counted, quoted

Row = tuple[int, list[Any]]  # the number of the line on which it starts, and its cells

HEAD_ROWS = 200
TITLE_ROWS = 40  # the most that may stand above the header
_MOST_SUBHEADERS = 3
# How much is compared to tell names from values. The columns are taken from both ends.
_JUDGED_ROWS, _JUDGED_COLUMNS = 60, 25
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]{2}")
_DIGITS = re.compile(r"[-+$(.]*\d[\d.,:/ eE+%)-]*")  # a number, a date or a time


@dataclass(frozen=True)
class Wanted:
    """What we know about a table before we read it.

    `names` are expected in its header. `sheet`, `encoding` and `subheader` (the words below the
    header) come from the training file. The columns in `as_text` must be read as text, and others
    may be converted to numbers while reading. If it is None, all are read as text.

    With `for_prediction`, a row without any value is kept, so that the output lines up with the
    input. `of_scores` marks a file of scores, to which no `dataset.` setting applies.
    """

    names: Collection[str] = ()
    for_prediction: bool = False
    of_scores: bool = False
    sheet: str | None = None
    encoding: str | None = None
    subheader: Collection[str] = ()
    as_text: Collection[str] | None = None

    def found_in(self, cells: Iterable[Any]) -> set[str]:
        words = (cell for cell in set(cells) if isinstance(cell, str) and len(cell) < 1000)
        return self._folded.intersection(tidy_name(word).casefold() for word in words)

    @cached_property
    def _folded(self) -> set[str]:
        return {tidy_name(name).casefold() for name in self.names}


@dataclass
class Outline:
    """Where a table lies in a file or sheet.

    `headings` are the rows of its header, which are never data. The last of them starts on
    `last_heading_line`. With `may_end_early`, a row may leave out its last fields.
    """

    path: Path
    wanted: Wanted
    header: list[Any]
    headings: list[list[str]]
    last_heading_line: int
    notices: list[str] = field(default_factory=list)
    may_end_early: bool = True

    @cached_property
    def names(self) -> list[str]:
        return unique_names(self.header)

    def data_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield the rows that hold data, padded or cut to the header's width."""
        width = len(self.header)
        named = max(i for i, name in enumerate(self.header, 1) if not _is_empty([name]))
        words = set(chain.from_iterable(self.headings))
        variety = min((len(set(heading) - {""}) for heading in self.headings), default=0)
        held_back, repeats = 0, []  # empty rows count only if data follows them
        n_short, first_short = 0, 0
        for line, cells in rows:
            if line <= self.last_heading_line:
                continue
            if _is_empty(cells):
                # In a file of one column, a gap is a blank line.
                held_back += self.wanted.for_prediction and max(len(cells), 1) >= named
            elif (
                str(cells[0]).strip() in words
                and len(set(cells)) >= variety
                and self._is_heading(line, cells)
            ):
                repeats.append(line)
            else:
                yield from [(line, [""] * width)] * held_back
                held_back = 0
                if len(cells) < named:
                    n_short, first_short = n_short + 1, first_short or line
                yield line, cells if len(cells) == width else self._fitted(line, cells, named)
        if n_short:
            self._tell(
                f"Found {counted(n_short, 'line')} with fewer than the header's {named} fields, "
                f"first line {first_short:,}. The last columns are read as empty there."
            )
        if repeats:
            self._tell(
                f"Skipped {counted(len(repeats), 'repeat')} of the header, "
                f"the first on line {repeats[0]:,}."
            )
        if held_back:
            self._tell(
                f"Empty rows at the end of {self.path.name} ({held_back:,}) get no prediction."
            )

    def source(self, path: Path, frame: pd.DataFrame, **about: Any) -> Source:
        """The table, without the notes and totals below it and without nameless empty columns."""
        if not (self.wanted.for_prediction or frame.empty):
            frame = self._without_notes(frame)
            empty = [n for n in frame if is_unnamed(n) and _is_empty(frame[n].dropna())]
            frame = self._without_totals(frame.drop(columns=empty) if empty else frame)
        subheader = tuple(sorted(set(chain.from_iterable(self.headings[1:]))))
        notices = tuple(self.notices)
        return Source(path.name, frame, notices=notices, subheader=subheader, **about)

    def _without_notes(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Drop the last rows that hold one text and nothing else, such as a source or a remark."""
        end, note = len(frame), None
        while frame.shape[1] > 1 and end > max(1, len(frame) - TITLE_ROWS):
            cells = enumerate(frame.iloc[end - 1 : end].to_numpy(object)[0])
            (column, text), *others = [(i, c) for i, c in cells if _is_filled(c)] or [(0, None)]
            is_words = isinstance(text, str) and _WORD.search(text) and not _is_gap(text.strip())
            if others or not is_words or (frame.iloc[:, column] == text).sum() > 1:
                break
            end, note = end - 1, text
        if note is None:
            return frame
        self._tell(
            f"Skipped {counted(len(frame) - end, 'note')} below the table: {note.strip()[:40]!r}."
        )
        return frame.iloc[:end]

    def _without_totals(self, frame: pd.DataFrame) -> pd.DataFrame:
        last = ((name, frame[name].iloc[-1]) for name in frame)
        name, label = next(((n, c) for n, c in last if _is_filled(c)), (None, ""))
        if _TOTAL.fullmatch(cell_text(label).strip()) and (frame[name] == label).sum() == 1:
            self._tell(f"Skipped the last row, which is labelled {label!r}.")
            return frame.iloc[:-1]
        return frame

    def _is_heading(self, line: int, cells: list[Any]) -> bool:
        words = [word for word in _words(cells) if word]
        headings = [[word for word in heading if word] for heading in self.headings]
        if words[1:] and words != headings[0] and sorted(words) == sorted(headings[0]):
            raise InputError(
                f"{self.path}, line {line} repeats the header in another order, so the rows below "
                "it do not match those above. Join the tables by the names of their columns."
            )
        return len(self.header) > 1 and words in headings

    def _fitted(self, line: int, cells: list[Any], named: int) -> list[Any]:
        """The cells at the header's width. A row that cannot be fitted is an error."""
        width, of_scores = len(self.header), self.wanted.of_scores
        if (len(cells) < named and not self.may_end_early) or not _is_empty(cells[width:]):
            raise InputError(
                f"{self.path}, line {line}: {len(cells)} fields, but the header has {named}. "
                "Correct or remove that line, or put quotes around values that hold the separator."
                + ("" if of_scores else " Is dataset.separator or dataset.header needed?")
            )
        return (cells + [""] * width)[:width]

    def _tell(self, notice: str) -> None:
        if notice not in self.notices:  # the rows may be read twice
            self.notices.append(notice)


def find_outline(head: Iterable[Row], path: Path, spec: DatasetSpec, wanted: Wanted) -> Outline:
    """The outline of a table, from its first rows."""
    rows = [row for row in head if row[0] >= (spec.header or 0) and not _is_empty(row[1])]
    if not rows:
        where = f" from line {spec.header} on" if spec.header else ""
        raise InputError(f"{path} is empty{where}. It needs a header and rows of data.")
    width = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    check_columns(path, width, spec)
    # Titles are shorter than the rows of a text file.
    first_full = next(i for i, (_, cells) in enumerate(rows) if len(cells) >= width)
    if spec.header == 0:
        start = first_full if all(_is_empty(cells[1:]) for _, cells in rows[:first_full]) else 0
        line, cells = rows[start]
        notices = [f"Skipped what is above line {line}, as a title."] if start else []
        return Outline(path, wanted, list(range(1, len(cells) + 1)), [], line - 1, notices)

    notices = []
    if _has_row_names(rows, first_full) and (first_full == 1 or not spec.header):
        position = first_full - 1
        rows[position] = rows[position][0], ["", *rows[position][1]]
        notices.append("The header is one field short, so the first column is taken as row names.")
    else:
        position = 0 if spec.header else _header_position(rows, wanted)
    (line, header), below = rows[position], rows[position + 1 :]
    check_columns(path, len(header), spec)
    if position:
        notices.append(
            f"Took line {line} as the header and skipped what is above it. "
            "dataset.header chooses another line."
        )
    if not spec.header and _is_data(header, below, wanted):
        notices.append(
            f"Line {line} is taken as the header, but looks like a row of data: "
            f"{quoted(_words(header), 4)}. If the file has no header, set dataset.header=0, "
            "which numbers the columns from 1."
        )
        return Outline(path, wanted, header, [], line, notices)

    known = {"", *wanted.subheader}
    subheaders = below[: spec.header_rows - 1] or list(
        takewhile(lambda row: known.issuperset(_words(row[1])), below[:_MOST_SUBHEADERS])
    )
    notices += _more_headings(below[len(subheaders) :], 1 + len(subheaders))
    headings = [_words(cells) for _, cells in (rows[position], *subheaders)]
    return Outline(
        path, wanted, header, headings, subheaders[-1][0] if subheaders else line, notices
    )


def _header_position(rows: Sequence[Row], wanted: Wanted) -> int:
    """Find the header: the first row that spans the table, or a later one with expected names."""
    filled = [{i for i, cell in enumerate(cells[:200]) if str(cell).strip()} for _, cells in rows]
    body = filled[len(filled) // 2 :]
    counts = Counter(chain.from_iterable(body))
    # The first column proves nothing: a title fills it, and a saved index has no name.
    usual = {column for column, count in counts.items() if column and count > len(body) / 2}
    spanning = [i for i, cells in enumerate(filled) if 2 * len(cells & usual) > len(usual)]
    first, *later = (spanning or range(len(rows)))[:TITLE_ROWS]
    best, most = first, len(wanted.found_in(rows[first][1]))
    for position in later:
        if most == len(wanted.names):
            break
        cells = rows[position][1]
        count = len(wanted.found_in(cells))
        if count > most and not _is_data(cells, rows[position + 1 :], wanted):
            best, most = position, count
    return best


def _has_row_names(rows: Sequence[Row], first_full: int) -> bool:
    """Whether each row starts with a name that has no heading, as R writes it."""
    body = [cells for _, cells in rows[first_full:]]
    return (
        first_full > 0
        and {len(cells) for cells in body} == {len(rows[first_full - 1][1]) + 1}
        and len(body[0]) > 2
        and len({cells[0] for cells in body}) == len(body) > 1
        and not _is_empty(cells[-1] for cells in body)
        and not _is_heading_of(body[0], rows[first_full + 1 :])
    )


def _more_headings(rows: Sequence[Row], count: int) -> list[str]:
    body = rows[_MOST_SUBHEADERS:]
    more = list(takewhile(lambda row: _is_heading_of(row[1], body), rows[:_MOST_SUBHEADERS]))
    if not more:
        return []
    line, cells = more[0]
    return [
        f"Line {line} is read as data, but looks like a second header: {quoted(_words(cells), 4)}. "
        f"If so, set dataset.header_rows={count + len(more)}."
    ]


def _is_data(cells: list[Any], below: Sequence[Row], wanted: Wanted) -> bool:
    words = _words(cells)
    are_whole = len(words) > 2 and all(map(str.isdecimal, words))
    if are_whole and all(float(b) - float(a) == 1 for a, b in pairwise(words)):
        return False  # numbered columns, or years
    likeness = _likeness(cells, below)
    if any(like != "alike" for word, like in likeness if wanted.found_in([word])):
        return False
    counts = Counter(like for _, like in likeness)
    return not counts["word among numbers"] and counts["alike"] > 2 * counts["new word"]


def _is_heading_of(cells: list[Any], below: Sequence[Row]) -> bool:
    counts = Counter(like for _, like in _likeness(cells, below))
    return not counts["alike"] and (counts["word among numbers"] > 0 or counts["new word"] > 1)


def _likeness(cells: list[Any], below: Sequence[Row]) -> list[tuple[str, str]]:
    """Label each cell by how it compares with the cells below it. Free text gets no label."""
    positions = range(len(cells))
    # A repeat of the header must not count as a row that resembles it.
    rows = [cells, *(other for _, other in below[:_JUDGED_ROWS] if other != cells)]
    likeness = []
    for position in {*positions[:_JUDGED_COLUMNS], *positions[-_JUDGED_COLUMNS:]}:
        word, *column = _words(row[position] for row in rows if position < len(row))
        values = [value for value in column if not _is_gap(value)]
        if _is_gap(word) or not values:
            continue
        if sum(bool(_DIGITS.fullmatch(value)) for value in values) > 0.8 * len(values):
            is_alike = _DIGITS.fullmatch(word) or values.count(word) > 1
            likeness.append((word, "alike" if is_alike else "word among numbers"))
        elif word in values or len(set(values)) <= len(values) / 4:
            likeness.append((word, "alike" if word in values else "new word"))
    return likeness


def _words(cells: Iterable[Any]) -> list[str]:
    return [cell_text(cell).strip() for cell in cells]


def _is_gap(word: str) -> bool:
    return word in ("", "?") or word.lower() in GAP_WORDS


def _is_filled(cell: Any) -> bool:
    return not pd.isna(cell) and not _is_empty([cell])


def _is_empty(cells: Iterable[Any]) -> bool:
    return not any(not isinstance(cell, str) or cell.strip() for cell in cells)
