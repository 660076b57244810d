"""The terminal. Markup is off, so names from users' files stay text; style with `rich.Text`."""

import logging
import sys

from rich import box
from rich.console import Console
from rich.table import Column, Table

console = Console(markup=False, highlight=False, emoji=False)


def say(text: str, style: str | None = None) -> None:
    """Print a line without breaking it, so that paths and commands in it can be copied."""
    console.print(text, style=style, soft_wrap=True)


def plain_table(*columns: Column | str) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"note: {record.getMessage()}", file=sys.stderr)


_NOTICES = _Notices(logging.WARNING)


def show_notices() -> None:
    """From now on, print what the library logs as a warning."""
    logging.getLogger("tabbench").addHandler(_NOTICES)
