"""Keeping the parts of an output on disk until all have succeeded, and then writing them as one."""

import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tabbench.reporting.render.output import csv_text
from tabbench.store.files import writing
from tabbench.store.outputs import write_file


@dataclass(frozen=True)
class Part:
    path: Path
    rows: int


class Spool:
    def __init__(self, is_parquet: bool) -> None:
        self.is_parquet, self._count, self._header = is_parquet, 0, ""

    def __enter__(self) -> Self:
        self._folder = TemporaryDirectory(prefix="tabbench-")
        return self

    def __exit__(self, *exception: object) -> None:
        self._folder.cleanup()

    def add(self, table: pd.DataFrame) -> Part:
        self._count += 1
        with writing(path := Path(self._folder.name, str(self._count))):
            if self.is_parquet:
                table.to_parquet(path, index=False)
            else:
                self._header = csv_text(table[:0])
                path.write_bytes(csv_text(table, header=False).encode())
        return Part(path, len(table))

    def write(self, parts: Sequence[Part], out: Path | None) -> None:
        """Write these parts to a file, or to standard output."""
        paths = [part.path for part in parts]
        with writing(whole := Path(self._folder.name, "whole")):
            (_join_parquet if self.is_parquet else self._join_text)(paths, whole)
        if out:
            with whole.open("rb") as content:
                write_file(out, content)
        else:
            with whole.open(encoding="utf-8", newline="") as text:
                shutil.copyfileobj(text, sys.stdout)

    def _join_text(self, paths: Sequence[Path], whole: Path) -> None:
        with whole.open("wb") as joined:
            joined.write(self._header.encode())
            for path in paths:
                joined.write(path.read_bytes())


def _join_parquet(paths: Sequence[Path], whole: Path) -> None:
    # A kept column may be empty throughout one part, and so lack a type there.
    schema = pa.unify_schemas(list(map(pq.read_schema, paths)), promote_options="permissive")
    with pq.ParquetWriter(whole, schema) as joined:
        for path in paths:
            with pq.ParquetFile(path) as part:
                joined.write_table(part.read().cast(schema))
