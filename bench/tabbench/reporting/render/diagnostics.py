"""Figures of the best models' predictions on one dataset. Each is None if it does not apply."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.metrics import confusion_matrix, precision_recall_curve, roc_curve

from tabbench.errors import StoreError
from tabbench.reporting.ranking.leaderboard import Leaderboard
from tabbench.reporting.render.canvas import (
    ACCENT,
    MUTED,
    Chart,
    legend_on_top,
    new_axes,
    new_figure,
    short,
)
from tabbench.reporting.render.display import marked_names
from tabbench.reporting.scores.table import StoredRun
from tabbench.stats.metrics import rarer_class
from tabbench.store.predictions import classes_of, read_predictions, scored_rows, scorer_arrays

MOST_MODELS, MOST_POINTS = 3, 5000
_BINS, _FEWEST_IN_A_BIN = 10, 30
_MOST_CLASSES_ABREAST, _MOST_CLASSES_NAMED = 5, 30

Draw = Callable[[Leaderboard], Axes | None]


@dataclass(frozen=True)
class Predicted:
    """A model's predictions for the test rows of all folds. `labels` follow its threshold."""

    name: str
    classes: list[str]
    target: np.ndarray
    output: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    positive: int | None
    thresholds: list[float]

    @property
    def title(self) -> str:
        return short(self.name).replace(" (", "\n(", 1)

    def one_against_rest(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return truths, probabilities and weights for the positive class, or else all pooled."""
        shown = np.arange(len(self.classes)) if self.positive is None else [self.positive]
        truths = self.target[:, None] == shown
        return truths.ravel(), self.output[:, shown].ravel(), self.weights.repeat(len(shown))


def charts(scope: str) -> list[tuple[Chart, Draw]]:
    """`scope` is a sentence on which models and rows are drawn."""
    curves = (
        "A dot marks the threshold in use, and the dotted line is guessing. More than two classes "
        "are pooled, each against the rest."
    )
    shares = (
        "On the dotted line, predicted probabilities match observed shares. Each point stands for "
        "about equally many rows."
    )
    cells = (
        "Rows, or their weight, by actual and predicted class. The shade is the share of the "
        "actual class. With many classes only the best model is shown."
    )
    dots = f"A perfect model lies on the lines. Above {MOST_POINTS:,} rows, a sample is drawn."
    listed: list[tuple[str, str, str, Draw]] = [
        ("precision-recall-roc", "Precision-recall and ROC", curves, precision_recall_and_roc),
        ("calibration", "Calibration", shares, calibration),
        ("confusion", "Confusion", cells, confusion),
        ("residuals", "Predicted against actual", dots, residuals),
    ]
    return [(Chart(name, title, f"{text} {scope}"), draw) for name, title, text, draw in listed]


def precision_recall_and_roc(board: Leaderboard) -> Axes | None:
    models = [m for m in _leaders(board) if m.classes and np.ptp(m.one_against_rest()[0] * 1)]
    if not models:
        return None
    figure = new_figure(4.6)
    (left, right), lines = figure.subplots(1, 2), {}
    for place, model in enumerate(models):
        truths, proba, weights = model.one_against_rest()
        precision, recall, _ = precision_recall_curve(truths, proba, sample_weight=weights)
        false_alarms, found, _ = roc_curve(truths, proba, sample_weight=weights)
        style = {"color": f"C{place}", "zorder": 3 - place / 10}
        (lines[model.name],) = left.step(recall, precision, where="post", **style)
        right.plot(false_alarms, found, **style)
        if model.positive is not None:
            called = model.labels == model.positive
            (_, alarms), (misses, hits) = confusion_matrix(truths, called, sample_weight=weights)
            right.plot(alarms / weights[~truths].sum(), hits / (hits + misses), "o", **style)
            if hits + alarms:
                left.plot(hits / (hits + misses), hits / (hits + alarms), "o", **style)
    left.axhline(np.average(truths, weights=weights), color=MUTED, ls=":")
    right.plot([0, 1], [0, 1], color=MUTED, ls=":")
    subject, limits = _subject(model), {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}
    left.set(title=f"Precision-recall: {subject}", xlabel="recall", ylabel="precision", **limits)
    right.set(title=f"ROC: {subject}", xlabel="false positive rate", ylabel="recall", **limits)
    legend_on_top(left, lines)
    return left


def calibration(board: Leaderboard) -> Axes | None:
    if not (models := [model for model in _leaders(board) if model.classes]):
        return None
    axes, lines = new_axes(4.2), {}
    for model in models:
        if model.positive is None:
            came_true = model.output.argmax(axis=1) == model.target
            points = reliability(came_true, model.output.max(axis=1), model.weights)
        else:
            points = reliability(*model.one_against_rest())
        (lines[model.name],) = axes.plot(*points, "o-", ms=4)
    axes.axline((axes.dataLim.x0, axes.dataLim.x0), slope=1, color=MUTED, ls=":")
    subject = "the likeliest class" if model.positive is None else _subject(model)
    axes.set(xlabel=f"predicted probability of {subject}", ylabel="observed share")
    legend_on_top(axes, lines)
    return axes


def reliability(truths: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Return the mean probability and the observed share, in bins of about equal size."""
    count = np.clip(len(proba) // _FEWEST_IN_A_BIN, 1, _BINS)
    bins = np.searchsorted(np.sort(proba), proba) * count // len(proba)
    totals = np.bincount(bins, weights)
    return [
        np.bincount(bins, weights * v)[totals > 0] / totals[totals > 0] for v in (proba, truths)
    ]


def confusion(board: Leaderboard) -> Axes | None:
    if not (models := [model for model in _leaders(board) if model.classes]):
        return None
    count = len(models[0].classes)
    if count > _MOST_CLASSES_ABREAST:
        models, figure = models[:1], new_figure(side := min(8, 2.5 + 0.3 * count), side)
    else:
        figure = new_figure(3.3, 0.6 + 2.8 * len(models))
    panels = figure.subplots(1, len(models), sharey=True, squeeze=False)[0]
    for axes, model in zip(panels, models, strict=True):
        cells = confusion_matrix(
            model.target, model.labels, labels=range(count), sample_weight=model.weights
        )
        shares = cells / cells.sum(axis=1, keepdims=True).clip(min=1e-300)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        axes.set(title=model.title + _threshold_text(model), xlabel="predicted")
        axes.spines[:].set_visible(False)
        if count <= _MOST_CLASSES_NAMED:
            _name_cells(axes, list(map(short, model.classes)), cells, shares > 0.55)
    panels[0].set_ylabel("actual")
    return panels[0]


def _name_cells(axes: Axes, names: list[str], cells: np.ndarray, dark: np.ndarray) -> None:
    is_long = len(names) * max(map(len, names)) > 24
    slant, side = (40, "right") if is_long else (0, "center")
    axes.set_xticks(range(len(names)), names, rotation=slant, ha=side)
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(length=0)
    for (row, column), total in np.ndenumerate(cells):
        text = f"{total:,.0f}" if total >= 10 else f"{total:.2g}"
        style = {
            "color": "white" if dark[row, column] else "black",
            "size": min(9, 150 / len(names)),
        }
        axes.text(column, row, text, style, ha="center", va="center")


def residuals(board: Leaderboard) -> Axes | None:
    if not (models := [model for model in _leaders(board) if not model.classes]):
        return None
    figure = new_figure(5.6, 1 + 2.7 * len(models))
    panels = figure.subplots(2, len(models), sharex=True, sharey="row", squeeze=False)
    for (upper, lower), model in zip(panels.T, models, strict=True):
        rows = np.random.RandomState(0).permutation(len(model.target))[:MOST_POINTS]
        actual, predicted = model.target[rows], model.output[rows]
        dots = {"s": 9, "lw": 0, "alpha": min(0.8, 15 / len(rows) ** 0.5), "rasterized": True}
        upper.scatter(predicted, actual, color=ACCENT, **dots)
        upper.axline((actual.mean(), actual.mean()), slope=1, color="black", lw=0.7)
        lower.scatter(predicted, actual - predicted, color=ACCENT, **dots)
        lower.axhline(0, color="black", lw=0.7)
        upper.set_title(model.title)
        lower.set_xlabel("predicted")
        lower.locator_params(axis="x", nbins=4)
    panels[0, 0].set_ylabel("actual")
    panels[1, 0].set_ylabel("residual (actual - predicted)")
    return panels[0, 0]


def _subject(model: Predicted) -> str:
    return (
        "all classes" if model.positive is None else f"class {short(model.classes[model.positive])}"
    )


def _threshold_text(model: Predicted) -> str:
    if model.positive is None:
        return ""
    ends = dict.fromkeys(f"{end(model.thresholds):.2g}" for end in (min, max))
    return f"\nthreshold {' to '.join(ends)}"


def _leaders(board: Leaderboard) -> list[Predicted]:
    return (
        list(islice(_with_predictions(board), MOST_MODELS)) if len(board.grid.datasets) == 1 else []
    )


def _with_predictions(board: Leaderboard) -> Iterator[Predicted]:
    """Yield the models that have saved predictions, best first, each in its best regime only."""
    done = [run for run in board.runs if run.result.status == "done"]
    done.sort(key=lambda run: (run.result.seed, run.result.fold))
    shown = set()
    for model, name in zip(board.order, marked_names(board), strict=True):
        runs = [run for run in done if run.model == board.grid.models[model]]
        if runs and (method := board.grid.methods[model]) not in shown:
            with suppress(StoreError):
                yield _read(name, [run for run in runs if run.result.seed == runs[0].result.seed])
                shown.add(method)


def _read(name: str, runs: list[StoredRun]) -> Predicted:
    """Pool the runs' test predictions. A row that several repeats tested counts once."""
    table = pd.concat(read_predictions(run.folder) for run in runs)
    test = scored_rows(table).drop_duplicates("row")
    classes, (target, output, weights) = classes_of(test), scorer_arrays(test, "test")
    positive = None
    if len(classes) == 2:
        stated = runs[0].result.positive
        positive = classes.index(stated) if stated in classes else rarer_class(target)
    return Predicted(
        name,
        classes,
        target,
        output,
        labels=pd.Index(classes).get_indexer(test["prediction"]),
        weights=np.ones(len(test)) if weights is None else weights,
        positive=positive,
        thresholds=[0.5 if r.result.threshold is None else r.result.threshold for r in runs],
    )
