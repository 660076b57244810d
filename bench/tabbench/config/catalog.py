"""The YAML files on offer, ours and the user's, and Hydra's composition of them."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException
from hydra.version import VersionBase
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from tabbench.config.overrides import Override, quote
from tabbench.errors import InputError, suggest
from tabbench.specs import AboutSpec
from tabbench.specs.base import flatten

CONFIG_MODULE = "tabbench.configs"
GROUPS = ("model", "dataset", "split", "space", "suite", "cluster")
_LISTED = {"name", "tasks", "requires", "extra", "fast"}


class Catalog:
    """Our config folder and those that the user adds, which also go on the import path."""

    def __init__(self, config_dirs: Sequence[str | Path] = ()) -> None:
        self.user_dirs = tuple(Path(folder).expanduser().resolve() for folder in config_dirs)
        for folder in self.user_dirs:
            if not folder.is_dir():
                raise InputError(f"--config-dir {folder}: there is no such folder.")
            if str(folder) not in sys.path:
                sys.path.insert(0, str(folder))
        self._composed: dict[tuple[Override, ...], dict[str, Any]] = {}

    def options(self, group: str) -> dict[str, Path]:
        """The names that `group=` takes. Files that start with `_` only serve other files."""
        return {name: path for name, path in self._files(group).items() if name[0] != "_"}

    def _files(self, group: str) -> dict[str, Path]:
        roots = *reversed(self.user_dirs), Path(str(files(CONFIG_MODULE)))
        found = {path.stem: path for root in roots for path in (root / group).glob("*.yaml")}
        return dict(sorted(found.items()))

    def about(self, model: str) -> AboutSpec:
        """What lists of models go by. Hydra would take a tenth of a second to compose each."""
        paths, pending, about = self._files("model"), [model], {"name": model}
        while pending:
            if path := paths.pop(pending.pop(), None):
                try:
                    content = yaml.safe_load(path.read_bytes())
                    about = (content.get("about") or {}) | about
                    pending += [name for name in content.get("defaults", ()) if type(name) is str]
                except (yaml.YAMLError, AttributeError, TypeError) as error:
                    raise InputError(f"{path} is not a model's YAML file: {error}") from None
        return AboutSpec.parse({key: about[key] for key in about.keys() & _LISTED})

    def summary(self, group: str, name: str) -> str:
        """The first comment in an option's file."""
        lines = self.options(group)[name].read_text("utf-8-sig", errors="replace").splitlines()
        comments = (line[1:].strip() for line in lines if line.startswith("#"))
        return next((text for text in comments if not text.startswith("@package")), "")

    @property
    def search_path(self) -> str:
        folders = ",".join(quote(f"file://{folder}") for folder in self.user_dirs)
        return f"hydra.searchpath=[{folders}]"

    def defaults(self, overrides: Sequence[Override]) -> dict[str, Any]:
        """The config as the chosen files have it, before any single key is set."""
        choices = [override for override in overrides if override.key in GROUPS]
        for choice in choices:
            name, options = "".join(choice.values), self.options(choice.key)
            if name not in options and (choice.key, name) != ("space", "null"):
                raise InputError(
                    f"{choice}: there is no such {choice.key}. {suggest(name, options)}"
                )
        return self._compose(tuple(choices))

    def compose(self, overrides: Sequence[Override]) -> dict[str, Any]:
        """The config as plain values. Each override has one value. Do not edit the result."""
        defaults = self.defaults(overrides)
        for override in overrides:
            if override.key not in GROUPS and "+" not in override.prefix:
                check_key(override.key, defaults, overrides)
        return self._compose(tuple(overrides))

    def _compose(self, overrides: tuple[Override, ...]) -> dict[str, Any]:
        if overrides not in self._composed:
            try:
                with _private_hydra():
                    config = hydra.compose("config", [self.search_path, *map(str, overrides)])
                    values: Any = OmegaConf.to_container(
                        config, resolve=True, throw_on_missing=True
                    )
            except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
                cause = "\n".join(str(error).strip().split("\n\n")[0].splitlines()[:4])
                raise InputError(
                    f"Cannot compose {' '.join(map(str, overrides))}: {cause}"
                ) from None
            self._composed[overrides] = values
        return self._composed[overrides]


def check_key(key: str, defaults: dict[str, Any], overrides: Sequence[Override] = ()) -> None:
    block: Any = defaults
    parents: list[str] = []
    for part in key.split("."):
        if not isinstance(block, dict):
            return  # inside a list or a null: Hydra has the last word
        if part not in block:
            owner = next((f" for {o}" for o in overrides if [o.key] == parents[:1]), "")
            elsewhere = [name for name in flatten(defaults) if name.endswith(f".{part}")]
            siblings = [".".join([*parents, name]) for name in block if name != "_target_"]
            hint = f"Did you mean {elsewhere[0]!r}?" if elsewhere else suggest(key, siblings)
            raise InputError(f"There is no setting {key}{owner}. {hint}")
        block = block[part]
        parents.append(part)


@contextmanager
def _private_hydra() -> Iterator[None]:
    """Hydra keeps its state in singletons, and the calling program may be using them too."""
    singletons = Singleton._instances
    own: list[type] = [GlobalHydra, JobRuntime, VersionBase]
    outer = {kind: singletons.pop(kind) for kind in own if kind in singletons}
    try:
        with hydra.initialize_config_module(CONFIG_MODULE, job_name="tabbench", version_base="1.3"):
            yield
    finally:
        for kind in own:
            singletons.pop(kind, None)
        singletons.update(outer)
