"""The hash of a file that many runs of one sweep depend on."""

import hashlib
from functools import cache
from pathlib import Path


def file_hash(path: Path) -> str:
    """The file is read again only once it has changed."""
    state = path.stat()
    return _sha256(path, state.st_ctime_ns, state.st_size)


@cache
def _sha256(path: Path, *state: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
