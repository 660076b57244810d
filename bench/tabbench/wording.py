"""Formatting counts, scores, times, lists and users' names for messages."""

import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from importlib.metadata import distributions

from tabbench.errors import InputError, suggest


def listing(names: Iterable[str], most: int = 6) -> str:
    """Join names as `a, b and c`. A long list shows the first few and counts the rest."""
    shown = list(dict.fromkeys(names))
    if len(shown) > most + 1:
        shown = [*shown[:most], f"{len(shown) - most} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def run_title(label: str, dataset: str, fold: int, seed: int) -> str:
    return f"{label} on {dataset}, fold {fold}, seed {seed}"


def printable(text: str) -> str:
    """Replace control characters, so that a name cannot send commands to the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def print_error(cause: object) -> None:
    print(printable(f"error: {cause}"), file=sys.stderr)


def quoted(names: Sequence[str], most: int = 10) -> str:
    """List column or class names in quotes, since they may hold any character."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def as_override(key: str, name: str) -> str:
    """Write `dataset.KEY=NAME` for a list-valued key, quoted for pasting into a shell."""
    return f"dataset.{key}={_for_a_shell(name)}"


def split_by(kind: str, column: str) -> str:
    """Write the settings of a `time` or a `group` split, quoted for pasting into a shell."""
    return f"split={kind} split.column={_for_a_shell(column)}"


def _for_a_shell(name: str) -> str:
    needs_quotes = not name.isprintable() or any(mark in name for mark in ",[]'\"")
    return shlex.quote(repr(name) if needs_quotes else name)


def how_to_install(*extras: str) -> str:
    """Return the pip commands that install these extras.

    They name the extras' packages, because `tabbench` on PyPI is another project.
    """
    from packaging.requirements import Requirement

    lines = next((own.requires for own in distributions(name="tabbench")), None) or []
    packages = [
        f"{needed.name}{needed.specifier}"
        for needed in map(Requirement, lines)
        if needed.marker and any(needed.marker.evaluate({"extra": extra}) for extra in extras)
    ]
    directly = f"pip install {shlex.join(packages)} or, " if packages else ""
    names = ",".join(dict.fromkeys(extras))
    return f'{directly}in a checkout of the source, pip install ".[{names}]"'


def score_text(value: float) -> str:
    """Format a score with four decimals, or about five digits if it is very large or small."""
    if 1e4 <= abs(value) < 1e10:
        return f"{value:.0f}"
    if 100 <= abs(value) < 1e4:
        return f"{value:.{2 if abs(value) < 1000 else 1}f}"
    return f"{value:z.4f}" if 0.01 <= abs(value) < 100 or not value else f"{value:.5g}"


def p_value_text(p_value: float) -> str:
    return f"{p_value:.3f}" if p_value >= 0.001 else "<0.001"


def duration(seconds: float) -> str:
    for unit, length in (("h", 3600), ("min", 60), ("s", 1), ("ms", 0.001)):
        if seconds >= length * (2 if length > 1 else 1):
            amount = seconds / length
            return f"{amount:.{int(amount < 9.95 and unit != 'ms')}f}{unit}"
    return "<1ms"


def names_matching(word: str, names: Sequence[str], what: str) -> list[str]:
    """Return the names that match a comma-separated list of names and patterns.

    A label may itself hold brackets and commas, as in `mlp[dropout=0.1,lr=0.01]`.
    """
    found, parts = [], word.split(",")
    while parts:
        for end in range(len(parts), 0, -1):
            piece = ",".join(parts[:end]).strip()
            pattern = piece.replace("[", "[[]")
            matches = [piece] if piece in names else [n for n in names if fnmatchcase(n, pattern)]
            if matches:
                break
        else:
            raise InputError(f"There is no {what} {piece!r} here. {suggest(piece, names)}")
        found += matches
        del parts[:end]
    return found
