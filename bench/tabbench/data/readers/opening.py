"""From a path to its bytes or its text, refusing what is too large before the work of reading."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

from tabbench.errors import InputError, suggest
from tabbench.specs import DatasetSpec
from tabbench.wording import quoted

BLOCK_BYTES = 2**21
CELLS_A_PART = 1_000_000  # of a file that is read in parts
DAMAGE = OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError

_COMPRESSIONS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: io.BufferedReader(pa.input_stream(path, "zstd")),
}
_TAR = re.compile(r"\.(tgz|tbz2?|txz|tar(\.gz|\.bz2|\.xz)?)$", re.IGNORECASE)
# Files in an archive that are not its table.
_NO_TABLE = re.compile(
    r"(^|/)(__MACOSX/|\.[^./]|(readme|licen[cs]e|index)(\.txt)?$)|\.(md|names|pdf|docx?|html?)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class File:
    """A file's content, unpacked, to be read any number of times.

    `name` is that of the content: `train.csv` for `train.csv.gz` or for a zip that holds it.
    """

    path: Path
    name: PurePath
    open: Callable[[], Any]

    def for_seeking(self) -> IO[bytes]:
        """Open the content for random access. A packed file is unpacked into memory for this."""
        if self.name == self.path and self.path.is_file():
            return self.path.open("rb")
        with self.open() as content:
            return io.BytesIO(content.read())

    def encoding(self, spec: DatasetSpec, usual: str | None = None) -> str:
        """Find the text's encoding: the setting, a byte order mark, UTF-8, or else `usual`."""
        if spec.encoding:
            return spec.encoding
        with self.open() as content:
            blocks = iter(lambda: content.read(BLOCK_BYTES), b"")
            # The first block that can tell one encoding from another, to the end of a line.
            sample = next((b + content.readline() for b in blocks if not b.isascii()), None)
        return _encoding_of(sample, usual or "windows-1252") if sample else "utf-8"

    @contextmanager
    def text(self, encoding: str) -> Iterator[io.TextIOWrapper]:
        """The text, with its line ends as they are."""
        with self.open() as content:
            try:
                text = io.TextIOWrapper(content, encoding, newline="")
            except LookupError:
                raise InputError(f"dataset.encoding={encoding}: there is no such codec.") from None
            with text:
                yield text

    @contextmanager
    def utf8(self, encoding: str) -> Iterator[IO[bytes]]:
        with self.open() as content:
            if codecs.lookup(encoding).name == "utf-8":
                yield content
            else:
                stream = pa.PythonFile(content, "r")
                yield io.BufferedReader(pa.transcoding_input_stream(stream, encoding, "utf-8"))


def _encoding_of(sample: bytes, usual: str) -> str:
    from bs4 import UnicodeDammit

    sample += b"\n" * (len(sample) % 2)  # UTF-16 has two bytes to a character
    found = UnicodeDammit(sample, user_encodings=["utf-8", usual]).original_encoding or ""
    # Any other answer is the library's guess. As UTF-8 the file fails, and we ask for its encoding.
    return found if found.startswith(("utf-", usual.lower())) else "utf-8"


def existing_path(location: str | PathLike[str]) -> Path:
    path = Path(location).expanduser()
    try:
        if path.exists():
            return path
        hint = suggest(path.name, (other.name for other in path.parent.glob("*")))
    except OSError as error:
        raise InputError(f"Cannot read {location}: {error.strerror}.") from None
    hint = hint if hint.startswith("Did") else f"Looked for {path.absolute()}."
    raise InputError(f"{location}: there is no such file or folder. {hint}")


def unpack(path: Path, spec: DatasetSpec) -> File:
    """Open a plain file, a compressed one, or the only table in an archive."""
    suffix = path.suffix.lower()
    check_size(path, path.stat().st_size, spec)
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            sizes = {m.filename: m.file_size for m in archive.infolist() if not m.is_dir()}
        name = _only_table(path, sizes, spec)
        return File(path, PurePath(name), partial(_zip_member, path, name))
    if _TAR.search(path.name):
        sizes = {}
        with tarfile.open(path) as tar:
            for member in filter(tarfile.TarInfo.isfile, tar):
                sizes[member.name] = member.size
                check_size(path, sum(sizes.values()), spec)  # before unpacking to pass over it
        name = _only_table(path, sizes, spec)
        return File(path, PurePath(name), partial(_tar_member, path, name))
    if suffix in _COMPRESSIONS:
        with _COMPRESSIONS[suffix](path) as content:
            for _ in _blocks_within_limit(content, path, spec):
                pass
        return File(path, path.with_suffix(""), partial(_COMPRESSIONS[suffix], path))
    if path.is_file():
        return File(path, path, partial(path.open, "rb"))
    with path.open("rb") as pipe:
        piped = b"".join(_blocks_within_limit(pipe, path, spec))
    return File(path, path, partial(io.BytesIO, piped))


def _blocks_within_limit(content: IO[bytes], path: Path, spec: DatasetSpec) -> Iterator[bytes]:
    size = 0
    while block := content.read(BLOCK_BYTES):
        check_size(path, size := size + len(block), spec)
        yield block


def table_name(path: Path) -> str:
    """A file's name without the extensions of its format and packing."""
    name = PurePath(_TAR.sub(".zip", path.name) or path.absolute().name)
    is_packed = name.suffix.lower() in (".zip", *_COMPRESSIONS)
    return (name.with_suffix("") if is_packed else name).stem


def _only_table(path: Path, sizes: dict[str, int], spec: DatasetSpec) -> str:
    tables = [name for name in sizes if not _NO_TABLE.search(name)]
    if not tables:
        raise InputError(f"{path} holds no table.")
    if tables[1:]:
        raise InputError(f"{path} holds {quoted(tables)}. Unpack it, and name one of them.")
    check_size(path, sizes[tables[0]], spec)
    return tables[0]


@contextmanager
def _zip_member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(name) as content:
        yield content


@contextmanager
def _tar_member(path: Path, name: str) -> Iterator[IO[bytes] | None]:
    with tarfile.open(path) as archive:
        yield archive.extractfile(name)


def check_size(path: Path, unpacked_bytes: int, spec: DatasetSpec) -> None:
    if unpacked_bytes > spec.max_file_mb * 1e6:
        raise InputError(
            f"{path} holds more than the limit of {spec.max_file_mb:,g} MB. "
            "Use a sample of it, or raise dataset.max_file_mb."
        )


def check_cells(path: Path, n_rows: int, n_columns: int, spec: DatasetSpec) -> None:
    """Refuse a table by its size in memory. Empty or repeated cells take little room in a file."""
    check_columns(path, n_columns, spec)
    if n_rows * n_columns * 8 > spec.max_file_mb * 1e6:
        raise InputError(
            f"{path} has {n_rows:,} rows of {n_columns:,} columns. At 8 bytes a cell, that is more "
            f"than the limit of {spec.max_file_mb:,g} MB. Use a sample of it, or raise "
            "dataset.max_file_mb."
        )


def check_columns(name: str | Path, count: int, spec: DatasetSpec) -> None:
    if count > spec.max_columns:
        raise InputError(
            f"{name} has {count:,} columns, and the limit is {spec.max_columns:,}. "
            "Remove some, or raise dataset.max_columns."
        )
