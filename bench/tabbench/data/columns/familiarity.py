"""Comparing a column of new rows with training's: respelt categories, and unfamiliar values."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tabbench.data.columns.kinds import Reading, quote
from tabbench.data.columns.summaries import (
    Column,
    category_summary,
    number_summary,
    usual_range,
    without_words,
)
from tabbench.data.readers.cells import as_categories, cell_text, loose_form
from tabbench.data.table import Source
from tabbench.errors import InputError
from tabbench.wording import quoted

# The categories that `pandas.read_csv` turns into missing values.
PANDAS_GAPS = (
    *("NA", "None", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>", "#N/A", "#NA", "#N/A N/A"),
    *("-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_RESPELT = rf"{_NUMBER}|(?i:true|false)|.* 00:00:00"
# These keep a column of ids from bloating the saved model.
_MOST_SEEN = 1000
_MOST_SPELLINGS = 10_000
_NOTABLE_SHARE = 0.1


def profile(reading: Reading) -> dict[str, Any]:
    """What a layout records of a column's values."""
    if reading.kind != "categorical":
        missing = 1 - int(np.count_nonzero(np.isfinite(reading.values))) / len(reading.values)
        return {"missing": missing} | number_summary(reading)
    gaps, counts = _counts(reading.values)
    names, size = reading.values.categories, len(reading.values)
    order = np.argsort(-counts, kind="stable")
    if is_complete := len(names) <= _MOST_SEEN and len(names) <= max(size / 2, 50):
        seen = ranked = [*np.array(names.tolist(), object)[order]]
        unseen = np.count_nonzero(counts == 1)  # as many as a new sample would have (Good, 1953)
    else:
        common = order[:_MOST_SEEN][counts[order[:_MOST_SEEN]] > 1]
        common = pd.unique(np.append(common, np.flatnonzero(names.isin(PANDAS_GAPS))))
        # A row counts as seen only if its category would be among these without that row.
        fewest = np.delete(counts, common).max(initial=1) + 1
        seen, unseen = names[common].tolist(), counts[counts <= fewest].sum()
        ranked = names[order[names.str.fullmatch(_RESPELT)[order]]].tolist()
    return {
        "missing": gaps / size,
        "seen": seen,
        "seen_all": is_complete,
        "unseen": float(unseen / size),
        "spellings": _spellings(ranked),
    } | category_summary(reading.values, seen)


def _counts(values: pd.Categorical) -> tuple[int, np.ndarray]:
    """The number of missing values, and that of each category."""
    counts = np.bincount(values.codes.astype(np.int64) + 1, minlength=len(values.categories) + 1)
    return int(counts[0]), counts[1:]


def _spellings(names: list[str]) -> dict[str, str]:
    """Map each plain form to the category that has it, unless several do."""
    forms = [_plain(name) for name in names]
    counts = Counter(forms)
    pairs = [(form, name) for form, name in zip(forms, names, strict=True) if form != name]
    return {form: name for form, name in pairs[:_MOST_SPELLINGS] if counts[form] == 1}


def _plain(name: str) -> str:
    """A category as a spreadsheet or pandas would rewrite it: 01234 becomes 1234."""
    if name.isdecimal():
        return name.lstrip("0") or "0"
    if re.fullmatch(_NUMBER, name):
        return cell_text(float(name))
    return name.title() if name.lower() in ("true", "false") else name.removesuffix(" 00:00:00")


def respelt(values: pd.Categorical, column: Column) -> pd.Categorical:
    """Give new categories the spelling that they had in training, missing values included."""
    seen, spellings = column.get("seen", []), column.get("spellings", {})
    known, gap_words = set(seen), [name for name in seen if name in PANDAS_GAPS]
    stand_in = gap_words[0] if gap_words and not column["missing"] else None

    def as_in_training(name: str) -> str | None:
        if name in known or name in spellings or "seen" not in column:
            return spellings.get(name, name)
        if name in PANDAS_GAPS and (gap_words or column.get("missing")):
            return stand_in
        plain = _plain(name)
        is_only_one = plain in known and column["seen_all"]
        return spellings.get(plain, plain if is_only_one else name)

    before = values.categories.tolist()
    after = [*map(as_in_training, before), stand_in]
    if after == [*before, None]:
        return values
    codes = np.where(values.codes < 0, len(after) - 1, values.codes.astype(np.int64))
    return as_categories(pa.array(after, pa.large_string()).take(codes))


def surprises(source: Source, column: Column, found: Reading, used: Reading) -> Iterator[str]:
    """Yield warnings if a column has many more unseen, extreme or missing values than training.

    `found` is the column as it was read, and `used` is the same in training's spelling.
    """
    if "missing" not in column:  # older saved models do not record it
        return
    name, size, values = column["name"], len(used.values), used.values
    if used.kind == "categorical":
        gaps, counts = _counts(values)
        counts[values.categories.isin(column["seen"])] = 0
        if is_many_more(counts.sum(), size, column["unseen"]):
            yield _unseen(column, values.categories[counts.argmax()], counts.sum(), size)
        elif counts.any():
            yield from _near_matches(column, values.categories[counts > 0].tolist())
        yield from _lost_words(source, column, found.values)
        yield from _unknown_words(column, values)
    else:
        yield from _far_outside(source, column, values)
        gaps = int(np.count_nonzero(~np.isfinite(values)))
    if not is_many_more(gaps, size, column["missing"]):
        return
    if used.strays:
        example = str(source.frame[name].iloc[used.strays[0]]).strip()[:40]
        what = f"cannot be read ({example!r})" + (
            " or are empty" if gaps > len(used.strays) else ""
        )
    else:
        row = int(np.argmax(values.isna() if used.kind == "categorical" else ~np.isfinite(values)))
        what = f"are empty or missing (the first in data row {source.first_row + row + 1:,})"
    usual = f"{column['missing']:.0%}"
    yield f"{gaps:,} of {size:,} values of {name!r} {what}; in training {usual} were."


def check_per_cent(source: Source, column: Column, reading: Reading) -> None:
    """Refuse numbers that are 100 times off, because a per cent sign has come or gone.

    12.5% and 0.125 are the same number, so a change of sign that keeps the size is accepted.
    """
    if column.get("per_cent", reading.has_per_cent) == reading.has_per_cent:
        return
    sizes = np.where(np.isfinite(reading.values), abs(reading.values), 0)
    low, high = column["range"]
    largest, before = sizes.max(initial=0), max(abs(low), abs(high))
    if column["per_cent"] and largest > 2 * before:
        had, remedy = "a", "Add the sign, or divide the values by 100."
    elif not column["per_cent"] and 0 < 10 * largest < before and (before > 1 or largest < low):
        had, remedy = "no", "Remove the sign, which divides the values by 100."
    else:
        return
    raise InputError(
        f"Column {column['name']!r} had {had} per cent sign in training, but "
        f"{quote(source, column['name'], int(sizes.argmax()))}. {remedy}"
    )


def _far_outside(source: Source, column: Column, values: np.ndarray) -> Iterator[str]:
    low, high = usual_range(column)
    rows = np.flatnonzero(np.isfinite(values) & ((values < low) | (values > high)))
    if not len(rows):
        return
    edges = [f"{edge:g}" for edge in column["range"]]
    if column["kind"] == "date":
        edges = [str(np.datetime64(round(edge), "s"))[:10] for edge in column["range"]]
    yield (
        f"{len(rows):,} of {len(values):,} values of {column['name']!r} lie far outside training's "
        f"range of about {edges[0]} to {edges[1]}: {quote(source, column['name'], rows[0])}."
    )


def _unknown_words(column: Column, values: pd.Categorical) -> Iterator[str]:
    if not column.get("words"):
        return
    codes = values.codes[values.codes >= 0]
    sample = codes[:: len(codes) // _MOST_SEEN + 1]
    is_unknown = without_words(texts := values.categories[sample].tolist(), column["words"])
    if is_many_more(int(is_unknown.sum()), len(sample), column["without_words"]):
        yield (
            f"{is_unknown.mean():.0%} of the texts in {column['name']!r} have none of the words "
            f"that were common in training ({texts[is_unknown.argmax()][:40]!r})."
        )


def is_many_more(count: int, size: int, usual: float) -> bool:
    """Whether a count is above its usual share by a tenth, and by three standard errors."""
    excess = count - usual * size
    return excess > 0 and excess >= max(
        _NOTABLE_SHARE * size, 3 * math.sqrt(size * usual * (1 - usual))
    )


def _unseen(column: Column, example: str, count: int, size: int) -> str:
    alike = [name for name in column["seen"] if name.casefold() == example.casefold()]
    had = quoted([name[:40] for name in alike or column["seen"]], 3)
    known = f"; training had {had}" if had else ""
    how = "never seen" if column["seen_all"] else "rarely or never seen"
    return (
        f"{count:,} of {size:,} values of {column['name']!r} were {how} in training "
        f"({example[:40]!r}{known})."
    )


def _near_matches(column: Column, unseen: list[str]) -> Iterator[str]:
    """Warn of an unseen value that is a known one in another spelling, however rare it is."""
    known = {loose_form(name): name for name in column["seen"]}
    for name in unseen:
        if match := known.get(loose_form(name)):
            yield (
                f"Column {column['name']!r} has {name[:40]!r}, and training had {match[:40]!r}. "
                "They count as different values. If they mean the same, spell them alike."
            )
            return


def _lost_words(source: Source, column: Column, found: pd.Categorical) -> Iterator[str]:
    words = [name for name in column["seen"] if name in PANDAS_GAPS]
    were_several = len(words) + bool(column["missing"]) > 1
    is_from_pandas = source.separator is None and not found.categories.isin(words).any()
    if were_several and is_from_pandas and found.isna().any():
        kinds = quoted(words) + (" and empty cells" if column["missing"] else "")
        yield (
            f"In column {column['name']!r}, training told apart {kinds}, but pandas reads them all "
            "as missing. If these rows came through pandas, give it keep_default_na=False."
        )
