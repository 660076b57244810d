"""Downloads from OpenML's XML interface.

The `openml` package waits for ever on a silent server and is set up through global state, so we
ask the three routes that we need ourselves. The tests compare the result with that package's.
"""

import configparser
import hashlib
import io
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import requests
import tenacity
from platformdirs import user_config_path
from requests.exceptions import ChunkedEncodingError

from tabbench.data.readers.formats import arff_frame
from tabbench.errors import InputError, TabbenchError
from tabbench.specs.dataset import OPENML_SERVER

_TASKS = {"1": "classification", "2": "regression"}
_DATABASE_BUSY = "107"
_TEMPORARY_STATUSES = 408, 429, 500, 502, 503, 504
_TRIES, _FIRST_PAUSE = 5, 1.0  # each pause, in seconds, is twice the one before
_NETWORK_FAILURES = requests.ConnectionError, requests.Timeout, ChunkedEncodingError
_IF_OFFLINE = (
    "\nIf this machine is offline, prefetch with `tabbench data` and the same dataset or suite on "
    "one that is not, into a dataset.cache_dir that both can read."
)


@dataclass(frozen=True)
class Download:
    about: dict[str, Any]
    table: pd.DataFrame | None = None
    folds: dict[str, np.ndarray] = field(default_factory=dict)


class _RefusedError(Exception):
    """The server has refused a request, and gives this reason."""


class _TemporaryError(Exception):
    """A temporary failure, after which the request is worth repeating."""


@dataclass(frozen=True)
class Client:
    server: str
    timeout: float

    def download(self, kind: str, key: int | str) -> Download:
        """Fetch a dataset, task or suite."""
        fetch = {"dataset": self._dataset, "task": self._task, "suite": self._suite}[kind]
        try:
            return fetch(key)
        except InputError:
            raise
        except _RefusedError as reason:
            raise InputError(
                f"{self.server} has no {kind} {key} that we may read: {reason}."
            ) from None
        except Exception as error:  # the network, and each format, has errors of its own
            advice = _IF_OFFLINE if isinstance(error, _NETWORK_FAILURES) else ""
            raise TabbenchError(
                f"Could not download OpenML {kind} {key} from {self.server}: "
                f"{self._cause(error)}.{advice}"
            ) from error

    def _dataset(self, number: int | str) -> Download:
        about = self._document(f"data/{number}")
        unwanted = _texts(about, "row_id_attribute") + _texts(about, "ignore_attribute")
        frame = self._table(about).drop(columns=unwanted, errors="ignore")
        for name in frame.select_dtypes("category"):  # Parquet keeps only categories that are text
            frame[name] = frame[name].cat.rename_categories(str)
        target = _text(about, "default_target_attribute")
        return Download({"name": _text(about, "name"), "target": target}, frame)

    def _table(self, about: ElementTree.Element) -> pd.DataFrame:
        if url := _text(about, "parquet_url"):
            with suppress(OSError, ValueError):  # there is still ARFF to try, so wait half as long
                reply = requests.get(url, timeout=self.timeout / 2)
                return pd.read_parquet(io.BytesIO(reply.content))
        content = self._get(_text(about, "url"), _text(about, "md5_checksum"))
        frame = arff_frame(io.StringIO(content.decode()))
        for name, column in frame.select_dtypes("category").items():
            if sorted(column.cat.categories.str.lower()) == ["false", "true"]:  # as in its Parquet
                frame[name] = column.cat.rename_categories(str.capitalize)
        return frame

    def _task(self, number: int | str) -> Download:
        task = self._document(f"task/{number}")
        if _text(task, "task_type_id") not in _TASKS:
            raise InputError(
                f"OpenML task {number} is of the type {_text(task, 'task_type')}. "
                "Choose a supervised classification or regression task."
            )
        lines = arff_frame(io.StringIO(self._get(_text(task, "data_splits_url")).decode()))
        lines = lines.astype({"repeat": int, "fold": int, "rowid": np.int32})
        folds, repeats = {}, []
        for position, (_, fold) in enumerate(lines.groupby(["repeat", "fold"])):
            repeats.append(int(fold["repeat"].iloc[0]))
            for part in ("train", "test"):
                folds[f"{part}{position}"] = np.sort(fold["rowid"][fold["type"] == part.upper()])
        about = {
            "dataset": int(_text(task, "data_set_id")),
            "target": _text(task, "target_feature"),
            "task": _TASKS[_text(task, "task_type_id")],
            "repeats": repeats,
        }
        return Download(about, folds=folds)

    def _suite(self, key: int | str) -> Download:
        suite = self._document(f"study/{key}")
        if _text(suite, "main_entity_type") != "task":
            raise _RefusedError("it is a study of runs")
        return Download({"tasks": [int(task) for task in _texts(suite, "task_id")]})

    def _document(self, route: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._get(f"{self.server}/{route}"))

    def _get(self, url: str, checksum: str = "") -> bytes:
        """Download a file, and try again after a temporary failure."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_temporary),
            stop=tenacity.stop_after_attempt(_TRIES),
            wait=tenacity.wait_exponential(_FIRST_PAUSE),
            reraise=True,
        )
        return retrying(self._get_once, url, checksum)

    def _get_once(self, url: str, checksum: str) -> bytes:
        reply = requests.get(url, {"api_key": _api_key(self.server)}, timeout=self.timeout)
        if reply.ok:
            if checksum not in ("", hashlib.md5(reply.content, usedforsecurity=False).hexdigest()):
                raise _TemporaryError(
                    "the file does not have the checksum that the server gives for it"
                )
            return reply.content
        try:
            error = ElementTree.fromstring(reply.content)
        except ElementTree.ParseError:
            error = ElementTree.Element("none")
        if _text(error, "code") == _DATABASE_BUSY:
            raise _TemporaryError(f"the server was busy {_TRIES} times. Try again later")
        answer = f"the server answered {reply.status_code} {reply.reason}"
        if reply.status_code in _TEMPORARY_STATUSES:
            raise _TemporaryError(f"{answer}. Try again later")
        if not _text(error, "code"):
            raise ValueError(answer)
        raise _RefusedError(_text(error, "message").rstrip("."))

    def _cause(self, error: Exception) -> str:
        """What went wrong, without the address that `requests` quotes, as that may hold a key."""
        text = " ".join(str(error).split())
        if "timed out" in text:
            return f"no answer for {self.timeout:g} seconds (dataset.timeout)"
        if from_system := re.search(r"\[Errno -?\d+\] ([\w ]+)", text):
            return from_system[1]
        return re.sub(r"\?api_key=\S+", "", text)[:200].rstrip(".")


def _is_temporary(error: BaseException) -> bool:
    """Whether to ask again. A silent server has already had all of `dataset.timeout`."""
    return isinstance(error, (_TemporaryError, *_NETWORK_FAILURES)) and "timed out" not in str(
        error
    )


def _texts(document: ElementTree.Element, tag: str) -> list[str]:
    return [(element.text or "").strip() for element in document.iterfind(f".//{{*}}{tag}")]


def _text(document: ElementTree.Element, tag: str) -> str:
    return next(iter(_texts(document, tag)), "")


def _api_key(server: str) -> str | None:
    """The key to private datasets that `openml configure` has stored, if it is for this server."""
    folder = user_config_path("openml") if sys.platform == "linux" else Path.home() / ".openml"
    stored = configparser.RawConfigParser()
    with suppress(OSError, configparser.Error):
        stored.read_string("[openml]\n" + (folder / "config").read_text(encoding="utf-8"))
    keys_server = stored.get("openml", "server", fallback=OPENML_SERVER)
    is_for_it = urlsplit(keys_server).netloc == urlsplit(server).netloc
    return (stored.get("openml", "apikey", fallback="") or None) if is_for_it else None
