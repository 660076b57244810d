"""OpenML's datasets, tasks and suites, from our own cache. Only a miss loads the client."""

import json
import logging
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
from filelock import FileLock
from platformdirs import user_cache_path

from tabbench.data.table import Fold, Source
from tabbench.errors import InputError, StoreError, TabbenchError
from tabbench.specs import DatasetSpec
from tabbench.specs.dataset import OPENML_SERVER

ABOUT_FILE, TABLE_FILE, FOLDS_FILE = "about.json", "table.parquet", "folds.npz"

logger = logging.getLogger(__name__)


def read_dataset(spec: DatasetSpec) -> Source:
    return _dataset(_number(spec), spec)


def read_task(spec: DatasetSpec) -> Source:
    folder = _cached("task", _number(spec), spec)
    about = _read(folder / ABOUT_FILE, _json)
    arrays = _read(folder / FOLDS_FILE, lambda path: dict(np.load(path)))
    folds = tuple(
        Fold(arrays[f"train{number}"], arrays[f"test{number}"], repeat=repeat)
        for number, repeat in enumerate(about["repeats"])
    )
    source = _dataset(about["dataset"], spec)
    return replace(source, target=about["target"], task=about["task"], folds=folds)


def suite_tasks(suite: int | str, spec: DatasetSpec) -> list[int]:
    """The task ids of a suite, given by its own id or alias."""
    if not re.fullmatch(r"\w[\w.-]*", str(suite)):
        raise InputError(f"suite.id={suite}: should be the number or alias of an OpenML suite.")
    return _read(_cached("suite", suite, spec) / ABOUT_FILE, _json)["tasks"]


def server_of(spec: DatasetSpec) -> str:
    server = (spec.server or os.environ.get("TABBENCH_OPENML_SERVER") or OPENML_SERVER).rstrip("/")
    if not re.match(r"https?://[^/\s]+", server):
        raise InputError(f"dataset.server={server}: should be an address like {OPENML_SERVER}.")
    return server if urlsplit(server).path else f"{server}/api/v1/xml"


def cache_folder(spec: DatasetSpec) -> Path:
    """The server's cache folder. Each has its own, since ids differ between servers."""
    root = spec.cache_dir or os.environ.get("TABBENCH_CACHE_DIR") or user_cache_path("tabbench")
    host = urlsplit(server_of(spec)).netloc.rpartition("@")[2]
    return Path(root).expanduser() / "openml-v2" / host.replace(":", "_")


def _number(spec: DatasetSpec) -> int:
    if not str(spec.id).isdecimal():
        given = "" if spec.id is None else f", not {spec.id!r}"
        raise InputError(f"dataset={spec.source} needs dataset.id=NUMBER{given}.")
    return int(str(spec.id))


def _dataset(number: int, spec: DatasetSpec) -> Source:
    folder = _cached("dataset", number, spec)
    about, frame = _read(folder / ABOUT_FILE, _json), _read(folder / TABLE_FILE, pd.read_parquet)
    # Several default targets come as "a,b", and then the user has to choose.
    target = about["target"] if about["target"] in frame else None
    return Source(about["name"], frame, target)


def _cached(kind: str, key: int | str, spec: DatasetSpec) -> Path:
    """The cached folder of a dataset, task or suite, downloaded first if it is absent.

    The folder appears complete or not at all.
    """
    folder = cache_folder(spec) / f"{kind}-{key}"
    if folder.is_dir():
        return folder
    failure = folder.with_name(f".{folder.name}.failed")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        earlier = _last_failure(failure)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            if folder.is_dir():
                return folder
            # If the download failed while we waited, fail too, and spare a second timeout.
            if (latest := _last_failure(failure)) not in ("", earlier):
                raise TabbenchError(latest.partition("\n")[2])
            try:
                _download(kind, key, spec, folder)
            except InputError:
                raise
            except TabbenchError as error:
                failure.write_text(f"{time.time()}\n{error}", encoding="utf-8")
                raise
            failure.unlink(missing_ok=True)
    except OSError as error:
        raise StoreError(
            f"Could not write to the cache {folder.parent}: {error.strerror or error}. "
            "dataset.cache_dir chooses another folder."
        ) from error
    return folder


def _last_failure(path: Path) -> str:
    with suppress(FileNotFoundError):
        return path.read_text(encoding="utf-8")
    return ""


def _download(kind: str, key: int | str, spec: DatasetSpec, folder: Path) -> None:
    from tabbench.data.readers.openml_client import Client  # `requests` is slow to import

    logger.warning("Downloading OpenML %s %s to %s.", kind, key, folder)
    with TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        download = Client(server_of(spec), spec.timeout).download(kind, key)
        (draft / ABOUT_FILE).write_text(json.dumps(download.about))
        if download.table is not None:
            download.table.to_parquet(draft / TABLE_FILE, index=False)
        if download.folds:
            np.savez_compressed(draft / FOLDS_FILE, allow_pickle=False, **download.folds)
        for path in draft.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        draft.rename(folder)


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _read(path: Path, reader: Callable[[Path], Any]) -> Any:
    try:
        return reader(path)
    except Exception as error:  # each format has errors of its own
        raise StoreError(
            f"Could not read {path}: {error}. Delete {path.parent} to download it again."
        ) from error
