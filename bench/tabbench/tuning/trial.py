"""One trial: a fit that is scored on the validation rows, unless it is stopped first."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.errors import InputError, TabbenchError, UnsupportedError
from tabbench.fitting.failures import describe_failure, is_models_failure
from tabbench.fitting.method import fit_method
from tabbench.fitting.pipeline import prepare
from tabbench.fitting.progress import Listener
from tabbench.models.factory import model_factory
from tabbench.specs import Settings
from tabbench.specs.method import varied
from tabbench.store.study import Trial, best_of
from tabbench.tuning.pruning import Pruner

logger = logging.getLogger(__name__)

_KEPT_PREPARATIONS = 4  # each is a copy of the training and validation rows


class OutOfTime(Exception):
    """The tuning budget ended in the middle of a trial."""


class _Pruned(Exception):
    pass


class TrialRunner:
    def __init__(self, settings: Settings, table: Table, split: Split, listener: Listener) -> None:
        self.settings = settings.model_copy(update={"seed": settings.tune.seed})
        self.table, self.split, self.listener = table, split, listener
        self.metric = settings.metric_on(table.task)
        self._prepare = lru_cache(_KEPT_PREPARATIONS)(prepare)
        model_factory(settings)  # so that imports are not on the first trial's clock

    def run(self, trial: Trial, earlier: Sequence[Trial], seconds_left: float) -> Trial:
        """Give a proposed trial its outcome. What is no fault of its settings is raised."""
        started = time.monotonic()
        pruner = Pruner(earlier if self.settings.tune.prune else [])
        best = best_of(earlier)

        display, metric = self.listener, self.metric

        class Watch(Listener):
            def epoch(self, epoch: int, score: float) -> None:
                display.trial(trial.number, epoch, best.val_score if best else None)
                if pruner.gives_up_after(metric.error(score)):
                    raise _Pruned
                if time.monotonic() - started > seconds_left:
                    raise OutOfTime

        self.listener.trial(trial.number, 0, best.val_score if best else None)
        try:
            score = self._score(varied(self.settings, trial.settings), Watch())
            trial = replace(trial, state="complete", val_score=score, loss=self.metric.error(score))
        except _Pruned:
            score = self.metric.error(pruner.lowest)  # `error` is its own inverse
            trial = replace(trial, state="pruned", val_score=score, loss=pruner.lowest)
        except OutOfTime:
            raise
        except Exception as error:
            # A refusal of the first trial is one of the user's own settings, not of the space.
            refused = isinstance(error, InputError | UnsupportedError)
            if not (trial.number > 0 if refused else is_models_failure(error)):
                raise
            logger.info("Trial %d failed.", trial.number, exc_info=True)
            trial = replace(trial, state="failed", error=describe_failure(error))
        return replace(trial, seconds=round(time.monotonic() - started, 3), curve=pruner.curve)

    def _score(self, settings: Settings, listener: Listener) -> float:
        fitted = fit_method(settings, self.table, self.split, listener, self._prepare)
        score = self.metric(self.table.target[fitted.rows], fitted.held_out)
        if not math.isfinite(score):
            raise TabbenchError(
                f"{self.metric.name} is undefined on these validation rows. "
                "Choose another metric or split."
            )
        return score
