"""A race's model card: one page that says what the model is, how good, and how to use it."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tabbench.fitting.estimates import Scored
from tabbench.fitting.explanation import Explanation
from tabbench.reporting.ranking.leaderboard import Leaderboard
from tabbench.reporting.render import curves, diagnostics
from tabbench.reporting.render.canvas import Chart, figure_of, house_style
from tabbench.reporting.render.page import drawn, write_page
from tabbench.stats.metrics import METRICS
from tabbench.store.predictions import classes_of, read_predictions
from tabbench.store.result import Result
from tabbench.store.verdict import Verdict, reservations
from tabbench.wording import counted, duration, listing, score_text

_COLUMNS_SHOWN = 15
_MEANINGS = {
    "roc_auc": "ROC AUC says how well the model ranks the rows: 1 is perfect, and 0.5 is guessing.",
    "log_loss": "Log loss is the error of the probabilities: lower is better.",
    "rmse": "RMSE is the typical error, in the target's units: lower is better.",
}


@dataclass(frozen=True)
class Card:
    """What is known of the race's model in `folder`.

    The `board` of its run and its `explanation` need the results folder, and are None without it.
    """

    folder: Path
    result: Result
    verdict: Verdict
    layout: dict[str, Any]
    classes: tuple[str, ...]
    board: Leaderboard | None
    explanation: Explanation | None


def write_card(
    card: Card, path: Path, title: str | None, figure_folder: Path | None, figure_format: str
) -> list[Path]:
    """Write the page, and its figures too if given a folder for them. Returns the files."""
    result, verdict, target = card.result, card.verdict, card.layout["target"]
    run = card.board.runs[0] if card.board else None
    rows = "test rows" if verdict.expected.basis == "test" else "rows that it had not learnt from"
    with house_style():
        charts, files = drawn(_charts(card, rows), figure_folder, figure_format)
    metric = result.declared_metric
    write_page(
        path,
        "card.html",
        title=title or f"A model of {target} in {result.dataset}",
        subject=_subject(card),
        verdict=verdict,
        rows=rows,
        meaning=_MEANINGS.get(metric.name, f"The score is {metric.with_direction}."),
        cautions=[*reservations(verdict), *verdict.notices, *result.cautions],
        finished=[row for row in verdict.standings if row.score is not None],
        others=listing([row.name for row in verdict.standings if row.score is None], 40),
        score_text=score_text,
        charts=charts,
        positive=result.positive,
        thresholds=_thresholds(read_predictions(run.folder), result)
        if run and result.positive
        else [],
        findings=run.result.warnings if run else None,
        folder=shlex.quote(card.folder.name if card.folder.is_absolute() else str(card.folder)),
        columns=[column["name"] for column in card.layout["columns"]],
        speed=duration(verdict.predict_seconds),
        made=(result.finished or "")[:10],
    )
    return [path, *files]


def _subject(card: Card) -> str:
    target, result = card.layout["target"], card.result
    if result.positive:
        what = f"the probability that {target} is {result.positive}"
    else:
        what = f"which of {len(card.classes)} classes {target} is" if card.classes else target
    rows = sum(result.rows.get(part, 0) for part in ("train", "val"))
    columns = counted(len(card.layout["columns"]), "column")
    return f"It predicts {what}, from {columns}. It was made from {counted(rows, 'row')}."


def _charts(card: Card, rows: str) -> Iterator[tuple[Chart, Figure | None]]:
    if found := card.explanation:
        top = found.columns.dropna(subset="importance").head(_COLUMNS_SHOWN)
        caption = f"How much worse {found.metric} gets when one column is shuffled."
        yield (
            Chart("importance", "What matters", caption),
            curves.importance_figure(top, found.metric),
        )
        if found.responses is not None:
            caption = (
                "The mean prediction if all rows had this value, and all else stayed as it is. "
                "It shows what the model does, which need not be cause and effect."
            )
            chart = Chart("responses", "How the prediction moves", caption)
            yield chart, curves.responses_figure(found.responses)
    if card.board:
        for chart, draw in diagnostics.charts(f"On {rows}."):
            yield chart, figure_of(draw(card.board))


def _thresholds(predictions: pd.DataFrame, result: Result) -> list[dict[str, Any]]:
    """What calling rows positive from each probability on would find, and what it would cost."""
    scored = Scored.stored(predictions, result.split)
    positive = classes_of(predictions).index(str(result.positive))
    proba, in_use = scored.output[:, positive], result.threshold or 0.5
    # With a rare class nearly all probabilities are small, so their quantiles serve too.
    small = [cut for cut in np.quantile(proba, [0.5, 0.75, 0.9, 0.95, 0.99]) if cut < 0.1]
    rounded = {0.1, 0.2, 0.3, 0.5, 0.7, 0.9, *(float(f"{cut:.1g}") for cut in small)}
    return [
        {
            "cut": cut,
            "is_in_use": cut == in_use,
            "called": np.average(proba >= cut, weights=scored.weights),
        }
        | {
            n: scored.score(METRICS[n].about(positive).at(cut))
            for n in ("precision", "recall", "f1")
        }
        for cut in sorted(rounded | {in_use})
        if cut == in_use or proba.min() < cut <= proba.max()
    ]
