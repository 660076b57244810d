"""Texts as TF-IDF weights of their word and character n-grams.

scikit-learn does the counting. Only the n-grams and their weights are kept, so that a saved model
needs no pickle. Saved models depend on how texts are cut up here: that must not change.
"""

import string
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

_MOST_NGRAMS = 4000  # of each kind
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
_MARKS = "".join(f"\\{mark}" for mark in string.punctuation) + "\u2010-\u2027\u3001-\u301f"
# Not \w, which breaks words at the vowel signs of Indic scripts and leaves out emoji.
WORD = rf"[{_IDEOGRAPHS}!?]|[^\s{_IDEOGRAPHS}{_MARKS}]+"


@dataclass(frozen=True)
class Ngrams:
    """The most common n-grams of each kind, and the inverse document frequency of each."""

    words: dict[str, float]
    characters: dict[str, float]

    @classmethod
    def fit(cls, texts: Sequence[str]) -> tuple[Self, sparse.csr_matrix]:
        """Choose the n-grams. Returns them with the vectors of these texts."""
        plain = _plain(texts)
        words, word_counts = _most_common(*_count_words(plain))
        characters, character_counts = _most_common(*_count_characters(plain))
        self = cls(words, characters)
        return self, self._weighted(word_counts, character_counts)

    def vectors(self, texts: Sequence[str]) -> sparse.csr_matrix:
        plain = _plain(texts)
        _, words = _count_words(plain, list(self.words))
        _, characters = _count_characters(plain, list(self.characters))
        return self._weighted(words, characters)

    def _weighted(self, *counts: sparse.csr_matrix) -> sparse.csr_matrix:
        """Apply TF-IDF, and scale words and characters to the same length."""
        from sklearn.preprocessing import normalize

        blocks = []
        for block, weights in zip(counts, (self.words, self.characters), strict=True):
            block.sort_indices()
            block.data = (1 + np.log(block.data)) * np.array([*weights.values()])[block.indices]
            blocks.append(normalize(block, copy=False) if weights else block)
        return sparse.hstack(blocks, format="csr")


Counts = tuple[np.ndarray, sparse.csr_matrix]  # the n-grams, and how often each text has each


def _plain(texts: Sequence[str]) -> list[str]:
    return [unicodedata.normalize("NFKC", text).casefold() for text in texts]


def _count_words(texts: list[str], known: list[str] | None = None) -> Counts:
    return _count(texts, known, token_pattern=WORD, ngram_range=(1, 2))


def _count_characters(texts: list[str], known: list[str] | None = None) -> Counts:
    """Count character n-grams. Cutting up each distinct word once is several times faster."""
    words, in_texts = _count(texts, None, analyzer=str.split)
    ngrams, in_words = _count(words.tolist(), known, analyzer="char_wb", ngram_range=(3, 4))
    return ngrams, in_texts @ in_words


def _count(texts: list[str], known: list[str] | None, **cutting: object) -> Counts:
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(lowercase=False, vocabulary=known, dtype=np.float64, **cutting)
    if known == [] or not any(map(counter.build_analyzer(), texts)):  # which scikit-learn refuses
        return np.array(known or [], object), sparse.csr_matrix((len(texts), len(known or [])))
    counts = counter.fit_transform(texts)
    return counter.get_feature_names_out(), counts


def _most_common(
    ngrams: np.ndarray, counts: sparse.csr_matrix
) -> tuple[dict[str, float], sparse.csr_matrix]:
    """Keep the most common n-grams that occur in two texts or more.

    scikit-learn's `max_features` is not used, since it breaks ties differently on each processor.
    """
    from sklearn.feature_extraction.text import TfidfTransformer

    spread = counts.getnnz(axis=0)
    kept = np.sort(np.argsort(-spread, kind="stable")[: min(_MOST_NGRAMS, np.sum(spread > 1))])
    counts = counts[:, kept]
    weights = TfidfTransformer().fit(counts).idf_.round(3).tolist() if kept.size else []
    return dict(zip(ngrams[kept], weights, strict=True)), counts
