"""Downloads through the `openml` package, fenced off from its own cache and its endless waits."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partialmethod
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import numpy as np
import openml
import pandas as pd
import requests
import urllib3
from openml.exceptions import OpenMLPrivateDatasetError, OpenMLServerException
from openml.tasks import TaskType

from tabbench.errors import InputError, TabbenchError

_TASKS = {
    TaskType.SUPERVISED_CLASSIFICATION: "classification",
    TaskType.SUPERVISED_REGRESSION: "regression",
}
_DATABASE_BUSY = 107


@dataclass(frozen=True)
class Download:
    about: dict[str, Any]
    table: pd.DataFrame | None = None
    folds: dict[str, np.ndarray] = field(default_factory=dict)


def download(kind: str, key: int | str, server: str, timeout: float, scratch: Path) -> Download:
    """Fetch a dataset, task or suite. The client keeps its own files in `scratch`."""
    fetch = {"dataset": _dataset, "task": _task, "suite": _suite}[kind]
    try:
        with _client(server, timeout, scratch):
            return fetch(key)
    except InputError:
        raise
    except Exception as error:  # the client lets through whatever its libraries raise
        is_refusal = isinstance(error, OpenMLServerException) and error.code != _DATABASE_BUSY
        if is_refusal or isinstance(error, OpenMLPrivateDatasetError):
            reason = getattr(error, "message", "").removesuffix(" - None").rstrip(".")
            raise InputError(f"{server} has no {kind} {key} for us: {reason}.") from None
        raise TabbenchError(
            f"Could not download OpenML {kind} {key} from {server}: {_cause(error, timeout)}.\n"
            "If this machine is offline, prefetch with `tabbench data` and the same dataset or "
            "suite on one that is not, into a dataset.cache_dir that both can read."
        ) from error


def _dataset(number: Any) -> Download:
    dataset = openml.datasets.get_dataset(number)
    frame: Any = dataset.get_data(include_row_id=False, include_ignore_attribute=False)[0]
    frame = pd.DataFrame({name: _dense(column) for name, column in frame.items()})
    for name in frame.select_dtypes("category"):  # Parquet keeps only categories that are text
        frame[name] = frame[name].cat.rename_categories(str)
    return Download({"name": dataset.name, "target": dataset.default_target_attribute}, frame)


def _dense(column: pd.Series) -> pd.Series:
    return column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column


def _task(number: Any) -> Download:
    task: Any = openml.tasks.get_task(number)
    if task.task_type_id not in _TASKS:
        raise InputError(
            f"OpenML task {number} is of the type {task.task_type}. "
            "Choose a supervised classification or regression task."
        )
    split = task.download_split()
    pairs = [(repeat, fold) for repeat in range(split.repeats) for fold in range(split.folds)]
    folds = {
        f"{part}{position}": np.sort(rows)
        for position, pair in enumerate(pairs)
        for part, rows in zip(("train", "test"), split.get(*pair), strict=True)
    }
    about = {
        "dataset": task.dataset_id,
        "target": task.target_name,
        "task": _TASKS[task.task_type_id],
        "repeats": [repeat for repeat, _ in pairs],
    }
    return Download(about, folds=folds)


def _suite(key: Any) -> Download:
    return Download({"tasks": openml.study.get_suite(key).tasks})


@contextmanager
def _client(server: str, timeout: float, scratch: Path) -> Iterator[None]:
    """Configure the client for one download, and leave it as the calling program had it."""
    is_users_server = urlsplit(server).netloc == urlsplit(openml.config.server).netloc
    # The client has no setting for a timeout, so we give one to the two libraries below it.
    # Parquet, which comes through urllib3, gets half: when it fails there is still ARFF to try.
    request = partialmethod(requests.Session.request, timeout=timeout)
    once = urllib3.Retry(connect=0, read=0, other=0)
    urlopen = partialmethod(urllib3.PoolManager.urlopen, timeout=timeout / 2, retries=once)
    with (
        patch.multiple(
            openml.config,
            server=server,
            apikey=openml.config.apikey if is_users_server else "",
            _root_cache_directory=scratch,
            connection_n_retries=1,
        ),
        patch.object(requests.Session, "request", request),
        patch.object(urllib3.PoolManager, "urlopen", urlopen),
        # It logs every uncompressed reply, and would configure a bare root logger to do so.
        patch.object(logging.root, "handlers", [logging.NullHandler()]),
        patch.object(logging.getLogger("openml"), "handlers", []),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def _cause(error: Exception, timeout: float) -> str:
    """What the network did. The client raises errors anew, which leaves only their text."""
    text = " ".join(f"{type(error).__name__}: {error}".split())
    if "timed out" in text:
        return f"no answer for {timeout:g} seconds (dataset.timeout)"
    from_system = re.search(r"\[Errno -?\d+\] ([\w ]+)", text)
    return from_system[1] if from_system else text[:200].rstrip(".")
