"""Telling free text from categories, ids, codes and names. docs/text.md states the rule."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_FEWEST_VALUES = 20
_MOST_CATEGORIES = 1000  # that preprocessing keeps by default
_SAMPLE_SIZE = 500
_SAMPLE_CHARACTERS = 400
# Letters with punctuation around them, which rules out codes, paths and e-mail addresses.
_WORD = r"^\pP*\pL[\pL\pM]*(['\x{2019},.-]+\pL[\pL\pM]*)?\pP*$"
# Scripts without spaces, and about how many letters make a word in them.
_UNSPACED = {r"[\p{Han}\p{Hiragana}\p{Katakana}]": 2, r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]": 5}
_LABEL = re.compile(r"(?i)(name|address|\b(id|code|street))s?\b|(名称|姓名|氏名|名前|地址|住所)$")


def is_free_text(name: str, values: pd.Categorical) -> bool:
    """Whether most values are sentences, or phrases that read like the start of one."""
    distinct = values.categories
    share = len(distinct) / max(int(np.count_nonzero(values.codes >= 0)), 1)
    if len(distinct) < _FEWEST_VALUES or (share < 0.2 and len(distinct) <= _MOST_CATEGORIES):
        return False
    sample = distinct[:: len(distinct) // _SAMPLE_SIZE + 1]
    words, capitalised = _count_words([text[:_SAMPLE_CHARACTERS] for text in sample])
    is_label = _LABEL.search(name.replace("_", " "))
    if words.mean() >= (12 if is_label else 8):
        return True
    if is_label or capitalised > 0.6:
        return False
    is_phrase = share >= 0.5 and words.mean() >= 3 and np.mean(words >= 5) >= 0.1
    return bool(is_phrase or words.mean() >= 6)


def _count_words(texts: list[str]) -> tuple[np.ndarray, float]:
    """The words in each text, and the share of capitalised ones among all but the first."""
    pieces = pc.utf8_split_whitespace(pa.array(texts, pa.string()))
    tokens, owners = pieces.flatten(), pc.list_parent_indices(pieces).to_numpy()
    is_word = pc.match_substring_regex(tokens, _WORD).to_numpy(False)
    unspaced = sum(
        pc.count_substring_regex(tokens, script).to_numpy() / letters
        for script, letters in _UNSPACED.items()
    )
    words = np.maximum(is_word, unspaced)
    is_capital = pc.match_substring_regex(tokens, r"^\pP*\p{Lu}").to_numpy(False)
    is_later = np.diff(owners, prepend=-1) == 0
    capitalised = words[is_later & is_capital].sum() / max(words[is_later].sum(), 1)
    return np.bincount(owners, words, len(texts)), capitalised
