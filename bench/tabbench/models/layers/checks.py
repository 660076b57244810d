"""Checks on constructor arguments, worded for someone who set them on the command line."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import TypeVar

T = TypeVar("T")


def choose(argument: str, name: str, options: Mapping[str, T]) -> T:
    """The option called `name`, in any letter case."""
    for key, option in options.items():
        if key.lower() == str(name).lower():
            return option
    raise ValueError(f"{argument} must be one of {', '.join(options)}, not {name!r}.")


def require_positive(**sizes: int) -> None:
    for argument, size in sizes.items():
        if isinstance(size, str | float) or size < 1:
            raise ValueError(f"{argument} must be a positive whole number, not {size!r}.")


def require_above_zero(**values: object) -> None:
    for argument, value in values.items():
        if not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise ValueError(f"{argument} must be a number above 0, not {value!r}.")


def require_not_negative(**values: object) -> None:
    for argument, value in values.items():
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise ValueError(f"{argument} must be a number of at least 0, not {value!r}.")


def require_count(**counts: object) -> None:
    for argument, count in counts.items():
        if not (isinstance(count, Integral) and int(count) >= 0):
            raise ValueError(f"{argument} must be a whole number of at least 0, not {count!r}.")


def require_flag(**flags: object) -> None:
    """Require true or false. A word such as `no` arrives as text, which would count as true."""
    for argument, flag in flags.items():
        if flag not in (True, False):
            raise ValueError(f"{argument} must be true or false, not {flag!r}.")
