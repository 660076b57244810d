"""The centre: from settings and rows to a predictor and its held-out predictions.

A holdout, a bag, a refit and a blend all give the same thing, so nothing above asks which it has.
"""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from tabbench.data.splits import Split, inner_splits, sample_of
from tabbench.data.table import Table
from tabbench.fitting.blend import Predictor, blend, deciding, weighted_mean
from tabbench.fitting.decisions import Decision, decide
from tabbench.fitting.intervals import Intervals
from tabbench.fitting.members import Member, Order, fit_members, reseeded
from tabbench.fitting.pipeline import Fit, Pipeline, Prepare, prepare, sharing_text
from tabbench.fitting.progress import Listener
from tabbench.specs import DecisionSpec, Settings
from tabbench.store.result import Ingredient
from tabbench.training.context import Length

logger = logging.getLogger(__name__)

_WATCHED_ROWS = 64  # that a refit is handed as validation rows, since every model expects some


@dataclass(frozen=True)
class Fitted:
    """`held_out` has a prediction for each of the table's `rows`, by a model that did not train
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
        """Of a regression. Trials and unsaved runs have no use for them, so they wait for this."""
        features, weights = table.features.iloc[self.rows], table.weights_of(self.rows)
        return Intervals.fit(features, table.target[self.rows], self.held_out, weights)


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
    """Runs, trials and estimators all fit through here. The test rows are never read.

    A bag's finished members are kept in `keep_in`, and taken up from there. `scores_only` skips
    the refit, which has no say in the held-out predictions.
    """
    listener = listener or Listener()
    if settings.bag.folds:
        fitted = _fit_bag(settings, table, split, listener, keep_in, prepare)
    else:
        (member,) = fit_members([Order(settings, split)], table, listener, prepare)
        fitted = _averaged([member], [split], [member.fit.pipeline])
    fitted = _decided(fitted, settings, settings.decision, table)
    if scores_only or not settings.refits_on(split.kind):
        return fitted
    once = fitted.recipe[0].model_copy(update={"copies": 1})
    rows = sample_of(
        table, np.union1d(split.train, split.val), settings.bag.max_rows, settings.split
    )
    predictor, seconds = fit_recipe([(settings, once)], table, rows, listener)
    return replace(
        fitted,
        predictor=deciding(predictor, replace(fitted.predictor.decision, calibration=None)),
        recipe=(once,),
        n_seen=len(rows),
        seconds=fitted.seconds + seconds,
    )


def fit_recipe(
    recipe: Sequence[tuple[Settings, Ingredient]],
    table: Table,
    rows: np.ndarray,
    listener: Listener,
) -> tuple[Predictor, float]:
    """Train on all these rows, for as long as is known to be best. Returns the seconds too."""
    split = Split("refit", 0, rows, rows[:: -(-len(rows) // _WATCHED_ROWS)], rows[:0])
    orders = [
        Order(reseeded(settings, n), split, Length(part.epochs, part.rows) if part.epochs else None)
        for settings, part in recipe
        for n in range(part.copies)
    ]
    fits: list[Fit] = []
    listener.members(0, len(orders), None)
    members = fit_members(orders, table, listener, sharing_text())
    for order, member in zip(orders, members, strict=True):
        _check_length(order, member.fit)
        fits.append(member.fit)
        listener.members(len(fits), len(orders), None)
    nothing = {"train": rows[:0], "val": rows[:0]}
    pipelines = (replace(fit.pipeline, fold=nothing) for fit in fits)
    ingredients = [
        deciding(
            blend(list(islice(pipelines, part.copies))), Decision(calibration=part.calibration)
        )
        for _, part in recipe
    ]
    return blend(ingredients, [part.weight for _, part in recipe]), sum(f.seconds for f in fits)


def blend_fitted(
    parts: Sequence[Fitted], weights: Sequence[float], settings: Settings, table: Table
) -> Fitted:
    """The weighted mean of variants of `settings` that were fitted on the same rows and folds."""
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
    return _decided(mean, settings, settings.decision.updated({"calibrate": False}), table)


def _decided(fitted: Fitted, settings: Settings, spec: DecisionSpec, table: Table) -> Fitted:
    target, weights = table.target[fitted.rows], table.weights_of(fitted.rows)
    metric = settings.metric_on(table)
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


def _fit_bag(
    settings: Settings,
    table: Table,
    split: Split,
    listener: Listener,
    keep_in: Path | None,
    prepare: Prepare,
) -> Fitted:
    inner = inner_splits(table, split, settings.split, settings.bag)
    orders = [
        Order(reseeded(settings, number), rows, folder=keep_in and keep_in / str(number))
        for number, rows in enumerate(inner)
    ]
    metric = settings.metric_for_choosing(table)
    members, pipelines = [], []
    listener.members(0, len(inner), None)
    with closing(fit_members(orders, table, listener, prepare)) as finished:
        for rows, member in zip(inner, finished, strict=True):
            members.append(member)
            fold = {"train": table.rows[rows.train], "val": table.rows[rows.val]}
            pipelines.append(replace(member.fit.pipeline, fold=fold))
            score = metric(table.target[rows.val], member.held_out, table.weights_of(rows.val))
            listener.members(len(members), len(inner), score)
    return _averaged(members, inner, pipelines)


def _averaged(
    members: Sequence[Member], splits: Sequence[Split], pipelines: Sequence[Pipeline]
) -> Fitted:
    """Under repeats, a row's held-out prediction is the mean of those who held it out."""
    rows, place, counts = np.unique(
        np.concatenate([split.val for split in splits]), return_inverse=True, return_counts=True
    )
    totals = np.zeros((len(rows), *members[0].held_out.shape[1:]))
    np.add.at(totals, place, np.concatenate([member.held_out for member in members]))
    fits = tuple(member.fit for member in members)
    best_epochs = [fit.history.best_epoch for fit in fits if fit.history.best_epoch]
    ingredient = Ingredient(
        copies=len(fits),
        epochs=round(np.mean(best_epochs)) if best_epochs else None,
        rows=round(np.mean([len(split.train) for split in splits])),
    )
    predictor = blend(pipelines)
    return Fitted(
        predictor=predictor,
        validated=predictor,
        rows=rows,
        held_out=(totals.T / counts).T,
        fits=fits,
        recipe=(ingredient,),
        n_seen=len(np.unique(np.concatenate([split.train for split in splits]))),
        seconds=sum(fit.seconds for fit in fits),
    )


def _check_length(order: Order, fit: Fit) -> None:
    history, name = fit.history, order.settings.about.name
    if order.length and history.best_epoch != order.length.epochs:
        cause = "trainer.time_limit" if history.time_limit_reached else "not heeding context.length"
        logger.warning(
            "The refit of %s was to stop at epoch %d, but kept epoch %s, through %s.",
            *(name, order.length.epochs, history.best_epoch, cause),
        )
