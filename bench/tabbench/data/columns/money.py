"""Amounts of money that name their currency in letters: US$1,200, 1.200 EUR, 1200円."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from tabbench.wording import quoted

# ISO 4217, with the codes that were withdrawn in recent years, and some informal ones.
_CODES = """
    AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTC BTN BWP
    BYN BZD CAD CDF CFA CHF CLP CNH CNY COP CRC CUP CVE CZK DEM DJF DKK DOP DZD EGP ERN ETB EUR FJD
    FKP GBP GEL GHS GIP GMD GNF GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES
    KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR
    MWK MXN MYR MZN NAD NGN NIO NIS NOK NPR NTD NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RMB RON RSD
    RUB RUR RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SVC SYP SZL THB TJS TMT TND TOP TRY
    TTD TWD TZS UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG ZWL
"""
_LOCAL_NAMES = """
    [Kk]r Dkr Nkr Skr S?Fr Rs Rp RM R S/ Bs Gs K[Ss]h Tk Dhs? TL FCFA Ft lei din kn zł Kč đ VNĐ
    лв руб грн 円 元 圓 원 บาท (?i:usd|eur|gbp|chf|euros?|dollars?|yen|yuan|rupees?)
"""  # noqa: RUF001
# This part is also valid in Python's `re`.
LETTERS = rf"(?:{'|'.join(_CODES.split())}|(?:{'|'.join(_LOCAL_NAMES.split())})\.?)"
_CURRENCY = rf"(?:[A-Z][A-Za-z]{{0,2}} ?\p{{Sc}}|\p{{Sc}} ?[A-Z]{{1,3}}|{LETTERS})"
_BEFORE = rf"^([-+(\x{{2212}}]?) ?(?P<currency>{_CURRENCY}) ?([-+(\x{{2212}}]?[\d\p{{Sc}}])"
_AFTER = rf"([\d)-]) ?(?P<currency>{_CURRENCY})(\)?)$"
# These also begin the names of rooms, ranks and products.
_MAY_BE_A_CODE = re.compile(
    r"(?:R|RM|Rs|Fr|TL|ALL|AMD|BOB|CAD|CUP|GEL|MAD|MOP|PEN|SOS|TOP|TRY)[ -]?\d+(?:\.\d)?"
    rf"|{LETTERS}(?:[ -]?0|-)\d+"
)


def without_currency(text: pa.Array) -> pa.Array:
    """The amounts without the currency's letters. Other text stays as it is."""
    if not _has_letters(text):
        return text
    text = pc.replace_substring_regex(text, _BEFORE, r"\1\3")
    text = pc.replace_substring_regex(text, _AFTER, r"\1\3")
    return pc.replace_substring_regex(text, r"(\d[.,])-$", r"\100")  # a round sum, as in CHF 12.-


def check_currencies(column: str, text: pa.Array) -> tuple[str, ...]:
    """A notice if the amounts name several currencies."""
    if not _has_letters(text):
        return ()
    patterns = (
        rf"^[-+(]? ?(?P<currency>{_CURRENCY}) ?[-+(]?\d",
        rf"[\d)-] ?(?P<currency>{_CURRENCY})\)?$",
    )
    found = (pc.extract_regex(text, pattern).flatten()[0].drop_null() for pattern in patterns)
    names = sorted({name.upper().rstrip(".") for some in found for name in some.unique().tolist()})
    notice = (
        f"Column {column!r} has amounts in {quoted(names)}, which are read without converting "
        "them. If these are different currencies, convert the amounts to one."
    )
    return (notice,) if len(names) > 1 else ()


def may_be_codes(cells: list[str]) -> bool:
    """Whether all the cells that begin with a letter could be labels, such as R12 or USD-007."""
    lettered = [cell for cell in cells if cell[0].isalpha() and cell[-1].isdigit()]
    return bool(lettered) and all(map(_MAY_BE_A_CODE.fullmatch, lettered))


def _has_letters(text: pa.Array) -> bool:
    return bool(pc.match_substring_regex(text, r"[^ -@]").true_count)  # quicker than \pL
