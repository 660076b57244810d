"""Excel and OpenDocument workbooks."""

import re
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

import pandas as pd
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tabbench.data.readers.cells import match_column, unique_names
from tabbench.data.readers.opening import BLOCK_BYTES, File, check_cells, check_size
from tabbench.data.readers.outline import HEAD_ROWS, Wanted, find_outline
from tabbench.data.table import Source
from tabbench.errors import InputError, suggest
from tabbench.specs import DatasetSpec

# The column and row of a cell that has content, and not only a format.
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]+)(\d+)[^>]*+(?<!/)>\s*<(?!/)""")
_MOST_SPARSE_CELLS = 20_000_000
_SPARSE = 0.01  # the share of filled cells


def read_workbook(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    with file.for_seeking() as content:
        archive = zipfile.ZipFile(content) if zipfile.is_zipfile(content) else None
        if archive:
            check_size(file.path, sum(member.file_size for member in archive.infolist()), spec)
        content.seek(0)
        book = CalamineWorkbook.from_filelike(content)
        shown = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ] or book.sheet_names
        choice = spec.sheet or wanted.sheet
        name = _sheet_name(file.path, book.sheet_names, choice, spec) or shown[0]
        if archive and (member := _xml_of(archive, name)):
            _check_extent(file.path, archive, member, spec)
    sheet = book.get_sheet_by_name(name)
    last_row, last_column = sheet.end or (0, 0)
    check_cells(file.path, last_row + 1, last_column + 1, spec)
    rows = list(enumerate(sheet.to_python(skip_empty_area=False), 1))
    place = Path(f"{file.path} (sheet {name!r} of {', '.join(shown)})") if shown[1:] else file.path
    outline = find_outline(rows[: (spec.header or 0) + HEAD_ROWS], place, spec, wanted)
    if shown[1:] and spec.sheet is None:
        others = ", ".join(repr(other) for other in shown if other != name)
        outline.notices.append(f"Read the sheet {name!r}. dataset.sheet chooses another: {others}.")
    cells = [list(map(_as_entered, cells)) for _, cells in outline.data_rows(rows)]
    return outline.source(file.path, pd.DataFrame(cells, columns=outline.names, dtype=object))


def _as_entered(cell: Any) -> Any:
    """A workbook stores 7 as 7.0, and gives an empty cell as empty text."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return int(cell)
    return None if cell == "" else cell


def _sheet_name(path: Path, names: list[str], choice: str | None, spec: DatasetSpec) -> str | None:
    """The sheet of this name, or at this position from 1."""
    by_key = {str(position): name for position, name in enumerate(names, 1)}
    by_key |= dict(zip(unique_names(names), names, strict=True))
    key = choice and match_column(choice, pd.Index(by_key))
    if spec.sheet and not key:
        hint = suggest(spec.sheet, names)
        raise InputError(f"dataset.sheet={spec.sheet}: {path} has no such sheet. {hint}")
    return by_key[key] if key else None


def _xml_of(archive: zipfile.ZipFile, sheet: str) -> str | None:
    """The member of an .xlsx file that holds a sheet. Other formats have none."""
    members = archive.namelist()
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"}.issubset(members):
        return None
    entries = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    ids = [v for e in entries if e.get("name") == sheet for k, v in e.items() if k.endswith("}id")]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = (link.get("Target", "") for link in links if link.get("Id") in ids)
    paths = (str(PurePosixPath("/xl", target)).lstrip("/") for target in targets)
    return next((path for path in paths if path in members), None)


def _check_extent(path: Path, archive: zipfile.ZipFile, member: str, spec: DatasetSpec) -> None:
    """Refuse a sheet that is too large before calamine allocates every cell up to its last one.

    The size that a sheet declares is of no use, since it counts cells that only have a format.
    """
    n_filled, n_rows, last_letters, rest = 0, 0, b"", b""
    with archive.open(member) as xml:
        while block := xml.read(BLOCK_BYTES):
            whole_rows, _, rest = (rest + block).rpartition(b"row>")
            if cells := _FILLED_CELL.findall(whole_rows):
                letters, numbers = map(set, zip(*cells, strict=True))
                last_letters = max(last_letters, *letters, key=_column_number)
                n_filled, n_rows = n_filled + len(cells), max(n_rows, *map(int, numbers))
    n_columns = _column_number(last_letters)
    if n_rows * n_columns > max(_MOST_SPARSE_CELLS, n_filled / _SPARSE):
        raise InputError(
            f"{path} has only {n_filled:,} filled cells, but they reach column "
            f"{last_letters.decode()} and row {n_rows:,}. The limit for so empty a sheet is "
            f"{_MOST_SPARSE_CELLS:,} cells. Delete the cells that lie outside the table."
        )
    check_cells(path, n_rows, n_columns, spec)


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
