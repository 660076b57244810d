"""Reading older stored formats. Each function converts an older form to the current one.

Format 1 has no bags, decisions or checksums. Format 2 does not record a saved model's `kind`, and
saves scikit-learn's estimators with skops. In both, a pickled estimator names our modules, some of
which have moved.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

PARENT_FOLDER = "parent"  # where a refit of format 2 has a copy of its run
ESTIMATOR_FILE = "estimator.skops"  # where formats 1 and 2 have a forest, `linear` or `knn`

_DERIVED_KEYS = "changed", "code", "config_dirs"
_MOVED = {
    "tabbench.experiment": "tabbench.fitting",
    "tabbench.experiment.pipeline": "tabbench.fitting.pipeline",
    "tabbench.models.apart": "tabbench.models.adapters.apart",
    "tabbench.models.checkpoints": "tabbench.models.foundation.checkpoints",
    "tabbench.models.estimator": "tabbench.models.adapters.estimator",
    "tabbench.models.in_context": "tabbench.models.foundation.in_context",
    "tabbench.models.neural": "tabbench.models.adapters.neural",
    "tabbench.models.pretrained": "tabbench.models.foundation.pretrained",
}


def settings(values: Any) -> Any:
    """Move into `derived` the keys that format 1 stores among the user's settings."""
    if not isinstance(values, dict) or "derived" in values:
        return values
    values = deepcopy(values)
    tune = values.get("tune") or {}
    tune = tune if isinstance(tune, dict) else getattr(tune, "__dict__", {})
    derived = {key: values.pop(key) for key in _DERIVED_KEYS if key in values}
    return values | {"derived": derived | {"space_changed": tune.pop("changed", {})}}


def scores(by_part: Any) -> Any:
    """Drop the infinite scores that format 1 stored as null."""
    with suppress(AttributeError):
        return {part: {k: v for k, v in s.items() if v is not None} for part, s in by_part.items()}
    return by_part


def ingredient(result: Any) -> dict[str, Any]:
    """Build the recipe of a run of format 1, which is always one fit."""
    tuned = result.details.get("best_settings", {})
    return {"settings": tuned, "epochs": result.best_epoch, "rows": result.rows["train"]}


def text_as_categories(dataset: Any, text_columns: Sequence[str]) -> dict[str, Any]:
    """Return the settings that read free text as categories, as in format 1."""
    return {"dataset.categorical": [*dataset.categorical, *text_columns], "dataset.text": []}


def protocols(rows: Any, of_blends: str) -> Any:
    """Fill in the protocol columns for scores of format 1.

    Its runs are all holdouts, and their labels show whether they were tuned.
    """
    old = rows[(rows["config_id"] != "") & (rows["protocol"] == "")]
    if old.empty:
        return rows
    method = old["model"].str.replace(r" \(tuned[^()]*\)", "", regex=True)
    tuned = (method != old["model"]) | (old["tune_seconds"] > 0)
    pruned = old["model"].str.contains(", unpruned").map({True: "no", False: "yes"})
    known = {
        "method": method,
        "regime": tuned.map({True: "tuned", False: "default"}),
        "protocol": (old["model"] == "ensemble").map({True: of_blends, False: "holdout"}),
        "pruned": pruned.where(tuned, ""),
    }
    return rows.assign(**{k: rows[k].mask(rows.index.isin(old.index), v) for k, v in known.items()})


def predictor_kind(folder: Path) -> str | None:
    """Tell the kind of a saved model of format 1 or 2 by the name of its manifest."""
    kinds = {"ensemble.json": "blend", "pipeline.json": "pipeline"}
    return next((kind for name, kind in kinds.items() if (folder / name).is_file()), None)


def forest_shares(folder: Path) -> dict[str, Any]:
    """Load the leaves' class shares, which format 2 stores beside a forest of many classes."""
    from scipy import sparse

    path = folder / "shares.npz"
    return {"shares": sparse.load_npz(path)} if path.exists() else {}


def with_missing_fields(pickled: Any, fields: Mapping[str, Any]) -> None:
    """Give a pickled spec the fields that were added after it was made."""
    for name in fields.keys() - vars(pickled).keys():
        vars(pickled)[name] = fields[name].get_default(call_default_factory=True)


class MovedModules:
    """Lets `pickle` import a module under the name that it had when the pickle was made."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        present = import_module(_MOVED[module.__name__])
        vars(module).update({k: v for k, v in vars(present).items() if not k.startswith("__")})
        module.__path__ = []  # the modules of a package that has moved are found here too
