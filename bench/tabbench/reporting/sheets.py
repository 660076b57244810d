"""CSV files that are safe to open in a spreadsheet, and still readable once it has saved them."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from tabbench.data.delimited import open_text
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec
from tabbench.store.files import write_text

# What a spreadsheet would run as a formula. Apostrophes before it count, so that the guard can be
# undone. A plain negative number is left alone: -1 is a common class label.
_FORMULA = re.compile(r"'*(?!-\d+(\.\d+)?\Z)(\s*[=+\-@]|[\t\r])")
_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 20


def guard(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def csv_text(frame: pd.DataFrame) -> str:
    guarded = frame.apply(lambda c: c if pd.api.types.is_numeric_dtype(c) else c.map(guard))
    return guarded.rename(columns=guard).to_csv(index=False, lineterminator="\n")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    write_text(path, csv_text(frame))


def check_output(path: str | Path, inputs: Iterable[str | Path]) -> Path:
    """Refuse a place to write where that would destroy something."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if target.resolve() in {Path(source).expanduser().resolve() for source in inputs}:
        raise InputError(f"{path} is already read or written by this command. Choose another name.")
    return target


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
    """Decoded as a dataset is. That reads twice, which a pipe allows only through a copy."""
    try:
        with TemporaryDirectory() as folder:
            copy = Path(folder, "sheet")
            copy.write_bytes(path.read_bytes())
            with open_text(copy, DatasetSpec()) as file:
                file.reconfigure(newline=None)
                if "\0" not in (text := file.read()):
                    return text
    except OSError as error:
        raise InputError(f"Could not read {path}: {error.strerror}.") from error
    except InputError:  # its advice is on dataset settings
        pass
    raise InputError(f'{path} is not CSV text. Save it as "CSV UTF-8".')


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
