"""What the benchmarks share: the rows, our side's fit, and how a call is measured."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from tabbench.api.arguments import compose
from tabbench.data.loading import load_table
from tabbench.data.splits import Split, make_splits
from tabbench.data.table import Table
from tabbench.fitting.pipeline import Fit, fit_pipeline
from tabbench.fitting.preparing import Prepared, prepare
from tabbench.specs import Settings
from tabbench.training.machine import peak_memory_mb


@dataclass
class Workload:
    """One of our models on Adult, for a fixed number of epochs."""

    settings: Settings

    @classmethod
    def of(cls, model: str, keys: dict[str, object]) -> "Workload":
        fixed = {"model": model, "dataset": "adult", "trainer.patience": None}
        return cls(compose(fixed | keys, ()))

    @cached_property
    def table(self) -> Table:
        return load_table(self.settings.dataset, self.settings.split)

    @cached_property
    def split(self) -> Split:
        return make_splits(self.table, self.settings.split)[0]

    @cached_property
    def prepared(self) -> Prepared:
        return prepare(self.table, self.split, self.settings.preprocess)

    def part(self, share: float) -> "Workload":
        """The same on a share of the training and validation rows."""
        part, split = Workload(self.settings), self.split
        train, val = (rows[: int(share * len(rows))] for rows in (split.train, split.val))
        part.table, part.split = self.table, replace(split, train=train, val=val)
        return part

    def fit(self, report: Callable[[int, float], None] = lambda *_: None) -> Fit:
        """Train on ready rows, validating after each epoch."""
        ready = self.prepared
        return fit_pipeline(self.settings, self.table, self.split, report, lambda *_: ready)


def ours(work: Workload) -> float:
    """Like a peer, return the best ROC AUC."""
    return _best_score(work.fit())


def ours_with_preprocessing(work: Workload) -> float:
    return _best_score(fit_pipeline(work.settings, work.table, work.split, lambda *_: None))


def _best_score(fit: Fit) -> float:
    return max(epoch["val_score"] for epoch in fit.history.curve)


@dataclass(frozen=True)
class Reading:
    seconds: float
    peak_mb: float  # of the whole process so far, or of the GPU
    score: float


def measure(train: Callable[[Workload], float], work: Workload) -> Reading:
    on_gpu = work.settings.device.startswith("cuda")
    torch.set_num_threads(work.settings.threads or 1)
    started = time.perf_counter()
    score = train(work)  # reading the score has waited for the device
    seconds = time.perf_counter() - started
    peak = torch.cuda.max_memory_allocated() / 2**20 if on_gpu else peak_memory_mb()
    return Reading(seconds, peak, score)
