"""Reading a CSV file of scores, however a spreadsheet has saved it."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from tabbench.data.readers.decoding import encoding_of
from tabbench.errors import InputError
from tabbench.reporting.render.output import unguard

_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 20


def tidy(name: str) -> str:
    """One spelling for names that look the same."""
    return unicodedata.normalize("NFC", name.strip())


def column_key(title: str) -> str:
    """A header as we spell it: `Mean Rank` is `mean_rank`."""
    return re.sub(r"[\s-]+", "_", title.strip().casefold())


def read_sheet(path: Path, landmarks: Collection[str]) -> pd.DataFrame:
    """The cells as text, indexed by line number.

    The header is the first row that holds the most `landmarks`, which also settles the delimiter.
    """
    text = _read_text(path)
    top = "\n".join(text.split("\n", _MOST_TITLE_ROWS + 1)[:-1]) or text
    candidates = [
        (len(set(map(column_key, cells)).intersection(landmarks)), line, delimiter)
        for delimiter in _DELIMITERS
        for line, cells in _rows(path, top, delimiter).items()
    ]
    if not candidates:
        raise InputError(f"{path} is empty.")
    _, header_line, delimiter = max(candidates, key=lambda candidate: candidate[0])
    rows = _rows(path, text, delimiter)
    header = rows[header_line]
    body = {line: cells for line, cells in rows.items() if line > header_line and cells != header}
    for line, cells in body.items():
        if len(cells) > len(header):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells under {len(header)} headings. "
                f"Put quotes around any name or number that holds {delimiter!r}."
            )
        cells += [""] * (len(header) - len(cells))
    return pd.DataFrame(list(body.values()), index=list(body), columns=header, dtype=str)


def _read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Could not read {path}: {error.strerror}.") from error
    encoding = encoding_of(content)
    if not encoding or "\0" in (text := io.TextIOWrapper(io.BytesIO(content), encoding).read()):
        raise InputError(f'{path} is not CSV text. Save it as "CSV UTF-8".')
    return text


def _rows(path: Path, text: str, delimiter: str) -> dict[int, list[str]]:
    """The rows that hold anything, by line number and without their empty last cells."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = {}
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                rows[reader.line_num] = [unguard(tidy(cell)) for cell in cells]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num} is not CSV: {error}.") from None
    return rows
