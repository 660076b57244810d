"""Greedy ensemble selection (Caruana et al., ICML 2004) over stored predictions."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.errors import InputError
from tabbench.fitting.blend import save_blend
from tabbench.stats.metrics import DEFAULT_METRIC, METRICS, Metric, metrics_for, score_all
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
from tabbench.store.result import Fingerprints, Result, Seconds, write_result
from tabbench.store.rows import ROWS_FOLDER
from tabbench.store.runs import MODEL_FOLDER, RunStore

NAME = "ensemble"
ROUNDS = 40

Stored = tuple[Path, Result]


def greedy_weights(
    target: np.ndarray, candidates: Sequence[np.ndarray], metric: Metric, rounds: int = ROUNDS
) -> np.ndarray:
    """Add, with replacement, whichever candidate helps the mean most, and keep the best round."""

    def standing_of(blend: np.ndarray) -> tuple[float, float]:
        return metric.sort_key(metric(target, blend)), metric.tiebreak(target, blend)

    counts, total = np.zeros(len(candidates)), np.zeros_like(candidates[0])
    history = []
    for size in range(1, rounds + 1):
        standing, chosen = min(
            (standing_of((total + candidate) / size), number)
            for number, candidate in enumerate(candidates)
        )
        counts[chosen] += 1
        total += candidates[chosen]
        history.append((standing, counts / size))
    return min(history, key=lambda entry: entry[0])[1]


def build_ensembles(store: RunStore, metric: str | None = None) -> Iterator[Stored]:
    """Store an ensemble for each table and fold, in place of any earlier one."""
    stored = list(store.results())
    others = [(folder, r) for folder, r in stored if r.model != NAME and r.status != "failed"]
    # Those of the whole folder: a model that skips one task must not split the leaderboard row.
    config_id = digest({"of": sorted({r.config_id for _, r in others}), "metric": metric}, 8)
    fields: dict[tuple[Fingerprints, int], list[Stored]] = defaultdict(list)
    for folder, result in others:
        if result.status == "done":
            fields[result.fingerprints, result.fold].append((folder, result))
    if not fields:
        raise InputError(f"{store.root} holds no finished runs to blend.")
    for (prints, fold), runs in fields.items():
        run_id = digest({"config": config_id, "of": sorted(r.run_id for _, r in runs)}, 12)
        folder = store.folder_for(run_id, model=NAME, dataset=runs[0][1].dataset, fold=fold, seed=0)
        with locked(folder):
            result = _build(folder, config_id, run_id, runs, _metric_for(runs, metric))
        for earlier, r in stored:
            if (r.model, r.fingerprints, r.fold) == (NAME, prints, fold) and earlier != folder:
                remove(earlier)
        yield folder, result


def _metric_for(runs: Sequence[Stored], asked: str | None) -> Metric:
    """The one asked for where it suits the task, else the runs' own if they agree."""
    task, used = runs[0][1].task, {result.metric for _, result in runs}
    if asked in [metric.name for metric in metrics_for(task)]:
        return METRICS[asked]
    return METRICS[used.pop() if len(used) == 1 else DEFAULT_METRIC[task]]


def _build(
    folder: Path, config_id: str, run_id: str, runs: Sequence[Stored], metric: Metric
) -> Result:
    validation = [scorer_arrays(read_predictions(run), "val") for run, _ in runs]
    weights = greedy_weights(validation[0][0], [output for _, output in validation], metric)
    members = [(run, stored, float(w)) for (run, stored), w in zip(runs, weights, strict=True) if w]
    members.sort(key=lambda member: -member[2])
    by_folder = {run: weight for run, _, weight in members}
    predictions = _blend_predictions(by_folder)
    _save_model(folder, by_folder)
    with atomic(folder / PREDICTIONS_FILE) as draft:
        predictions.to_parquet(draft, index=False)

    first = members[0][1]
    shared = {"dataset", "task", "split", "fold", "rows", "fingerprints", "warnings", "hardware"}
    result = Result(
        status="done",
        model=NAME,
        label=NAME,
        config_id=config_id,
        run_id=run_id,
        seed=0,
        metric=metric.name,
        scores={p: score_all(first.task, *scorer_arrays(predictions, p)) for p in ("val", "test")},
        seconds=_total_seconds([r for _, r in runs], [member for _, member, _ in members]),
        details={
            "candidates": len(runs),
            "members": [
                {"run": run.name, "label": member.label, "seed": member.seed, "weight": weight}
                for run, member, weight in members
            ],
        },
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        **first.model_dump(include=shared),
    )
    write_result(folder, result)
    return result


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


def _blend_predictions(weights: dict[Path, float]) -> pd.DataFrame:
    tables = [read_predictions(run) for run in weights]
    classes = classes_of(tables[0])
    outputs = [t.iloc[:, -len(classes) :] if classes else t["prediction"] for t in tables]
    blended = np.tensordot(list(weights.values()), [o.to_numpy() for o in outputs], axes=1)
    return tables[0][["row", "part", "target"]].join(prediction_columns(blended, classes))


def _save_model(folder: Path, weights: dict[Path, float]) -> None:
    remove(folder / MODEL_FOLDER)  # an earlier ensemble's
    if all((run / MODEL_FOLDER).is_dir() for run in weights):
        with atomic(folder / ROWS_FOLDER) as draft:
            shutil.copytree(next(iter(weights)) / ROWS_FOLDER, draft)
        with atomic(folder / MODEL_FOLDER) as draft:
            save_blend(draft, {run / MODEL_FOLDER: weight for run, weight in weights.items()})
