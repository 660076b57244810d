"""Composing the spec of a race on each dataset, from overrides and a portfolio."""

from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from os import PathLike
from pathlib import Path

import yaml

from tabbench.config.catalog import CONFIG_MODULE, Catalog
from tabbench.config.compose import compose_settings, expand_model_sets
from tabbench.config.overrides import Override
from tabbench.errors import InputError
from tabbench.models.loading.factory import is_installed, require_installed
from tabbench.specs import Settings
from tabbench.specs.base import flatten
from tabbench.specs.race import PortfolioEntry, RaceLimits, RaceSpec

_FOLDS = 5
_FALLBACK = "lightgbm"
_COSTS = {"seconds": 1.0, "a minute": 4.0, "minutes": 10.0, None: 2.0}
_ASKS_FOR_TEST_ROWS = {"split.test_size", "split.folds", "split.repeats", "split.only", "suite"}
_SEVERAL = "dataset", "suite"
_REFUSED = {
    "tune": "A race tunes its leaders by itself, as time allows.",
    "protocol": "A race has its own. Set bag.folds for more or fewer inner folds.",
    "seeds": "Race once for each seed=N.",
    "cluster": "A race uses one machine. Start it inside a job.",
}


def compose_races(
    overrides: Sequence[Override], catalog: Catalog, portfolio: str | PathLike[str] | None = None
) -> list[RaceSpec]:
    """Compose a race for each dataset. `model=` takes the place of the portfolio."""
    _check(overrides, portfolio)
    own = {o.key: o.value for o in overrides if o.key in RaceLimits.model_fields}
    limits = RaceLimits.parse(own)
    shared = _with_defaults([o for o in overrides if o.key not in (*own, "model")])
    is_named = any(override.key == "model" for override in overrides)
    entries = [] if is_named else read_portfolio(portfolio)
    for_long = [] if is_named or portfolio else read_portfolio(_shipped("portfolio_long.yaml"))
    named = expand_model_sets(overrides, catalog)[0].values if is_named else ()
    models = tuple(dict.fromkeys([*named, *(entry.model for entry in [*entries, *for_long])]))
    everything = compose_settings([Override("model", models), *shared], catalog)
    fallbacks = everything
    if _FALLBACK not in models:
        general = [o for o in shared if o.block not in ("model", "space", "trainer")]
        fallbacks = compose_settings([Override("model", (_FALLBACK,)), *general], catalog)
    typed = frozenset(key for o in overrides for key in flatten({o.key: o.value}))
    return [
        RaceSpec(
            **dict(limits),
            entries=_usable(entries, by_model) if entries else _as_entries(by_model),
            long_entries=_usable(for_long, by_model) if for_long else (),
            models=by_model,
            fallback=fallback[_FALLBACK],
            typed=typed,
            is_own_portfolio=bool(portfolio),
            named=frozenset(str(name) for o in overrides if o.key == "model" for name in o.values),
            absent=_absent(entries, by_model),
            long_absent=_absent(for_long, by_model),
        )
        for by_model, fallback in zip(*map(_by_dataset, (everything, fallbacks)), strict=True)
    ]


def read_portfolio(location: str | PathLike[str] | None = None) -> list[PortfolioEntry]:
    path = Path(location or _shipped("portfolio.yaml")).expanduser()
    try:
        listed = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the portfolio {path}: {error}") from None
    if not (isinstance(listed, list) and listed and all(isinstance(e, dict) for e in listed)):
        raise InputError(f"{path} should list entries, as in `- {{name: mine, model: lightgbm}}`.")
    entries: dict[str, PortfolioEntry] = {}
    for number, given in enumerate(listed, 1):
        try:
            entry = PortfolioEntry.parse({"name": given.get("model")} | given)
        except InputError as error:
            raise InputError(f"{path}, entry {number}: {error}") from None
        if entries.setdefault(entry.name, entry) is not entry:
            raise InputError(f"{path} has two entries called {entry.name!r}. Give each a `name`.")
        for key in entry.settings:
            if key.partition(".")[0] not in ("model", "trainer", "preprocess"):
                raise InputError(
                    f"{path}, entry {number}: {key} is not a model, trainer or preprocess setting."
                )
    return list(entries.values())


def _shipped(name: str) -> str:
    return str(files(CONFIG_MODULE) / name)


def _check(overrides: Sequence[Override], portfolio: str | PathLike[str] | None) -> None:
    for override in overrides:
        if override.block in _REFUSED:
            raise InputError(f"{override} is not for a race. {_REFUSED[override.block]}")
        if override.key == "model" and portfolio:
            raise InputError("Name either models or a portfolio, not both.")
        if override.key == "bag.folds" and not override.value:
            raise InputError("A race is made of bags, so bag.folds should be 2 or more.")
        if override.values[1:] and override.key != "model" and override.block not in _SEVERAL:
            raise InputError(f"{override}: a race takes one value. List them in a portfolio.")


def _with_defaults(overrides: list[Override]) -> list[Override]:
    """Add a race's defaults. It has test rows only on request, or if there are several datasets."""
    wants_test_rows = any(
        o.key in _ASKS_FOR_TEST_ROWS
        or o.block == "suite"
        or o.values[1:]
        or (o.key in ("split", "split.kind") and o.value in ("holdout", "cv"))
        for o in overrides
    )
    defaults = {"bag.folds": _FOLDS} | ({} if wants_test_rows else {"split.test_size": 0})
    return [*(Override(key, (value,)) for key, value in defaults.items()), *overrides]


def _by_dataset(everything: Sequence[Settings]) -> list[dict[str, Settings]]:
    grouped: dict[str, dict[str, Settings]] = defaultdict(dict)
    for settings in everything:
        grouped[repr((settings.dataset, settings.split))][settings.about.name] = settings
    return list(grouped.values())


def _usable(
    entries: Sequence[PortfolioEntry], models: dict[str, Settings]
) -> tuple[PortfolioEntry, ...]:
    usable = tuple(entry for entry in entries if is_installed(models[entry.model].about))
    if not usable:
        require_installed(models[entries[0].model].about)
    return usable


def _absent(entries: Sequence[PortfolioEntry], models: dict[str, Settings]) -> tuple[str, ...]:
    """List the models that lack a package, except pretrained ones, which need weights as well."""
    names = dict.fromkeys(entry.model for entry in entries if not entry.weights)
    return tuple(name for name in names if not is_installed(models[name].about))


def _as_entries(models: dict[str, Settings]) -> tuple[PortfolioEntry, ...]:
    """Make an entry of each named model, the cheap ones first."""
    for settings in models.values():
        require_installed(settings.about)
    entries = [
        PortfolioEntry(name=n, model=n, cost=_COSTS[s.about.cost]) for n, s in models.items()
    ]
    return tuple(sorted(entries, key=lambda entry: entry.cost))
