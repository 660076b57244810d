"""Months, quarters and dates in other languages, rewritten in a form that `dates` reads.

A month or a quarter becomes its first day: `Q2 2019` is `1 apr 2019`.
"""

import re
import unicodedata
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# English, German, French, Spanish, Portuguese, Italian and Dutch, without accents.
_MONTH_NAMES = (
    "january januar janner janvier enero janeiro gennaio januari",
    "february februar fevrier febrero fevereiro febbraio februari",
    "march marz maerz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august aout agosto augustus",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dezembro dicembre",
)
_MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, 5, None)
    if name[:length] != "jui"  # June or July
}
MONTH_STARTS = "|".join(
    sorted({name[:3] for name in _MONTHS} | {"jui", "mär", "fév", "déc", "aoû", "jän"})
)

_YEAR, _LONG_YEAR = r"(?:fy ?)?'?(?P<year>\d{4}|\d\d)", r"(?P<year>(?:1[89]|2[01])\d\d)"
_MONTH, _NAME = r"(?P<month>0?[1-9]|1[0-2])", r"(?P<name>[a-z]{3,10})\.?"
_DAY = r"(?P<day>\d\d?)(?:\.|er|o)?"
_QUARTER = r"(?:q|qtr\.? ?|quarter ?)(?P<quarter>[1-4])"
_NTH_QUARTER = r"(?P<quarter>[1-4])(?:st|nd|rd|th|\.)? ?(?:q|qtr\.?|quarter|quartal)"
_GAP = r"(?:[-/,. ]{0,2}| del? | of )"
_FORMS = [
    re.compile(form)
    for form in (
        rf"{_MONTH} ?[-/. ] ?{_LONG_YEAR}",
        rf"{_LONG_YEAR}(?:[-/. ]|[- ]?m){_MONTH}",
        rf"{_LONG_YEAR}(?P<month>0[1-9]|1[0-2])",
        r"(?P<month>0[1-9]|1[0-2])/(?P<year>\d\d)",
        rf"{_NAME}{_GAP}{_YEAR}",
        rf"{_YEAR}{_GAP}{_NAME}",
        rf"{_DAY}{_GAP}{_NAME}{_GAP}{_YEAR}",
        rf"{_LONG_YEAR}{_GAP}{_NAME}{_GAP}{_DAY}",
        rf"{_QUARTER}{_GAP}{_YEAR}",
        rf"{_YEAR}{_GAP}{_QUARTER}",
        rf"{_NTH_QUARTER}{_GAP}{_YEAR}",
        rf"{_LONG_YEAR}[-/ ]{_NTH_QUARTER}",
        rf"t(?P<quarter>[1-4])[-/ ]{_LONG_YEAR}",  # trimestre
        rf"{_LONG_YEAR}[- ]?t(?P<quarter>[1-4])",
        rf"{_LONG_YEAR}[-/.] ?{_MONTH}[-/.] ?{_DAY}",
        rf"{_LONG_YEAR} ?[年년] ?(?:{_MONTH} ?[月월]份? ?(?:{_DAY} ?[日号號일]?)?)?",
        rf"{_LONG_YEAR} ?[年년]度? ?[第q]?(?P<quarter>[1-4]) ?(?:季度?|四半期|분기|)",
    )
]
_TIME = re.compile(r"(.*?)[ ,]*(?<!\d)(\d{1,2}:\d\d.*)")

_ERAS = {
    "明治": 1867,
    "大正": 1911,
    "昭和": 1925,
    "平成": 1988,
    "令和": 2018,
    "民国": 1911,
    "民國": 1911,
}
_ERA_YEAR = re.compile(rf"({'|'.join(_ERAS)}) ?(\d+|元)")
_WEEKDAY = re.compile(r"\([月火水木金土日월화수목금토일]\)|\(?(?:(?:星期|[周週]).|.曜日|.요일)\)?")
_NUMERALS = "〇一二三四五六七八九"
_HALVES = {"上午": " am", "午前": " am", "오전": " am", "下午": " pm", "午後": " pm", "오후": " pm"}
_CLOCK_IN_WORDS = re.compile(r"(\d+)[时時点點시] ?(?:(\d+)[分분] ?(?:(\d+)[秒초])?)?")

_MONTH_AND_TWO_DIGITS = (
    re.compile(rf"(?i)(?P<month>(?:{MONTH_STARTS})[a-z]*\.?[-/ ]?|[01]\d/)(?P<number>\d\d)"),
    re.compile(rf"(?i)(?P<number>\d\d)[-/. ]{{0,2}}(?P<month>(?:{MONTH_STARTS})[a-z]*)\.?"),
)


def respell(cell: str, has_padded_months: bool) -> str | None:
    """The date as `31 jan 2019`, with any time after it. None if it is in none of these forms.

    A program that takes months for numbers drops their last zeros. So `1.202` is `1.2020`, and in
    a column that writes January as `2019.01`, `2019.1` is October.
    """
    text = cell if cell.isascii() else _in_digits(unicodedata.normalize("NFKC", cell))
    date, time = found.groups() if (found := _TIME.fullmatch(text)) else (text, "")
    date = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", _decomposed(date)))
    if short := re.fullmatch(r"(\d\d?\.)([12]\d{0,2})", date):
        date = short[1] + short[2].ljust(4, "0")
    elif has_padded_months and re.fullmatch(r"\d{4}\.1", date):
        date += "0"
    for form in _FORMS:
        if (found := form.fullmatch(date)) and (month := _month_of(parts := found.groupdict())):
            name = _MONTH_NAMES[month - 1][:3]
            return f"{parts.get('day') or 1} {name} {parts['year']} {time}".strip()
    return None


def _decomposed(date: str) -> str:
    return unicodedata.normalize("NFD", date.lower().replace("\u2019", "'").strip())


def _month_of(parts: dict[str, str]) -> int | None:
    if "quarter" in parts:
        return 3 * int(parts["quarter"]) - 2
    return _MONTHS.get(parts["name"]) if "name" in parts else int(parts["month"] or 1)


def _in_digits(text: str) -> str:
    """Rewrite the numerals, eras and times of Chinese, Japanese and Korean, and drop weekdays."""
    text = re.sub(f"[{_NUMERALS}零十]+(?!半期)", _numeral, _WEEKDAY.sub(" ", text))
    text = _ERA_YEAR.sub(lambda m: str(_ERAS[m[1]] + int(m[2].replace("元", "1"))), text)
    text = _CLOCK_IN_WORDS.sub(lambda m: "{}:{:0>2}:{:0>2}".format(*m.groups("0")), text)
    for word, half in _HALVES.items():
        text = text.replace(word, " ").strip() + half if word in text else text
    return " ".join(text.split())


def _numeral(found: re.Match[str]) -> str:
    """二〇一九 is 2019, and 二十一 is 21."""
    digits = found[0].translate(str.maketrans(_NUMERALS + "零", "01234567890"))
    tens, ten, ones = digits.partition("十")
    return f"{tens or 1}{ones or 0}" if ten else digits


def has_padded_months(text: pa.Array) -> bool:
    return bool(pc.match_substring_regex(text, r"^\d{4}\.0\d$").true_count)


def may_lack_years(cells: list[str]) -> bool:
    """Whether the numbers in cells such as `Jan-19` are more likely days than years."""
    found = [
        match for form in _MONTH_AND_TWO_DIGITS for match in map(form.fullmatch, cells) if match
    ]
    months = {match["month"] for match in found}
    numbers = sorted({int(match["number"]) for match in found})
    if len(months) == 1:  # the days of one month, or labels such as `Set 40`
        return True
    if not numbers or numbers[0] == 0 or numbers[-1] > 31:
        return False
    has_digits = any(month[0].isdigit() for month in months)  # 08/10 may be a score or a size
    is_doubtful = numbers[0] <= 12 and (numbers[-1] >= 28 or has_digits)
    return is_doubtful or any(b - a > 5 for a, b in pairwise(numbers))


def are_months(values: np.ndarray) -> bool:
    """Whether numbers are all of the form MM.YYYY, or all of the form YYYY.MM."""
    first = values[:20].tolist()  # nearly every column fails here, and quickly
    if not all(v != v or (0.189 < v % 1 < 0.211 and v < 13) or 1900 < v < 2100 for v in first):
        return False
    distinct = np.unique(values[~np.isnan(values)])
    whole, decimals = np.divmod(np.round(distinct * 1e4), 1e4)
    if len(distinct) < 3 or not np.allclose(whole + decimals / 1e4, distinct, rtol=0, atol=1e-9):
        return False
    if whole.min() >= 1 and whole.max() <= 12:
        are_years = decimals.min() >= 1900 and decimals.max() < 2100
        # An exchange rate has one whole part, and 1.2, 2.2 and 3.2 are not of the year 2000.
        return bool(are_years and np.ptp(whole) > 0 and (decimals % 100).any())
    if whole.min() < 1900 or whole.max() >= 2100:
        return False
    hundredths, late = {*(decimals / 100).tolist()}, {11, 12}
    # Tenths alone are more likely fractions of a year.
    is_unpadded = hundredths <= {*range(10, 100, 10), *late} and not hundredths.isdisjoint(late)
    return is_unpadded or (hundredths <= {*range(1, 13)} and len(hundredths) > 1)
