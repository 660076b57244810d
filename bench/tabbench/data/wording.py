"""Users' names and values inside our messages."""

import shlex
from collections.abc import Sequence


def listing(names: Sequence[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def as_override(key: str, name: str) -> str:
    """The setting of a list-valued key, in a form that is safe to paste into a shell."""
    needs_quotes = not name.isprintable() or any(mark in name for mark in ",[]'\"")
    return f"dataset.{key}={shlex.quote(repr(name) if needs_quotes else name)}"
