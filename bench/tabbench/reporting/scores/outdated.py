"""Which runs were made by code that has changed since."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from tabbench.errors import InputError
from tabbench.reporting.scores.table import Scores
from tabbench.store.code import OwnCode
from tabbench.store.runs import stored_config
from tabbench.wording import listing


def with_outdated_marked(scores: Scores, config_dirs: Sequence[str | Path] = ()) -> Scores:
    """Fill in the column `outdated`. A user's source is looked for in `config_dirs` first."""
    results, rows = scores.results, scores.rows
    folders = {result.config_id: folder for folder, result in results.items()}
    configs = {config_id: stored_config(folder) for config_id, folder in folders.items()}
    about = {config_id: config.get("about", {}) for config_id, config in configs.items()}
    keys = {config_id: _model_key(config) for config_id, config in configs.items()}
    latest: dict[Hashable, int] = defaultdict(int)
    for config_id, key in keys.items():
        latest[key] = max(latest[key], about[config_id].get("revision", 1))
    find, given = cache(_find), [str(Path(folder).expanduser()) for folder in config_dirs]
    stale = set()
    unchecked: dict[str, dict[str, str]] = defaultdict(dict)  # class -> version -> a label
    for config_id, folder in folders.items():
        config = configs[config_id]
        derived = config.get("derived", {})
        if about[config_id].get("revision", math.inf) < latest[keys[config_id]]:
            stale.add(config_id)
        elif code := derived.get("code"):
            class_path = config["model"]["_target_"]
            if not (source := find(class_path, (*given, *derived.get("config_dirs", ())))):
                unchecked[class_path][derived.get("code_alias") or code] = results[folder].label
            elif not source.made(Path(folder), code):
                stale.add(config_id)

    names = {Path(folder).name for folder, result in results.items() if result.config_id in stale}
    blends = [
        folder
        for folder, result in results.items()
        if result.model == "ensemble"
        and any(member["run"] in names for member in result.details.get("members", ()))
    ]
    marked = rows["config_id"].isin(stale) | rows["folder"].isin(blends)
    notes = [
        f"Runs of {listing(labels.values())} come from {len(labels)} versions of {class_path}, "
        "whose source cannot be read here. To mark the outdated, name its folder with --config-dir."
        for class_path, labels in unchecked.items()
        if len(labels) > 1
    ]
    return scores.revised(rows.assign(outdated=rows["outdated"].mask(marked, "yes")), *notes)


def without_outdated(scores: Scores) -> Scores:
    is_outdated = scores.rows["outdated"] != ""
    if is_outdated.all():
        raise InputError("Every run is of outdated code. Run them again, or drop --current-only.")
    labels = listing(scores.rows["model"][is_outdated])
    note = f"Left out, as their code is outdated: runs of {labels}."
    return scores.revised(scores.rows[~is_outdated], note) if is_outdated.any() else scores


def _model_key(config: dict[str, Any]) -> Hashable:
    """Identify a model across its revisions, so that only its own revisions are compared.

    A user's model may have the name and even the class of one of ours, so the key includes the
    config folders that hold its file. A folder that is gone counts too, since it may have held one.
    """
    name = config.get("about", {}).get("name")
    folders = map(Path, config.get("derived", {}).get("config_dirs", ()))
    own = [f for f in folders if (f / "model" / f"{name}.yaml").is_file() or not f.is_dir()]
    return name, config.get("model", {}).get("_target_"), tuple(own)


def _find(class_path: str, folders: tuple[str, ...]) -> OwnCode | None:
    try:
        return OwnCode.of(class_path, folders)
    except (InputError, OSError):  # half-way through an edit
        return None
