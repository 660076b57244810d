"""Working out the recipe that refits a finished run: its settings, weights and epochs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from tabbench import upgrades
from tabbench.errors import InputError
from tabbench.runs.blending import NAME as ENSEMBLE
from tabbench.runs.saved import why_no_model
from tabbench.specs.method import varied
from tabbench.store.identity import config_id
from tabbench.store.origin import Origin, RefitRecipe
from tabbench.store.result import Ingredient, Result, read_result
from tabbench.store.runs import CONFIG_FILE, RunStore, read_settings


def origin_of_run(folder: Path) -> Origin:
    """Describe a finished run. The other folds of its cross-validation are pooled with it."""
    result = read_result(folder)
    if result is None or result.status != "done":
        raise InputError(why_no_model(folder))
    folds = {folder: result} | dict(_other_folds(folder, result))
    recipe = _merged([_recipe_of(*run) for run in folds.items()])
    thresholds = [fold.threshold for fold in folds.values() if fold.threshold is not None]
    return Origin(
        label=result.label,
        dataset=result.dataset,
        runs=[fold.resolve().name for fold in folds],
        finished=result.finished,
        results=[str(folder.resolve().parents[1])],
        config_dirs=[path for settings, _ in recipe for path in settings.derived.config_dirs],
        data_fingerprint=result.fingerprints.data,
        recipe=recipe,
        threshold=fmean(thresholds) if thresholds else None,
        calibration=result.calibration,
    )


def _other_folds(folder: Path, result: Result) -> Iterator[tuple[Path, Result]]:
    def method(r: Result) -> tuple[object, ...]:
        return r.status, r.config_id, r.seed, r.split, r.fingerprints.data

    if folder.resolve().parent.name == "runs":
        for other, found in RunStore(folder.resolve().parents[1]).results():
            if method(found) == method(result) and found.fold != result.fold:
                yield other, found


def _recipe_of(folder: Path, result: Result) -> RefitRecipe:
    if result.model == ENSEMBLE and "members" in result.details:
        return [
            (settings, part.model_copy(update={"weight": part.weight * member["weight"]}))
            for member in result.details["members"]
            for settings, part in _member_recipe(folder, member["run"])
        ]
    settings = read_settings(folder / CONFIG_FILE)
    if settings.derived.own_metric:  # a refit needs no metric, so it need not be trusted
        settings = settings.updated({"metric": None, "derived.own_metric": None})
    parts = result.recipe or [Ingredient(**upgrades.ingredient(result))]
    return [(varied(settings, part.settings | {"tune.trials": 0}), part) for part in parts]


def _member_recipe(ensemble: Path, name: str) -> RefitRecipe:
    folder = ensemble.resolve().parent / name
    if (result := read_result(folder)) is None:
        raise InputError(f"A refit of this ensemble needs its member's run, {folder}.")
    return _recipe_of(folder, result)


def _merged(recipes: Sequence[RefitRecipe]) -> RefitRecipe:
    """Average the folds' recipes. Parts with the same settings become one, with the mean epochs."""
    alike: dict[tuple[str, int], RefitRecipe] = defaultdict(list)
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
            shift=fmean(part.shift for part in parts),
        )
        merged.append((entries[0][0], mean))
    return merged
