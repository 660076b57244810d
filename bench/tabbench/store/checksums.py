"""Detecting damaged files by their checksums, before a library can crash on them."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet

from tabbench.errors import DamagedError
from tabbench.store.files import atomic

logger = logging.getLogger(__name__)

CHECKSUMS_FILE = "checksums.json"
_EDITABLE = "pipeline.json"  # may be edited when code moves, so it only has to be valid JSON


@contextmanager
def sealed(folder: Path) -> Iterator[Path]:
    """Write a folder as `atomic` does, and add the checksums of its files."""
    with atomic(folder) as draft:
        yield draft
        (draft / CHECKSUMS_FILE).write_text(json.dumps(_checksums(draft), indent=2))


def verify(folder: Path) -> None:
    """Check a folder and its subfolders against their checksums. One that has none passes."""
    for listing in folder.rglob(CHECKSUMS_FILE):
        try:
            recorded = dict(json.loads(listing.read_bytes()))
        except (ValueError, TypeError):
            logger.warning("%s is damaged, so the files beside it go unchecked.", listing)
            continue
        found = _checksums(listing.parent)
        for name in (name for name in recorded if found.get(name) != recorded[name]):
            raise DamagedError(f"{listing.parent / name} is damaged or missing.")


def damage_in(*places: Path) -> str | None:
    """Describe the first damage in these saved models, Parquet files or folders of them.

    Returns None if there is none. A path that does not exist is not damaged.
    """
    for place in places:
        try:
            verify(place)
        except DamagedError as error:
            return str(error)
        for table in [place] if place.is_file() else place.glob("*.parquet"):
            try:
                pyarrow.parquet.read_metadata(table)
            except (OSError, ValueError):
                return f"{table} is damaged."
    return None


def _checksums(folder: Path, prefix: str = "") -> dict[str, str]:
    """Hash a folder's files, except in subfolders that have checksums of their own.

    A copied member keeps its own, so that damage to the original still shows in the copy.
    """
    found: dict[str, str] = {}
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not (path / CHECKSUMS_FILE).exists():
            found |= _checksums(path, f"{prefix}{path.name}/")
        elif path.is_file() and path.name != CHECKSUMS_FILE:
            found[prefix + path.name] = _checksum(path)
    return found


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        if path.name != _EDITABLE:
            return hashlib.file_digest(file, "sha256").hexdigest()
        try:
            json.load(file)
        except ValueError:
            return ""
    return "any JSON"
