"""log.txt: each attempt at a run, with the warnings that the terminal is spared."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tabbench.store.files import writing

logger = logging.getLogger("tabbench")


class _RunLog(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """On a full disk, the result's own write gives the one clear message."""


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
    """Append all that this process prints to a file, a native library's last words included."""
    with writing(path):
        log = path.open("ab")
    originals = {stream: os.dup(stream) for stream in (1, 2)}
    with log:
        for stream in originals:
            os.dup2(log.fileno(), stream)
    try:
        yield
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        for stream, original in originals.items():
            os.dup2(original, stream)
            os.close(original)


def _log_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    logger.info("%s: %s", category.__name__, message)
