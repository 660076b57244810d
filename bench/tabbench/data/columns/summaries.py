"""What a layout keeps of a column's values, to tell whether new rows are like them.

The summaries are rounded, or common to several rows, so that they give no single row away.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tabbench.data.columns.kinds import Reading
from tabbench.data.text.ngrams import WORD

Column = Mapping[str, Any]  # an entry of a layout

_SAMPLE_ROWS, _SAMPLE_TEXTS = 20_000, 2000
_TYPICAL, _HOUR = 32, 3600
_MOST_SHARES, _MOST_WORDS = 20, 300
_FEWEST_TEXTS_WITH_A_WORD = 3
_LONGEST_TEXT = 1000
_MARGIN_OF_NUMBERS, _MARGIN_OF_DATES = 0.5, 0.25  # of the range


def number_summary(reading: Reading) -> dict[str, Any]:
    """The `range` and `typical` values of numbers or dates, and the `shares` between some `cuts`.

    The typical values are evenly spaced quantiles.
    """
    values = reading.values[np.isfinite(reading.values)]
    if not len(values):
        return {}
    low, high = float(values.min()), float(values.max())
    if not math.isfinite(high - low):
        return {}
    digits = min(1 - math.floor(math.log10(high - low or abs(high) or 1)), 300)
    unit = 10.0**-digits
    edges = [
        round(math.floor(low / unit) * unit, digits),
        round(math.ceil(high / unit) * unit, digits),
    ]
    sample = np.sort(values[:: len(values) // _SAMPLE_ROWS + 1])
    typical = sample[len(sample) * np.arange(1, 2 * _TYPICAL, 2) // (2 * _TYPICAL)]
    if reading.kind == "date":
        return {"range": edges, "typical": (typical // _HOUR * _HOUR).tolist()}
    # Enough digits to tell the values apart, though an outlier has widened the range.
    spread = float(np.ptp(typical[1:-1])) or 100 * unit
    rounded = [
        round(v, max(digits, 1 - math.floor(math.log10(spread))) + 2) for v in typical.tolist()
    ]
    deciles = sample[len(sample) * np.arange(1, 10) // 10]
    cuts = sorted({round(value, digits + 2) for value in deciles.tolist()})
    summary = {"range": edges, "per_cent": reading.has_per_cent, "cuts": cuts, "typical": rounded}
    return summary | {"shares": _rounded(shares_of(sample, summary))}


def category_summary(values: pd.Categorical, seen: Sequence[str]) -> dict[str, Any]:
    """The `shares` of the commonest categories, and then of all others."""
    return {"shares": _rounded(shares_of(values, {"seen": seen}))}


def text_summary(values: pd.Categorical) -> dict[str, Any]:
    """The commonest `words` of free text, and the share of texts `without_words` among those."""
    texts = values.categories[:: len(values.categories) // _SAMPLE_TEXTS + 1].tolist()
    counts = Counter(word for text in texts for word in _words_in(text))
    ranked = sorted(counts, key=lambda word: (-counts[word], word))[:_MOST_WORDS]
    words = sorted(word for word in ranked if counts[word] >= _FEWEST_TEXTS_WITH_A_WORD)
    return {
        "words": words,
        "without_words": float(without_words(texts, words).sum() / max(len(texts), 1)),
    }


def without_words(texts: Sequence[str], words: Sequence[str]) -> np.ndarray:
    known = set(words)
    return np.array([known.isdisjoint(_words_in(text)) for text in texts], bool)


def shares_of(values: np.ndarray | pd.Categorical, column: Column) -> np.ndarray:
    """The shares of the values that are not missing, in the bins of a column's summary."""
    if isinstance(values, pd.Categorical):
        common = pd.Index(column["seen"][:_MOST_SHARES], dtype=object)
        bins = common.get_indexer(values.categories) % (count := len(common) + 1)
        bins = bins[values.codes[values.codes >= 0]]
    else:
        bins = np.searchsorted(column["cuts"], values[np.isfinite(values)])
        count = len(column["cuts"]) + 1
    return np.bincount(bins, minlength=count) / max(len(bins), 1)


def usual_range(column: Column) -> tuple[float, float]:
    """The limits beyond which a value is far outside training's range."""
    low, high = column.get("range", (-math.inf, math.inf))
    margin = (_MARGIN_OF_DATES if column["kind"] == "date" else _MARGIN_OF_NUMBERS) * (high - low)
    return low - margin, high + margin


def _words_in(text: str) -> set[str]:
    return {
        word
        for word in re.findall(WORD, text[:_LONGEST_TEXT].casefold())
        if word[0] not in "!?" and not word.isdigit()
    }


def _rounded(shares: np.ndarray) -> list[float]:
    return shares.round(3).tolist()
