"""All that knows an older stored format. Each function turns plain values into today's.

Format 1 had no bags, decisions or checksums. Format 2 saved no `kind`, and kept scikit-learn's
estimators as they were. Both pickled the estimators' parts under the names of their modules.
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
ESTIMATOR_FILE = "estimator.skops"  # where both formats have our forests, lines and neighbours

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
    """Gather under `derived` what format 1 stored among the user's keys."""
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
    """The recipe of a run of format 1, which was always one fit."""
    tuned = result.details.get("best_settings", {})
    return {"settings": tuned, "epochs": result.best_epoch, "rows": result.rows["train"]}


def text_as_categories(dataset: Any, text_columns: Sequence[str]) -> dict[str, Any]:
    """The settings that read a table as format 1 did, which took free text for categories."""
    return {"dataset.categorical": [*dataset.categorical, *text_columns], "dataset.text": []}


def protocols(rows: Any, of_blends: str) -> Any:
    """Fill in a score table's protocols. Format 1 had only holdouts, and labels tell of tuning."""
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
    """Tell the kind of a saved model by the name of its manifest."""
    kinds = {"ensemble.json": "blend", "pipeline.json": "pipeline"}
    return next((kind for name, kind in kinds.items() if (folder / name).is_file()), None)


def forest_shares(folder: Path) -> dict[str, Any]:
    """The leaves that format 2 kept beside a forest of many classes."""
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
