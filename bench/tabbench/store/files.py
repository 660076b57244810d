"""Writing files so that none is ever half written, even after a crash."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from tabbench.errors import StoreError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an error of the file system, such as a full disk, into a `StoreError` naming `path`."""
    try:
        yield
    except OSError as error:
        raise StoreError(f"Could not write {path}: {error.strerror or error}.") from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or folder that takes the place of `path` on success."""
    draft = path.with_name(f".{path.name}.{uuid4().hex[:8]}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            _flush(draft)
            if draft.is_dir():
                remove(path)  # a rename replaces files only
            draft.replace(path)
        finally:
            remove(draft)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def link_tree(source: Path, folder: Path) -> None:
    """Copy a folder by hard links, which take no space, or else by copying its files.

    The files must never be edited in place.
    """

    def link(file: str, copy: str) -> None:
        try:
            os.link(file, copy)
        except OSError:
            shutil.copy2(file, copy)

    shutil.copytree(source, folder, copy_function=link)


def remove(path: Path) -> None:
    """Delete a file or folder if it is there. A folder vanishes at once, not file by file."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path.rename(path.with_name(f".{uuid4().hex[:8]}.tmp")))
    else:
        path.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Delete what a killed writer left half-written. The caller holds the folder's lock."""
    with writing(folder):
        for draft in list(folder.glob(".*.tmp")):
            remove(draft)


def _flush(path: Path) -> None:
    """Make the content durable before the rename, or a power cut could leave an empty file."""
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
