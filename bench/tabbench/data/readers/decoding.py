"""From a file's bytes to text."""

import gzip
import io
import math
from pathlib import Path

from charset_normalizer import from_bytes

from tabbench.data.readers.limits import check_size
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec

_ENCODINGS = "utf-8,utf-16,windows-1252"


def encoding_of(content: bytes, encodings: str = _ENCODINGS) -> str | None:
    """The first of these that can decode all of the content."""
    # Given more than a byte to judge by, the library would rank them by how like prose they
    # look, and a table of prices does not.
    match = from_bytes(
        content,
        cp_isolation=encodings.split(","),
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        return None
    return "utf-8-sig" if match.encoding == "utf_8" else match.encoding


def open_text(path: Path, spec: DatasetSpec) -> io.TextIOWrapper:
    """A text file, gzipped or not, with its line ends as they are."""
    encodings = spec.encoding or _ENCODINGS
    with open_bytes(path) as file:
        if isinstance(file, gzip.GzipFile):  # seeking unpacks without keeping anything
            check_size(path, file.seek(int(spec.max_file_mb * 1e6) + 1), spec)
            file.rewind()
        encoding = encoding_of(file.read(), encodings)
    if encoding is None:
        raise InputError(
            f"{path} is not text in {encodings.replace(',', ' or ')}. Set dataset.encoding, "
            "or dataset=excel or dataset=parquet if it is such a file."
        )
    return io.TextIOWrapper(open_bytes(path), encoding, newline="")


def open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.GzipFile(path) if path.suffix.lower() == ".gz" else path.open("rb")
