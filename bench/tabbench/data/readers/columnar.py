"""Parquet and Arrow files, and folders of Parquet parts."""

import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tabbench.data.readers.opening import CELLS_A_PART, File, check_cells, check_columns, check_size
from tabbench.data.readers.outline import Wanted
from tabbench.data.table import Source
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec

# Formats that keep old rows in their Parquet files, and a path that each of them writes.
_TABLE_FORMATS = {
    "Delta": "_delta_log",
    "Hudi": ".hoodie*",
    "Iceberg": "metadata/*.metadata.json",
    "Paimon": "snapshot/snapshot-*",
}
# Hive, Athena and Trino name their parts like 000000_0 or part-0.c000.
_BARE_SUFFIX = re.compile(r"|\.(gz|snappy|zstd?|lz4|.*\d.*)")


def read_parquet(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    with file.for_seeking() as content, pq.ParquetFile(content) as parquet:
        check_cells(file.path, parquet.metadata.num_rows, parquet.metadata.num_columns, spec)
        return _from_arrow(file.path, parquet.read())


def parquet_batches(file: File, spec: DatasetSpec, wanted: Wanted) -> Iterator[Source]:
    with (
        file.for_seeking() as content,
        pq.ParquetFile(content, buffer_size=2**16, pre_buffer=False) as parquet,
    ):
        # A named range is not stored row by row, so only the whole file can give it.
        indexes = (parquet.schema_arrow.pandas_metadata or {}).get("index_columns", ())
        if any(isinstance(index, dict) and index["name"] for index in indexes):
            return
        for batch in parquet.iter_batches(CELLS_A_PART // parquet.metadata.num_columns + 1):
            yield _from_arrow(file.path, pa.Table.from_batches([batch]))


def read_parquet_parts(folder: Path, spec: DatasetSpec) -> Source:
    import pyarrow.dataset

    _refuse_table_formats(folder)
    if not (parts := [str(path) for path in _parts_in(folder)]):
        raise InputError(f"{folder} is a folder without Parquet parts. Name a file in it.")
    layout = {"partitioning": "hive", "partition_base_dir": str(folder)}
    first = pyarrow.dataset.dataset(parts, **layout).schema
    # Left to itself, Arrow takes the first part's columns for those of all.
    schema = pa.unify_schemas([first, *map(pq.read_schema, parts)], promote_options="permissive")
    dataset = pyarrow.dataset.dataset(parts, schema, **layout)
    check_cells(folder, dataset.count_rows(), len(schema), spec)
    notices = (f"Read {len(parts):,} Parquet files as one table.",) if parts[1:] else ()
    return _from_arrow(folder, dataset.to_table(), notices)


def _refuse_table_formats(folder: Path) -> None:
    """Refuse the folder of such a table, a folder that holds one, and a partition of one."""
    place = folder.resolve()
    inner = takewhile(lambda p: "=" in p.name or p.name == "data", (place, *place.parents))
    roots = [partition.parent for partition in inner]
    for name, marker in _TABLE_FORMATS.items():
        if any(folder.rglob(marker)) or any(any(root.glob(marker)) for root in roots):
            raise InputError(
                f"{folder} holds {name} table files, which keep old and deleted rows. "
                "They are not supported: export the table as plain Parquet."
            )


def _parts_in(folder: Path) -> list[Path]:
    """The Parquet files in a folder and below it, with part 2 before part 10."""
    parts = [
        path
        for path in folder.rglob("*")
        if not any(name.startswith(("_", ".")) for name in path.relative_to(folder).parts)
        if path.is_file() and _is_part(path)
    ]
    return sorted(parts, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _is_part(path: Path) -> bool:
    if not _BARE_SUFFIX.fullmatch(path.suffix):
        return path.suffix.lower() in (".parquet", ".pq", ".parq")
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def read_arrow(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    with file.for_seeking() as content:
        start = content.read(6)
        content.seek(0)
        if start.startswith(b"FEA1"):  # never compressed, so its size has been checked
            from pyarrow import feather

            return _from_arrow(file.path, feather.read_table(content))
        is_stream = start != b"ARROW1"
        reader = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(content)
        check_columns(file.path, len(reader.schema), spec)
        packed = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        batches, size = [], 0
        for batch in packed:
            batches.append(batch)
            check_size(file.path, size := size + batch.nbytes, spec)
        return _from_arrow(file.path, pa.Table.from_batches(batches, reader.schema))


def _from_arrow(path: Path, table: pa.Table, notices: tuple[str, ...] = ()) -> Source:
    frame = table.to_pandas(integer_object_nulls=True)  # as floats, long ids would lose digits
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    return Source(path.name, frame.reset_index(drop=True), notices=notices, has_types=True)
