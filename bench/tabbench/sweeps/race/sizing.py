"""Sizing a race by its table and its time: its folds, its workers and each long table's fit."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import psutil

from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.specs.race import Noise, RaceSpec
from tabbench.training.limits import memory_limit
from tabbench.training.machine import allocated_threads

# Up to so many cells, rows are scarcer than time, and each member should see more of them.
_SMALL_TABLE, _FOLDS_OF_A_SMALL_TABLE = 25_000, 8
LONG_ROWS, _FEWEST_LONG_ROWS = 10_000, 2000
_LARGEST_BAG = 0.3  # the share of the time that a booster's bag may take on a shorter table
_FEWEST_FOLDS, _MOST_HELD_OUT = 10, 20_000
_MOST_WORKERS, _CELLS_A_THREAD = 16, 5_000_000
_BYTES_OF_LIBRARIES, _BYTES_A_CELL = 7e8, 40
_MOST_COLUMNS = 50  # that a tree of the first booster chooses among
_FEWEST_LEAVES = 8
_BINNED_CELLS, _FEWEST_BINNED_ROWS = 8_000_000, 5000
_TYPICAL_ROWS = 100_000  # for which the long portfolio's sizes are written
LONG_LEARNING = 25  # a booster that learns for longer has a table with little noise
RATE = "model.learning_rate"


@dataclass(frozen=True)
class Pace:
    """Rough seconds for each training row: to `prepare` it, and for each `tree` of a booster."""

    prepare: float
    tree: float
    trees_a_round: int

    @classmethod
    def of(cls, table: Table, threads: int = 1) -> Self:
        columns, text = table.features.shape[1], len(table.text)
        searched = (columns + 48 * text) * column_share(table)
        tree = (4e-8 + 3.3e-9 * searched) / threads**0.85
        trees = len(table.classes) if table.task == "multiclass" else 1
        return cls(1.2e-7 * columns + 1e-3 * text, tree, trees)

    def of_booster(self, rows: int, rounds: float) -> float:
        return rows * (self.prepare + rounds * self.tree * self.trees_a_round)


def column_share(table: Table) -> float:
    return float(np.clip(_MOST_COLUMNS / (table.features.shape[1] + 48 * len(table.text)), 0.1, 1))


def rows_to_bin(table: Table) -> int:
    """The rows to find a booster's bins on. On a wide table, all would take most of its time."""
    return max(_FEWEST_BINNED_ROWS, _BINNED_CELLS // table.features.shape[1])


def planned_for(spec: RaceSpec, table: Table, split: Split) -> RaceSpec:
    """Choose the inner folds, and whether candidates start with all of them or with one."""
    rows = len(split.train) + len(split.val)
    changes: dict[str, int] = {}
    if spec.is_long or _is_long(spec, table, rows):
        changes = {"bag.folds": max(_FEWEST_FOLDS, rows // _MOST_HELD_OUT), "bag.members": 1}
    elif table.features.size <= _SMALL_TABLE and not table.text:
        changes = {"bag.folds": _FOLDS_OF_A_SMALL_TABLE}
    return spec.with_settings({k: value for k, value in changes.items() if k not in spec.typed})


def _is_long(spec: RaceSpec, table: Table, rows: int) -> bool:
    slowness = max(1, min(entry.cost for entry in spec.entries))
    bag = spec.settings.bag.folds * slowness * Pace.of(table).of_booster(rows, 300)
    is_too_slow = bag > _LARGEST_BAG * spec.time_limit * workers_for(spec, table)[0]
    return rows > LONG_ROWS or (rows >= _FEWEST_LONG_ROWS and is_too_slow)


def workers_for(spec: RaceSpec, table: Table) -> tuple[int, int]:
    """How many workers there are cores and memory for, and the threads of each.

    On a very long table one fit can keep several cores busy, and then ends sooner.
    """
    cores, threads = allocated_threads(), spec.settings.threads
    count = spec.settings.jobs
    if "jobs" not in spec.typed:
        spare = memory_limit() - psutil.Process().memory_info().rss
        room = int(spare // (_BYTES_OF_LIBRARIES + _BYTES_A_CELL * table.features.size))
        wanted = threads or max(1, table.features.size // _CELLS_A_THREAD)
        count = max(1, min(cores // wanted, room, _MOST_WORKERS))
    return count, threads or max(1, cores // count)


def sized_by_rows(settings: dict[str, Any], rows: int, trees: int = 1) -> dict[str, Any]:
    """Larger trees and batches for more rows, in place of those in an entry's `settings`.

    Where a round has several `trees`, one for each class, each is smaller.
    """
    growth = float(np.clip((rows / _TYPICAL_ROWS) ** 0.4, 0.5, 4))
    sizes = {}
    if leaves := settings.get("model.num_leaves"):
        sizes["model.num_leaves"] = max(_FEWEST_LEAVES, round(leaves * growth / trees**0.3))
    if batch := settings.get("trainer.batch_size"):
        sizes["trainer.batch_size"] = int(batch * 2 ** round(np.log2(growth)))
    return sizes


def learning_of(settings: dict[str, Any], best_round: int | None, was_cut: bool) -> float:
    """How long a booster learns on a table, in rounds times learning rate."""
    learnt = (best_round or 0) * settings.get(RATE, 0)
    return 3 * learnt if was_cut else learnt


def noise_of(learning: float) -> Noise:
    return "quiet" if learning > LONG_LEARNING else "noisy"
