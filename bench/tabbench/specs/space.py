"""Search spaces: the range of values that tuning tries for each setting."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from tabbench.errors import InputError, suggest
from tabbench.specs.base import Spec
from tabbench.specs.settings import Settings

SEARCHABLE_BLOCKS = ("model", "trainer", "preprocess")


class Real(Spec):
    type: Literal["uniform", "log"]
    low: float
    high: float
    or_zero: bool = False

    @property
    def log(self) -> bool:
        return self.type == "log"

    def extremes(self) -> list[Any]:
        return [self.low, self.high, *([0.0] if self.or_zero else [])]

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        _check_bounds(self.low, self.high, self.log)
        if self.or_zero and self.low == self.high:
            raise ValueError("or_zero needs low below high; for two values use type: choice")
        return self


class _Whole(Spec):
    low: int
    high: int
    step: PositiveInt = 1
    log: bool = False

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        _check_bounds(self.low, self.high, self.log)
        if self.log and self.step != 1:
            raise ValueError("takes log or step, not both")
        if (self.high - self.low) % self.step:
            raise ValueError(f"steps of {self.step} do not lead from {self.low} to {self.high}")
        return self


class Integer(_Whole):
    type: Literal["int"]

    def extremes(self) -> list[Any]:
        return [self.low, self.high]


class Layers(_Whole):
    """A list of widths. The first and the last vary freely, and those between share one."""

    type: Literal["layers"]
    low: PositiveInt
    min_depth: NonNegativeInt
    max_depth: PositiveInt

    def extremes(self) -> list[Any]:
        return [[self.low] * self.min_depth, [self.high] * self.max_depth]

    @model_validator(mode="after")
    def _has_a_depth(self) -> Self:
        if self.min_depth > self.max_depth:
            raise ValueError(f"min_depth={self.min_depth} is above max_depth={self.max_depth}")
        return self


class Choice(Spec):
    type: Literal["choice"]
    values: list[Any] = Field(min_length=1)

    def extremes(self) -> list[Any]:
        return self.values


# `extremes()` of a range lists the values that a model is likeliest to refuse.
Range = Real | Integer | Layers | Choice
Space = dict[str, Range]

_TYPES: dict[str, type[Range]] = {
    "uniform": Real,
    "log": Real,
    "int": Integer,
    "choice": Choice,
    "layers": Layers,
}


def entries_of(block: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the unchecked ranges of a nested space, by dotted key. Nulls are left out."""
    entries: dict[str, Any] = {}
    for key, value in block.items():
        if isinstance(value, Mapping) and not isinstance(value.get("type"), str):
            entries |= entries_of(value, f"{prefix}{key}.")
        elif value is not None:
            entries[f"{prefix}{key}"] = value
    return entries


def search_space(settings: Settings) -> Space:
    """Return the ranges to search, by dotted key. Empty if tuning is off."""
    entries = entries_of(settings.space) if settings.tune.enabled else {}
    return {key: _parse_range(key, entries[key]) for key in sorted(entries)}


def current_values(settings: Settings) -> dict[str, Any]:
    """Return every setting that the model reads and a space may search, by dotted key."""
    used = settings.about.trainer_keys
    trainer = {key: value for key, value in settings.trainer if used is None or key in used}
    blocks = settings.model_arguments, trainer, dict(settings.preprocess)
    values: dict[str, Any] = {}
    pending = list(zip(SEARCHABLE_BLOCKS, blocks, strict=True))
    for prefix, block in pending:
        inner = {f"{prefix}.{key}": value for key, value in block.items()}
        pending += [(key, value) for key, value in inner.items() if isinstance(value, dict)]
        values |= inner
    return values


def check_space(settings: Settings) -> None:
    """Refuse a key that the model does not take, or a range that leaves a setting's bounds."""
    known = current_values(settings)
    for key, searched in search_space(settings).items():
        if key not in known:
            raise InputError(
                f"space.{key}: model={settings.about.name} has no setting {key}. "
                f"{suggest(key, known)}"
            )
        for value in searched.extremes():
            try:
                settings.updated({key: value})
            except InputError as error:
                raise InputError(f"space.{key} includes {error}") from None


def _parse_range(key: str, entry: Any) -> Range:
    if not isinstance(entry, Mapping):
        raise InputError(
            f"space.{key}={entry}: a searched setting needs a range with a type, "
            "as in {type: log, low: 0.001, high: 0.1} or {type: choice, values: [1, 2]}."
        )
    if (kind := entry["type"]) not in _TYPES:
        raise InputError(f"space.{key}.type={kind}: there is no such type. {suggest(kind, _TYPES)}")
    try:
        return _TYPES[kind].parse(entry)
    except InputError as error:
        raise InputError(f"space.{key}: {error}") from None


def _check_bounds(low: float, high: float, log: bool) -> None:
    if low > high:
        raise ValueError(f"low={low} is above high={high}")
    if log and low <= 0:
        raise ValueError(f"low={low} should be above 0 on a log scale")
