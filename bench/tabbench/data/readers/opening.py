"""From a path to its bytes or its text, refusing what is too large before the work of reading."""

import gzip
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from tabbench.errors import InputError, suggest
from tabbench.specs import DatasetSpec


def existing_path(location: str | Path) -> Path:
    path = Path(location).expanduser()
    try:
        if path.exists():
            return path
        hint = suggest(path.name, (other.name for other in path.parent.glob("*")))
    except OSError as error:
        raise InputError(f"Cannot read {location}: {error.strerror}.") from None
    hint = hint if hint.startswith("Did") else f"Looked for {path.absolute()}."
    raise InputError(f"{location}: there is no such file or folder. {hint}")


def open_bytes(path: Path, spec: DatasetSpec) -> IO[bytes]:
    """A file's content, unpacked if it is gzipped."""
    if path.suffix.lower() != ".gz":
        return path.open("rb") if path.is_file() else io.BytesIO(path.read_bytes())  # a pipe
    with gzip.open(path) as file:  # seeking unpacks without keeping anything
        check_size(path, file.seek(int(spec.max_file_mb * 1e6) + 1), spec)
    return io.BufferedReader(gzip.GzipFile(path))


def open_text(path: Path, spec: DatasetSpec, usual: str | None = None) -> io.TextIOWrapper:
    """A text file, with its line ends as they are.

    Unless an encoding is named, it is that of a byte order mark, UTF-8, or else the `usual` one.
    """
    file = open_bytes(path, spec)
    encoding = spec.encoding or _encoding_of(file.read(), usual or "windows-1252")
    file.seek(0)
    try:
        return io.TextIOWrapper(file, encoding, newline="")
    except LookupError:
        file.close()
        raise InputError(f"dataset.encoding={encoding}: Python has no such encoding.") from None


def _encoding_of(content: bytes, usual: str) -> str:
    from bs4 import UnicodeDammit

    found = UnicodeDammit(content, user_encodings=["utf-8", usual]).original_encoding or ""
    # Any other answer is the library's guess. As UTF-8 the file fails, and we ask for its encoding.
    return found if found.startswith(("utf-", usual.lower())) else "utf-8"


def unmarked(lines: Iterable[str]) -> Iterator[str]:
    """Lines without a byte order mark, which most codecs pass on and `cat` leaves in the middle."""
    return (line.removeprefix("\ufeff") for line in lines)


def check_size(path: Path, unpacked_bytes: int, spec: DatasetSpec) -> None:
    if unpacked_bytes > spec.max_file_mb * 1e6:
        raise InputError(
            f"{path} holds more than the limit of {spec.max_file_mb:,g} MB. "
            "Use a sample of it, or raise dataset.max_file_mb."
        )


def check_columns(name: str | Path, count: int, spec: DatasetSpec) -> None:
    if count > spec.max_columns:
        raise InputError(
            f"{name} has {count:,} columns, and the limit is {spec.max_columns:,}. "
            "Remove some, or raise dataset.max_columns."
        )
