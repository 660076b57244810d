"""What a leaderboard calls a model: its name, and how its settings differ from the defaults."""

import json
from typing import Any

from tabbench.specs import Settings
from tabbench.specs.space import current_values, search_space
from tabbench.store.result import Protocol, Regime


def label_of(settings: Settings) -> str:
    if settings.name:
        return settings.name
    if not search_space(settings):
        return _method_label(settings, {})
    return f"{_method_label(settings, settings.derived.space_changed)} ({_show_budget(settings)})"


def protocol_of(settings: Settings) -> Protocol:
    regime = regime_of(settings)
    name = settings.name and settings.name.removesuffix(f" ({regime})")
    return Protocol(
        method=name or _method_label(settings, {}),
        regime=regime,
        folds=settings.bag.folds,
        repeats=settings.bag.repeats,
        members=settings.bag.members,
        refit=settings.refits,
        pruned=None if regime == "default" else settings.tune.prune,
    )


def regime_of(settings: Settings) -> Regime:
    if not search_space(settings):
        return "default"
    return "tuned + ensembled" if settings.tune.ensemble else "tuned"


def _method_label(settings: Settings, ranges: dict[str, Any]) -> str:
    # Show each key that is taken out of the search, even if it has its default value.
    values = current_values(settings)
    fixed = {key: values[key] for key in ranges if ranges[key] is None and key in values}
    full = dict(sorted((settings.derived.changed | fixed).items()))
    short = {key.partition(".")[2]: value for key, value in full.items()}
    changes = short if len(short) == len(full) else full  # two blocks may share a key's name
    if settings.class_weight:
        changes["class_weight"] = settings.class_weight
    changes |= settings.objective_keys | settings.split.model_dump(
        include={"train_size"}, exclude_none=True
    )
    if settings.metric:
        changes["metric"] = settings.metric
    changes |= settings.decision.essentials()
    shown = [f"{key}={show_value(value)}" for key, value in changes.items()]
    shown += [_show_range(key, entry) for key, entry in ranges.items() if entry is not None]
    if folds := settings.bag.folds:
        shown.append(
            f"bag={folds}" + (f"x{settings.bag.repeats}" if settings.bag.repeats > 1 else "")
        )
    if settings.bag.members:
        shown.append(f"members={settings.bag.members}")
    if settings.bag.max_rows:
        shown.append(f"max_rows={settings.bag.max_rows}")
    # A model without early stopping is refitted after any full bag, so its label need not say so.
    if settings.refit and (settings.about.early_stopping or not folds or settings.bag.members):
        shown.append("refit")
    return settings.about.name + (f"[{','.join(shown)}]" if shown else "")


def _show_range(key: str, entry: Any) -> str:
    if key == "space":
        return f"space={entry}"
    fields = (f"{name}={show_value(value)}" for name, value in entry.items() if name != "type")
    return f"{key.partition('.')[2]}~{entry['type']}({','.join(fields)})"


def _show_budget(settings: Settings) -> str:
    tune = settings.tune
    parts = [
        regime_of(settings),
        tune.trials,
        tune.time_limit and f"{tune.time_limit:.10g} s",
        tune.sampler != "tpe" and tune.sampler,
        not tune.prune and "unpruned",
        tune.seed and f"seed {tune.seed}",
    ]
    return ", ".join(str(part) for part in parts if part)


def show_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
