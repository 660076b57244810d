"""The model to ship: a finished run's recipe on every row of its table."""

import logging
import math
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from tabbench.data.table import Table
from tabbench.errors import InputError
from tabbench.fitting.blend import Predictor, deciding
from tabbench.fitting.decisions import Decision
from tabbench.fitting.intervals import INTERVALS_FOLDER
from tabbench.fitting.method import fit_recipe
from tabbench.fitting.progress import Listener
from tabbench.runs.ensemble import NAME as ENSEMBLE
from tabbench.runs.saved import (
    PARENT_FOLDER,
    REFIT_FILE,
    intervals_from,
    validated_folder,
    why_no_model,
)
from tabbench.specs import Settings
from tabbench.specs.method import varied
from tabbench.store.checksums import sealed
from tabbench.store.code import is_unchanged
from tabbench.store.files import atomic
from tabbench.store.identity import config_id
from tabbench.store.manifest import write_manifest
from tabbench.store.predictions import PREDICTIONS_FILE, read_predictions
from tabbench.store.result import RESULT_FILE, Ingredient, Result, read_result
from tabbench.store.rows import ROWS_FOLDER
from tabbench.store.runs import CONFIG_FILE, MODEL_FOLDER, RunStore, read_settings

logger = logging.getLogger(__name__)

Recipe = list[tuple[Settings, Ingredient]]


@dataclass(frozen=True)
class Parent:
    """A finished run, with the other folds of its cross-validation, and their common recipe."""

    folder: Path
    result: Result
    folds: dict[Path, Result]
    recipe: Recipe

    @property
    def settings(self) -> Settings:
        """Those of any ingredient: all read the same table."""
        return self.recipe[0][0]

    def decision(self, table: Table) -> Decision:
        """A refit has no rows left to decide on. Folds pool their thresholds."""
        chosen = [
            result.threshold for result in self.folds.values() if result.threshold is not None
        ]
        return Decision(table.positive, fmean(chosen) if chosen else None, self.result.calibration)


def read_parent(folder: Path) -> Parent:
    result = read_result(folder)
    if result is None or result.status != "done":
        raise InputError(why_no_model(folder))
    folds = {folder: result} | dict(_other_folds(folder, result))
    return Parent(folder, result, folds, _merged([_recipe_of(*run) for run in folds.items()]))


def refit(
    parent: Parent, table: Table, out: Path, resources: dict[str, Any], listener: Listener
) -> Predictor:
    """Fit and save. `resources` are the `device`, `threads` and `jobs` to use."""
    if table.fingerprint != parent.result.fingerprints.data:
        raise InputError(
            f"These are not the rows that {parent.folder.name} was run on: the data has changed "
            "since. Repeat the run on the present data, and refit that."
        )
    for model_class, code in {s.model_class: s.derived.code for s, _ in parent.recipe}.items():
        if code and not is_unchanged(model_class, code):
            logger.warning("The source of %s has changed since the run.", model_class)
    recipe = [(settings.updated(resources), part) for settings, part in parent.recipe]
    predictor, seconds = fit_recipe(recipe, table, np.arange(len(table)), listener)
    predictor = deciding(predictor, parent.decision(table))
    record = {
        "label": parent.result.label,
        "dataset": parent.result.dataset,
        "runs": [folder.name for folder in parent.folds],
        "rows": len(table),
        "seconds": seconds,
        "recipe": [{"model": s.about.name} | part.model_dump(mode="json") for s, part in recipe],
    }
    with atomic(out.resolve()) as draft:
        draft.mkdir()
        with sealed(draft / MODEL_FOLDER) as model:
            predictor.save(model)
            if not table.classes:
                features = table.features.set_axis(table.rows)
                intervals = intervals_from(features, read_predictions(parent.folder))
                intervals.save(model / INTERVALS_FOLDER)
        _inherit(parent.folder, draft / PARENT_FOLDER)
        write_manifest(draft / REFIT_FILE, record)
    return predictor


def _other_folds(folder: Path, result: Result) -> Iterator[tuple[Path, Result]]:
    def method(r: Result) -> tuple[object, ...]:
        return r.status, r.config_id, r.seed, r.split, r.fingerprints.data

    if folder.resolve().parent.name == "runs":
        for other, found in RunStore(folder.resolve().parents[1]).results():
            if method(found) == method(result) and found.fold != result.fold:
                yield other, found


def _recipe_of(folder: Path, result: Result) -> Recipe:
    if result.model == ENSEMBLE and "members" in result.details:
        return [
            (settings, part.model_copy(update={"weight": part.weight * member["weight"]}))
            for member in result.details["members"]
            for settings, part in _member_recipe(folder, member["run"])
        ]
    settings = read_settings(folder / CONFIG_FILE)
    if settings.derived.own_metric:  # nothing is chosen by it any more, so it need not be trusted
        settings = settings.updated({"metric": None, "derived.own_metric": None})
    in_format_1 = Ingredient(
        settings=result.details.get("best_settings", {}),
        epochs=result.best_epoch,
        rows=result.rows["train"],
    )
    parts = result.recipe or [in_format_1]
    return [(varied(settings, part.settings | {"tune.trials": 0}), part) for part in parts]


def _member_recipe(ensemble: Path, name: str) -> Recipe:
    folder = ensemble.resolve().parent / name
    if (result := read_result(folder)) is None:
        raise InputError(f"A refit of this ensemble needs its member's run, {folder}.")
    return _recipe_of(folder, result)


def _merged(recipes: Sequence[Recipe]) -> Recipe:
    """The mean of the folds' recipes. Where they agree on settings, they pool their epochs."""
    alike: dict[tuple[str, int], Recipe] = defaultdict(list)
    for recipe in recipes:
        for settings, part in recipe:
            alike[config_id(settings), settings.seed].append((settings, part))
    merged = []
    for entries in alike.values():
        parts = [part for _, part in entries]
        mean = Ingredient(
            settings=parts[0].settings,
            calibration=parts[0].calibration,
            weight=sum(part.weight for part in parts) / len(recipes),
            copies=math.ceil(sum(part.copies for part in parts) / max(len(parts), len(recipes))),
            epochs=round(fmean(part.epochs or 0 for part in parts)) or None,
            rows=round(fmean(part.rows for part in parts)),
        )
        merged.append((entries[0][0], mean))
    return merged


def _inherit(run: Path, folder: Path) -> None:
    """What `explain` needs. A model that has seen every row has none left to be judged on."""
    folder.mkdir()
    for name in (RESULT_FILE, PREDICTIONS_FILE):
        shutil.copy(run / name, folder)
    for source, name in ((validated_folder(run), MODEL_FOLDER), (run / ROWS_FOLDER, ROWS_FOLDER)):
        if source.is_dir():
            shutil.copytree(source, folder / name)
