"""origin.json: where a model to hand on came from, and how to refit it.

It holds no absolute path, since that would reveal details of the user's machine.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError

from tabbench.errors import DamagedError
from tabbench.specs import Settings
from tabbench.stats.calibration import Calibration
from tabbench.store.forecast import Forecast
from tabbench.store.result import FORMAT, Ingredient, Record, read_result, require_known_format

ORIGIN_FILE, RACE_FILE, REFIT_FILE = "origin.json", "race.json", "refit.json"

RefitRecipe = list[tuple[Settings, Ingredient]]


class Origin(Record):
    """The runs behind a model, and the recipe to refit it.

    `runs` are the names of the runs' folders, one for each fold of a cross-validation. `results` is
    their results folder, and `config_dirs` has the user's own code. These paths are relative in the
    file, and absolute in memory.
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
    promised: Forecast | None = None  # in a refit, which has no scores of its own

    @property
    def run(self) -> Path | None:
        """The first run's folder, if its results folder was found."""
        return Path(self.results[0], "runs", self.runs[0]) if self.results else None

    def located(self, folder: Path) -> Self:
        """Resolve the relative paths for a model in `folder`, and drop those that are not valid."""
        roots = _places_at([*self.results, "results", "../results"], folder)
        results = [root for root in roots if self._was_made_by(Path(root, "runs", self.runs[0]))]
        config_dirs = _places_at(self.config_dirs, folder)
        return self.model_copy(update={"results": results[:1], "config_dirs": config_dirs})

    def _was_made_by(self, run: Path) -> bool:
        """Compare the times of finishing, since a repeated race may put another model in `run`."""
        result = read_result(run)
        return result is not None and result.finished == self.finished


def read_origin(folder: Path) -> Origin | None:
    """Read the origin of a model to hand on. Returns None for a run's folder, which has none."""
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
    """Return relative paths to these places, from a model's `folder` and from the working folder.

    A path through the root, or a top folder such as /home, is left out. It would reveal as much as
    an absolute one.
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
    """Reduce the data's paths to file names, and drop other paths and the cluster settings."""
    dataset = settings.dataset
    files = {"dataset.path": dataset.path, "dataset.test_path": dataset.test_path}
    names = {key: path and Path(path).name for key, path in files.items()}
    blank: dict[str, object] = {
        "dataset.cache_dir": None,
        "results_dir": "results",
        "derived.config_dirs": [],
    }
    return settings.updated(names | blank | {"cluster": {}})
