"""Which rows train, which validate and which test."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tabbench.data.table import Fold, Table
from tabbench.errors import InputError
from tabbench.specs import SplitSpec


@dataclass(frozen=True, eq=False)
class Split:
    """One fold, as sorted positions in a table. `kind` is `source` for the source's own."""

    kind: str
    fold: int
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for part in (self.train, self.val, self.test):
            digest.update(np.append(part, -1).astype("<i8").tobytes())
        return digest.hexdigest()[:16]


def make_splits(table: Table, spec: SplitSpec) -> list[Split]:
    """The folds that `spec` asks for, numbered on through the repeats."""
    folds = table.folds if spec.kind == "auto" and table.folds else _draw_folds(table, spec)
    wanted = range(len(folds)) if spec.only is None else sorted(set(spec.only))
    if not wanted or max(wanted) >= len(folds):
        raise InputError(
            f"split.only={list(wanted)}: {table.name} has folds 0 to {len(folds) - 1}."
        )
    return [_with_validation(table, folds[number], number, spec) for number in wanted]


def _draw_folds(table: Table, spec: SplitSpec) -> tuple[Fold, ...]:
    rows = np.arange(len(table))
    folds = []
    for repeat in range(spec.repeats):
        order = _shuffle_by_class(table, rows, [spec.seed, 0, repeat])
        if spec.kind == "cv":
            tests = [order[start :: spec.folds] for start in range(spec.folds)]
        else:
            tests = [_take_evenly(order, spec.test_size)]
        folds += [Fold(np.setdiff1d(rows, test), test) for test in tests]
    return tuple(folds)


def _with_validation(table: Table, fold: Fold, number: int, spec: SplitSpec) -> Split:
    val = fold.val
    if val is None:
        order = _shuffle_by_class(table, fold.train, [spec.seed, 1, number])
        val = _take_evenly(order, spec.val_size)
    kind = spec.kind if spec.kind != "auto" else "source" if table.folds else "holdout"
    return Split(kind, number, np.setdiff1d(fold.train, val), np.sort(val), np.sort(fold.test))


def _shuffle_by_class(table: Table, rows: np.ndarray, seed: list[int]) -> np.ndarray:
    """Rows in random order, class after class, so that evenly spaced ones are stratified."""
    # RandomState's stream is frozen, so a NumPy upgrade never moves a row.
    order = np.random.RandomState(seed).permutation(rows)
    if table.task == "regression":
        return order
    return order[np.argsort(table.target[order], kind="stable")]


def _take_evenly(order: np.ndarray, share: float) -> np.ndarray:
    count = int(np.ceil(round(share * len(order), 6)))
    return order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]
