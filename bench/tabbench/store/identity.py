"""The hashes that identify configurations, runs, studies and fits."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tabbench.hashing import file_hash
from tabbench.specs import Settings
from tabbench.specs.space import search_space

# Raised when a change to splitting, preprocessing, training or scoring alters results.
PROTOCOL_REVISION = 1
# Raised when a change to tuning means that stored studies cannot go on. Untuned runs stay valid.
TUNING_REVISION = 1


def config_id(settings: Settings) -> str:
    """Identify a leaderboard row: all that decides a result except the data, split and seed."""
    return digest(method_of(settings), 8)


def run_id(settings: Settings, data_fingerprint: str, split_fingerprint: str, fold: int) -> str:
    content = _rows_of(settings, data_fingerprint, split_fingerprint, fold)
    return digest(method_of(settings) | content | {"seed": settings.seed}, 12)


def study_id(settings: Settings, data_fingerprint: str, split_fingerprint: str, fold: int) -> str:
    """Identify a study. Runs share it whatever their seed, budget and `tune.ensemble`."""
    content = _rows_of(settings, data_fingerprint, split_fingerprint, fold)
    return digest(_fit_of(settings) | content | {"search": _search_of(settings)}, 12)


def fit_id(settings: Settings, data_fingerprint: str, split_fingerprint: str, fold: int) -> str:
    """Identify a bag's members. Bags that differ only in size share it, and their first members."""
    smallest = {"repeats": 1, "members": settings.bag.members and 1}
    once = settings.model_copy(update={"bag": settings.bag.model_copy(update=smallest)})
    content = _rows_of(settings, data_fingerprint, split_fingerprint, fold)
    return digest(_fit_of(once) | content | {"seed": settings.seed}, 12)


def method_of(settings: Settings) -> dict[str, Any]:
    method = _fit_of(settings) | ({"refit": True} if settings.refits else {})
    if not (search := _search_of(settings)):
        return method
    budget = {"trials": settings.tune.trials, "time_limit": settings.tune.time_limit}
    blended = {"ensemble": True} if settings.tune.ensemble else {}
    return method | {"search": search, "budget": budget} | blended


def _rows_of(settings: Settings, data: str, split: str, fold: int) -> dict[str, Any]:
    # `split.seed` changes inner folds and samples, but not the fingerprint of a source's split.
    is_drawn = settings.bag.folds or settings.split.train_size
    inner = {"inner": settings.split.seed} if is_drawn else {}
    inner |= {"copies": True} if settings.derived.has_copies else {}
    inner |= {"seasons": True} if settings.derived.seasons else {}
    return {"data": data, "split": split, "fold": fold} | inner


def _search_of(settings: Settings) -> dict[str, Any]:
    """Describe the search. Empty if tuning is off or has nothing to search."""
    if not (space := search_space(settings)):
        return {}
    method = settings.tune.model_dump(
        exclude={"trials", "time_limit", "ensemble", "regimes"}, exclude_defaults=True
    )
    ranges = {key: searched.essentials() for key, searched in space.items()}
    return method | {"revision": TUNING_REVISION, "space": ranges}


def _fit_of(settings: Settings) -> dict[str, Any]:
    about = settings.about
    optional = {
        "bag": settings.bag.essentials(),
        "decision": settings.decision.essentials(),
        "class_weight": settings.class_weight,
        "train_size": settings.split.train_size,
        "objective": settings.objective_keys,
        "threshold": _default_threshold_of(settings),
    }
    return {
        "protocol": PROTOCOL_REVISION,
        "name": about.name,
        "revision": about.revision,
        "code": settings.derived.code_alias or settings.derived.code,
        "model": {
            key: _content_of(value) if key in about.files and value else value
            for key, value in settings.model.items()
            if key not in about.neutral or value != about.neutral[key]
        },
        "trainer": settings.trainer.essentials(),
        "preprocess": _preprocessing_of(settings),
        "metric": own.essentials() if (own := settings.derived.own_metric) else settings.metric,
    } | {name: block for name, block in optional.items() if block}


def _default_threshold_of(settings: Settings) -> str | None:
    """Return `auto` if the metric makes a run choose its threshold by default.

    Stored runs with the same settings may have used 0.5, and this gives new runs another id. `f1`
    and `mcc` are left out, because all their stored runs chose a threshold.
    """
    if settings.decision.threshold or settings.metric in ("f1", "mcc"):
        return None
    return "auto" if settings.metric_for("binary").chooses_threshold else None


def _preprocessing_of(settings: Settings) -> dict[str, Any]:
    """Describe the preprocessing. A sentence model in a folder counts by content, not by path."""
    block = settings.preprocess.essentials()
    if "text" in block and Path(block["text"]).expanduser().is_dir():
        block["text"] = _content_of(block["text"], "**/*")
    return block


def _content_of(location: object, pattern: str = "*") -> list[str]:
    """Hash a file, or each file in a folder. A missing path is left for the run to report."""
    path = Path(str(location)).expanduser()
    files = filter(Path.is_file, sorted(path.glob(pattern)) if path.is_dir() else [path])
    return [file_hash(file) for file in files]


def digest(content: Mapping[str, Any], length: int) -> str:
    text = json.dumps(_canonical(content), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def _canonical(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    # 0 and 0.0 are the same setting. 1 and 1.0 are not: `max_features` reads 1.0 as all columns.
    return 0 if isinstance(value, float) and value == 0 else value
