"""Command-line overrides, taken as people type them."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from os.path import exists, expanduser
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from tabbench.errors import InputError

# Keys whose values are users' own words, which Hydra's grammar would refuse or take for numbers.
TEXT_KEYS = {
    "dataset.cache_dir",
    "dataset.decimal",
    "dataset.encoding",
    "dataset.name",
    "dataset.path",
    "dataset.separator",
    "dataset.server",
    "dataset.sheet",
    "dataset.target",
    "dataset.test_path",
    "name",
    "results_dir",
    "split.column",
}
TEXT_LIST_KEYS = {
    "dataset.categorical",
    "dataset.dates",
    "dataset.drop",
    "dataset.missing",
    "dataset.numeric",
}

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


@dataclass(frozen=True)
class Override:
    """`key=value` in Hydra's grammar. Several values make a sweep; `prefix` is `+`, `++` or `~`."""

    key: str
    values: tuple[str, ...]
    prefix: str = ""

    def __str__(self) -> str:
        return self.prefix + self.key + (f"={','.join(self.values)}" if self.values else "")

    @property
    def block(self) -> str:
        return re.split(r"[./]", self.key)[0]

    def alternatives(self) -> list["Override"]:
        return [Override(self.key, (value,), self.prefix) for value in self.values] or [self]


def parse_override(typed: str) -> Override:
    head, equals, value = typed.partition("=")
    key = head.lstrip("+~")
    if not equals and not head.startswith("~"):
        raise InputError(f"{typed!r} is not a setting. Write key=value, as in model=ftt.")
    if equals and value != "null" and not _QUOTED.match(value):
        value = _quote_words(key, value)
    try:
        parsed = OverridesParser.create().parse_override(head + equals + value)
        is_sweep = parsed.is_sweep_override()
        values = tuple(parsed.sweep_string_iterator()) if is_sweep else (value,) * len(equals)
    except HydraException as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"Cannot read {typed!r}: {cause}. Text may need 'inner quotes'.") from None
    return Override(key, values, head.removesuffix(key))


def combinations(overrides: Sequence[Override]) -> Iterator[tuple[Override, ...]]:
    """Every way to pick one value for each key. Of two overrides of a key, the later counts."""
    last_of_each = {override.key: override for override in overrides}
    return product(*(override.alternatives() for override in last_of_each.values()))


def override_of(key: str, value: Any) -> Override:
    """The override that sets `key` to a Python value."""
    return Override(key, (_literal(value),))


def quote(text: str) -> str:
    literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)  # OmegaConf would interpolate it
    return QuotedString(literal, Quote.single).with_quotes()


def _quote_words(key: str, value: str) -> str:
    if key in TEXT_LIST_KEYS:
        inner = value[1:-1] if value.startswith("[") and value.endswith("]") else value
        if _QUOTED.match(inner.strip()):
            return f"[{inner}]"
        return _literal([word.strip() for word in next(csv.reader([inner]), [])])
    if key not in TEXT_KEYS:
        return value
    # A comma is part of a name, except between paths that all exist.
    paths = value.split(",")
    is_sweep = key == "dataset.path" and all(map(exists, map(expanduser, paths)))
    return ",".join(map(quote, paths)) if is_sweep else quote(value)


def _literal(value: Any) -> str:
    if value is None:
        return "null"
    if isinstance(value, str | Path):
        return quote(str(value))
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_literal, value)) + "]"
    return str(value)
