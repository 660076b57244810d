"""One trial: a fit that is scored on its held-out rows, unless it is stopped first."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.errors import DeviceError, InputError, TabbenchError, UnsupportedError
from tabbench.fitting.bag import Bag
from tabbench.fitting.failures import describe_failure, is_models_failure
from tabbench.fitting.method import Fitted, fit_method
from tabbench.fitting.pipeline import embed_text
from tabbench.fitting.preparing import sharing_latest, sharing_text
from tabbench.fitting.progress import Listener
from tabbench.models.loading.factory import model_factory
from tabbench.specs import Settings
from tabbench.specs.method import varied
from tabbench.store.files import remove
from tabbench.store.study import Trial, best_of
from tabbench.tuning.pruning import FoldPruner, Pruner

logger = logging.getLogger(__name__)

_KEPT_PREPARATIONS = 4  # each is a copy of the training and validation rows


class OutOfTime(Exception):
    """The tuning budget ended in the middle of a trial."""


class _Pruned(Exception):
    pass


class TrialRunner:
    def __init__(
        self,
        settings: Settings,
        table: Table,
        split: Split,
        listener: Listener,
        keep_in: Path | None = None,
    ) -> None:
        self.keep_in = keep_in
        self._kept: dict[int, tuple[Path, int]] = {}  # by trial: its fits' folder, and their bytes
        self.settings = settings.model_copy(update={"seed": settings.tune.seed})
        self.table, self.split, self.listener = table, split, listener
        self.metric = settings.metric_for_choosing(table)
        # A bag has too many folds to keep them prepared, so it shares only its encoded text.
        self._prepare = sharing_text()
        if not settings.bag.folds:
            self._prepare = sharing_latest(self._prepare, _KEPT_PREPARATIONS)
        # Import and embed now, so that neither counts in the first trial's time.
        model_factory(settings)
        embed_text(settings, table)

    def run(
        self, trial: Trial, earlier: Sequence[Trial], seconds_left: float
    ) -> tuple[Trial, Fitted | None]:
        """Run a proposed trial. An error that its settings did not cause is raised."""
        started, fitted = time.monotonic(), None
        watch = _TrialListener(self, trial, earlier, started + seconds_left)
        try:
            fitted = self.fit(trial, watch)
            score = self._score(fitted)
            trial = replace(trial, state="complete", val_score=score, loss=self.metric.error(score))
        except _Pruned:
            loss = watch.pruner.lowest
            trial = replace(
                trial, state="pruned", val_score=self.metric.score_with(loss), loss=loss
            )
        except (OutOfTime, DeviceError):
            raise
        except Exception as error:
            # The first trial has the user's own settings, so refusing it must end the search.
            refused = isinstance(error, InputError | UnsupportedError)
            if not (trial.number > 0 if refused else is_models_failure(error)):
                raise
            logger.info("Trial %d failed.", trial.number, exc_info=True)
            trial = replace(trial, state="failed", error=describe_failure(error))
        seconds = round(max(time.monotonic() - started, fitted.seconds if fitted else 0), 3)
        return replace(trial, seconds=seconds, curve=watch.pruner.curve), fitted

    def fit(self, trial: Trial, listener: Listener | None = None) -> Fitted:
        settings = varied(self.settings, trial.settings)
        given = settings, self.table, self.split, listener
        return fit_method(*given, keep_in=self.keep_in, scores_only=True, prepare=self._prepare)

    def drop_fits(self, trials: Sequence[Trial], most_bytes: float) -> None:
        """Delete stored fits, except the best trial's and the next best up to `most_bytes`.

        The first trial's stay too, since the run with the default settings may be using them.
        """
        last = trials[-1]
        bag = Bag(varied(self.settings, last.settings), self.table, self.split, self.keep_in)
        if bag.folder and last.number:
            size = sum(path.stat().st_size for path in bag.folder.rglob("*"))
            self._kept[last.number] = bag.folder, size
        total, best = 0, best_of(trials)
        for number in sorted(self._kept, key=lambda number: trials[number].loss or 0):
            is_complete = trials[number].state == "complete"
            total += self._kept[number][1] if is_complete else 0
            if trials[number] is not best and not (is_complete and total <= most_bytes):
                remove(self._kept.pop(number)[0])

    def _score(self, fitted: Fitted) -> float:
        weights = self.table.weights_of(fitted.rows)
        score = self.metric(self.table.target[fitted.rows], fitted.held_out, weights)
        if not math.isfinite(score):
            raise TabbenchError(
                f"{self.metric.name} is undefined on these validation rows. "
                "Choose another metric or split."
            )
        return score


class _TrialListener(Listener):
    """Shows a trial's progress, and ends the trial when it is pruned or the time is up."""

    def __init__(
        self, runner: TrialRunner, trial: Trial, earlier: Sequence[Trial], deadline: float
    ) -> None:
        self.metric, self.deadline = runner.metric, deadline
        self.is_bagged = bool(runner.settings.bag.folds)
        rivals = earlier if runner.settings.tune.prune else []
        self.pruner = FoldPruner(rivals) if self.is_bagged else Pruner(rivals)
        best = leader.val_score if (leader := best_of(earlier)) else None
        self.show = lambda epoch: runner.listener.trial(trial.number, epoch, best)
        self.show(0)

    def epoch(self, epoch: int, score: float) -> None:
        self.show(epoch)
        self._stop_if_needed(
            not self.is_bagged and self.pruner.gives_up_after(self.metric.error(score))
        )

    def members(self, done: int, count: int, score: float | None) -> None:
        is_hopeless = score is not None and self.pruner.gives_up_after(self.metric.error(score))
        if done < count:
            self._stop_if_needed(is_hopeless)

    def _stop_if_needed(self, is_hopeless: bool) -> None:
        if is_hopeless:
            raise _Pruned
        if time.monotonic() > self.deadline:
            raise OutOfTime
