"""Checks on constructor arguments that are real numbers or may be zero."""

import math
from numbers import Integral, Real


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
