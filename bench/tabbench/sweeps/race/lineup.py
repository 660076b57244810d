"""Who is in a race: each candidate as a planned run, and how far it has got."""

import json
import math
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.data.splits import InnerFolds, Split, sample_of, sorted_unique
from tabbench.data.table import Table
from tabbench.errors import InputError, StoreError
from tabbench.fitting.bag import Bag
from tabbench.fitting.preparing import trend_feature
from tabbench.models.foundation.local_weights import is_on_disk
from tabbench.runs.blending import ScoredRun
from tabbench.runs.plan import Run, plan_runs
from tabbench.runs.runner import stored_result
from tabbench.specs import BagSpec, Settings
from tabbench.specs.method import varied
from tabbench.specs.race import PortfolioEntry, RaceSpec
from tabbench.store.files import write_text
from tabbench.store.identity import config_id, digest
from tabbench.store.predictions import read_predictions, scorer_arrays
from tabbench.store.result import Result
from tabbench.store.runs import MEMBERS_FOLDER, RunStore, slug
from tabbench.sweeps.race.shifts import Shift

_JOURNAL_FILE = "finished.json"
_QUICK_CELLS, _QUICK_ROWS = 500_000, (1000, 20_000)  # that the fallback learns from
_PROBE_ROWS = 4000
# In place of CatBoost's own handling of categories, which cannot be exported.
_AS_NUMBERS = {"preprocess.encoding": "target", "preprocess.onehot_up_to": 12}
_QUICKLY = {"model.n_estimators": 50, "model.learning_rate": 0.2, "model.max_bin": 63}


class State(StrEnum):
    WAITING = "not started"
    PROBING = "stopped in its first fold"
    PROBED = "one fold only"
    BAGGING = "cut short"
    DONE = "finished"
    DROPPED = "dropped"
    FAILED = "failed"
    LEFT_OUT = "left out"  # since it cannot do what was asked
    REPLACED = "replaced"  # by the same entry with more members


@dataclass(eq=False)
class Candidate:
    """A portfolio's entry in a race.

    `probe` is what it predicts for the lineup's `probe_rows`. Once it has finished, `held_out` is
    that for the `held_out_rows`, and `error` its error there. `seconds` is the time of a member,
    and `fit_seconds` the same without predicting. `to_start` and `running` are members of its bag.
    """

    entry: PortfolioEntry
    run: Run
    state: State = State.WAITING
    remark: str = ""
    probe: np.ndarray | None = None
    held_out: np.ndarray | None = None
    scored: ScoredRun | None = None
    error: float = math.inf
    seconds: float = 0
    fit_seconds: float = 0
    to_start: list[int] = field(default_factory=list)
    running: int = 0
    may_blend: bool = True
    was_killed: bool = False

    @property
    def result(self) -> Result | None:
        return self.scored.result if self.scored else None

    @property
    def bag(self) -> BagSpec:
        return self.run.settings.bag

    @property
    def title(self) -> str:
        times = self.bag.members or self.bag.repeats
        rows = f", {self.bag.max_rows:,} rows" if self.bag.max_rows else ""
        return self.entry.name + rows + (f", x{times}" if times > 1 else "")


class Lineup:
    """The candidates of a race on one table and fold.

    `folder` keeps the fits and a list of the finished candidates, whatever the time limit.

    The candidates' runs go into the results folder or, `apart`, into that one. A race that starts
    `afresh` has a folder for its own limit, and takes up no fit of any other.
    """

    def __init__(
        self, spec: RaceSpec, table: Table, split: Split, apart: bool, afresh: bool = False
    ) -> None:
        self.spec, self.table, self.split, self.settings = spec, table, split, spec.settings
        self.metric = self.settings.metric_for_choosing(table)
        self.folds = InnerFolds(table, split, self.settings.split, self.settings.bag)
        self.root = RunStore(self.settings.results_dir)
        entries = [entry for entry in spec.racing if self._can_race(entry)]
        if not entries:
            raise InputError(f"None of these models can take this {table.task} task here.")
        if not any(spec.may_blend(spec.models[entry.model]) for entry in entries):
            raise InputError(
                "All of these models keep training rows, so none may be saved. Add another model, "
                "or keep_rows=true."
            )
        planned = [self._plan(entry, self.root) for entry in entries]
        self.id = digest({"of": [run.run_id for run in planned]}, 12)
        races, key = self.root.root / "races", self.id
        if afresh:
            key = digest({"race": self.id, "time_limit": spec.time_limit}, 12)
        name = f"{slug(table.name)}-f{split.fold}-{key}"
        self.folder: Path = min(races.glob(f"[!.]*-{key}"), default=races / name)
        self.store = RunStore(self.folder) if apart or afresh else self.root
        self.candidates: list[Candidate] = []
        self.checks_shifts = not apart  # one of many races is a benchmark, and forecasts nothing
        self.shifts: list[Shift] = []  # once the check of later rows and new groups has ended
        self._bags: dict[Candidate, Bag] = {}
        self.most_rows = len(self.folds[-1].train)  # that a member can learn from
        for entry in entries:
            self.add(entry, {})
        if trend_feature(table, self.settings.objective) and "preprocess.trend" not in spec.typed:
            self._add_trend(entries)

    def _add_trend(self, entries: list[PortfolioEntry]) -> None:
        """Trees cannot extend a trend, so one entry of trees also races on what a trend leaves."""
        trees = (e for e in entries if self._base(e).about.family == "trees")
        if entry := min(trees, key=lambda entry: entry.name != entry.model, default=None):
            named = entry.model_copy(update={"name": f"{entry.name}_trend"})
            candidate = self.add(named, {"preprocess.trend": True})
            self.candidates.remove(candidate)
            self.candidates.insert(1, candidate)

    @cached_property
    def method(self) -> str:
        """An id without anything that the table decides, so that a suite's races are one row."""
        everything = *self.spec.entries, *self.spec.long_entries
        entries = [e for e in everything if _has_weights(e, "classifier", "regressor")]
        by_size = {
            k: v
            for k, v in (("bag.folds", 1000), ("bag.members", None))
            if k not in self.spec.typed
        }
        ids = [config_id(self._settings(entry, by_size)) for entry in entries]
        return digest({"of": ids, "by_size": sorted(by_size)}, 8)

    @cached_property
    def probe_rows(self) -> np.ndarray:
        """The rows of the first inner fold that candidates are judged on."""
        return sample_of(self.table, self.folds[0].val, _PROBE_ROWS, self.settings.split)

    @cached_property
    def held_out_rows(self) -> np.ndarray:
        """The rows that every finished candidate has held-out predictions for."""
        return sorted_unique(np.concatenate([fold.val for fold in self.folds]))

    def having(self, *states: State) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.state in states]

    def to_blend(self, *states: State) -> list[Candidate]:
        """Those in these states that may join the saved blend."""
        return [candidate for candidate in self.having(*states) if candidate.may_blend]

    def add(self, entry: PortfolioEntry, changes: dict[str, object]) -> Candidate:
        """An entry with further settings. One that is in the race already is not added twice."""
        entry = entry.model_copy(update={"settings": entry.settings | changes})
        run = self._plan(entry, self.store)
        for candidate in self.candidates:
            if candidate.run.run_id == run.run_id:
                return candidate
        run = run.model_copy(update={"members": self.folder / MEMBERS_FOLDER})
        candidate, about = (
            Candidate(entry, run, may_blend=self.spec.may_blend(run.settings)),
            run.settings.about,
        )
        if self.spec.exportable and about.keeps_rows:
            candidate.state, candidate.remark = State.LEFT_OUT, f"{about.name} cannot be exported."
        self.candidates.append(candidate)
        return candidate

    def add_fallback(self) -> Candidate:
        cells = self.table.features.shape[1] + 1000 * len(self.table.text)
        rows = int(np.clip(_QUICK_CELLS // cells, *_QUICK_ROWS))
        model = self.spec.fallback.about.name
        entry = PortfolioEntry(name=f"{model}_quick", model=model, settings=_QUICKLY)
        return self.add(entry, {"bag.max_rows": rows} if self.most_rows > 2 * rows else {})

    def resume(self) -> None:
        """Take up whatever earlier races have finished."""
        journal = self.folder / _JOURNAL_FILE
        try:
            earlier = [PortfolioEntry.parse(entry) for entry in json.loads(journal.read_bytes())]
        except (OSError, ValueError, TypeError):  # then only the portfolio's own runs are found
            earlier = []
        for entry in earlier:
            self.add(entry, {})
        for candidate in sorted(self.having(State.WAITING, State.DONE), key=self.size):
            if self.spec.must_try_export(candidate.run.settings):
                continue
            try:
                result = stored_result(candidate.run, self.table.layout)
                if result and result.status == "done":
                    candidate.seconds = candidate.fit_seconds = result.seconds.fit / self.size(
                        candidate
                    )
                    self.finish(candidate, result)
            except StoreError as error:
                candidate.state, candidate.remark = State.FAILED, str(error)

    @property
    def fit_seconds(self) -> float:
        """What the finished candidates' fits took together."""
        return sum(c.result.seconds.fit for c in self.having(State.DONE) if c.result)

    def finish(self, candidate: Candidate, result: Result) -> None:
        scored = ScoredRun(candidate.run.folder, result, read_predictions(candidate.run.folder))
        rows = self.held_out_rows
        shared = scored.on(pd.Index(self.table.rows[rows]))
        target, candidate.held_out, weights = scorer_arrays(shared, "val")
        candidate.error = self.metric.sort_key(self.metric(target, candidate.held_out, weights))
        if candidate.probe is None:
            candidate.probe = candidate.held_out[rows.searchsorted(self.probe_rows)]
        for other in self.having(State.DONE, State.PROBED, State.WAITING):
            if other.entry.name == candidate.entry.name:
                other.state = State.REPLACED
        candidate.state, candidate.scored = State.DONE, scored
        finished = [other.entry.model_dump() for other in self.candidates if other.result]
        write_text(self.folder / _JOURNAL_FILE, json.dumps(finished, indent=2))

    def size(self, candidate: Candidate) -> int:
        """The number of members in its bag."""
        return candidate.bag.members or self.folds.per_repeat * candidate.bag.repeats

    def bag_of(self, candidate: Candidate) -> Bag:
        if candidate not in self._bags:
            run = candidate.run
            self._bags[candidate] = Bag(run.settings, self.table, self.split, run.members)
        return self._bags[candidate]

    def unfitted(self, candidate: Candidate) -> list[int]:
        """The numbers of the members that its bag still lacks."""
        return [n for n in range(self.size(candidate)) if not self.bag_of(candidate).has(n)]

    def rows_of(self, candidate: Candidate) -> int:
        """Training rows per bag member."""
        return min(self.most_rows, candidate.bag.max_rows or len(self.table))

    def _can_race(self, entry: PortfolioEntry) -> bool:
        has_weights = _has_weights(entry, "classifier" if self.table.classes else "regressor")
        return has_weights and self.table.task in self.spec.models[entry.model].about.tasks

    def _base(self, entry: PortfolioEntry) -> Settings:
        return self.spec.models.get(entry.model, self.spec.fallback)

    def _settings(self, entry: PortfolioEntry, further: dict[str, int | None]) -> Settings:
        changes = {
            key: value for key, value in entry.settings.items() if key not in self.spec.typed
        }
        if self.spec.exportable and self._base(entry).about.requires == "catboost":
            changes |= {k: v for k, v in _AS_NUMBERS.items() if k not in self.spec.typed}
        if self._base(entry).about.gpu:
            changes.pop("model.rsm", None)  # which CatBoost refuses on a GPU
        try:
            return varied(self._base(entry), changes | further | {"jobs": 1, "name": None})
        except InputError as error:
            raise InputError(f"The portfolio's entry {entry.name!r}: {error}") from None

    def _plan(self, entry: PortfolioEntry, store: RunStore) -> Run:
        settings = self._settings(entry, {})
        (run,) = plan_runs(settings, self.table, [self.split], store)
        if settings.derived.changed == self._base(entry).derived.changed:
            return run
        # Its own label would list every setting.
        return run.model_copy(update={"label": f"{Candidate(entry, run).title} (race)"})


def _has_weights(entry: PortfolioEntry, *kinds: str) -> bool:
    pattern = entry.weights
    return not pattern or any(is_on_disk(pattern.replace("KIND", kind)) for kind in kinds)
