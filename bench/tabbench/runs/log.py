"""Writing log.txt, which has each attempt at a run and the warnings that are not shown."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import TextIO

from tabbench.store.files import writing

logger = logging.getLogger("tabbench")


class _RunLog(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Ignore a failed write. On a full disk, saving the result gives one clear message."""


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    with writing(path):
        handler = _RunLog(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(action="default"):
            warnings.showwarning = _log_warning
            yield
    finally:
        logger.setLevel(level)
        logger.removeHandler(handler)
        with suppress(OSError):
            handler.close()


@contextmanager
def output_to(path: Path) -> Iterator[None]:
    """Append all that this process prints to a file, including native libraries' output."""
    with writing(path):
        log = path.open("ab")
    _flush_standard_streams()
    originals = {stream: os.dup(stream) for stream in (1, 2)}
    with log:
        for stream in originals:
            os.dup2(log.fileno(), stream)
    try:
        # On Windows, Python's own streams write to the console by a call that fails on a file.
        with redirect_stdout(_text_stream(1)), redirect_stderr(_text_stream(2)):
            yield
    finally:
        _flush_standard_streams()
        for stream, original in originals.items():
            os.dup2(original, stream)
            os.close(original)


def _text_stream(descriptor: int) -> TextIO:
    """An unbuffered stream. It is never closed, since a library's logger may keep it."""
    raw = io.FileIO(descriptor, "w", closefd=False)
    return io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)


def _flush_standard_streams() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()


def _log_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    logger.info("%s: %s", category.__name__, message)
