"""Reading one file of any format."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import arff
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tabbench.data.readers.cells import match_column, unique_names
from tabbench.data.readers.delimited import read_delimited
from tabbench.data.readers.opening import check_columns, check_size, open_text, unmarked
from tabbench.data.readers.outline import Wanted, find_table, trimmed
from tabbench.data.table import Source
from tabbench.errors import InputError, suggest
from tabbench.specs import DatasetSpec

_FORMATS = {
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    ".arff": "arff",
}
_OTHER_FORMATS = {".json", ".jsonl", ".zip", ".bz2", ".xz", ".pkl", ".npy", ".feather", ".pdf"}
_DAMAGE = OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException


def unpacked(path: Path) -> Path:
    """A file's name without its `.gz`."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def read_file(path: Path, spec: DatasetSpec, wanted: Wanted) -> Source:
    """Read a file in the format of its extension, or else in the one that the settings name."""
    suffix = unpacked(path).suffix.lower()
    named = spec.source if spec.source in _READERS else None
    if suffix in _OTHER_FORMATS and not named:
        raise InputError(f"{path}: cannot read {suffix} files. Use CSV, Parquet, Excel or ARFF.")
    kind = _FORMATS.get(suffix) or named or "csv"
    try:
        check_size(path, path.stat().st_size, spec)
        if path.is_file() and not path.stat().st_size:
            raise InputError(f"{path} is empty. It needs a header and rows of data.")
        source = _READERS[kind](path, spec, wanted)
    except UnicodeError:
        encodings = spec.encoding or f"UTF-8, UTF-16 or {wanted.encoding or 'Windows-1252'}"
        raise InputError(
            f"{path} is not text in {encodings}. Set dataset.encoding, "
            "or dataset=excel or dataset=parquet if it is such a file."
        ) from None
    except (*_DAMAGE, CalamineError, arff.ArffException) as error:
        cause = getattr(error, "strerror", None) or _first_line(error)
        raise InputError(f"Cannot read {path} as {kind}: {cause.rstrip('.')}.") from None
    return replace(source, frame=source.frame.set_axis(unique_names(source.frame), axis=1))


def _first_line(error: Exception) -> str:
    if isinstance(error, arff.ArffException):  # its own str() fails on a value with a % sign
        return error.message.replace("%d", str(error.line))[:200]
    return str(error).partition("\n")[0]


def _read_parquet(path: Path, spec: DatasetSpec, wanted: Wanted) -> Source:
    with pq.ParquetFile(path) as file:
        about = file.metadata
        check_columns(path, about.num_columns, spec)
        # Repeated values pack into almost nothing, so count what the cells will take in memory.
        check_size(path, about.num_rows * about.num_columns * 8, spec)
        frame = file.read().to_pandas()
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    return Source(path.name, frame.reset_index(drop=True))


def _read_excel(path: Path, spec: DatasetSpec, wanted: Wanted) -> Source:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()), spec)
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    shown = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ] or book.sheet_names
    name = _sheet_name(path, book.sheet_names, spec.sheet or wanted.sheet, spec) or shown[0]
    rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    place = Path(f"{path} (sheet {name!r} of {', '.join(shown)})") if shown[1:] else path
    grid = find_table(enumerate(rows, 1), place, spec, wanted)
    if shown[1:] and spec.sheet is None:
        others = ", ".join(repr(other) for other in shown if other != name)
        grid.notices.append(f"Read the sheet {name!r}. dataset.sheet chooses another: {others}.")
    frame = pd.DataFrame([cells for _, cells in grid.rows], columns=grid.names, dtype=object)
    frame = trimmed(frame.mask(frame == ""), grid, wanted).infer_objects()
    return Source(path.name, frame, notices=tuple(grid.notices))


def _sheet_name(path: Path, names: list[str], choice: str | None, spec: DatasetSpec) -> str | None:
    """The sheet of this name, or at this position from 1."""
    by_key = {str(position): name for position, name in enumerate(names, 1)}
    by_key |= dict(zip(unique_names(names), names, strict=True))
    key = choice and match_column(choice, pd.Index(by_key))
    if spec.sheet and not key:
        hint = suggest(spec.sheet, names)
        raise InputError(f"dataset.sheet={spec.sheet}: {path} has no such sheet. {hint}")
    return by_key[key] if key else None


def _read_arff(path: Path, spec: DatasetSpec, wanted: Wanted) -> Source:
    with open_text(path, spec, wanted.encoding) as file:
        frame = arff_frame(file)
    check_columns(path, frame.shape[1], spec)
    return Source(path.name, frame, target=frame.columns[-1])


def arff_frame(lines: Iterable[str]) -> pd.DataFrame:
    # liac-arff knows no dates and cuts the decimals off an "integer", so both come as text.
    as_string = re.compile(
        r"""^(\s*@attribute)\s+('.*?'|".*?"|\S+)\s+(date\b.*|integer\s*)$""", re.IGNORECASE
    )
    content = arff.load(as_string.sub(r"\1 \2 string", line.rstrip()) for line in unmarked(lines))
    names, types = zip(*content["attributes"], strict=True)
    nominal = [name for name, kind in zip(names, types, strict=True) if isinstance(kind, list)]
    frame = pd.DataFrame(content["data"], columns=list(names))
    return frame.astype(dict.fromkeys(nominal, "category"))


_READERS: dict[str, Callable[[Path, DatasetSpec, Wanted], Source]] = {
    "csv": read_delimited,
    "parquet": _read_parquet,
    "excel": _read_excel,
    "arff": _read_arff,
}
