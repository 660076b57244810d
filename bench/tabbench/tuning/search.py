"""Tuning one model on one fold: running trials until the budget is spent, and picking the best."""

import logging
import math
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.errors import TabbenchError
from tabbench.fitting.blend import greedy_weights
from tabbench.fitting.method import Fitted, blend_fitted, fit_method
from tabbench.fitting.progress import Listener
from tabbench.specs import Settings, TuneSpec
from tabbench.specs.method import varied
from tabbench.specs.space import check_space, current_values, search_space
from tabbench.store.files import remove
from tabbench.store.locks import locked
from tabbench.store.runs import BEST_FILE, write_settings
from tabbench.store.study import TRIALS_FILE, HeldOut, Study, Trial, best_of, write_trials
from tabbench.tuning.sampling import Sampler
from tabbench.tuning.trial import OutOfTime, TrialRunner

logger = logging.getLogger(__name__)

# A trial fails once its process has died this often. Fewer deaths may be preemptions, not crashes.
_MOST_DEATHS = 3
_MOST_KEPT_BYTES = 2e9  # of trials' fits, kept for a blend. Any others are fitted again.


@dataclass(frozen=True)
class Tuned:
    """The outcome of a search.

    `settings` are the best trial's, with tuning off. `trials` are those within the budget.
    `weights` has the trials to fit, by number: only the best, unless `tune.ensemble` is on.
    """

    settings: Settings
    best: Trial
    trials: list[Trial]
    seconds: float
    weights: dict[int, float]

    def fit(
        self, table: Table, split: Split, listener: Listener, keep_in: Path | None = None
    ) -> Fitted:
        """Fit the chosen trials under the run's own seed, unless `keep_in` has those fits."""
        parts = []
        for number in self.weights:
            trial = self.trials[number]
            part = fit_method(
                varied(self.settings, trial.settings), table, split, listener, keep_in=keep_in
            )
            recipe = tuple(i.model_copy(update={"settings": trial.settings}) for i in part.recipe)
            parts.append(replace(part, recipe=recipe))
        return blend_fitted(parts, list(self.weights.values()), self.settings, table)


def tune(
    settings: Settings,
    table: Table,
    split: Split,
    listener: Listener | None = None,
    folder: Path | None = None,
    keep_in: Path | None = None,
    for_a_blend: bool = False,
) -> Tuned:
    """Search for the best settings on held-out rows, continuing the study in `folder` if given.

    The best trial's fits are kept in `keep_in`. Other trials' fits are kept too if this run blends
    them, or if `for_a_blend` says that another run will.
    """
    check_space(settings)
    runner = TrialRunner(settings, table, split, listener or Listener(), keep_in)
    with locked(folder) if folder else nullcontext():
        search = _Search(settings, runner, folder, for_a_blend or settings.tune.ensemble)
        search.spend_budget()
        trials = search.within_budget()
        weights = search.blend(trials) if settings.tune.ensemble else {}
        if folder and not best_of(search.study.trials):
            remove(search.study.journal)  # so that a retry starts afresh
    if not (best := best_of(trials)):
        listing = f" {folder / TRIALS_FILE} lists them all." if folder else ""
        raise TabbenchError(
            f"All {len(trials)} tuning trials failed. The first: "
            f"{str(trials[0].error).rstrip('.')}.{listing}"
        )
    seconds = max(_seconds_of(trials), settings.tune.time_limit or 0 if search.timed_out else 0)
    return Tuned(_settings_of(best, settings), best, trials, seconds, weights or {best.number: 1})


class _Search:
    def __init__(
        self, settings: Settings, runner: TrialRunner, folder: Path | None, keeps_all: bool
    ) -> None:
        self.keeps_all = keeps_all
        self.settings, self.runner, self.folder = settings, runner, folder
        self.study = Study(folder)
        self.sampler = Sampler(search_space(settings), current_values(settings), settings.tune)
        self.max_trials = settings.tune.trials or math.inf
        self.time_limit = settings.tune.time_limit or math.inf
        # Records that the time limit cut a trial off, so that other seeds do not try it again.
        self.cut_note = f"trials within {self.time_limit} s"

    def within_budget(self) -> list[Trial]:
        """Return the trials within this budget, and at least one. The study may hold more."""
        trials = self.study.trials
        in_time = sum(end <= self.time_limit for end in accumulate(t.seconds for t in trials))
        count = self.study.recall(self.cut_note) or max(in_time, 1)
        return trials[: min(count, self.settings.tune.trials or count)]

    @property
    def timed_out(self) -> bool:
        is_cut = self.study.recall(self.cut_note) is not None
        is_past = _seconds_of(self.study.trials) >= self.time_limit
        return (is_cut or is_past) and len(self.within_budget()) < self.max_trials

    def spend_budget(self) -> None:
        trials = self.study.trials
        while len(trials) < self.max_trials and not self.timed_out:
            if not (proposed := self.sampler.propose(trials)):
                logger.info("Every point of the space has been tried.")
                break
            try:
                trial = self._run(proposed)
            except OutOfTime:
                self.study.note(self.cut_note, len(trials))
                break
            self.study.add(trial, self.sampler.axes)
            self.runner.drop_fits(trials, _MOST_KEPT_BYTES if self.keeps_all else 0)
            logger.info(
                "trial %d %s: %s with %s",
                trial.number,
                trial.state,
                trial.error or f"validation {self.runner.metric.name} {trial.val_score:.6g}",
                trial.settings,
            )
            self._write_summaries()
        self._write_summaries()  # an earlier job may have died between the journal and these files

    def blend(self, trials: Sequence[Trial]) -> dict[int, float]:
        """Choose blend weights for the complete trials. Return those above 0, largest first."""
        held_out = {t.number: self._held_out(t) for t in trials if t.state == "complete"}
        if not held_out:
            return {}
        table, rows = self.runner.table, next(iter(held_out.values()))["rows"]
        candidates = [stored["predictions"] for stored in held_out.values()]
        weights = greedy_weights(
            table.target[rows], candidates, self.runner.metric, table.weights_of(rows)
        )
        ranked = sorted(zip(held_out, weights.tolist(), strict=True), key=lambda pair: -pair[1])
        return {number: weight for number, weight in ranked if weight}

    def _held_out(self, trial: Trial) -> HeldOut:
        if stored := self.study.held_out(trial.number):
            return stored
        fitted = self.runner.fit(trial)
        return self.study.keep_held_out(trial.number, fitted.rows, fitted.held_out)

    def _run(self, proposed: Trial) -> Trial:
        note, earlier = f"open attempts at trial {proposed.number}", self.study.trials
        deaths = self.study.recall(note) or 0
        if deaths >= _MOST_DEATHS:
            cause = f"Its process died in all {deaths} attempts: a crash, or too little memory."
            return replace(proposed, state="failed", error=cause)
        # A job that Slurm has requeued did not crash, and may well be preempted again.
        self.study.note(note, deaths + ("SLURM_RESTART_COUNT" not in os.environ))
        seconds_left = self.time_limit - _seconds_of(earlier) if earlier else math.inf
        try:
            trial, fitted = self.runner.run(proposed, earlier, seconds_left)
            if fitted:
                self.study.keep_held_out(trial.number, fitted.rows, fitted.held_out)
        except BaseException:
            self.study.note(note, deaths)
            raise
        return trial

    def _write_summaries(self) -> None:
        if self.folder:
            write_trials(self.folder, self.study.trials)
            if best := best_of(self.study.trials):
                write_settings(self.folder / BEST_FILE, _settings_of(best, self.settings))


def _seconds_of(trials: Sequence[Trial]) -> float:
    return round(sum(trial.seconds for trial in trials), 3)


def _settings_of(trial: Trial, settings: Settings) -> Settings:
    untuned = {"tune": TuneSpec(), "name": None, "force": False}
    return varied(settings, trial.settings | untuned | {"derived.space_changed": {}})
