"""What a sweep's pending runs will cost: their fits, and an estimate of their time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from statistics import fmean, median

import yaml

from tabbench.errors import StoreError
from tabbench.runs.plan import Run
from tabbench.specs.space import search_space
from tabbench.store.result import Result, read_result
from tabbench.store.runs import RunStore

_SECONDS_A_RUN = 0.08  # beside its fits


@dataclass(frozen=True)
class Cost:
    """`longest` is the seconds of the longest task. The `unknown` models count in no time."""

    fits: int
    cpu_seconds: float
    longest: float
    is_from_stored_runs: bool
    unknown: list[str]


def tasks_of(runs: Iterable[Run]) -> list[list[Run]]:
    """Runs that share a study share a task: a second one would hold its node and wait."""
    tasks: dict[tuple[object, ...], list[Run]] = defaultdict(list)
    for run in runs:
        method = run.study_folder().name if search_space(run.settings) else run.config_id
        tasks[method, run.fingerprints.data, run.fingerprints.split].append(run)
    return list(tasks.values())


def cost_of(runs: Sequence[Run], rows: Mapping[str, int], store: RunStore) -> Cost:
    """`rows` has each table's training and validation rows, by its fingerprint."""
    times, fits, cpu, longest, unknown = _Times(store), 0, 0.0, 0.0, set()
    for task in tasks_of(runs):
        first = task[0]
        if first.task not in first.settings.about.tasks:
            continue
        each, threads = times.of_a_fit(first, rows[first.fingerprints.data])
        unknown |= set() if each else {first.settings.about.name}
        each = min(each, first.settings.trainer.time_limit or each)
        count = _fits_in(task, each)
        fits, seconds = fits + count, count * each + _SECONDS_A_RUN * len(task)
        cpu, longest = cpu + seconds * threads, max(longest, seconds)
    return Cost(fits, cpu, longest, times.has_used_stored, sorted(unknown))


def _fits_in(task: Sequence[Run], seconds_each: float) -> int:
    """Those of its study, counted once and without pruning, and those of each run."""
    settings = task[0].settings
    size = settings.bag.members or (settings.bag.folds or 1) * settings.bag.repeats
    refits = sum(run.settings.refits_on(run.split) for run in task)
    if not search_space(settings):  # as a regime, it is its study's first trial
        return refits + size * sum(not run.siblings or _is_reseeded(run) for run in task)

    def trials(run: Run) -> int:
        budget = run.settings.tune
        in_time = budget.time_limit and seconds_each and budget.time_limit / (size * seconds_each)
        return max(1, round(min(filter(None, (budget.trials, in_time)), default=1)))

    return refits + size * (max(map(trials, task)) + sum(map(_is_reseeded, task)))


def _is_reseeded(run: Run) -> bool:
    return run.settings.seed != run.settings.tune.seed


class _Times:
    """The seconds of a fit: as stored for this model, or else as published."""

    def __init__(self, store: RunStore) -> None:
        self.has_used_stored = False
        self._stored: dict[str, list[Result]] = defaultdict(list)
        for folder in store.folders.values():
            with suppress(StoreError):
                if (result := read_result(folder)) and result.status == "done":
                    self._stored[result.model].append(result)
        self._known: dict[tuple[str, str], tuple[float, float]] = {}

    def of_a_fit(self, run: Run, rows: int) -> tuple[float, float]:
        """Its seconds, or 0 if nothing is known of the model, and the threads that they are for."""
        key = run.config_id, run.fingerprints.data
        if key not in self._known:
            self._known[key] = self._estimate(run, rows)
        return self._known[key]

    def _estimate(self, run: Run, rows: int) -> tuple[float, float]:
        name = run.settings.about.name
        factor, power = _published().get(name, (0, 1))
        if not (stored := self._stored[name]):
            return (factor if run.settings.model_package == "tabbench" else 0) * rows**power, 1
        self.has_used_stored = True
        alike = [r for r in stored if r.config_id == run.config_id] or stored
        here = [r for r in alike if r.fingerprints.data == run.fingerprints.data]
        scaled = [_seconds_each(r) * (rows / _rows_of(r)) ** power for r in here or alike]
        threads = fmean(int(r.hardware.get("threads", 1)) for r in here or alike)
        return (fmean if here else median)(scaled), threads


def _seconds_each(result: Result) -> float:
    size = result.details.get("bag", {}).get("members", 1)
    if result.trials:
        return result.seconds.tune / (result.trials * size)
    refits = bool(result.protocol and result.protocol.refit)
    return (result.seconds.fit + result.seconds.predict) / (size + refits)


def _rows_of(result: Result) -> int:
    return result.rows.get("train", 1) + result.rows.get("val", 0)


@cache
def _published() -> dict[str, tuple[float, float]]:
    return yaml.safe_load((files("tabbench.configs") / "fit_times.yaml").read_bytes())
