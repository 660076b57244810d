"""Numbers as a spreadsheet spells them: 1,234.5 or 1.234,5 or 85%."""

import re
from pathlib import Path

import pandas as pd

from tabbench.errors import InputError

_BLANKS = {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "none", "null"}
_SPELLINGS = {
    point: re.compile(
        rf"([+-]?(?:[1-9]\d{{0,2}}(?:[{group}\s'\u2019]\d{{3}})+|\d+|(?=[{point}]\d)))"
        rf"(?:[{point}](\d*))?(e[+-]?\d+)?\s*(%?)"
    )
    for point, group in (".,", ",.")
}


def parse_numbers(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Read all `cells` with one decimal mark: the one that makes sense of them. Blanks are NaN."""
    texts = [text for text in pd.unique(cells.to_numpy().ravel()) if text.casefold() not in _BLANKS]
    dot = {text: _parse(text, ".") for text in texts}
    comma = {text: _parse(text, ",") for text in texts} if "," in "".join(texts) else dot
    values = min(dot, comma, key=lambda reading: list(reading.values()).count(None))
    if unreadable := [text for text in texts if values[text] is None]:
        mark = "point" if values is dot else "comma"
        raise InputError(
            f"{_locate(unreadable[0], cells, path)} is not a number with a decimal {mark}. "
            "Correct it, or leave the cell empty."
        )
    # 1.234 is how we write numbers ourselves, but 1,234 alone could be either.
    if None not in comma.values() and (doubtful := [t for t in texts if "," in t and dot[t]]):
        text = doubtful[0]
        if values is dot:
            raise InputError(
                f"{_locate(text, cells, path)} could mean {dot[text]:g} or {comma[text]:g}. "
                "Save the numbers with a decimal point and no thousands separator."
            )
    return cells.map(values.get).astype(float)


def _parse(text: str, point: str) -> float | None:
    match = _SPELLINGS[point].fullmatch(text.casefold().replace("\N{MINUS SIGN}", "-"))
    if not match:
        return None
    whole, fraction, exponent, percent = match.groups("")
    digits = re.sub(r"[^\d+-]", "", whole)
    return float(f"{digits}.{fraction}0{exponent}") / (100 if percent else 1)


def _locate(text: str, cells: pd.DataFrame, path: Path) -> str:
    line, column = cells.eq(text).stack().idxmax()
    return f"{path}, line {line}, column {column}: {text!r}"
