"""Numbers and booleans as people write them. Text that is neither becomes NaN."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tabbench.data.readers.cells import LARGEST_EXACT, as_text, blank_out

_REWRITES = (
    (r"\s*\p{Sc}\s*|\s*%$", ""),  # currency and per cent signs
    (r"^\x{2212}(.*)$|^\((.*)\)$|^(.*\d)-$", r"-\1\2\3"),  # other ways to write a minus
)


def parse_numbers(text: pa.Array, decimal: str) -> np.ndarray:
    """Read numbers that have this decimal mark, and perhaps marks between their thousands."""
    if decimal == "." or not _any_has(text, "."):
        with suppress(pa.ArrowInvalid):  # most columns are plain, and this is ten times faster
            _cast(text[:100], decimal)  # a cast that fails is slow
            return _cast(text, decimal)
    per_cent = pc.ends_with(text, "%").fill_null(False).to_numpy(zero_copy_only=False)
    if pc.string_is_ascii(text).false_count:
        text = pc.utf8_normalize(text, "NFKC")  # full-width digits and no-break spaces
    for pattern, replacement in _REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    thousands = "[, '\u2019]" if decimal == "." else "[. '\u2019]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({thousands}\d{{2,3}})*{thousands}\d{{3}})"  # 12,34,567 too
    number = rf"(?i)^[+-]?(({whole}(\{decimal}\d*)?|\{decimal}\d+)(e[+-]?\d+)?|inf(inity)?)$"
    text = blank_out(text, pc.invert(pc.match_substring_regex(text, number)))
    values = _cast(pc.replace_substring_regex(text, thousands, ""), decimal)
    return np.where(per_cent, values / 100, values)


def are_long_codes(cells: pd.Series, values: np.ndarray) -> bool:
    """Whether whole numbers differ only in digits that their float64 `values` have lost.

    A column whose values still nearly all differ, such as times in nanoseconds, stays numeric.
    """
    is_long = np.abs(values) >= LARGEST_EXACT
    if not is_long.any():
        return False
    text = as_text(cells[is_long]).unique()
    if pc.match_substring_regex(text, r"^-?\d+$").false_count:
        return False
    n_values = len(np.unique(values[is_long]))
    return n_values < len(text) and n_values < 0.9 * int(np.count_nonzero(is_long))


def possible_marks(text: pa.Array) -> list[str | None]:
    """The decimal marks worth trying. The list is `[None]` if the text has neither."""
    marks = [mark for mark in ".," if _any_has(text, mark)]
    if len(marks) == 1:
        only_decimal = rf"^-?\d*\{marks[0]}(\d\d?|\d{{4,}})$"
        is_decimal = pc.match_substring_regex(text[:1000], only_decimal).true_count
        if is_decimal and pc.max(pc.count_substring(text, marks[0])).as_py() == 1:
            return [*marks]
    return [".", ","] if marks else [None]


def parse_booleans(text: pa.Array) -> np.ndarray:
    positions = pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"]))
    return positions.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _any_has(text: pa.Array, mark: str) -> bool:
    return bool(pc.match_substring(text, mark).true_count)


def _cast(text: pa.Array, decimal: str) -> np.ndarray:
    if decimal != ".":
        text = pc.replace_substring(text, decimal, ".")
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
