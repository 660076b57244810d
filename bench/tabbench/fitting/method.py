"""Fitting a model from its settings and rows, to get a predictor and held-out predictions.

A holdout, a bag, a refit and a blend all give a `Fitted`, so callers treat them alike.
"""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.fitting.bag import Bag, Refit, fit_members
from tabbench.fitting.blend import blend, deciding, weighted_mean
from tabbench.fitting.decisions import Decision, decide
from tabbench.fitting.intervals import Intervals
from tabbench.fitting.pipeline import Fit, Pipeline
from tabbench.fitting.predictor import Predictor
from tabbench.fitting.preparing import Prepare, prepare, sharing_text
from tabbench.fitting.progress import Listener
from tabbench.specs import DecisionSpec, Settings
from tabbench.store.result import Ingredient
from tabbench.training.context import Length

logger = logging.getLogger(__name__)

_UNCALIBRATED = {"calibrate": False, "calibrate_if_poor": False}


@dataclass(frozen=True)
class Fitted:
    """A predictor with its held-out predictions.

    `held_out` has a prediction for each of the table's `rows`, by a model that did not train
    on it. Those models make up `validated`, which is the `predictor` unless that was refitted.

    `fits` are the trainings behind `validated`. `recipe` says how to make the predictor again
    from any rows. `n_seen` counts the rows that it has trained on.
    """

    predictor: Predictor
    validated: Predictor
    rows: np.ndarray
    held_out: np.ndarray
    fits: tuple[Fit, ...]
    recipe: tuple[Ingredient, ...]
    n_seen: int
    seconds: float
    notices: tuple[str, ...] = ()

    def intervals(self, table: Table) -> Intervals:
        """Fit a regression's intervals. This is separate, as trials and unsaved runs need none."""
        features, weights = table.features.iloc[self.rows], table.weights_of(self.rows)
        units = None if table.split_key is None else table.split_key[self.rows]
        return Intervals.fit(features, table.target[self.rows], self.held_out, weights, units)


def fit_method(
    settings: Settings,
    table: Table,
    split: Split,
    listener: Listener | None = None,
    *,
    keep_in: Path | None = None,
    scores_only: bool = False,
    prepare: Prepare = prepare,
) -> Fitted:
    """Fit a model as its settings say. The test rows are never read.

    Finished fits are kept in the folder `keep_in`, and taken from there. `scores_only` skips the
    refit, which does not change the held-out predictions.
    """
    listener = listener or Listener()
    bag = Bag(settings, table, split, keep_in, prepare)
    fitted = _with_decision(_fit_bag(bag, listener), settings, settings.decision, table)
    if scores_only or not settings.refits_on(split.kind):
        return fitted
    once = fitted.recipe[0].model_copy(update={"copies": 1})
    predictor, seconds, n_seen = fit_recipe([(settings, once)], table, split, listener, keep_in)
    return replace(
        fitted,
        predictor=deciding(predictor, replace(fitted.predictor.decision, calibration=None)),
        recipe=(once,),
        n_seen=n_seen,
        seconds=fitted.seconds + seconds,
    )


def fit_recipe(
    recipe: Sequence[tuple[Settings, Ingredient]],
    table: Table,
    split: Split,
    listener: Listener,
    keep_in: Path | None = None,
) -> tuple[Predictor, float, int]:
    """Refit a recipe on the training and validation rows together, for its recorded epochs.

    Returns the predictor, the seconds that it took, and how many rows it has learnt from.
    """
    lengths = [
        Length(part.epochs, part.rows, part.shift) if part.epochs else None for _, part in recipe
    ]
    prepare = sharing_text()
    bags = [
        Bag(settings, table, split, keep_in, prepare, Refit(part.copies, length))
        for (settings, part), length in zip(recipe, lengths, strict=True)
    ]
    owners = [bag for bag in bags for _ in range(len(bag))]
    fits: list[Fit] = []
    listener.members(0, len(owners), None)
    with closing(fit_members(bags, listener)) as members:
        for bag, member in zip(owners, members, strict=True):
            _check_length(bag, member.fit)
            fits.append(member.fit)
            listener.members(len(fits), len(owners), None)
    pipelines = (replace(fit.pipeline, fold={"val": split.val[:0]}) for fit in fits)
    ingredients = [
        deciding(
            blend(list(islice(pipelines, part.copies))), Decision(calibration=part.calibration)
        )
        for _, part in recipe
    ]
    predictor = blend(ingredients, [part.weight for _, part in recipe])
    return predictor, sum(fit.seconds for fit in fits), len(bags[0].folds[0].train)


def blend_fitted(
    parts: Sequence[Fitted], weights: Sequence[float], settings: Settings, table: Table
) -> Fitted:
    """Blend variants of `settings` that were fitted on the same rows and folds."""
    if len(parts) == 1:
        return parts[0]
    predictor = validated = blend([part.predictor for part in parts], weights)
    if parts[0].validated is not parts[0].predictor:
        validated = blend([part.validated for part in parts], weights)
    recipe = tuple(
        ingredient.model_copy(update={"weight": ingredient.weight * weight})
        for part, weight in zip(parts, weights, strict=True)
        for ingredient in part.recipe
    )
    mean = replace(
        parts[0],
        predictor=predictor,
        validated=validated,
        held_out=weighted_mean([part.held_out for part in parts], weights),
        fits=tuple(fit for part in parts for fit in part.fits),
        recipe=recipe,
        seconds=sum(part.seconds for part in parts),
    )
    # Each part is calibrated already, where that was asked for.
    return _with_decision(mean, settings, settings.decision.updated(_UNCALIBRATED), table)


def _with_decision(fitted: Fitted, settings: Settings, spec: DecisionSpec, table: Table) -> Fitted:
    target, weights = table.target[fitted.rows], table.weights_of(fitted.rows)
    metric = settings.metric_on(table)
    if settings.class_weight:  # it shifts the probabilities on purpose
        spec = spec.updated({"calibrate_if_poor": False})
    decision, notices = decide(spec, metric, table.task, target, fitted.held_out, weights)
    predictor = validated = deciding(fitted.predictor, decision)
    if fitted.validated is not fitted.predictor:
        validated = deciding(fitted.validated, decision)
    calibrated = {"calibration": decision.calibration} if decision.calibration else {}
    return replace(
        fitted,
        predictor=predictor,
        validated=validated,
        held_out=decision.calibrated(fitted.held_out),
        recipe=tuple(part.model_copy(update=calibrated) for part in fitted.recipe),
        notices=tuple(dict.fromkeys([*fitted.notices, *notices])),
    )


def _fit_bag(bag: Bag, listener: Listener) -> Fitted:
    """Fit all members. A row's held-out prediction is the mean of those that held it out."""
    settings, table = bag.settings, bag.table
    metric = settings.metric_for_choosing(table)
    totals = np.zeros((len(table), len(table.classes)) if table.classes else len(table))
    counts, is_seen = np.zeros(len(table), int), np.zeros(len(table), bool)
    fits, pipelines, sizes = [], [], []
    progress = listener if settings.bag.folds else Listener()  # a holdout shows only its epochs
    progress.members(0, len(bag), None)
    with closing(fit_members([bag], listener)) as members:
        for fold, member in zip(bag.folds, members, strict=True):
            totals[fold.val] += member.held_out
            counts[fold.val] += 1
            is_seen[fold.train] = True
            fits.append(member.fit)
            sizes.append(len(fold.train))
            pipelines.append(_in_its_fold(member.fit.pipeline, table, fold))
            score = metric(table.target[fold.val], member.held_out, table.weights_of(fold.val))
            progress.members(len(fits), len(bag), score)
    best_epochs = [fit.history.best_epoch for fit in fits if fit.history.best_epoch]
    epochs = round(np.mean(best_epochs)) if best_epochs else None
    shift = float(np.mean([pipeline.quantile_shift for pipeline in pipelines]))
    predictor, rows = blend(pipelines), np.flatnonzero(counts)
    return Fitted(
        predictor=predictor,
        validated=predictor,
        rows=rows,
        held_out=(totals[rows].T / counts[rows]).T,
        fits=tuple(fits),
        recipe=(
            Ingredient(copies=len(fits), epochs=epochs, rows=round(np.mean(sizes)), shift=shift),
        ),
        n_seen=int(is_seen.sum()),
        seconds=sum(fit.seconds for fit in fits),
    )


def _in_its_fold(pipeline: Pipeline, table: Table, fold: Split) -> Pipeline:
    """Record in a bag's member the rows that `explain` needs to know of."""
    if not pipeline.settings.bag.folds:
        return pipeline
    neighbours = {"train": table.rows[fold.train]} if pipeline.settings.about.keeps_rows else {}
    return replace(pipeline, fold={"val": table.rows[fold.val]} | neighbours)


def _check_length(bag: Bag, fit: Fit) -> None:
    history, length = fit.history, bag.refit and bag.refit.length
    if length and history.best_epoch != length.epochs:
        cause = (
            "reached trainer.time_limit" if history.time_limit_reached else "ignored context.length"
        )
        logger.warning(
            "The refit of %s should have stopped at epoch %d, but kept epoch %s, because it %s.",
            *(bag.settings.about.name, length.epochs, history.best_epoch, cause),
        )
