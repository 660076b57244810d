"""Parsing overrides from the command line or Python, and applying them to a config."""

import csv
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import product
from os.path import exists, expanduser
from pathlib import Path
from typing import Any

import numpy as np
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from tabbench.errors import InputError, suggest
from tabbench.specs.base import flatten

# Keys whose values are free text, which Hydra's grammar would refuse or take for numbers.
TEXT_KEYS = {
    "dataset.cache_dir",
    "dataset.decimal",
    "dataset.encoding",
    "dataset.exposure",
    "dataset.name",
    "dataset.path",
    "dataset.positive",
    "dataset.separator",
    "dataset.server",
    "dataset.sheet",
    "dataset.target",
    "dataset.test_path",
    "dataset.weight",
    "name",
    "preprocess.text",
    "results_dir",
    "split.column",
}
TEXT_LIST_KEYS = {
    "dataset.categorical",
    "dataset.dates",
    "dataset.drop",
    "dataset.missing",
    "dataset.numeric",
    "dataset.text",
}

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


@dataclass(frozen=True)
class Override:
    """One `key=value` setting. Several values make a sweep, and text may refer to other settings.

    `prefix` is Hydra's: `+` adds a key, `++` sets or adds it, and `~` deletes it.
    """

    key: str
    values: tuple[Any, ...]
    prefix: str = ""
    typed: str | None = None

    def __str__(self) -> str:
        return self.typed or f"{self.prefix}{self.key}={self.text}"

    @property
    def block(self) -> str:
        return re.split(r"[./]", self.key)[0]

    @property
    def value(self) -> Any:
        return self.values[0] if self.values and self.prefix != "~" else None

    @property
    def text(self) -> str:
        return ",".join("null" if value is None else str(value) for value in self.values)

    def alternatives(self) -> list["Override"]:
        each = [replace(self, values=(value,), typed=None) for value in self.values]
        return each if len(each) > 1 else [self]


def parse_override(typed: str) -> Override:
    head, equals, text = typed.partition("=")
    key = head.lstrip("+~")
    if not equals and not head.startswith("~"):
        is_path = exists(typed)  # noqa: PTH110, since Path raises on a name that is too long
        example = f"dataset.path={shlex.quote(typed)}" if is_path else "model=ftt"
        raise InputError(f"{typed!r} is not a setting. Write key=value, as in {example}.")
    try:
        values = _read_values(key, text) if equals else ()
    except HydraException as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"Cannot read {typed!r}: {cause}. Text may need 'inner quotes'.") from None
    return Override(key, values, head.removesuffix(key), typed)


def combinations(overrides: Sequence[Override]) -> Iterator[tuple[Override, ...]]:
    """Yield every way to pick one value for each key. Of two overrides of a key, the later wins."""
    last_of_each = {override.key: override for override in overrides}
    return product(*(override.alternatives() for override in last_of_each.values()))


def literal(value: Any) -> Any:
    """Convert a Python value to the types that a config holds, and escape any `${` in it."""
    if isinstance(value, str | Path):
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", str(value))
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [literal(item) for item in value]
    if isinstance(value, np.floating):
        return float(str(value))  # float32's 0.1 is 0.1
    return value.item() if isinstance(value, np.generic) else value


def applied(config: DictConfig, overrides: Sequence[Override] = ()) -> dict[str, Any]:
    """Apply overrides of single keys, with one value each. Return the config as plain values."""
    config = deepcopy(config) if overrides else config
    with composing(overrides):
        for override in overrides:
            _apply(override, config)
        values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    return values


def value_of(override: Override) -> Any:
    """Resolve an override's value on its own, with no other settings to refer to."""
    with composing([override]):
        return OmegaConf.to_object(OmegaConf.create([override.value]))[0]  # type: ignore[index]


@contextmanager
def composing(overrides: Sequence[object]) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError, ValueError, TypeError) as error:
        cause = "\n".join(str(error).strip().split("\n\n")[0].splitlines()[:4])
        subject = " ".join(map(str, overrides)) or "the config"
        raise InputError(f"Cannot compose {subject}: {cause}") from None


def check_keys(
    overrides: Sequence[Override], config: dict[str, Any], choices: Sequence[Override] = ()
) -> None:
    """Refuse a key that the config of these `choices` lacks, unless it is being added."""
    for key in (override.key for override in overrides if "+" not in override.prefix):
        block: Any = config
        parents: list[str] = []
        for part in key.split("."):
            if not isinstance(block, dict):
                break  # inside a list or a null, which OmegaConf checks
            if part not in block:
                owner = next((f" for {o}" for o in choices if [o.key] == parents[:1]), "")
                elsewhere = [name for name in flatten(config) if name.endswith(f".{part}")]
                siblings = [".".join([*parents, name]) for name in block if name != "_target_"]
                hint = f"Did you mean {elsewhere[0]!r}?" if elsewhere else suggest(key, siblings)
                raise InputError(f"There is no setting {key}{owner}. {hint}")
            block = block[part]
            parents.append(part)


def _apply(override: Override, config: DictConfig) -> None:
    is_block = override.key.isidentifier() and OmegaConf.is_dict(config.get(override.key))
    if is_block and not isinstance(override.value, dict):
        raise ValueError(f"this is a block. Set its keys, as in {override.key}.KEY=VALUE.")
    if override.prefix == "~":
        parent, _, leaf = override.key.rpartition(".")
        block = OmegaConf.select(config, parent)
        OmegaConf.set_struct(block, False)
        del block[leaf if isinstance(block, DictConfig) else int(leaf)]
    else:
        OmegaConf.update(config, override.key, override.value, force_add="+" in override.prefix)


def _read_values(key: str, text: str) -> tuple[Any, ...]:
    is_bare = text != "null" and not _QUOTED.match(text)
    if is_bare and key in TEXT_KEYS:
        # A comma is part of a name, except between paths that all exist.
        paths = text.split(",")
        is_sweep = key == "dataset.path" and all(map(exists, map(expanduser, paths)))
        return tuple(literal(paths if is_sweep else [text]))
    if is_bare and key in TEXT_LIST_KEYS:
        inner = text[1:-1] if text.startswith("[") and text.endswith("]") else text
        if not _QUOTED.match(inner.strip()):
            return (literal([word.strip() for word in next(csv.reader([inner]), [])]),)
        text = f"[{inner}]"
    parse = OverridesParser.create().parse_override
    parsed = parse(f"{key}={text}")
    if not parsed.is_sweep_override():
        return (parsed.value(),)
    return tuple(parse(f"{key}={one}").value() for one in parsed.sweep_string_iterator())
