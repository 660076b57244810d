"""Stored runs blended into a new one, from their predictions and without training."""

import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tabbench.errors import InputError, StoreError
from tabbench.fitting.blend import blend_saved, greedy_weights, weighted_mean
from tabbench.fitting.cross_fitting import cross_fitted, folds_over
from tabbench.fitting.decisions import Decision, cautions_about, decide
from tabbench.fitting.intervals import INTERVALS_FOLDER
from tabbench.fitting.own_metrics import OwnMetrics, Stored
from tabbench.fitting.scoring import as_stored, positive_of
from tabbench.runs.saved import intervals_from, validated_folder
from tabbench.specs import DecisionSpec
from tabbench.stats.bootstrap import resample
from tabbench.stats.formulas import Weights
from tabbench.stats.metrics import DEFAULT_METRIC, Metric, get_metric, score_all
from tabbench.store.checksums import damage_in, sealed
from tabbench.store.files import atomic, remove
from tabbench.store.identity import digest
from tabbench.store.locks import locked
from tabbench.store.predictions import (
    PREDICTIONS_FILE,
    classes_of,
    prediction_columns,
    read_predictions,
    scorer_arrays,
)
from tabbench.store.result import Fingerprints, Result, Seconds, read_result, write_result
from tabbench.store.rows import ROWS_FOLDER, read_rows
from tabbench.store.runs import MODEL_FOLDER, VALIDATED_FOLDER, RunStore
from tabbench.wording import listing, names_matching

logger = logging.getLogger(__name__)

NAME = "ensemble"
_CLEARLY = 2  # standard errors


@dataclass(frozen=True)
class Request:
    """`models` are patterns for the candidates' labels or names. With none, all runs are.

    What `decision` leaves open is as the candidates have it, if they agree. Weights are
    cross-fitted on request, and wherever the held-out rows must stand in for test rows.
    `predict_limit`, in seconds for 1,000 rows, then holds too.
    """

    metric: str | None = None
    models: Sequence[str] = ()
    name: str = NAME
    own: OwnMetrics = field(default_factory=OwnMetrics)
    decision: DecisionSpec = field(default_factory=DecisionSpec)
    cross_fit: bool = False
    predict_limit: float | None = None

    @property
    def options(self) -> list[str]:
        """What asks for the same again on the command line."""
        asked = [("--metric", self.metric), *(("--model", model) for model in self.models)]
        asked.append(("--name", None if self.name == NAME else self.name))
        asked.append(("--threshold", str(self.decision.threshold or "")))
        words = [word for option, value in asked if value for word in (option, value)]
        return words + ["--calibrate"] * self.decision.calibrate


@dataclass(frozen=True)
class _Candidate:
    folder: Path
    result: Result
    predictions: pd.DataFrame

    @property
    def held_out(self) -> pd.Index:
        return pd.Index(self.predictions.query("part == 'val'")["row"])

    def on(self, held_out: pd.Index) -> pd.DataFrame:
        """The test rows, and these of the held-out ones."""
        table = self.predictions
        return table[(table["part"] == "test") | table["row"].isin(held_out)].reset_index(drop=True)


def build_ensembles(store: RunStore, request: Request) -> Iterator[Stored]:
    """Store an ensemble for each table and fold, in place of any earlier one of that name."""
    stored = list(store.results())
    chosen = _choose(stored, request)
    metrics, specs = request.own.metrics(stored), request.own.specs(stored)
    # Those of the whole folder: a model that skips one task must not split the leaderboard row.
    configs = sorted({result.config_id for _, result in chosen})
    asked = {"metric": request.metric, "name": request.name} | request.decision.essentials()
    config_id = digest({"of": configs} | asked, 8)
    fields: dict[tuple[Fingerprints, int], list[Stored]] = defaultdict(list)
    for folder, result in chosen:
        if result.status == "done":
            fields[result.fingerprints, result.fold].append((folder, result))
    if not fields:
        raise InputError(f"{store.root} holds no finished runs to blend.")
    for (prints, fold), runs in fields.items():
        if not (candidates := list(_readable(runs))):
            continue
        run_id = digest(
            {"config": config_id, "of": sorted(c.result.run_id for c in candidates)}, 12
        )
        folder = store.folder_for(run_id, model=NAME, dataset=runs[0][1].dataset, fold=fold, seed=0)
        metric = _metric_for([c.result for c in candidates], request.metric, metrics)
        positive = positive_of([run for run in stored if run[1].fingerprints.data == prints.data])
        subject = {"config_id": config_id, "run_id": run_id, "positive": positive}
        metric = as_stored(metric, candidates[0].predictions, positive)
        candidates = _without_weak_holdouts(candidates, metric)
        with locked(folder):
            result = _build(
                folder, candidates, request, metric, own_metric=specs.get(metric.name), **subject
            )
        for earlier, old in stored:
            is_namesake = (old.model, old.label) == (NAME, request.name) and not old.is_race
            if is_namesake and (old.fingerprints, old.fold) == (prints, fold) and earlier != folder:
                remove(earlier)
        yield folder, result


def build_ensemble(
    folder: Path, runs: Sequence[Stored], request: Request, metric: Metric, **subject: Any
) -> Result:
    """Of runs that share a table and a fold. `subject` has further fields of the result."""
    with locked(folder):
        return _build(folder, list(_readable(runs)), request, metric, **subject)


def _choose(stored: Sequence[Stored], request: Request) -> list[Stored]:
    runs = [(folder, r) for folder, r in stored if r.model != NAME and r.status != "failed"]
    labels = {result.label for _, result in runs}
    races = {result.label for _, result in stored if result.is_race}
    if not request.name.strip() or request.name in (labels | races) - {NAME}:
        raise InputError(f"--name {request.name!r}: choose a name that no model or race here has.")
    if not request.models:
        return runs
    names = sorted(labels | {result.model for _, result in runs})
    wanted = {name for word in request.models for name in names_matching(word, names, "model")}
    # A model's name stands for all its rows only where it is not itself the label of one.
    return [(f, r) for f, r in runs if r.label in wanted or r.model in wanted - labels]


def _readable(runs: Sequence[Stored]) -> Iterator[_Candidate]:
    for folder, result in runs:
        try:
            yield _Candidate(folder, result, read_predictions(folder))
        except StoreError as error:
            logger.warning("The ensemble leaves out %s. %s", result.label, error)


def _without_weak_holdouts(candidates: list[_Candidate], metric: Metric) -> list[_Candidate]:
    """Leave out holdout runs that stand beside bags, unless one clearly beats the bags' blend.

    With them, the weights could be chosen only on the few rows that they held out.
    """
    bags = [c for c in candidates if "bag" in c.result.details]
    holdouts = [c for c in candidates if "bag" not in c.result.details]
    if not (bags and holdouts) or (shared := _shared_rows(candidates)).empty:
        return candidates
    target, outputs, row_weights = _held_out_arrays(bags, _shared_rows(bags))
    weights = greedy_weights(target, outputs, metric, row_weights).tolist()
    blended = weighted_mean(_held_out_arrays(bags, shared)[1], weights)
    target, outputs, row_weights = _held_out_arrays(holdouts, shared)
    if drawn := resample(metric, target, [blended, *outputs], weights=row_weights):
        errors = metric.error(drawn.scores)
        leads = errors[0] - errors[1:]
        if (leads.mean(axis=1) > _CLEARLY * leads.std(axis=1)).any():
            return candidates
    logger.warning(
        "The ensemble on %s leaves out %s: the bags are as good, and have more held-out rows to "
        "choose weights on. To blend a model with them, run it with bag.folds.",
        holdouts[0].result.dataset,
        listing(holdout.result.label for holdout in holdouts),
    )
    return bags


def _shared_rows(candidates: Sequence[_Candidate]) -> pd.Index:
    return reduce(pd.Index.intersection, (candidate.held_out for candidate in candidates))


def _held_out_arrays(
    candidates: Sequence[_Candidate], rows: pd.Index
) -> tuple[np.ndarray, list[np.ndarray], Weights]:
    """The target of these rows, each candidate's predictions for them, and their weights."""
    arrays = [scorer_arrays(candidate.on(rows), "val") for candidate in candidates]
    return arrays[0][0], [output for _, output, _ in arrays], arrays[0][2]


def _build(
    folder: Path, candidates: Sequence[_Candidate], request: Request, metric: Metric, **subject: Any
) -> Result:
    results = [candidate.result for candidate in candidates]
    shared = _shared_rows(candidates)
    if shared.empty:
        raise InputError(
            f"The runs on {results[0].dataset} share no held-out rows. Choose some with --model."
        )
    target, outputs, row_weights = _held_out_arrays(candidates, shared)
    task, spec = results[0].task, _decision_for(results, request.decision)
    judge = metric.at(spec.threshold_under(metric, task))
    crossed = None
    if request.cross_fit or results[0].scored_part == "val":
        folds = folds_over(candidates[0].on(shared).query("part == 'val'"), results[0].split)
        costs = np.array([result.seconds_per_thousand for result in results])
        found, crossed = cross_fitted(
            target, outputs, judge, row_weights, folds, costs, request.predict_limit
        )
    else:
        found = greedy_weights(target, outputs, judge, row_weights)
    weights = found.tolist()
    members = [(c, weight) for c, weight in zip(candidates, weights, strict=True) if weight]
    members.sort(key=lambda member: -member[1])
    blended = weighted_mean(outputs, weights) if crossed is None else crossed
    decision, notices = decide(spec, metric, task, target, blended, row_weights)
    predictions = _blend_predictions([(c.on(shared), w) for c, w in members], decision, blended)
    first = members[0][0].result
    inherited = {"dataset", "task", "split", "fold", "rows", "fingerprints", "warnings", "hardware"}
    result = Result(
        status="done",
        model=NAME,
        label=request.name,
        seed=0,
        metric=metric.name,
        scores={
            p: score_all(first.task, *scorer_arrays(predictions, p), metric.at(decision.threshold))
            for p in first.scores
        },
        decision=spec,
        threshold=decision.threshold,
        calibration=decision.calibration,
        cautions=[*notices, *cautions_about(predictions)],
        seen=max(member.result.share_seen for member, _ in members),
        seconds=_total_seconds(results, [member.result for member, _ in members]),
        details={
            "candidates": len(candidates),
            "members": [
                {
                    "run": os.path.relpath(c.folder, folder.parent),
                    "label": c.result.label,
                    "seed": c.result.seed,
                    "weight": w,
                }
                for c, w in members
            ],
            "held_out_rows": len(shared),
            "most_held_out_rows": max(len(candidate.held_out) for candidate in candidates),
            "options": request.options,
        }
        | {key: value for key, value in first.details.items() if key == "timed_rows"},
        versions={k: v for member, _ in members for k, v in member.result.versions.items()},
        finished=datetime.now(UTC).isoformat(),
        **first.model_dump(include=inherited),
        **subject,
    )
    _save_model(folder, result, members, decision, predictions)
    with atomic(folder / PREDICTIONS_FILE) as draft:
        predictions.to_parquet(draft, index=False)
    write_result(folder, result)
    return result


def _metric_for(
    results: Sequence[Result], name: str | None, metrics: Mapping[str, Metric]
) -> Metric:
    """The one asked for where it suits the task, else the runs' own if they agree."""
    task, used = results[0].task, {result.metric for result in results}
    if name and task in get_metric(name, metrics).tasks:
        return metrics[name]
    return metrics[used.pop() if len(used) == 1 else DEFAULT_METRIC[task]]


def _decision_for(results: Sequence[Result], asked: DecisionSpec) -> DecisionSpec:
    """As with the metric, what is asked for counts on the tasks that it suits."""
    task, own = results[0].task, {result.decision.threshold for result in results}
    threshold = asked.threshold or (own.pop() if len(own) == 1 else None)
    return DecisionSpec(
        threshold=threshold if task == "binary" else None,
        calibrate=asked.calibrate and task != "regression",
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


def _save_model(
    folder: Path,
    result: Result,
    members: Sequence[tuple[_Candidate, float]],
    decision: Decision,
    predictions: pd.DataFrame,
) -> None:
    """Copies, so that the ensemble outlives a move or a retraining of its members."""
    weights = {member.folder: weight for member, weight in members}
    if not all(
        _is_whole(run / MODEL_FOLDER) and _is_whole(validated_folder(run)) for run in weights
    ):
        earlier = read_result(folder)
        if not earlier or earlier.details["members"] != result.details["members"]:
            for name in (MODEL_FOLDER, VALIDATED_FOLDER, ROWS_FOLDER):
                remove(folder / name)
        return
    # Each keeps a sample of its held-out rows. That of the fewest has most of the shared ones.
    with_rows = [member for member, _ in members if _is_whole(member.folder / ROWS_FOLDER)]
    if source := min(with_rows, key=lambda member: len(member.held_out), default=None):
        with atomic(folder / ROWS_FOLDER) as draft:
            shutil.copytree(source.folder / ROWS_FOLDER, draft)
    with sealed(folder / MODEL_FOLDER) as draft:
        blend_saved(draft, {run / MODEL_FOLDER: w for run, w in weights.items()}, decision)
        if result.task == "regression" and _is_whole(folder / ROWS_FOLDER):
            intervals_from(read_rows(folder)[0], predictions).save(draft / INTERVALS_FOLDER)
    if any((run / VALIDATED_FOLDER).is_dir() for run in weights):
        with sealed(folder / VALIDATED_FOLDER) as draft:
            blend_saved(draft, {validated_folder(run): w for run, w in weights.items()}, decision)
    else:
        remove(folder / VALIDATED_FOLDER)
