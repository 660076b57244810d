"""Printing to the terminal. Markup is off, so that users' names are shown as they are."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from tabbench.wording import printable

_SECONDS_BETWEEN_LINES = 5


class _Terminal(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text), **options)


console = _Terminal(markup=False, highlight=False, emoji=False)


def say(text: str, style: str | None = None) -> None:
    """Print a line without breaking it, so that paths and commands in it can be copied."""
    console.print(text, style=style, soft_wrap=True)


def warn(text: str) -> None:
    say(f"warning: {text}", "yellow")


def paragraph(text: str, style: str | None = None) -> None:
    # Wrap at words only in a terminal: a log is easier to search without line breaks.
    console.print(text, style=style, soft_wrap=not console.is_terminal)


def plain_table(*columns: Column | str) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"note: {printable(record.getMessage())}", file=sys.stderr)


_NOTICES = _Notices(logging.WARNING)


def show_notices() -> None:
    """From now on, print what the library logs as a warning."""
    logging.getLogger("tabbench").addHandler(_NOTICES)


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """Show progress on standard error: live in a terminal, and elsewhere now and then."""
    errors, shown = _Terminal(stderr=True, markup=False, highlight=False), time.monotonic()
    live = Live(Text(), console=errors, transient=True, redirect_stdout=False)

    def show(state: str) -> None:
        nonlocal shown
        if errors.is_terminal:
            live.update(Text(state))
        elif time.monotonic() - shown >= _SECONDS_BETWEEN_LINES:
            shown = time.monotonic()
            errors.print(state)

    with live if errors.is_terminal else nullcontext():
        yield show
