"""Checks on constructor arguments, worded for someone who set them on the command line."""

from collections.abc import Mapping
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
