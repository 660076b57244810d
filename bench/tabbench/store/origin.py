"""origin.json: where a model that is handed on came from, and how to fit it again.

It names no absolute path, since that would tell of the user's machine.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError

from tabbench.errors import DamagedError
from tabbench.specs import Settings
from tabbench.stats.calibration import Calibration
from tabbench.store.result import FORMAT, Ingredient, Record, read_result, require_known_format

ORIGIN_FILE, RACE_FILE, REFIT_FILE = "origin.json", "race.json", "refit.json"

RefitRecipe = list[tuple[Settings, Ingredient]]


class Origin(Record):
    """`runs` are the names of the runs' folders: several for the folds of a cross-validation.

    `results` and `config_dirs` are the folders of those runs and of a user's own code. In the
    file they are relative paths, and in memory absolute ones.
    """

    format: int = FORMAT
    label: str
    dataset: str
    runs: list[str] = Field(min_length=1)
    finished: str | None
    results: list[str] = []
    config_dirs: list[str] = []
    data_fingerprint: str
    recipe: RefitRecipe
    threshold: float | None = None
    calibration: Calibration | None = None

    @property
    def run(self) -> Path | None:
        """The first run's folder, if it is at hand."""
        return Path(self.results[0], "runs", self.runs[0]) if self.results else None

    def located(self, folder: Path) -> Self:
        """Follow the relative paths from the model's `folder`, and keep those that lead home."""
        roots = _places_at([*self.results, "results", "../results"], folder)
        results = [root for root in roots if self._was_made_by(Path(root, "runs", self.runs[0]))]
        config_dirs = _places_at(self.config_dirs, folder)
        return self.model_copy(update={"results": results[:1], "config_dirs": config_dirs})

    def _was_made_by(self, run: Path) -> bool:
        """A race that is done again keeps its folder, but may end with another model."""
        result = read_result(run)
        return result is not None and result.finished == self.finished


def read_origin(folder: Path) -> Origin | None:
    """The origin of the model in `folder`, or None if that is a run's own."""
    path = folder / ORIGIN_FILE
    if not path.is_file():
        return None
    try:
        origin = Origin.model_validate_json(path.read_bytes())
    except ValidationError:
        raise DamagedError(f"{path} is damaged. Repeat the command that made it.") from None
    require_known_format(path, origin.format)
    return origin.located(folder)


def paths_to(places: Iterable[str | Path], folder: Path) -> list[str]:
    """Relative paths to these places, from a model's `folder` and from the working folder.

    One that leads through the root or the folder of all homes would be as telling as an absolute
    one, and is left out.
    """
    paths = []
    for place in (Path(place).resolve() for place in places):
        for start in (folder.resolve(), Path.cwd()):
            if any(len(p.parts) > 2 and place.is_relative_to(p) for p in (start, *start.parents)):
                paths.append(Path(os.path.relpath(place, start)).as_posix())
    return list(dict.fromkeys(paths))


def _places_at(paths: Iterable[str], folder: Path) -> list[str]:
    places = ((start / path).resolve() for path in paths for start in (folder, Path()))
    return [str(place) for place in places if place.is_dir()]


def without_paths(settings: Settings) -> Settings:
    """The settings, with only the names of the data's files and nothing about the machine."""
    dataset = settings.dataset
    files = {"dataset.path": dataset.path, "dataset.test_path": dataset.test_path}
    names = {key: path and Path(path).name for key, path in files.items()}
    blank: dict[str, object] = {
        "dataset.cache_dir": None,
        "results_dir": "results",
        "derived.config_dirs": [],
    }
    return settings.updated(names | blank | {"cluster": {}})
