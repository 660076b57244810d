"""Blending stored runs from their predictions, for `ensemble` and for a race."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tabbench.errors import InputError
from tabbench.fitting.blend import greedy_weights, save_blend, weighted_mean
from tabbench.fitting.cross_fitting import cross_fitted, folds_over
from tabbench.fitting.decisions import Decision, cautions_about, decide
from tabbench.fitting.predictor import Save, write_model
from tabbench.runs.saved import intervals_from, validated_folder
from tabbench.specs import DecisionSpec
from tabbench.stats.formulas import Weights
from tabbench.stats.metrics import Metric, score_all
from tabbench.store.checksums import damage_in
from tabbench.store.files import atomic, link_tree, remove
from tabbench.store.predictions import (
    PREDICTIONS_FILE,
    classes_of,
    prediction_columns,
    scorer_arrays,
)
from tabbench.store.result import Result, Seconds, read_result, write_result
from tabbench.store.rows import ROWS_FOLDER, read_rows
from tabbench.store.runs import MODEL_FOLDER, VALIDATED_FOLDER

logger = logging.getLogger(__name__)

NAME = "ensemble"  # the `model` of a blend's result
_INHERITED = {"dataset", "task", "split", "fold", "rows", "fingerprints", "warnings", "hardware"}


@dataclass(frozen=True)
class ScoredRun:
    """A finished run with its stored predictions."""

    folder: Path
    result: Result
    predictions: pd.DataFrame

    @cached_property
    def held_out(self) -> pd.Index:
        return pd.Index(self.predictions["row"][self.predictions["part"] == "val"])

    @cached_property
    def model_bytes(self) -> int:
        return sum(path.stat().st_size for path in (self.folder / MODEL_FOLDER).rglob("*"))

    def on(self, held_out: pd.Index) -> pd.DataFrame:
        """Its predictions for the test rows, and for these of its held-out rows."""
        table = self.predictions
        if len(held_out) == len(self.held_out):
            return table
        return table[(table["part"] == "test") | table["row"].isin(held_out)].reset_index(drop=True)


@dataclass(frozen=True)
class Blended:
    """A blend that is not stored yet. Its `members` have their weights, the largest first."""

    result: Result
    predictions: pd.DataFrame
    members: Sequence[tuple[ScoredRun, float]]
    decision: Decision

    def store(self, folder: Path, **fields: Any) -> Result:
        """Write it as a run, with these `fields` of its result. The caller holds the lock."""
        members = [
            {
                "run": os.path.relpath(run.folder, folder.parent),
                "label": run.result.label,
                "seed": run.result.seed,
                "weight": weight,
            }
            for run, weight in self.members
        ]
        details = self.result.details | fields.pop("details", {}) | {"members": members}
        result = self.result.model_copy(update=fields | {"details": details})
        self._save_model(folder, result)
        with atomic(folder / PREDICTIONS_FILE) as draft:
            self.predictions.to_parquet(draft, index=False)
        write_result(folder, result)
        return result

    def _save_model(self, folder: Path, result: Result) -> None:
        """Link the members' files, so that the blend outlives a move or a retraining of them."""
        runs, weights = [run for run, _ in self.members], [weight for _, weight in self.members]
        models = [run.folder / MODEL_FOLDER for run in runs]
        validated = [validated_folder(run.folder) for run in runs]
        if not all(map(_is_whole, dict.fromkeys([*models, *validated]))):
            earlier = read_result(folder)
            if not earlier or earlier.details["members"] != result.details["members"]:
                for name in (MODEL_FOLDER, VALIDATED_FOLDER, ROWS_FOLDER):
                    remove(folder / name)
            return
        # The sample of the member with the fewest held-out rows overlaps most with the shared ones.
        with_rows = [run for run in runs if _is_whole(run.folder / ROWS_FOLDER)]
        intervals = None
        if source := min(with_rows, key=lambda run: len(run.held_out), default=None):
            with atomic(folder / ROWS_FOLDER) as draft:
                link_tree(source.folder / ROWS_FOLDER, draft)
            if result.task == "regression":
                intervals = intervals_from(read_rows(folder)[0], self.predictions)

        def blend_of(places: Sequence[Path]) -> Save:
            members = [partial(link_tree, place) for place in places]
            return partial(save_blend, members=members, weights=weights, decision=self.decision)

        write_model(folder / MODEL_FOLDER, blend_of(models), intervals)
        if validated != models:
            write_model(folder / VALIDATED_FOLDER, blend_of(validated))
        else:
            remove(folder / VALIDATED_FOLDER)


def blend_runs(
    runs: Sequence[ScoredRun],
    metric: Metric,
    asked: DecisionSpec,
    cross_fit: bool = False,
    predict_limit: float | None = None,
) -> Blended:
    """Choose weights and a decision for runs that share a table and a fold.

    Weights are cross-validated on request, and wherever there are no test rows. `predict_limit`,
    in seconds for 1,000 rows, then holds too. The result has no label or ids yet.
    """
    results, shared = [run.result for run in runs], shared_rows(runs)
    if shared.empty:
        raise InputError(
            f"The runs on {results[0].dataset} share no held-out rows. Choose some with --model."
        )
    target, outputs, row_weights = held_out_arrays(runs, shared)
    task, spec = results[0].task, _decision_for(results, asked)
    for_choosing = metric.at(spec.threshold_under(metric, task))
    if cross_fit or results[0].scored_part == "val":
        folds = folds_over(runs[0].on(shared).query("part == 'val'"), results[0].split)
        costs = np.array([result.seconds_per_thousand for result in results])
        sizes = np.array([run.model_bytes for run in runs])
        weights, held_out = cross_fitted(
            target, outputs, for_choosing, row_weights, folds, costs, predict_limit, sizes
        )
    else:
        weights = greedy_weights(target, outputs, for_choosing, row_weights)
        held_out = weighted_mean(outputs, weights.tolist())
    members = [(run, weight) for run, weight in zip(runs, weights.tolist(), strict=True) if weight]
    members.sort(key=lambda member: -member[1])
    decision, notices = decide(spec, metric, task, target, held_out, row_weights)
    predictions = _blend_predictions([(r.on(shared), w) for r, w in members], decision, held_out)
    first, scorer = members[0][0].result, metric.at(decision.threshold)
    result = Result(
        status="done",
        model=NAME,
        label=NAME,
        config_id="",
        run_id="",
        seed=0,
        metric=metric.name,
        metric_parameter=metric.parameter,
        scores={p: score_all(task, *scorer_arrays(predictions, p), scorer) for p in first.scores},
        decision=spec,
        threshold=decision.threshold,
        calibration=decision.calibration,
        cautions=[*notices, *cautions_about(predictions)],
        seen=max(run.result.share_seen for run, _ in members),
        seconds=_total_seconds(results, [run.result for run, _ in members]),
        details={
            "candidates": len(runs),
            "held_out_rows": len(shared),
            "most_held_out_rows": max(len(run.held_out) for run in runs),
        }
        | {key: value for key, value in first.details.items() if key == "timed_rows"},
        versions={k: v for run, _ in members for k, v in run.result.versions.items()},
        finished=datetime.now(UTC).isoformat(),
        **first.model_dump(include=_INHERITED),
    )
    return Blended(result, predictions, members, decision)


def shared_rows(runs: Sequence[ScoredRun]) -> pd.Index:
    return reduce(pd.Index.intersection, (run.held_out for run in runs))


def held_out_arrays(
    runs: Sequence[ScoredRun], rows: pd.Index
) -> tuple[np.ndarray, list[np.ndarray], Weights]:
    """The target of these rows, each run's predictions for them, and their weights."""
    arrays = [scorer_arrays(run.on(rows), "val") for run in runs]
    return arrays[0][0], [output for _, output, _ in arrays], arrays[0][2]


def _decision_for(results: Sequence[Result], asked: DecisionSpec) -> DecisionSpec:
    """Take what is asked for where it suits the task, and else the runs' own if they agree."""
    task, own = results[0].task, {result.decision.threshold for result in results}
    threshold = asked.threshold or (own.pop() if len(own) == 1 else None)
    return DecisionSpec(
        threshold=threshold if task == "binary" else None,
        calibrate=asked.calibrate and task != "regression",
        calibrate_if_poor=asked.calibrate_if_poor,
    )


def _total_seconds(candidates: Sequence[Result], members: Sequence[Result]) -> Seconds:
    """Every candidate had to be trained, but only the members predict."""
    studies: dict[str | None, float] = defaultdict(float)  # seeds and budgets share one
    for candidate in candidates:
        study = candidate.details.get("study")
        studies[study] = max(studies[study], candidate.seconds.tune)
    return Seconds(
        fit=sum(candidate.seconds.fit for candidate in candidates),
        predict=sum(member.seconds.predict for member in members),
        tune=sum(studies.values()),
    )


def _blend_predictions(
    members: Sequence[tuple[pd.DataFrame, float]], decision: Decision, held_out: np.ndarray
) -> pd.DataFrame:
    tables, weights = zip(*members, strict=True)
    classes = classes_of(tables[0])
    outputs = [t.iloc[:, -len(classes) :] if classes else t["prediction"] for t in tables]
    blended = weighted_mean([output.to_numpy() for output in outputs], weights)
    blended[tables[0]["part"] == "val"] = held_out
    blended = decision.calibrated(blended)
    known = tables[0].iloc[:, : tables[0].columns.get_loc("prediction")]
    return known.join(
        prediction_columns(blended, classes, decision.labels(blended) if classes else None)
    )


def _is_whole(place: Path) -> bool:
    if damage := damage_in(place):
        logger.warning("The ensemble does without %s: %s", place.name, damage)
    return place.is_dir() and not damage
