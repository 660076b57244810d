"""Results folders and CSV files, read into one score table."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tabbench import upgrades
from tabbench.errors import InputError, StoreError
from tabbench.reporting.scores.files import read_score_file
from tabbench.reporting.scores.sheets import tidy
from tabbench.reporting.scores.table import (
    BLEND,
    COLUMNS,
    OUT_OF_FOLD,
    Scores,
    with_all_columns,
)
from tabbench.store.result import RESULT_FILE, Result, read_result
from tabbench.store.runs import stored_config
from tabbench.wording import counted

DEFAULT_SOURCE = "results"


def read_sources(sources: Sequence[str | Path]) -> Scores:
    given = [Path(source).expanduser() for source in sources or [DEFAULT_SOURCE]]
    # Sort them, so that the given order does not matter. Folders come first, as they hold more.
    given.sort(key=lambda path: (path.is_file(), path.resolve(), path))
    paths = list({path.resolve(): path for path in given}.values())
    parts = [_read_source(path) for path in paths]
    frames = [
        part.rows.assign(source=name) for part, name in zip(parts, _short_names(paths), strict=True)
    ]
    return Scores(
        pd.concat(frames, ignore_index=True),
        {folder: result for part in parts for folder, result in part.results.items()},
        tuple(note for part in parts for note in part.notes),
        {name: metric for part in parts for name, metric in part.metrics.items()},
    )


def read_runs(folders: Iterable[Path]) -> Scores:
    """Read the runs that have ended. A damaged run is left out with a note."""
    results, problems = {}, []
    for folder in folders:
        try:
            if result := read_result(folder):
                results[str(folder)] = result
        except StoreError as error:
            problems.append(str(error))
    results = _latest_of_each(results)
    one_of_each = {result.config_id: folder for folder, result in results.items()}
    configs = {config_id: stored_config(folder) for config_id, folder in one_of_each.items()}
    runs = pd.DataFrame(
        [_describe(r, configs[r.config_id]) | {"folder": folder} for folder, r in results.items()]
    )
    values = pd.DataFrame(
        [
            (position, metric, value)
            for position, result in enumerate(results.values())
            for metric, value in _test_scores(result).items()
        ],
        columns=["run", "metric", "value"],
    )
    rows = (
        values.join(upgrades.protocols(runs, BLEND), on="run")
        if results
        else pd.DataFrame(columns=list(COLUMNS))
    )
    notes = [f"Left out {counted(len(problems), 'unreadable run')}. {p}" for p in problems[:1]]
    return Scores(with_all_columns(rows), results, tuple(notes))


def _latest_of_each(results: dict[str, Result]) -> dict[str, Result]:
    """A run that is repeated with seasons, or with copies kept together, has a new id."""

    def key(result: Result) -> tuple[object, ...]:
        return result.config_id, result.label, result.fingerprints, result.fold, result.seed

    in_order = sorted(results.values(), key=lambda r: (r.status == "done", r.finished or ""))
    latest = {key(result): result.run_id for result in in_order}
    return {folder: r for folder, r in results.items() if r.run_id == latest[key(r)]}


def _read_source(path: Path) -> Scores:
    if not path.exists():
        raise InputError(
            f"{path} does not exist. Name a results folder or a CSV file, "
            "or make results with `tabbench sweep`."
        )
    if not path.is_dir():
        scores = read_score_file(path)
        return scores.revised(upgrades.protocols(scores.rows, BLEND))
    runs = path / "runs" if (path / "runs").is_dir() else path
    scores = read_runs([path] if (path / RESULT_FILE).exists() else sorted(runs.glob("[!.]*")))
    if not scores.results:
        files = [f"To read a CSV file, name it: {file}" for file in sorted(path.glob("*.csv"))]
        raise InputError(" ".join([f"{path} holds no finished runs.", *scores.notes, *files[-1:]]))
    return scores


def _short_names(paths: Sequence[Path]) -> list[str]:
    """Return the shortest names that tell the sources apart."""
    full = [path.resolve() for path in paths]
    stems = [path.name if path.is_dir() else path.stem for path in full]
    if len(set(stems)) == len(stems):
        return stems
    root = os.path.commonpath([path.parent for path in full])
    return [path.relative_to(root).as_posix() for path in full]


def _test_scores(result: Result) -> dict[str, float]:
    scores = result.scores.get(result.scored_part) if result.status == "done" else None
    return scores or {result.metric: np.nan}


def _describe(result: Result, config: dict[str, Any]) -> dict[str, Any]:
    seconds = result.seconds.model_dump() if result.status == "done" else {}
    blocks = config.get("trainer", {}), config.get("tune", {}), result.details
    limits = [block.get("time_limit") for block in blocks]
    machine = result.hardware
    threads = counted(int(machine["threads"]), "thread") if "threads" in machine else None
    used = sum(len(names) for kind, names in result.columns.items() if kind != "dropped")
    is_tested = result.scored_part == "test"
    return {
        "dataset": tidy(result.dataset) + ("" if is_tested else OUT_OF_FOLD),
        "model": tidy(result.label),
        "fold": str(result.fold),
        "seed": str(result.seed),
        "status": result.status,
        "task": result.task,
        "run_metric": result.metric,
        "positive": result.positive or "",
        "threshold": np.nan if result.threshold is None else result.threshold,
        **{f"{step}_seconds": seconds.get(step, np.nan) for step in ("fit", "predict", "tune")},
        "split": result.split,
        "fit_rows": result.rows.get("train", np.nan) + result.rows.get("val", 0),
        "test_rows": result.rows.get("test", np.nan),
        "columns": used or np.nan,
        "categorical_columns": len(result.columns.get("categorical", ())) if used else np.nan,
        "config_id": result.config_id,
        "data_fingerprint": result.fingerprints.data + ("" if is_tested else "f"),  # kept apart
        "split_fingerprint": result.fingerprints.split,
        "hardware": ", ".join(
            str(part)
            for part in dict.fromkeys([machine.get("cpu"), machine.get("device"), threads])
            if part and part != "cpu"
        ),
        "time_limit": min((limit for limit in limits if limit), default=np.nan),
        "library": _library(result, config),
        **_protocol(result),
        "sample_rows": result.details["context_rows"]
        if result.details.get("subsampled")
        else result.details.get("sample_rows", np.nan),
        "outdated": "",
    }


def _protocol(result: Result) -> dict[str, str]:
    if not (known := result.protocol):
        protocol = BLEND if result.model == "ensemble" else ""
        return {"method": "", "regime": "", "protocol": protocol, "pruned": ""}
    if known.folds:  # a bag's refit is not named, since some models are always refitted
        protocol = f"bag of {known.folds} folds" + (
            f" x {known.repeats}" if known.repeats > 1 else ""
        )
        protocol += f", {known.members} fitted" if known.members else ""
    else:
        protocol = "holdout + refit" if known.refit else "holdout"
    pruned = {None: "", True: "yes", False: "no"}[known.pruned]
    return {
        "method": tidy(known.method),
        "regime": known.regime,
        "protocol": protocol,
        "pruned": pruned,
    }


def _library(result: Result, config: dict[str, Any]) -> str:
    """Name the library behind the model, and its version, among all that the run had loaded."""
    target = config.get("model", {}).get("_target_", "").replace("models.classical", "sklearn")
    names = [*target.split(".")[:3], config.get("about", {}).get("requires"), result.model, "torch"]
    found = (name for name in names if name in result.versions and name != "tabbench")
    return next((f"{name} {result.versions[name]}" for name in found), "")
