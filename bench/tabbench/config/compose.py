"""Composing the settings of every model on every dataset, or those of a stored run.

Models and datasets are composed separately and then paired, so 20 models on 50 datasets take 70
compositions and not 1,000.
"""

import logging
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from tabbench.config.catalog import GROUPS, Catalog
from tabbench.config.datasets import DATA_BLOCKS, compose_datasets
from tabbench.config.overrides import Override, applied, check_keys, combinations, literal
from tabbench.config.spaces import edited_space, edits_space, space_by_name, without_fixed_keys
from tabbench.errors import InputError, suggest
from tabbench.fitting.own_metrics import read_metric
from tabbench.models.loading.factory import is_installed, missing_package
from tabbench.specs import Settings
from tabbench.specs.base import flatten
from tabbench.specs.method import normalised, reopened
from tabbench.specs.space import SEARCHABLE_BLOCKS
from tabbench.stats.metrics import METRICS
from tabbench.store.code import SOURCE_FOLDER, fingerprint_to_run
from tabbench.store.runs import CONFIG_FILE, read_settings

logger = logging.getLogger(__name__)

DEFAULT_MODEL = "mlp"
MODEL_SETS = ("all", "fast")


def compose_settings(overrides: Sequence[Override], catalog: Catalog) -> list[Settings]:
    """Compose settings for each combination of the overrides' values, dataset by dataset."""
    of_method = expand_model_sets([o for o in overrides if o.block not in DATA_BLOCKS], catalog)
    methods = [_compose_method(chosen, catalog) for chosen in combinations(of_method)]
    _warn_of_unused_keys(of_method, methods)
    datasets = compose_datasets([o for o in overrides if o.block in DATA_BLOCKS], catalog)
    configs = [
        method | data | {"metric": method["metric"] or data["metric"]}
        for data, method in product(datasets, methods)
    ]
    return _with_metrics(configs, catalog)


def settings_from(
    location: str | Path, overrides: Sequence[Override], catalog: Catalog
) -> Settings:
    """Read the settings in a YAML file or a run's folder, and apply overrides of single keys."""
    path = Path(location).expanduser()
    path = path / CONFIG_FILE if path.is_dir() else path
    settings = read_settings(path)
    if (source := path.parent / SOURCE_FOLDER).is_dir() and not find_spec(settings.model_package):
        raise InputError(
            f"The module {settings.model_package} cannot be found. The run keeps a copy of it: if "
            f"you trust that, add --config-dir {shlex.quote(str(source))}"
        )
    config, defaults = reopened(settings)
    del config["derived"]
    if (folder := path.resolve().parent).parent.name in ("runs", "studies"):
        config["results_dir"] = str(folder.parents[1])  # the results may have moved since
    edits = [override for override in overrides if not edits_space(override)]
    for override in overrides:
        if len(override.values) > 1 or (override in edits and override.key in GROUPS):
            raise InputError(f"{override}: with --from, only single keys can be set, to one value.")
    check_keys(edits, config)
    stored, name = DictConfig(literal(config)), settings.about.name
    written = catalog.as_written(name) if edits and name in catalog.options("model") else {}
    # Use the model's file only if it has the run's class: another model may have the same name.
    if written and written.get("model._target_") == defaults.get("model._target_"):
        _restore_references(stored, written)
        if any(override.block in SEARCHABLE_BLOCKS for override in edits):
            # A key may be going back to its default, which only the model's file still knows.
            defaults = flatten(catalog.defaults([Override("model", (name,))])) | defaults
    config = applied(stored, edits)
    method = _derive(config, defaults, settings.derived.space_changed, overrides, catalog)
    _warn_of_unused_keys(overrides, [method])
    return _with_metrics([method], catalog)[0]


def _restore_references(stored: DictConfig, written: dict[str, Any]) -> None:
    """Put back references such as `${seed}`, where they give the values that the run stored.

    Those values then follow an override of the key that they refer to.
    """
    for key in (key for key, value in written.items() if "${" in str(value)):
        with suppress(InputError):  # it may refer to a key that is newer than the run
            if applied(stored, [Override(key, (written[key],))]) == applied(stored):
                OmegaConf.update(stored, key, written[key])


def _with_metrics(configs: Sequence[dict[str, Any]], catalog: Catalog) -> list[Settings]:
    """Parse the configs, reading a user's metric from their folders, never from a stored run."""
    files, own = catalog.options("metric"), {}
    for name in dict.fromkeys(str(config["metric"]) for config in configs if config["metric"]):
        if name in files:
            own[name] = read_metric(files[name])
        elif name not in METRICS:
            raise InputError(
                f"There is no metric {name!r}. {suggest(name, [*METRICS, *files])} "
                "One of your own needs its --config-dir."
            )
        elif warning := METRICS[name].warning:
            logger.warning("%s", warning)
    return [
        Settings.parse(c | {"derived": c["derived"] | {"own_metric": own.get(str(c["metric"]))}})
        for c in configs
    ]


def expand_model_sets(overrides: Sequence[Override], catalog: Catalog) -> list[Override]:
    """Expand `all` and `fast`, leaving exactly one `model=` override that lists models by name."""
    typed = [override for override in overrides if override.key == "model"]
    names: list[str] = []
    for name in (choice.text for choice in typed[-1].alternatives()) if typed else ():
        names += _models_in(name, catalog) if name in MODEL_SETS else [name]
    others = [override for override in overrides if override.key != "model"]
    return [Override("model", tuple(dict.fromkeys(names or [DEFAULT_MODEL]))), *others]


def _models_in(model_set: str, catalog: Catalog) -> Iterator[str]:
    """Yield a set's installed models. The `_paper` variants are left out as costly repeats."""
    for name, about in catalog.models().items():
        if name.endswith("_paper") or (model_set == "fast" and not about.fast):
            continue
        if is_installed(about):
            yield name
        else:
            needed = missing_package(about)
            logger.warning("model=%s leaves out %s, which needs %s.", model_set, name, needed)


def _compose_method(overrides: Sequence[Override], catalog: Catalog) -> dict[str, Any]:
    name = next(override.text for override in overrides if override.key == "model")
    for_hydra = [override for override in overrides if not edits_space(override)]
    chosen_space = next((override.text for override in for_hydra if override.key == "space"), None)
    if not chosen_space:
        for_hydra += space_by_name(name, catalog)
    config = {k: v for k, v in catalog.compose(for_hydra).items() if k not in DATA_BLOCKS}
    config["about"]["name"] = name
    config["space"] = without_fixed_keys(config["space"], name, catalog)
    space_changed = {} if chosen_space in (None, name) else {"space": chosen_space}
    return _derive(config, flatten(catalog.defaults(for_hydra)), space_changed, overrides, catalog)


def _derive(
    config: dict[str, Any],
    defaults: dict[str, Any],
    space_changed: dict[str, Any],
    overrides: Sequence[Override],
    catalog: Catalog,
) -> dict[str, Any]:
    """Apply edits of the search space to a config, and fill in its `derived` block."""
    space, space_edits = edited_space(config["space"], overrides)
    derived = {
        "space_changed": space_changed | space_edits,
        "code": fingerprint_to_run(str(config["model"].get("_target_"))),
        # A stored file's own folders are not put on the import path: it may be a stranger's.
        "config_dirs": [str(folder) for folder in catalog.user_dirs],
    }
    results_dir = str(Path(str(config["results_dir"])).expanduser())
    finished = {"space": space, "results_dir": results_dir, "derived": derived}
    return normalised(config | finished, defaults)


def _warn_of_unused_keys(overrides: Sequence[Override], methods: Sequence[dict[str, Any]]) -> None:
    for override in overrides:
        block, _, key = override.key.partition(".")
        if block == "trainer" and key and not any(key in one["trainer"] for one in methods):
            names = ", ".join(dict.fromkeys(method["about"]["name"] for method in methods))
            logger.warning("%s has no effect on %s.", override.key, names)
    tuned = [method for method in methods if method["tune"]["trials"] != 0]
    for name in dict.fromkeys(method["about"]["name"] for method in tuned if not method["space"]):
        logger.warning("%s has nothing to search, so it runs untuned.", name)
    keys = [override.key for override in overrides if override.block in ("tune", "space")]
    if keys and not tuned and "tune.trials" not in keys:
        logger.warning(
            "%s has no effect while tuning is off. Use `tabbench tune`, or set tune.trials "
            "to a number, or to null for a budget in time alone.",
            keys[0],
        )
