"""Which rows train, which validate and which test."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabbench.data.copies import copies_among
from tabbench.data.table import Fold, Table
from tabbench.errors import InputError
from tabbench.specs import BagSpec, SplitSpec

_CV_FOLDS = 5
_FEWEST_ROWS = 5  # in an inner fold, whose member stops on them
_ALWAYS_TRAINS, _ABSENT = -1, -2  # in place of an inner fold's number


@dataclass(frozen=True, eq=False)
class Split:
    """One fold, as sorted positions in a table. `kind` is `source` for the source's own."""

    kind: str
    fold: int
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    is_refit: bool = False  # then `val` are merely some of the training rows
    copies: np.ndarray | None = None  # in an inner fold, what `copies_in` says of its bag's rows
    whole: str | None = None  # under `split.train_size`, the fingerprint with all training rows

    @property
    def identity(self) -> str:
        """What runs must share to be compared. Fewer training rows count as a setting."""
        return self.whole or self.fingerprint

    @cached_property
    def known(self) -> np.ndarray:
        """The training and validation rows together."""
        return sorted_unique(np.append(self.train, self.val))

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for part in (self.train, self.val, self.test):
            digest.update(np.append(part, -1).astype("<i8").tobytes())
        return digest.hexdigest()[:16]


def make_splits(table: Table, spec: SplitSpec) -> list[Split]:
    """The folds that `spec` asks for, numbered on through the repeats."""
    kind: str = spec.kind
    if kind == "auto":
        kind = "source" if table.folds else "cv" if (spec.folds or 1) > 1 else "holdout"
    n_folds = spec.folds or (_CV_FOLDS if kind == "cv" else 1)
    offered = _own_folds(table, spec) if kind == "source" else range(n_folds * (spec.repeats or 1))
    wanted = offered if spec.only is None else sorted(set(spec.only))
    if not wanted or any(number not in offered for number in wanted):
        is_range = offered[-1] == len(offered) - 1
        listed = f"0 to {offered[-1]}" if is_range else ", ".join(map(str, offered))
        raise InputError(f"split.only={list(wanted)}: {table.name} has folds {listed}.")
    splits = []
    for number in wanted:
        fold = table.folds[number] if kind == "source" else _draw(table, spec, n_folds, number)
        val = fold.val
        if val is None:
            val = _hold_out(table, fold.train, spec.val_size, spec, [spec.seed, 1, number])
        split = Split(kind, number, _without(fold.train, val), np.sort(val), np.sort(fold.test))
        for part, rows in (("test", split.test), ("training", split.train), ("validation", val)):
            if not len(rows) and (part != "test" or spec.test_size):
                raise InputError(
                    f"Fold {number} of {table.name} has no {part} rows. Use more rows, or change "
                    "split.test_size, split.val_size or split.folds."
                )
        if size := spec.train_size:
            count = size if isinstance(size, int) else max(2, round(size * len(split.train)))
            kept = sample_of(table, split.train, count, spec, number)
            split = replace(split, train=kept, whole=split.fingerprint)
        splits.append(split)
    return splits


def copies_in(table: Table, split: Split) -> np.ndarray | None:
    """For each row, the one that it is a copy of, among those that a bag deals into its folds.

    None if there are no copies, or if groups or times decide the folds.
    """
    if table.split_key is not None:
        return None
    return copies_among(table, split.known)


def copied_test_rows(table: Table, split: Split) -> np.ndarray:
    """Which test rows are copies of training or validation rows. Only reports may use this."""
    originals = copies_among(table, np.arange(len(table))) if len(split.test) else None
    if originals is None:
        return np.zeros(len(split.test), bool)
    return np.isin(originals[split.test], originals[np.append(split.train, split.val)])


class InnerFolds(Sequence[Split]):
    """The rows of each member of a bag, repeat after repeat. They have no test rows.

    There are fewer folds than asked for where rows, groups or times run short. The rows are dealt
    once for each table, and a member's are listed only when it asks.
    """

    def __init__(self, table: Table, split: Split, spec: SplitSpec, bag: BagSpec) -> None:
        if spec.kind == "time" and bag.repeats > 1:
            raise InputError(
                f"bag.repeats={bag.repeats}: the inner folds of a time split would be the same "
                "each time. Raise bag.folds instead."
            )
        self.table, self.split, self.spec, self.bag = table, split, spec, bag
        self.copies = copies_in(table, split)
        self.per_repeat = int(self._fold_of_rows(0).max()) + 1

    def __len__(self) -> int:
        count = self.per_repeat * self.bag.repeats
        return min(count, self.bag.members or count)

    def __getitem__(self, number: int) -> Split:  # type: ignore[override]
        number = range(len(self))[number]
        repeat, fold = divmod(number, self.per_repeat)
        if self.bag.members and self.spec.kind == "time":  # the latest folds have the most rows
            fold = self.per_repeat - 1 - fold
        fold_of = self._fold_of_rows(repeat)
        trains = fold_of < fold if self.spec.kind == "time" else fold_of != fold
        train, val = np.flatnonzero(trains & (fold_of != _ABSENT)), np.flatnonzero(fold_of == fold)
        train = sample_of(self.table, train, self.bag.max_rows, self.spec, number)
        return Split(self.split.kind, self.split.fold, train, val, val[:0], copies=self.copies)

    def _fold_of_rows(self, repeat: int) -> np.ndarray:
        """For each row of the table, the fold that holds it out."""
        table, split, spec, wanted = self.table, self.split, self.spec, self.bag.folds
        key = split.fingerprint, split.fold, spec.kind, spec.seed, wanted, repeat
        # Kept on the table, so that workers get them with it.
        if key not in (dealt := vars(table).setdefault("_inner_folds", {})):
            fold_of = np.full(len(table), _ABSENT, np.int32)
            fold_of[split.train] = fold_of[split.val] = _ALWAYS_TRAINS
            rows = np.flatnonzero(fold_of != _ABSENT)
            if spec.kind == "time":
                fold_of[rows] = _forward_folds(table, rows, wanted, spec)
            else:
                units = table.split_key if self.copies is None else self.copies
                seed = [spec.seed, 2, split.fold, repeat]
                fold_of[rows] = _deal(
                    table, rows, rows if units is None else units[rows], wanted, seed
                )
            dealt[key] = fold_of
        return dealt[key]


def sample_of(
    table: Table, rows: np.ndarray, size: int | None, spec: SplitSpec, number: int = 0
) -> np.ndarray:
    """The latest rows under a time split, else a stratified sample that leaves out no class."""
    if size is None or len(rows) <= size:
        return rows
    if spec.kind == "time":
        assert table.split_key is not None
        return np.sort(rows[np.argsort(table.split_key[rows], kind="stable")[-size:]])
    order = _shuffle_by_class(table, rows, [spec.seed, 3, number])
    taken = order[np.arange(size) * len(order) // size]
    if table.classes:
        taken = np.append(taken, order[np.unique(table.target[order], return_index=True)[1]])
    return sorted_unique(taken)


def bag_notices(table: Table, split: Split, spec: SplitSpec, bag: BagSpec) -> list[str]:
    """Where the inner folds are not as asked. A bag that cannot be made at all is refused."""
    count = InnerFolds(table, split, spec, bag).per_repeat if bag.folds else 0
    if count == bag.folds:
        return []
    scarce = {"group": "groups", "time": "times"}.get(spec.kind, "rows")
    return [f"Too few {scarce} for bag.folds={bag.folds}: using {count}."]


def _deal(
    table: Table, rows: np.ndarray, keys: np.ndarray, wanted: int, seed: list[int]
) -> np.ndarray:
    """Deal out the rows like cards, the rarest class first. Rows with one key stay together."""
    units, unit_of = np.unique(keys, return_inverse=True)
    classes = table.target[rows] if table.classes else np.zeros(len(rows), int)
    spread = np.bincount(sorted_unique(classes * len(units) + unit_of) // len(units))  # by class
    rarest = np.full(len(units), np.inf)
    np.minimum.at(rarest, unit_of, spread[classes] + classes / len(spread))
    order = np.random.RandomState(seed).permutation(len(units))
    order = order[np.argsort(rarest[order], kind="stable")]
    order = order[rarest[order] >= 2]  # the only unit of a class always trains
    if len(order) < 2:
        raise InputError(
            f"bag.folds={wanted}: {table.name} has too few rows or groups of each class to "
            "hold any out. Set bag.folds=0."
        )
    count = max(2, min(wanted, len(order), len(rows) // _FEWEST_ROWS))
    fold_of = np.full(len(units), _ALWAYS_TRAINS)
    fold_of[order] = np.arange(len(order)) % count
    return fold_of[unit_of]


def _forward_folds(table: Table, rows: np.ndarray, wanted: int, spec: SplitSpec) -> np.ndarray:
    """The later half in blocks, each held out from a member that trains on all earlier rows.

    Members with less than half would say little of how long a fit on all rows should train. The
    blocks begin later still if the target has only one value until then.
    """
    assert table.split_key is not None
    times, target = table.split_key[rows], table.target[rows]
    differing = times[target != target[times.argmin()]]
    earlier = np.sort(differing)[:_FEWEST_ROWS][: max(1, len(differing) // 2)]
    start = max(0.5, np.mean(times <= earlier[-1])) if len(earlier) else 0.5
    later = 1 - start
    most = min(len(np.unique(times)), len(rows) // _FEWEST_ROWS) * later
    count = max(1, min(wanted, int(most)))
    return _blocks(table, rows, start + later * np.arange(count) / count, spec, []) - 1


def _own_folds(table: Table, spec: SplitSpec) -> list[int]:
    """The source's folds, up to `spec.folds` in each of its first `spec.repeats` repeats."""
    if len(table.folds) == 1 and max(spec.folds or 1, spec.repeats or 1) > 1:
        raise InputError(
            f"{table.name} comes with a single split of its own. "
            "For split.folds or split.repeats, set split=cv or split=holdout."
        )
    seen: Counter[int] = Counter()
    numbers = []
    for number, fold in enumerate(table.folds):
        seen[fold.repeat] += 1
        if fold.repeat < (spec.repeats or np.inf) and seen[fold.repeat] <= (spec.folds or np.inf):
            numbers.append(number)
    return numbers


def _draw(table: Table, spec: SplitSpec, n_folds: int, number: int) -> Fold:
    rows = np.arange(len(table))
    repeat, position = divmod(number, n_folds)
    seed = [spec.seed, 0, repeat]
    if n_folds > len(rows):
        raise InputError(f"split.folds={n_folds}: {table.name} has only {len(rows):,} rows.")
    if n_folds == 1:
        test = _hold_out(table, rows, spec.test_size, spec, seed)
    elif spec.kind == "time":  # each block is tested after training on all earlier ones
        blocks = _blocks(table, rows, np.arange(1, n_folds + 1) / (n_folds + 1), spec, seed)
        return Fold(rows[blocks <= position], rows[blocks == position + 1])
    elif spec.kind == "group":
        test = rows[_blocks(table, rows, np.arange(1, n_folds) / n_folds, spec, seed) == position]
    else:
        test = _shuffle_by_class(table, rows, seed)[position::n_folds]
    return Fold(_without(rows, test), test)


def _hold_out(
    table: Table, rows: np.ndarray, share: float, spec: SplitSpec, seed: list[int]
) -> np.ndarray:
    """A share of the rows: whole groups, the latest ones, or a stratified sample."""
    if not len(rows) or not share:
        return rows[:0]
    if spec.column:
        return rows[_blocks(table, rows, [1 - share], spec, seed) == 1]
    order = _shuffle_by_class(table, rows, seed)
    count = int(np.ceil(round(share * len(order), 6)))
    taken = order[((np.arange(count) + 0.5) * len(order) / max(count, 1)).astype(int)]
    if table.task == "regression":
        return taken
    # A class that is too rare to share stays with the rows that train.
    learnable = np.isin(table.target[taken], table.target[_without(rows, taken)])
    return taken[learnable] if learnable.any() else taken


def _shuffle_by_class(table: Table, rows: np.ndarray, seed: list[int]) -> np.ndarray:
    """Rows in random order, class after class, so that evenly spaced ones are stratified."""
    # RandomState's stream is frozen, so a NumPy upgrade never moves a row.
    order = np.random.RandomState(seed).permutation(rows)
    if table.task == "regression":
        return order
    return order[np.argsort(table.target[order], kind="stable")]


def _blocks(
    table: Table,
    rows: np.ndarray,
    cuts: Sequence[float] | np.ndarray,
    spec: SplitSpec,
    seed: list[int],
) -> np.ndarray:
    """Each row's block, when groups or times are lined up and cut near these shares of the rows."""
    assert table.split_key is not None
    _, unit_of, sizes = np.unique(table.split_key[rows], return_inverse=True, return_counts=True)
    if len(sizes) <= len(cuts):
        raise InputError(
            f"split.column={spec.column} has too few different values "
            f"({len(np.unique(table.split_key))}) to give training, validation and test their own. "
            "Choose another column, or fewer split.folds."
        )
    order = np.arange(len(sizes))
    if spec.kind == "group":
        order = _shuffle_groups(table, rows, unit_of, seed)
    ends = np.cumsum(sizes[order]) / len(rows)
    # The first cut of the whole table leaves two units, as validation is still to come off them.
    spare = len(rows) == len(table) and (spec.kind == "time" or len(cuts) == 1)
    starts = [int(spare and len(sizes) > len(cuts) + 1)]
    for done, cut in enumerate(cuts):
        nearest = int(np.abs(ends - cut).argmin()) + 1
        starts.append(min(max(nearest, starts[-1] + 1), len(sizes) - len(cuts) + done))
    return np.searchsorted(starts[1:], np.argsort(order), side="right")[unit_of]


def _shuffle_groups(
    table: Table, rows: np.ndarray, group_of: np.ndarray, seed: list[int]
) -> np.ndarray:
    """Groups in random order, with those that hold each class spread evenly along it."""
    order = np.random.RandomState(seed).permutation(group_of.max() + 1)
    if table.task == "regression":
        return order
    counts = np.bincount(table.target[rows])
    rarity = np.argsort(np.argsort(counts, kind="stable"))
    rarest = np.full(len(order), len(counts))
    np.minimum.at(rarest, group_of, rarity[table.target[rows]])
    place = np.empty(len(order))
    for stratum in np.unique(rarest):
        members = np.flatnonzero(rarest[order] == stratum)
        place[members] = (np.arange(len(members)) + 0.5) / len(members)
    return order[np.argsort(place, kind="stable")]


def sorted_unique(values: np.ndarray) -> np.ndarray:
    """As `np.unique`, whose hashing takes many times as long on millions of whole numbers."""
    values = np.sort(values)
    return np.append(values[:1], values[1:][values[1:] != values[:-1]])


def _without(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.sort(rows[~np.isin(rows, others)])
