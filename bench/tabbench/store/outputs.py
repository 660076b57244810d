"""Writing the output files and folders that users name, without overwriting their other files.

A command checks each path before it starts its work, and writes it afterwards.
"""

import io
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from uuid import uuid4

from tabbench.errors import InputError
from tabbench.store.checksums import CHECKSUMS_FILE
from tabbench.store.files import atomic, remove, writing
from tabbench.store.manifest import PIPELINE_FILE
from tabbench.store.origin import ORIGIN_FILE, RACE_FILE, REFIT_FILE
from tabbench.store.result import RESULT_FILE
from tabbench.store.runs import MODEL_FOLDER, stored_config

_IN_RESULTS = "runs", "races", "studies", "sweeps", "code"
_IN_A_MODEL_TO_HAND_ON = {MODEL_FOLDER, ORIGIN_FILE, RESULT_FILE, REFIT_FILE, RACE_FILE}
_WITH_ROWS = _IN_A_MODEL_TO_HAND_ON | {"predictions.parquet", "validated", "rows", "parent"}
_IN_A_RUN = _WITH_ROWS | {"config.yaml", "best.yaml", "history.csv", "log.txt", "source", "members"}
_FORCE = "Choose another name, or add --force."


@dataclass(frozen=True)
class Inputs:
    """What a command must not overwrite: the `places` that it reads, and their runs' data.

    `data` are a model's training files. A model to hand on knows only their names, not their paths.
    """

    places: Collection[str | Path] = ()
    data: Collection[Path] = ()

    def data_files(self) -> Iterator[Path]:
        yield from filter(Path.is_absolute, self.data)
        for place in (Path(place).expanduser() for place in self.places):
            for run in filter(Path.is_dir, (place, *place.glob("*"), *place.glob("runs/*"))):
                dataset = stored_config(run).get("dataset", {})
                yield from map(Path, filter(None, map(dataset.get, ("path", "test_path"))))


def check_files(
    names: Iterable[str | Path | None], inputs: Inputs, force: bool = False
) -> list[Path | None]:
    """Return the paths of a command's output files, refusing unwritable or protected ones."""
    paths = [None if name is None else Path(name).expanduser() for name in names]
    seen = set()
    for path in filter(None, paths):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file to write.")
        if path.resolve() in seen:
            raise InputError(f"{path} is already written by this command. Choose another name.")
        seen.add(path.resolve())
        if path.is_file() and not force and (reason := _why_protected(path, inputs)):
            raise InputError(f"{path} {reason}. {_FORCE}")
        require_writable(path)
    return paths


def write_file(path: Path, content: str | bytes | IO[bytes]) -> None:
    """Write an output file. It writes through a link, pipe or device, and keeps a file's mode."""
    data = content.encode() if isinstance(content, str) else content

    def write_to(place: Path) -> None:
        with place.open("wb") as file:
            shutil.copyfileobj(io.BytesIO(data) if isinstance(data, bytes) else data, file)

    with writing(path):
        if path.exists() and not _can_be_replaced(path):
            write_to(path)
            return
        with atomic(target := path.resolve() if path.is_symlink() else path) as draft:
            draft.touch()
            if target.exists():
                shutil.copymode(target, draft)
            write_to(draft)


def check_folder(out: Path, marker: str, results_dir: Path | None, force: bool = False) -> None:
    """Refuse an output folder unless it is new, empty or an earlier model with this `marker`."""
    real = out.resolve()
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Name a folder for the model.")
    if results_dir and (results := results_dir.expanduser().resolve()).is_relative_to(real):
        raise InputError(
            f"{out} would hold the results folder, {results}, which has rows of your data. "
            "Name another folder for the model."
        )
    is_reserved = results_dir and any(real.is_relative_to(results / n) for n in _IN_RESULTS)
    if is_reserved or _in_results(real):
        raise InputError(f"{out} is part of a results folder. Name another folder for the model.")
    if not force and out.exists() and any(out.iterdir()):
        if not (out / marker).is_file():
            kind = marker.removesuffix(".json")
            raise InputError(f"{out} exists, and is not an earlier {kind}'s model. {_FORCE}")
        for added in _added_to(out / MODEL_FOLDER):
            raise InputError(f"{added} would be deleted with the model. Move it, or add --force.")
    require_writable(out / marker)


@contextmanager
def writing_folder(out: Path) -> Iterator[Path]:
    """Yield an empty folder, whose content then replaces what an earlier model put in `out`."""
    out = out.resolve()
    if not out.exists():
        with atomic(out) as draft:
            draft.mkdir()
            yield draft
        return
    is_ours = (out / RACE_FILE).exists() or (out / REFIT_FILE).exists()
    # A folder without origin.json has format 2, and also holds rows.
    earlier = _IN_A_MODEL_TO_HAND_ON if (out / ORIGIN_FILE).exists() else _WITH_ROWS
    draft = out / f".{uuid4().hex[:8]}.tmp"
    with writing(out):
        try:
            draft.mkdir()
            yield draft
            names = {entry.name for entry in draft.iterdir()}
            for name in earlier - names if is_ours else ():
                remove(out / name)
            for name in names:
                with atomic(out / name) as entry:
                    (draft / name).rename(entry)
        finally:
            remove(draft)


def require_writable(path: Path) -> None:
    """Refuse a file that could not be written, without touching it."""
    try:
        if not path.exists():
            with TemporaryFile(dir=next(filter(Path.exists, path.resolve().parents))):
                pass
        elif not os.access(path, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only.")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _why_protected(path: Path, inputs: Inputs) -> str | None:
    real = path.resolve()
    if any(_is_same(real, Path(place).expanduser()) for place in inputs.places):
        return "is already read by this command"
    if any(_is_same(p, data) for data in set(inputs.data_files()) for p in (real, *real.parents)):
        return "holds the data that a model was trained on"
    names = {file.name for file in inputs.data if not file.is_absolute()}
    if names & {real.name, path.name, real.parent.name}:
        return "has the name of the data that the model was trained on"
    return "is part of a stored run or model" if _is_stored(real) else None


def _is_same(first: Path, second: Path) -> bool:
    return second.exists() and first.samefile(second)


def _is_stored(path: Path) -> bool:
    """Whether the file is part of a stored run or model. An output written among those is not."""
    for folder in path.parents:
        entry = path.relative_to(folder).parts[0]
        if (folder / CHECKSUMS_FILE).exists() or (folder / PIPELINE_FILE).exists():
            return path not in _added_to(folder)
        if (folder / ORIGIN_FILE).exists():
            return entry in _IN_A_MODEL_TO_HAND_ON
        if (folder / RESULT_FILE).exists() or (folder / REFIT_FILE).exists():
            return entry in _IN_A_RUN
    return _in_results(path)


def _in_results(path: Path) -> bool:
    return any(p.name in _IN_RESULTS and _is_results_folder(p.parent) for p in path.parents)


def _is_results_folder(folder: Path) -> bool:
    return any(folder.glob(f"runs/*/{RESULT_FILE}"))


def _added_to(model: Path) -> list[Path]:
    """List the files added to a saved model since it was saved. Without checksums, list none."""
    saved = set()
    for listing in model.rglob(CHECKSUMS_FILE):
        with suppress(ValueError, TypeError):
            saved |= {
                listing,
                *(listing.parent / name for name in json.loads(listing.read_bytes())),
            }
    files = (path for path in model.rglob("*") if path.is_file() and path.name != ".DS_Store")
    return [path for path in files if path not in saved] if saved else []


def _can_be_replaced(path: Path) -> bool:
    """Whether the file can be replaced atomically, rather than overwritten in place."""
    is_plain = path.is_file() and path.stat().st_nlink == 1
    return is_plain and os.access(path.resolve().parent, os.W_OK)
