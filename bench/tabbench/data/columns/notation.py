"""What a saved model remembers of how a column was written, since a new cell may not show it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notation:
    """How to read a column's text.

    `last_year` is the latest year that two digits can mean. With None, the column decides.
    `has_padded_months` says that January was written as `2019.01`, so that `2019.1` is October.
    `is_extended` allows the forms in `money` and `periods`. It is false for a column in which they
    look like labels, and for a model that was trained without them.
    """

    last_year: int | None = None
    has_padded_months: bool = False
    is_extended: bool = True
