"""The formats that a library reads for us, with types of their own."""

import io
import json
import math
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import arff
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tabbench.data.readers.cells import match_column, unique_names
from tabbench.data.readers.opening import File, check_columns, check_size
from tabbench.data.readers.outline import HEAD_ROWS, Wanted, find_outline
from tabbench.data.table import Source
from tabbench.errors import InputError, suggest
from tabbench.specs import DatasetSpec

_QUOTED = r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*\""""
_ARFF_ATTRIBUTE = re.compile(
    rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{(?:{_QUOTED}|[^}}])*+\}}|[^%]*)", re.IGNORECASE
)
_ARFF_COMMENT = re.compile(rf"({_QUOTED})|\s+%.*")
_XPORT_ZERO = 2.0**-260  # what pandas makes of a zero in a SAS transport file


def read_parquet(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    with file.for_seeking() as content, pq.ParquetFile(content) as parquet:
        _check_cells(file.path, parquet.metadata.num_rows, parquet.metadata.num_columns, spec)
        return _from_arrow(file.path, parquet.read())


def parquet_parts(folder: Path) -> list[Path]:
    """The parts in a folder as Spark or Dask write it, with part 2 before part 10."""
    parts = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in (".parquet", ".pq", ".parq") and path.is_file()
        if not any(name.startswith(("_", ".")) for name in path.relative_to(folder).parts)
    ]
    return sorted(parts, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def read_parquet_parts(folder: Path, spec: DatasetSpec) -> Source:
    import pyarrow.dataset

    if not (parts := [str(path) for path in parquet_parts(folder)]):
        raise InputError(f"{folder} is a folder without Parquet parts. Name a file in it.")
    if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
        raise InputError(
            f"{folder} is a Delta or Iceberg table, whose parts include deleted rows. "
            "These are not supported: export it as plain Parquet."
        )
    layout = {"partitioning": "hive", "partition_base_dir": str(folder)}
    first = pyarrow.dataset.dataset(parts, **layout).schema
    # Left to itself, Arrow takes the first part's columns for those of all.
    schema = pa.unify_schemas([first, *map(pq.read_schema, parts)], promote_options="permissive")
    dataset = pyarrow.dataset.dataset(parts, schema, **layout)
    _check_cells(folder, dataset.count_rows(), len(schema), spec)
    notices = (f"Read {len(parts):,} Parquet files as one table.",) if parts[1:] else ()
    return _from_arrow(folder, dataset.to_table(), notices)


def read_arrow(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    with file.for_seeking() as content:
        is_stream = content.read(6) != b"ARROW1"
        content.seek(0)
        reader = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(content)
        packed = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        batches, size = [], 0
        for batch in packed:
            batches.append(batch)
            check_size(file.path, size := size + batch.nbytes, spec)
        return _from_arrow(file.path, pa.Table.from_batches(batches, reader.schema))


def _check_cells(path: Path, n_rows: int, n_columns: int, spec: DatasetSpec) -> None:
    """Repeated values pack into almost nothing, so count what the cells will take in memory."""
    check_columns(path, n_columns, spec)
    check_size(path, n_rows * n_columns * 8, spec)


def _from_arrow(path: Path, table: pa.Table, notices: tuple[str, ...] = ()) -> Source:
    frame = table.to_pandas(integer_object_nulls=True)  # as floats, long ids would lose digits
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    return Source(path.name, frame.reset_index(drop=True), notices=notices, has_types=True)


def read_json_lines(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    records = []
    with file.text(file.encoding(spec, wanted.encoding)) as lines:
        for number, line in enumerate(lines, 1):
            if not (line := line.removeprefix("\ufeff").strip()):
                continue
            try:
                records.append(json.loads(line, object_hook=_flattened))
            except json.JSONDecodeError as error:
                raise InputError(f"{file.path}, line {number} is not JSON: {error.msg}.") from None
            if not isinstance(records[-1], dict):
                raise InputError(f'{file.path}, line {number} is not a record like {{"x": 1}}.')
    return Source(file.path.name, pd.DataFrame(records, dtype=object), has_types=True)


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        is_nested = isinstance(value, dict)
        flat |= {f"{key}.{k}": v for k, v in value.items()} if is_nested else {key: value}
    return flat


def read_stata(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    with file.for_seeking() as content:
        frame = pd.read_stata(content)
    # Labels for a few values only, such as 99 for "refused", do not make categories of the rest.
    labelled = frame.select_dtypes("category")
    partly = [name for name in labelled if frame[name].cat.categories.inferred_type != "string"]
    return Source(file.path.name, frame.astype(dict.fromkeys(partly, object)))


def read_sas(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    with file.for_seeking() as content:
        frame = pd.read_sas(content, format="sas7bdat", encoding=spec.encoding or "infer")
    return Source(file.path.name, frame)


def read_sas_transport(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    with file.for_seeking() as opened:
        content = opened.read()
    encoding = spec.encoding or wanted.encoding or "windows-1252"
    with pd.read_sas(io.BytesIO(content), format="xport", encoding=encoding, iterator=True) as sas:
        # pandas takes empty text near the end for padding, and would lose the last row.
        sas.nobs = math.ceil((len(content.rstrip(b" ")) - sas.record_start) / sas.record_length)
        return Source(file.path.name, sas.read().replace(_XPORT_ZERO, 0.0))


def read_workbook(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    with file.for_seeking() as content:
        if zipfile.is_zipfile(content):
            members = zipfile.ZipFile(content).infolist()
            check_size(file.path, sum(member.file_size for member in members), spec)
        content.seek(0)
        book = CalamineWorkbook.from_filelike(content)
    shown = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ] or book.sheet_names
    name = _sheet_name(file.path, book.sheet_names, spec.sheet or wanted.sheet, spec) or shown[0]
    rows = list(enumerate(book.get_sheet_by_name(name).to_python(skip_empty_area=False), 1))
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


def read_arff(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    with file.text(file.encoding(spec, wanted.encoding)) as lines:
        frame = arff_frame(lines, as_text=wanted.as_text is None and wanted.for_prediction)
    return Source(file.path.name, frame, target=frame.columns[-1])


def arff_frame(lines: Iterable[str], as_text: bool = False) -> pd.DataFrame:
    # liac-arff knows no dates and cuts the decimals off an "integer", so both come as text.
    texts = ("date", "integer", "numeric", "real") if as_text else ("date", "integer")

    def tidy(line: str) -> str:
        line = line.removeprefix("\ufeff").rstrip()
        if not (attribute := _ARFF_ATTRIBUTE.match(line)):
            return _ARFF_COMMENT.sub(r"\1", line) if "%" in line else line
        name, kind = attribute.groups()  # a comment may follow
        return f"@attribute {name} {'string' if kind.lower().startswith(texts) else kind.strip()}"

    content = arff.load(map(tidy, lines))
    names, types = zip(*content["attributes"], strict=True)
    nominal = [name for name, kind in zip(names, types, strict=True) if isinstance(kind, list)]
    frame = pd.DataFrame(content["data"], columns=list(names))
    return frame.astype(dict.fromkeys(nominal, "category"))
