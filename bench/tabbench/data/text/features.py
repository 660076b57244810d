"""From a column of free text to a few dozen numbers, fitted on training rows."""

from collections.abc import Hashable
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tabbench.data.table import Table
from tabbench.data.text.embeddings import SentenceModel
from tabbench.data.text.ngrams import Ngrams
from tabbench.errors import UnsupportedError
from tabbench.specs import PreprocessSpec

# These bound the memory and the time that long texts and large tables take.
_LONGEST_TEXT = 10_000
_MOST_FITTED_TEXTS = 20_000
_MOST_FITTED_CHARACTERS = 3_000_000
_TEXTS_AT_ONCE = 4096
_LEAST_SPREAD = 1e-3  # along a direction with less, scaling would blow up rounding errors


@dataclass(frozen=True)
class TextColumn:
    """Turns a column of free text into numbers.

    The features are the logarithm of a text's length, and its vector projected on `directions`,
    which a truncated SVD finds in training. A missing text counts as an empty one.
    """

    name: str
    encoder: Ngrams | SentenceModel
    directions: np.ndarray  # (length of a vector, dimensions), in float16 to keep models small

    @classmethod
    def fit(cls, name: str, column: pd.Series, spec: PreprocessSpec) -> Self:
        from sklearn.utils.extmath import randomized_svd

        texts = _sample(_distinct(column)[0])
        encoder: Ngrams | SentenceModel
        if spec.text == "ngrams":
            encoder, vectors = Ngrams.fit(texts)
        else:
            encoder = SentenceModel.find(spec.text)
            vectors = encoder.vectors(texts)
        directions = np.empty((vectors.shape[1], 0), np.float16)
        # With nearly as many directions as texts, new texts would lie far from training's.
        if count := min(spec.text_dimensions, -(-len(texts) // 2), vectors.shape[1]):
            with threadpool_limits(1):
                found = randomized_svd(vectors, count, n_iter=3, random_state=0)[2].T
            is_used = (vectors @ found).std(axis=0) > _LEAST_SPREAD
            directions = np.ascontiguousarray(found[:, is_used], np.float16)
        return cls(name, encoder, directions)

    @property
    def width(self) -> int:
        return 1 + self.directions.shape[1]

    def transform(self, column: pd.Series) -> np.ndarray:
        texts, rows = _distinct(column)
        numbers, directions = np.empty((len(texts), self.width)), self.directions.astype(float)
        numbers[:, 0] = np.log1p([len(text) for text in texts])
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            batch = slice(start, start + _TEXTS_AT_ONCE)
            numbers[batch, 1:] = self.encoder.vectors(texts[batch]) @ directions
        return numbers.astype(np.float32)[rows]

    def describe(self) -> dict[str, Any]:
        """Everything but the `directions`, as plain JSON."""
        kind = "ngrams" if isinstance(self.encoder, Ngrams) else "model"
        return {"name": self.name, kind: asdict(self.encoder)}

    @classmethod
    def restore(cls, saved: dict[str, Any], directions: np.ndarray) -> Self:
        encoder = (
            Ngrams(**saved["ngrams"]) if "ngrams" in saved else SentenceModel(**saved["model"])
        )
        return cls(saved["name"], encoder, directions)


TextFits = dict[Hashable, tuple[TextColumn, np.ndarray]]


def fit_text(
    name: str, column: pd.Series, spec: PreprocessSpec, earlier: TextFits | None
) -> tuple[TextColumn, np.ndarray]:
    """Fit a text column and transform its rows. `earlier` caches the fits on one table."""
    earlier = {} if earlier is None else earlier
    key = name, spec.text, spec.text_dimensions, column.index.to_numpy().tobytes()
    if key not in earlier:
        fitted = TextColumn.fit(name, column, spec)
        earlier[key] = fitted, fitted.transform(column)
    return earlier[key]


def embed_table(table: Table, spec: PreprocessSpec, device: str, threads: int) -> None:
    """Embed all of a table's texts before any fit, if a sentence model is set.

    That model learns nothing from them, so every fold, member and trial can share the result.
    """
    if spec.text == "ngrams":
        return
    if not table.text:
        raise UnsupportedError(
            f"preprocess.text={spec.text} has nothing to embed: no column of {table.name} is read "
            "as free text. Name one in dataset.text."
        )
    model = SentenceModel.find(spec.text)
    for name in table.text:
        model.store(sorted(_distinct(table.features[name])[0]), device, threads)


def _distinct(column: pd.Series) -> tuple[list[str], np.ndarray]:
    """The distinct texts, and each row's position among them."""
    rows, texts = pd.factorize(column.astype("string").fillna("").str.slice(0, _LONGEST_TEXT))
    return texts.tolist(), rows


def _sample(texts: list[str]) -> list[str]:
    order = np.random.RandomState(0).permutation(len(texts))[:_MOST_FITTED_TEXTS]
    fits = np.cumsum([len(texts[position]) for position in order]) <= _MOST_FITTED_CHARACTERS
    return [texts[position] for position in order[fits]]
