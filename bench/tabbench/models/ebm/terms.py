"""A fitted EBM as plain arrays, since its package can only load one from a pickle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save


@dataclass(frozen=True)
class Term:
    """One term of an EBM: scores over the bins of one column, a pair, or none (the intercept).

    `scores` has an axis for each of `columns`, and a last one for the outputs. Along a column,
    position 0 is for missing values, and 1 + i for values that reach i of its `cuts`.
    """

    columns: tuple[int, ...]
    cuts: tuple[np.ndarray, ...]
    scores: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Look up each row's scores, as (rows, outputs)."""
        positions = tuple(
            np.where(np.isnan(x[:, column]), 0, 1 + np.searchsorted(cuts, x[:, column], "right"))
            for column, cuts in zip(self.columns, self.cuts, strict=True)
        )
        return np.broadcast_to(self.scores[positions], (len(x), self.scores.shape[-1]))


def terms_of(machine: Any, cardinalities: dict[int, int]) -> list[Term]:
    """Read a fitted estimator's terms. `cardinalities` covers the categorical columns."""
    intercept = np.atleast_1d(machine.intercept_)
    terms = [Term((), (), intercept)]
    for columns, table in zip(machine.term_features_, machine.term_scores_, strict=True):
        scores, cuts = table.reshape(*table.shape[: len(columns)], len(intercept)), []
        for axis, column in enumerate(columns):
            bins = machine.bins_[column][: len(columns)][-1]  # a pair's bins are coarser
            if column in cardinalities:  # its last position, for unseen categories, scores 0
                places = {int(float(text)): place for text, place in bins.items()}
                indices = range(cardinalities[column])
                scores = scores.take([0, *(places.get(i, -1) for i in indices)], axis)
                bins = np.array(indices[1:], np.float64)
            cuts.append(bins)
        terms.append(Term(tuple(map(int, columns)), tuple(cuts), scores))
    return terms


def mean_of(machines: Sequence[Sequence[Term]]) -> list[Term]:
    """Average the terms of several fits, which share their bins but may differ in their pairs."""
    means: dict[tuple[int, ...], Term] = {}
    for term in (term for terms in machines for term in terms):
        so_far = means[term.columns].scores if term.columns in means else 0
        means[term.columns] = replace(term, scores=so_far + term.scores / len(machines))
    return list(means.values())


def save_terms(terms: Sequence[Term], path: Path) -> None:
    arrays = {}
    for number, term in enumerate(terms):
        arrays[f"{number}/columns"] = np.array(term.columns, np.int64)
        arrays[f"{number}/scores"] = np.ascontiguousarray(term.scores)
        arrays |= {f"{number}/cuts/{axis}": cuts for axis, cuts in enumerate(term.cuts)}
    path.write_bytes(save(arrays))


def load_terms(path: Path) -> list[Term]:
    arrays, terms = load_file(path), []
    for number in range(sum(name.endswith("/scores") for name in arrays)):
        columns = tuple(arrays[f"{number}/columns"].tolist())
        cuts = tuple(arrays[f"{number}/cuts/{axis}"] for axis in range(len(columns)))
        terms.append(Term(columns, cuts, arrays[f"{number}/scores"]))
    return terms
