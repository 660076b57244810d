"""A study's trials, in memory or in Optuna's journal under `results_dir/studies/`.

A trial is written to the journal as one line, when it has ended. So a killed job leaves no running
trial to clean up, and at worst half a line.
"""

import csv
import io
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.trial import FrozenTrial, TrialState
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from tabbench.errors import DamagedError
from tabbench.store.files import atomic, write_text, writing

JOURNAL_FILE = "journal.log"
TRIALS_FILE = "trials.csv"
_HELD_OUT_FOLDER = "held_out"

HeldOut = dict[str, np.ndarray]  # `rows` of the table, and the `predictions` for them

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


@dataclass(frozen=True)
class Trial:
    """One tuning trial.

    `point` has its `settings` as coordinates on the sampler's axes. `loss` is `Metric.error` of its
    score. `curve` has the lowest loss so far at some epochs or, in a bag, the loss of each fold.
    """

    number: int
    settings: dict[str, Any]
    point: dict[str, Any]
    state: Literal["proposed", "complete", "pruned", "failed"] = "proposed"
    seconds: float = 0
    val_score: float | None = None
    loss: float | None = None
    curve: dict[int, float] = field(default_factory=dict)
    error: str | None = None

    def for_optuna(self, axes: Mapping[str, BaseDistribution]) -> FrozenTrial:
        notes = asdict(self)
        return optuna.trial.create_trial(
            state=_STATES[self.state],
            params=notes.pop("point"),
            distributions=dict(axes),
            value=notes.pop("loss"),
            intermediate_values=notes.pop("curve"),
            user_attrs=notes,
        )


def best_of(trials: Sequence[Trial]) -> Trial | None:
    """Return the complete trial with the lowest loss, or the earliest of several."""
    complete = [trial for trial in trials if trial.state == "complete"]
    return min(complete, key=attrgetter("loss"), default=None)


class Study:
    """The trials of one search. With a `folder`, they are stored, and the caller holds its lock."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder and folder / _HELD_OUT_FOLDER
        self._held_out: dict[int, HeldOut] = {}
        self.journal = (folder or Path()) / JOURNAL_FILE
        try:
            with writing(self.journal), quiet_optuna():
                storage = _open_journal(self.journal) if folder else None
                self._study = optuna.create_study(
                    storage=storage, study_name="tabbench", load_if_exists=True
                )
                self.trials = [
                    Trial(point=t.params, loss=t.value, curve=t.intermediate_values, **t.user_attrs)
                    for t in self._study.trials
                ]
        except (ValueError, LookupError, TypeError, AttributeError, AssertionError) as error:
            raise DamagedError(
                f"{self.journal} is corrupt ({error}). Delete it to redo the study."
            ) from None

    def add(self, trial: Trial, axes: Mapping[str, BaseDistribution]) -> None:
        with writing(self.journal):
            self._study.add_trial(trial.for_optuna(axes))
        self.trials.append(trial)

    def keep_held_out(self, number: int, rows: np.ndarray, predictions: np.ndarray) -> HeldOut:
        held_out = {"rows": rows, "predictions": np.ascontiguousarray(predictions)}
        if self._folder:
            with atomic(self._folder / f"{number}.safetensors") as draft:
                draft.write_bytes(save(held_out))
        else:
            self._held_out[number] = held_out
        return held_out

    def held_out(self, number: int) -> HeldOut | None:
        """Return a trial's held-out predictions, or None if they are missing or damaged."""
        if not self._folder:
            return self._held_out.get(number)
        try:
            return load_file(self._folder / f"{number}.safetensors")
        except (OSError, SafetensorError):
            return None

    def recall(self, name: str) -> Any:
        return self._study.user_attrs.get(name)

    def note(self, name: str, value: Any) -> None:
        with writing(self.journal):
            self._study.set_user_attr(name, value)


def write_trials(folder: Path, trials: Sequence[Trial]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["trial", "state", "val_score", "seconds", "error", *trials[0].settings])
    for trial in trials:
        values = (v if isinstance(v, str) else json.dumps(v) for v in trial.settings.values())
        outcome = trial.number, trial.state, trial.val_score, trial.seconds, trial.error
        writer.writerow([*outcome, *values])
    write_text(folder / TRIALS_FILE, text.getvalue())


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Keep Optuna from announcing each study on the terminal."""
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)


def _open_journal(path: Path) -> JournalStorage:
    # Clean up after a killed writer. Optuna would wait 30 seconds for its lock, and its half a
    # line would corrupt the next one.
    for stale in path.parent.glob(f"{path.name}.lock*"):
        stale.unlink()
    if path.exists():
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
    return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))
