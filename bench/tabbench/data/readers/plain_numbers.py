"""A short cut for large text files: columns of plain numbers are converted while they are read.

As text they would take three times the memory. A column with any other cell stays text, so the
result is the one that `data.columns` would have reached.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tabbench.data.readers.cells import (
    GAP_WORDS,
    LARGEST_EXACT,
    tidy_name,
    trimmed,
    without_gap_words,
)
from tabbench.data.readers.outline import Outline

# What the first rows show: a decimal point, or none. In a `whole` column, a later point could also
# separate thousands, so it makes the column text.
Form = Literal["pointed", "unpointed", "whole"]

_NUMBER_OR_GAP = rf" *(?:[+-]?[\d.]+(?:e[+-]?\d+)?|\??|{'|'.join(map(re.escape, GAP_WORDS))}) *"
_PLAIN = re.compile(rf"(?>{_NUMBER_OR_GAP}\n)*+", re.IGNORECASE)
_SURE_POINT = re.compile(r"\.(?!\d{3}\b)\d|\b0\.\d")
# As numbers, long codes would merge, and so would the months 2019.1 and 2019.10.
_NEEDS_ITS_TEXT = re.compile(r"\D*(\d{16,}|(19|20)\d\d\.(\d|1[0-2])) *(\n|$)")
_FIRST_ROWS = 20


def plain_columns(head: list[list[str]], outline: Outline, is_point_sure: bool) -> dict[str, Form]:
    """The columns that begin with plain numbers."""
    if outline.wanted.as_text is None:
        return {}
    as_text = {tidy_name(name).casefold() for name in outline.wanted.as_text}
    rows = [cells for cells in head if len(cells) >= len(outline.names)]
    plain: dict[str, Form] = {}
    for name, *cells in zip(outline.names, *rows, strict=False):
        if name.casefold() in as_text or not _PLAIN.fullmatch(
            "\n".join([*cells[:_FIRST_ROWS], ""])
        ):
            continue
        text = "\n".join(cells)
        if _NEEDS_ITS_TEXT.match(text):
            continue
        if not re.search(r"\d\.|\.\d", text):
            plain[name] = "unpointed" if is_point_sure else "whole"
        elif is_point_sure or _SURE_POINT.search(text):
            plain[name] = "pointed"
    return plain


class Columns:
    """Collects batches of cells into columns. `plain` names those that hold only numbers so far."""

    def __init__(self, names: list[str], plain: Mapping[str, Form]) -> None:
        self.names, self.plain = names, dict(plain)
        self._types = {n: pa.int64() if plain[n] == "whole" else pa.float64() for n in plain}
        self._numbers: list[np.ndarray] = []
        self._texts: list[pa.Table] = []

    def filled_from(self, batches: Callable[[dict[str, pa.DataType]], Iterable[pa.Table]]) -> Self:
        """Read all batches, and start again if a column turns out not to be plain numbers.

        `batches` is asked for the types that we expect, and gives text where they do not fit.
        """
        is_text_lost = False
        for batch in batches(self._types):
            count = len(self.plain)
            numbers = self._convert(batch)
            is_text_lost |= len(self.plain) < count and bool(self._texts)
            if not is_text_lost:
                self._numbers.append(numbers)
                self._texts.append(batch.select([n for n in self.names if n not in self.plain]))
        if is_text_lost or self._forget_doubtful_columns():
            return type(self)(self.names, self.plain).filled_from(batches)
        return self

    def frame(self) -> pd.DataFrame:
        if not self._texts:
            return pd.DataFrame(columns=self.names, dtype="string")
        numbers = np.concatenate(self._numbers, axis=1)
        self._numbers.clear()
        texts = pa.concat_tables(self._texts)
        parts = [
            pd.DataFrame(numbers.T, columns=list(self.plain), copy=False),
            texts.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"), use_threads=False),
        ]
        return pd.concat([part for part in parts if part.shape[1]], axis=1)[self.names]

    def _convert(self, batch: pa.Table) -> np.ndarray:
        """The batch's plain columns as an array of shape (columns, rows).

        All are converted at once if possible. Otherwise those that fail are taken out of `plain`.
        """
        if not self.plain:
            return np.empty((0, len(batch)))
        if batch[next(iter(self.plain))].type != pa.large_string():
            typed = batch.select(list(self.plain)).combine_chunks().to_batches()[0]
            return (
                typed.to_tensor(null_to_nan=True, row_major=False)
                .to_numpy()
                .T.astype(float, copy=False)
            )
        if (numbers := self._as_numbers(batch, list(self.plain))) is not None:
            return numbers
        found = {name: self._as_numbers(batch, [name]) for name in self.plain}
        self.plain = {name: form for name, form in self.plain.items() if found[name] is not None}
        for name in found.keys() - self.plain.keys():
            del self._types[name]
        return np.array([found[name] for name in self.plain]).reshape(-1, len(batch))

    def _as_numbers(self, batch: pa.Table, names: list[str]) -> np.ndarray | None:
        whole = _end_to_end(batch, [name for name in names if self.plain[name] == "whole"])
        if pc.match_substring(whole, ".").true_count:
            return None
        with suppress(pa.ArrowInvalid):
            numbers = without_gap_words(trimmed(_end_to_end(batch, names))).cast(pa.float64())
            return numbers.to_numpy(zero_copy_only=False).reshape(-1, len(batch))
        return None

    def _forget_doubtful_columns(self) -> bool:
        """Take out of `plain` the columns that may be categories, and say whether there were any.

        They hold long codes, or words such as `NA` and `None` without any number among them.
        """
        if not self._numbers:
            return False
        largest = np.fmax.reduce([np.fmax.reduce(numbers, axis=1) for numbers in self._numbers])
        count, pairs = len(self.plain), zip(self.plain.items(), largest.tolist(), strict=True)
        self.plain = {
            name: form
            for (name, form), top in pairs
            if not math.isnan(top) and (form == "pointed" or not LARGEST_EXACT <= top < math.inf)
        }
        return len(self.plain) < count


def _end_to_end(batch: pa.Table, names: list[str]) -> pa.Array:
    chunks = [chunk for column in batch.select(names).itercolumns() for chunk in column.chunks]
    return pa.concat_arrays(chunks) if chunks else pa.array([], pa.large_string())
