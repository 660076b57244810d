"""Writing a model to hand on: the model and its summary, with no rows and no absolute paths."""

import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from tabbench.fitting.intervals import Intervals
from tabbench.fitting.pipeline import FOLD_FILE
from tabbench.fitting.predictor import Save, write_model
from tabbench.runs.recipes import origin_of_run
from tabbench.specs import Settings
from tabbench.store.checksums import CHECKSUMS_FILE
from tabbench.store.files import write_text
from tabbench.store.manifest import PIPELINE_FILE, read_manifest, write_manifest
from tabbench.store.origin import ORIGIN_FILE, Origin, paths_to, without_paths
from tabbench.store.outputs import writing_folder
from tabbench.store.result import RESULT_FILE, Result
from tabbench.store.runs import MODEL_FOLDER


def hand_on(
    out: Path,
    save: Save,
    origin: Origin,
    summaries: Mapping[str, str],
    intervals: Intervals | None = None,
) -> None:
    """Write a model to hand on into `out`.

    `save` writes the model into a new folder. `summaries` are further files' texts, by name.
    """
    relative = {
        "results": paths_to(origin.results, out),
        "config_dirs": paths_to(origin.config_dirs, out),
        "recipe": [(without_paths(settings), part) for settings, part in origin.recipe],
    }
    files = {ORIGIN_FILE: origin.model_copy(update=relative).model_dump_json(indent=2), **summaries}
    with writing_folder(out) as draft:
        write_model(draft / MODEL_FOLDER, partial(_save_what_predicts, save), intervals)
        for name, text in files.items():
            write_text(draft / name, text + "\n")


def hand_on_blend(out: Path, run: Path, result: Result, summaries: Mapping[str, str]) -> None:
    """Hand on a stored blend. The audit's warnings are left out, as they quote the data."""
    members = [member | {"run": Path(member["run"]).name} for member in result.details["members"]]
    details = result.details | {"members": members}
    summary = result.model_copy(update={"warnings": [], "details": details})
    files = {RESULT_FILE: summary.model_dump_json(indent=2), **summaries}
    hand_on(out, partial(shutil.copytree, run / MODEL_FOLDER), origin_of_run(run), files)


def _save_what_predicts(save: Save, model: Path) -> None:
    save(model)
    for path in [*model.rglob(FOLD_FILE), *model.rglob(CHECKSUMS_FILE)]:
        path.unlink()
    for path in list(model.rglob(PIPELINE_FILE)):
        manifest = read_manifest(path)
        settings = without_paths(Settings.parse(manifest["settings"]))
        write_manifest(path, manifest | {"settings": settings.model_dump(mode="json")})
