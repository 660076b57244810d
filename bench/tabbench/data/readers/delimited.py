"""Delimited text: its separator, its records and its columns."""

import codecs
import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, pairwise, zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tabbench.data.readers.cells import GAP_WORDS, THOUSANDS_POINTS
from tabbench.data.readers.opening import BLOCK_BYTES, CELLS_A_PART, File, check_cells
from tabbench.data.readers.outline import HEAD_ROWS, TITLE_ROWS, Outline, Row, Wanted, find_outline
from tabbench.data.readers.plain_numbers import Columns, plain_columns
from tabbench.data.table import Source
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec

Gutters = tuple[range, ...]

_SEPARATORS = "\t;|, "  # a tie goes to the first, since commas and spaces also occur in values
_HEAD_CHARACTERS = 200_000
_CELLS_AT_A_TIME = 200_000


def read_delimited(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    text = open_delimited(file, spec, wanted)
    # `1.234` is in doubt where a decimal comma is as usual as a point, or beside `1.234,5`.
    is_point_sure = text.separator == "," and spec.decimal != ","
    is_point_sure &= not THOUSANDS_POINTS.search("\n".join(chain.from_iterable(text.head)))
    plain = plain_columns(text.head, text.outline, is_point_sure)
    columns = Columns(text.outline.names, plain).filled_from(text.batches)
    if len(text.outline.names) == 1 and not wanted.for_prediction:
        text.outline.notices.append("The file is read as one column. Is dataset.separator needed?")
    pointed = frozenset(name for name in columns.plain if plain[name] == "pointed")
    return text.outline.source(
        file.path, columns.frame(), separator=text.separator, pointed=pointed
    )


def delimited_parts(file: File, spec: DatasetSpec, wanted: Wanted) -> Iterator[Source]:
    """Yield the rows as text. The last part has all the notices."""
    text, held = open_delimited(file, spec, wanted), list[pa.Table]()

    def part() -> Source:
        frame = Columns(text.outline.names, {}).filled_from(lambda _: held).frame()
        return text.outline.source(file.path, frame, separator=text.separator)

    for batch in text.batches({}):
        if sum(map(len, held)) * batch.num_columns >= CELLS_A_PART:
            yield part()
            held.clear()
        held.append(batch)
    yield part()


@dataclass(frozen=True)
class Delimited:
    """A text file whose form is known.

    `head` holds the cells of its first data rows. `lines_above` counts the lines before them,
    which are more than the rows if a heading holds a line break.
    """

    file: File
    encoding: str
    separator: str
    outline: Outline
    head: list[list[str]]
    gutters: Gutters
    lines_above: int

    def rows(self) -> Iterator[Row]:
        with self.file.text(self.encoding) as lines:
            yield from self._data_rows(islice(lines, self.lines_above, None), self.lines_above + 1)

    def batches(self, types: Mapping[str, pa.DataType]) -> Iterator[pa.Table]:
        """Yield the data rows in batches, as text or in these `types`.

        Arrow reads them as long as each line is one full row, since it is ten times as fast. From
        the first other line on, `csv` takes over.
        """
        line, names = self.lines_above, self.outline.names
        with self.file.text(self.encoding) as text:
            above = sum(len(skipped.encode()) for skipped in islice(text, line))
        with self.file.utf8(self.encoding) as content:
            content.read(above)
            # Each batch costs something for each column, so a wide file gets larger ones.
            while block := content.read(BLOCK_BYTES * (1 + len(names) // 250)) + content.readline():
                n_lines = _count_line_ends(block)
                if (cells := self._read_regular(block, n_lines, types)) is None:
                    with io.TextIOWrapper(content, "utf-8", newline="") as rest:
                        lines = chain(io.StringIO(block.decode(), newline=""), rest)
                        yield from _packed(self._data_rows(lines, line + 1), names)
                    return
                yield cells
                line += n_lines

    def _data_rows(self, lines: Iterable[str], number: int) -> Iterator[Row]:
        records = _records(lines, self.separator, self.file.path, number, self.gutters)
        return self.outline.data_rows(records)

    def _read_regular(
        self, block: bytes, n_lines: int, types: Mapping[str, pa.DataType]
    ) -> pa.Table | None:
        if len(self.outline.names) == 1 or self.gutters or self._is_padded(block):
            return None
        if not block.endswith(b"\n") or block.endswith((b"\n\n", b"\n\r\n")):
            block = block.rstrip(b"\r\n") + b"\n"
            n_lines = _count_line_ends(block)
        for attempt in (types, {}) if types else (types,):
            with suppress(ValueError):
                cells = self._parse(block, attempt)
                is_quote_open = not len(cells) or str(cells[-1][-1]).endswith("\n")
                if is_quote_open or len(cells) != n_lines:
                    return None
                if not self._may_hold_other_rows(cells, attempt):
                    return cells
        return None

    def _parse(self, block: bytes, types: Mapping[str, pa.DataType]) -> pa.Table:
        names = self.outline.names
        size = max(2**18, 4096 * len(names))  # pieces that fit the processor's cache
        return pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=size, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types={**dict.fromkeys(names, pa.large_string()), **types},
                null_values=["", "?", "NA", "N/A", "NaN", "NULL", "None", *GAP_WORDS],
            ),
        )

    def _is_padded(self, block: bytes) -> bool:
        """Whether there are spaces or byte order marks that `csv` would skip, and Arrow keep."""
        if b"\xef" in block and codecs.BOM_UTF8 in block:
            return True
        if self.separator == " ":
            paddings = b"  ", b"\t", b"\n ", b"\r ", b" \n", b" \r", b"\xc2\xa0"
            return block.startswith(b" ") or any(padding in block for padding in paddings)
        # As `b' "' in block`, which is slow where both are common, two bytes at a time.
        pairs = (np.frombuffer(block, "<u2", (len(block) - at) // 2, at) for at in (0, 1))
        if b'"' not in block or not any((some == 0x2220).any() for some in pairs):
            return False
        return bool(re.search(rf'(?:^|[\r\n{re.escape(self.separator)}]) +"'.encode(), block))

    def _may_hold_other_rows(self, cells: pa.Table, typed: Collection[str]) -> bool:
        """Whether some row may be empty or a repeated header, which the slow reader must skip."""
        words = {word for row in self.outline.headings for word in row if not word.isdecimal()}
        suspects = np.ones(len(cells), bool)
        for name in (name for name in self.outline.names if name not in typed):
            may_be = pa.array({"", name, *words}, pa.large_string())
            suspects &= pc.is_in(pc.utf8_trim_whitespace(cells[name]), may_be).to_numpy()
            if not suspects.any():
                return False
        return True


def open_delimited(file: File, spec: DatasetSpec, wanted: Wanted) -> Delimited:
    encoding = file.encoding(spec, wanted.encoding)
    above = max((spec.header or 0) - 1, 0)
    with file.text(encoding) as text:
        rest, lines = islice(text, above, None), list[str]()
        size = 0
        for line in islice(rest, HEAD_ROWS):
            lines.append(line.removeprefix("\ufeff"))
            size += len(line)
            if size > _HEAD_CHARACTERS and len(lines) > TITLE_ROWS // 2 + spec.header_rows:
                break
        if "\0" in "".join(lines[:1]).strip():
            raise UnicodeError("a header holds no NUL")
        separator = spec.separator or max(_SEPARATORS, key=lambda s: _fitness(lines, s, wanted))
        gutters = _gutters(lines) if separator == " " else ()
        records = _records(chain(lines, rest), separator, file.path, above + 1, gutters)
        head = list(islice(records, len(lines)))
        outline = find_outline(head, file.path, spec, wanted)
        starts = (line for line, _ in chain(head, records) if line > outline.last_heading_line)
        lines_above = next(starts, sys.maxsize) - 1
    # Between spaces an empty field leaves no trace, so any field of a short row may be the one.
    outline.may_end_early = separator != " " or wanted.of_scores
    cells = [cells for line, cells in head if line > lines_above]
    _check_padding(file, encoding, cells, len(outline.names), spec)
    return Delimited(file, encoding, separator, outline, cells, gutters, lines_above)


def _check_padding(
    file: File, encoding: str, head: list[list[str]], width: int, spec: DatasetSpec
) -> None:
    """Refuse a small file whose short rows would be padded to more cells than the limit."""
    lengths = [len(cells) for cells in head if cells]
    if sum(lengths) < len(lengths) * width / 2:
        with file.text(encoding) as lines:
            check_cells(file.path, sum(1 for line in lines if line.strip()), width, spec)


def _fitness(lines: list[str], separator: str, wanted: Wanted) -> tuple[int, ...]:
    """A score for a separator, where higher is better.

    It counts whether the separator splits the lines at all, how many known names it reveals, and
    how many lines get the same number of fields.
    """
    if separator != _SEPARATORS[0] and not any(separator in line for line in lines):
        return ()
    rows: list[list[str]] = []
    with suppress(csv.Error):
        tidy = _tidy_lines(lines, separator)
        rows += filter(None, csv.reader(tidy, delimiter=separator, skipinitialspace=True))
    width, count = max(Counter(map(len, rows)).items(), key=lambda w: w[::-1], default=(0, 0))
    names = 0
    for cells in rows[:TITLE_ROWS]:
        if names < len(wanted.names):
            names = max(names, len(wanted.found_in(cells)))
    may_be_one_column = wanted.for_prediction and len(wanted.names) == names == 1
    # Most files have spaces, so they must split nearly every line alike to come before the others.
    is_likely = separator != " " or count >= 0.9 * len(rows)
    is_aligned = separator == " " and all("\t" in line and "  " in line for line in lines)
    return width > 1 or may_be_one_column, is_likely, names, count, is_aligned


def _gutters(lines: list[str]) -> Gutters:
    """The blank stretches between columns that are aligned with spaces.

    There are none if splitting at spaces is enough, as it is when no value is empty or holds one.
    """
    lines = [line.rstrip() for line in lines if line.strip()]
    if len({len(line.split()) for line in lines}) == 1 or re.search('["\t]', "".join(lines)):
        return ()
    columns = zip_longest(*lines, fillvalue=" ")
    ink = "".join("x" if any(c != " " for c in column) else " " for column in columns)
    gutters = tuple(range(*blank.span()) for blank in re.finditer("(?<=x) +", ink))
    # Unless there is one between each two names, the lines are only aligned by chance.
    return gutters if len(gutters) + 1 == len(lines[0].split()) else ()


def _cut(line: str, gutters: Gutters, path: Path, number: int) -> list[str]:
    line, cuts = line.removeprefix("\ufeff"), [0]
    for gutter in gutters:
        if (cut := next((at for at in gutter if not line[at : at + 1].strip()), None)) is None:
            raise InputError(f"{path}, line {number} is not aligned with the lines above it.")
        cuts.append(cut)
    return [line[start:end].strip() for start, end in pairwise([*cuts, len(line)])]


def _tidy_lines(lines: Iterable[str], separator: str) -> Iterator[str]:
    # Most codecs pass a byte order mark on, and `cat` leaves one in the middle of a file.
    lines = (line.removeprefix("\ufeff") for line in lines)
    if separator != " ":
        return lines
    blanks = str.maketrans("\t\N{NO-BREAK SPACE}", "  ")
    return (line.translate(blanks).strip() + "\n" for line in lines)


def _records(
    lines: Iterable[str], separator: str, path: Path, number: int, gutters: Gutters
) -> Iterator[Row]:
    if gutters:
        yield from ((n, _cut(line, gutters, path, n)) for n, line in enumerate(lines, number))
        return
    record: list[str] = []

    def remember(line: str) -> str:
        record.append(line)
        return line

    lines = map(remember, _tidy_lines(lines, separator))
    try:
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            if len(record) > 1:  # a line break in a value, or a stray quote that swallows rows
                list(csv.reader(record, delimiter=separator, skipinitialspace=True, strict=True))
            yield number, cells
            number += len(record)
            record.clear()
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number}: {error}. Is a quotation mark on that line never closed?"
        ) from None


def _count_line_ends(block: bytes) -> int:
    codes = np.frombuffer(block, np.uint8)
    is_end = codes == ord("\n")
    if b"\r" in block:
        is_end |= (codes == ord("\r")) & ~np.append(is_end[1:], False)
    return int(np.count_nonzero(is_end))


def _packed(rows: Iterator[Row], names: list[str]) -> Iterator[pa.Table]:
    """Pack the cells into Arrow arrays as they come: Python strings take five times the memory."""
    width = len(names)
    while batch := [cells for _, cells in islice(rows, max(_CELLS_AT_A_TIME // width, 200))]:
        cells = pa.array(batch, pa.list_(pa.large_string())).flatten()
        by_column = cells.take(np.arange(len(cells)).reshape(-1, width).T.ravel())
        yield pa.table([by_column.slice(i * len(batch), len(batch)) for i in range(width)], names)
