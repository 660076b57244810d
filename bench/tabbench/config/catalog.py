"""The available YAML files, ours and the user's, and their composition with Hydra."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, cast

import hydra
from hydra._internal.config_repository import CachingConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.hydra import Hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf

from tabbench.config.overrides import Override, applied, check_keys, composing, literal
from tabbench.config.precedence import UsersFirst
from tabbench.errors import InputError, suggest
from tabbench.specs import AboutSpec
from tabbench.specs.base import flatten
from tabbench.store.code import importable_folders

logger = logging.getLogger(__name__)

CONFIG_MODULE = "tabbench.configs"
GROUPS = ("model", "dataset", "split", "space", "suite", "protocol", "cluster")
_LISTED = {"exports", "tasks", "requires", "extra", "fast", "family", "cost", "try_first"}


class Catalog:
    """Our config folder and those that the user adds, which also go on the import path."""

    def __init__(self, config_dirs: Sequence[str | Path] = ()) -> None:
        self.user_dirs = importable_folders(config_dirs)
        self._shipped = Path(str(files(CONFIG_MODULE)))
        self._roots = *self.user_dirs, self._shipped
        self._composed: dict[tuple[str, ...], DictConfig] = {}
        self._noted: set[Path] = set()

    def options(self, group: str) -> dict[str, Path]:
        """Return the files that `group=` can name. Those that start with `_` only serve others."""
        ours, theirs = _files(group, self._shipped), _files(group, *self.user_dirs)
        if group in ("model", "space"):  # our space and `_paper` variant were made for our model
            own_models = _files("model", *self.user_dirs)
            ours = {
                name: path
                for name, path in ours.items()
                if not own_models.keys() & {name, name.removesuffix("_paper")}
            }
        found = ours | theirs
        return {name: found[name] for name in sorted(found) if not name.startswith("_")}

    def is_shipped(self, group: str, name: str) -> bool:
        return self.options(group)[name].parent.parent == self._shipped

    def models(self) -> dict[str, AboutSpec]:
        """Return the parts of each model's `about` block that lists of models need.

        It reads the files that Hydra names, since composing every model would take seconds.
        """
        models, repository = {}, self._repository()
        for name in self.options("model"):
            with composing([f"model={name}"]):
                parts = _parts(repository, [f"model={quote(name)}"])
                blocks = [
                    dict(part.values).get("about") or {} for part in parts if not part.package
                ]
                about = {key: block[key] for block in blocks for key in block if key in _LISTED}
            models[name] = AboutSpec.parse({"name": name} | about)
        return models

    def lineage(self, model: str) -> dict[str, set[str]]:
        """Return the models that this one inherits from, and then itself, in order.

        Each has the dotted keys that its own file sets.
        """
        models = self.options("model")
        with composing([f"model={model}"]):
            parts = _parts(self._repository(), [f"model={quote(model)}"])
        return {
            name: set(flatten(part.values))
            for part in parts
            if part.path.startswith("model/") and (name := Path(part.path).name) in models
        }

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
        return applied(self._compose([o for o in overrides if o.key in GROUPS]))

    def as_written(self, model: str) -> dict[str, Any]:
        """A model's config by dotted key, with references such as `${seed}` left unresolved."""
        values: Any = OmegaConf.to_container(self._compose([Override("model", (model,))]))
        return flatten(values)

    def compose(self, overrides: Sequence[Override]) -> dict[str, Any]:
        """The config as plain values. Each override has one value."""
        choices = [override for override in overrides if self._is_group(override.key)]
        config = self._compose(choices)
        keys = [override for override in overrides if override not in choices]
        check_keys(keys, applied(config), choices)
        return applied(config, keys)

    def _is_group(self, key: str) -> bool:
        """Whether the key names a config group: ours, or a user's as in `+experiment=small`."""
        if key == "metric":  # its folder holds plain declarations, which Hydra never sees
            return False
        return any((root / key.partition("@")[0]).is_dir() for root in self._roots)

    def _compose(self, choices: Sequence[Override]) -> DictConfig:
        for choice in (choice for choice in choices if choice.key in GROUPS):
            if choice.text not in (options := self.options(choice.key)):
                hint = suggest(choice.text, options)
                if choice.key in ("model", "dataset", "suite") and not self.user_dirs:
                    hint += " One of your own needs --config-dir."
                raise InputError(f"{choice}: there is no such {choice.key}. {hint}")
        if (words := tuple(map(str, choices))) not in self._composed:
            is_ours = not self.user_dirs and all(choice.key in GROUPS for choice in choices)
            with composing(words):
                self._composed[words] = (self._merged if is_ours else self._by_hydra)(words)
            for choice in (choice for choice in choices if choice.key in GROUPS):
                self._note_clash(choice.key, choice.text)
                if choice.key == "model":
                    self._note_clash("space", choice.text)
        return self._composed[words]

    def _by_hydra(self, words: Sequence[str]) -> DictConfig:
        with private_hydra() as own:
            loader: Any = own.config_loader
            loader.repository = UsersFirst(loader.get_search_path(), self._replaced())
            return hydra.compose("config", [self.search_path, *words])

    def _merged(self, words: Sequence[str]) -> DictConfig:
        """Compose our own files by a plain merge, which takes a tenth of Hydra's time."""
        values: dict[str, Any] = {}
        for _, package, plain in _parts(self._own_repository, words):
            values = _overlaid(values, {package: plain} if package else plain)
        del values["hydra"]
        return DictConfig(values, flags={"struct": True})

    def _repository(self) -> CachingConfigRepository:
        with private_hydra() as own:
            search_path = own.config_loader.get_search_path()
            for folder in self.user_dirs:
                search_path.append("user", f"file://{folder}")
            return CachingConfigRepository(UsersFirst(search_path, self._replaced()))

    @cached_property
    def _own_repository(self) -> CachingConfigRepository:
        return self._repository()

    def _replaced(self) -> set[str]:
        """The files, as `group/name`, that Hydra must take from the user's folders."""
        return {f"{group}/{name}" for group in GROUPS for name in _files(group, *self.user_dirs)}

    def _note_clash(self, group: str, name: str) -> None:
        ours, theirs = (_files(group, *of).get(name) for of in ([self._shipped], self.user_dirs))
        if not ours or not theirs or ours == theirs or theirs in self._noted:
            return
        self._noted.add(theirs)
        notice = "%s takes the place of tabbench's own %s=%s. Rename it to have both."
        logger.warning(notice, theirs, group, name)


_SHIPPED = Catalog()  # remembers what it has composed


def catalog_of(config_dirs: Sequence[str | Path]) -> Catalog:
    """Return a catalog. A user's files are read anew each time, since a notebook may edit them."""
    return Catalog(config_dirs) if config_dirs else _SHIPPED


class _Part(NamedTuple):
    """A YAML file, and the block of the config that its values go in."""

    path: str
    package: str
    values: Any


def _parts(repository: CachingConfigRepository, words: Sequence[str]) -> list[_Part]:
    """The files that these choices are made of, in order."""
    with private_hydra():
        choices = OverridesParser.create().parse_overrides(list(words))
        parts = create_defaults_list(repository, "config", choices, False, False).defaults
        found: list[Any] = [repository.load_config(str(part.config_path)) for part in parts]
    return [
        _Part(str(part.config_path), part.package or "", OmegaConf.to_container(file.config))
        for part, file in zip(parts, found, strict=True)
    ]


def _overlaid(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _overlaid(under.get(key), value) for key, value in over.items()}


def _files(group: str, *roots: Path) -> dict[str, Path]:
    """List a group's files by name. Of two with the same name, the earlier folder's wins."""
    return {path.stem: path for root in reversed(roots) for path in (root / group).glob("*.yaml")}


def quote(text: str) -> str:
    """Quote text as one value in Hydra's grammar."""
    return QuotedString(literal(text), Quote.single).with_quotes()


@contextmanager
def private_hydra() -> Iterator[Hydra]:
    """Start a Hydra of our own, and restore its singletons afterwards for the calling program."""
    singletons = Singleton._instances
    own: list[type] = [GlobalHydra, JobRuntime, VersionBase]
    outer = {kind: singletons.pop(kind) for kind in own if kind in singletons}
    try:
        with hydra.initialize_config_module(CONFIG_MODULE, job_name="tabbench", version_base="1.3"):
            yield cast(Hydra, GlobalHydra.instance().hydra)
    finally:
        for kind in own:
            singletons.pop(kind, None)
        singletons.update(outer)
