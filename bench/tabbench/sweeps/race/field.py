"""Who is in a race: each entrant as a planned run, and how far it has got."""

import json
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path

import numpy as np

from tabbench.data.splits import Split, inner_splits, sample_of
from tabbench.data.table import Table
from tabbench.errors import InputError, StoreError
from tabbench.models.local_weights import is_at_hand
from tabbench.runs.plan import Run, plan_runs
from tabbench.runs.runner import stored_result
from tabbench.specs import BagSpec, Settings
from tabbench.specs.method import varied
from tabbench.specs.race import Entry, RaceSpec
from tabbench.store.files import write_text
from tabbench.store.identity import config_id, digest
from tabbench.store.predictions import read_predictions, scorer_arrays
from tabbench.store.result import Result
from tabbench.store.runs import RunStore, slug

_JOURNAL_FILE = "finished.json"
_SAMPLE_CELLS, _SAMPLE_ROWS = 1_000_000, (1000, 10_000)
_PROBE_ROWS = 4000
_LONG = 4  # times the sample: from here on a race starts with samples
_QUICKLY = {"model.n_estimators": 50, "model.learning_rate": 0.2, "model.max_bin": 63}


class State(StrEnum):
    WAITING = "not started"
    PROBING = "stopped in its first fold"
    PROBED = "one fold only"
    BAGGING = "cut short"
    DONE = "finished"
    DROPPED = "dropped"
    FAILED = "failed"
    REPLACED = "replaced"  # by the same entry with more rows or repeats


@dataclass(eq=False)
class Entrant:
    """`probe` is what it predicts for the field's `probe_rows`, and `held_out` for all folds.

    `seconds` is the time of a member, of which `fit_seconds` grows with the rows that it learns
    from. `to_start` and `running` are members of its bag.
    """

    entry: Entry
    run: Run
    state: State = State.WAITING
    remark: str = ""
    probe: np.ndarray | None = None
    held_out: np.ndarray | None = None
    result: Result | None = None
    seconds: float = 0
    fit_seconds: float = 0
    to_start: list[int] = field(default_factory=list)
    running: int = 0
    may_blend: bool = True
    was_killed: bool = False

    @property
    def bag(self) -> BagSpec:
        return self.run.settings.bag

    @property
    def title(self) -> str:
        rows = f", {self.bag.max_rows:,} rows" if self.bag.max_rows else ""
        return self.entry.name + rows + f", x{self.bag.repeats}" * (self.bag.repeats > 1)

    @property
    def error(self) -> float:
        """Out of fold, once it has finished."""
        assert self.result
        score = self.result.scores["val"].get(self.result.metric, np.nan)
        return self.result.declared_metric.sort_key(score)

    def has_member(self, number: int) -> bool:
        return bool(self.run.members and (self.run.members / str(number)).is_dir())


class Field:
    """`folder` keeps the fits and a list of the finished entrants, whatever the time limit.

    The entrants' runs go into the results folder or, `apart`, into that one. A race that starts
    `afresh` has a folder for its own limit, and takes up no fit of any other.
    """

    def __init__(
        self, spec: RaceSpec, table: Table, split: Split, apart: bool, afresh: bool = False
    ) -> None:
        self.spec, self.table, self.split, self.settings = spec, table, split, spec.settings
        self.metric = self.settings.metric_for_choosing(table)
        self.folds = inner_splits(table, split, self.settings.split, self.settings.bag)
        self.root = RunStore(self.settings.results_dir)
        entries = [entry for entry in spec.entries if self._can_race(entry)]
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
        self.entrants: list[Entrant] = []
        self.first_sample = self._sample_of_a_long_table()  # the rows that first fits learn from
        for entry in entries:
            self.add(entry, {"bag.max_rows": self.first_sample} if self.first_sample else {})

    @cached_property
    def method(self) -> str:
        """Leaves out all that the table decides, so that the races of a suite are one row."""
        entries = [e for e in self.spec.entries if _has_weights(e, "classifier", "regressor")]
        folds = {} if "bag.folds" in self.spec.typed else {"bag.folds": 2}
        ids = [config_id(self._settings(entry, folds)) for entry in entries]
        return digest({"of": ids, "folds_by_size": bool(folds)}, 8)

    @cached_property
    def probe_rows(self) -> np.ndarray:
        """Of the first inner fold, those that entrants are judged on."""
        return sample_of(self.table, self.folds[0].val, _PROBE_ROWS, self.settings.split)

    @cached_property
    def held_out_rows(self) -> np.ndarray:
        return np.unique(np.concatenate([fold.val for fold in self.folds]))

    def having(self, *states: State) -> list[Entrant]:
        return [entrant for entrant in self.entrants if entrant.state in states]

    def to_blend(self, *states: State) -> list[Entrant]:
        """Those in these states that may join the saved blend."""
        return [entrant for entrant in self.having(*states) if entrant.may_blend]

    def add(self, entry: Entry, changes: dict[str, object]) -> Entrant:
        """An entry with further settings. One that is in the race already is not added twice."""
        entry = entry.model_copy(update={"settings": entry.settings | changes})
        run = self._plan(entry, self.store)
        for entrant in self.entrants:
            if entrant.run.run_id == run.run_id:
                return entrant
        # Repeats share their first members.
        once = run.settings.model_copy(update={"bag": run.settings.bag.updated({"repeats": 1})})
        members = self.folder / "members" / f"{slug(entry.name)}-{config_id(once)}"
        run = run.model_copy(update={"members": members})
        self.entrants.append(Entrant(entry, run, may_blend=self.spec.may_blend(run.settings)))
        return self.entrants[-1]

    def retry_on_a_sample(self, late: Entrant) -> bool:
        """Let it, and all that wait, start from a quarter of its rows, if that leaves enough."""
        size = self.rows_of(late) // _LONG
        if size < _SAMPLE_ROWS[0] or self.settings.bag.max_rows:
            return False
        self.first_sample = min(size, self.first_sample or size)
        for entrant in [late, *self.having(State.WAITING)]:
            self.entrants.remove(entrant)
            self.add(entrant.entry, {"bag.max_rows": self.first_sample})
        return True

    def add_fallback(self) -> Entrant:
        sample = {"bag.max_rows": _SAMPLE_ROWS[0]} if len(self.table) > 2 * _SAMPLE_ROWS[0] else {}
        model = self.spec.fallback.about.name
        return self.add(Entry(name=f"{model}_quick", model=model, settings=_QUICKLY), {**sample})

    def resume(self) -> None:
        """Take up whatever earlier races have finished."""
        journal = self.folder / _JOURNAL_FILE
        try:
            earlier = [Entry.parse(entry) for entry in json.loads(journal.read_bytes())]
        except (OSError, ValueError, TypeError):  # then only the portfolio's own runs are found
            earlier = []
        for entry in earlier:
            self.add(entry, {})
        for entrant in sorted(self.entrants, key=self.rows_of):
            try:
                result = stored_result(entrant.run, self.table.layout)
                if result and result.status == "done":
                    entrant.seconds = entrant.fit_seconds = result.seconds.fit / self.size(entrant)
                    self.finish(entrant, result)
            except StoreError as error:
                entrant.state, entrant.remark = State.FAILED, str(error)

    @property
    def fit_seconds(self) -> float:
        """What the finished entrants' fits took together."""
        return sum(entrant.result.seconds.fit for entrant in self.entrants if entrant.result)

    def finish(self, entrant: Entrant, result: Result) -> None:
        _, entrant.held_out, _ = scorer_arrays(read_predictions(entrant.run.folder), "val")
        if entrant.probe is None:
            entrant.probe = entrant.held_out[self.held_out_rows.searchsorted(self.probe_rows)]
        for other in self.having(State.DONE, State.PROBED, State.WAITING):
            is_outdone = self.rows_of(other) <= self.rows_of(entrant)
            if other.entry.name == entrant.entry.name and is_outdone:
                other.state = State.REPLACED
        entrant.state, entrant.result = State.DONE, result
        finished = [other.entry.model_dump() for other in self.entrants if other.result]
        write_text(self.folder / _JOURNAL_FILE, json.dumps(finished, indent=2))

    def size(self, entrant: Entrant) -> int:
        """The members of its bag."""
        return len(self.folds) // self.settings.bag.repeats * entrant.bag.repeats

    def rows_of(self, entrant: Entrant) -> int:
        """That each of its members learns from."""
        return min(len(self.folds[-1].train), entrant.bag.max_rows or len(self.table))

    def _sample_of_a_long_table(self) -> int | None:
        size = int(np.clip(_SAMPLE_CELLS // self.table.features.shape[1], *_SAMPLE_ROWS))
        is_long = len(self.folds[-1].train) > _LONG * size
        return size if is_long and not self.settings.bag.max_rows else None

    def _can_race(self, entry: Entry) -> bool:
        has_weights = _has_weights(entry, "classifier" if self.table.classes else "regressor")
        return has_weights and self.table.task in self.spec.models[entry.model].about.tasks

    def _base(self, entry: Entry) -> Settings:
        return self.spec.models.get(entry.model, self.spec.fallback)

    def _settings(self, entry: Entry, further: dict[str, int]) -> Settings:
        changes = {
            key: value for key, value in entry.settings.items() if key not in self.spec.typed
        }
        try:
            return varied(self._base(entry), changes | further | {"jobs": 1, "name": None})
        except InputError as error:
            raise InputError(f"The portfolio's entry {entry.name!r}: {error}") from None

    def _plan(self, entry: Entry, store: RunStore) -> Run:
        settings = self._settings(entry, {})
        (run,) = plan_runs(settings, self.table, [self.split], store)
        if settings.derived.changed == self._base(entry).derived.changed:
            return run
        # Its own label would list every setting.
        return run.model_copy(update={"label": f"{Entrant(entry, run).title} (race)"})


def _has_weights(entry: Entry, *kinds: str) -> bool:
    pattern = entry.weights
    return not pattern or any(is_at_hand(pattern.replace("KIND", kind)) for kind in kinds)
