"""What a leaderboard calls a model: its name, and how its settings differ from the defaults."""

import json
from typing import Any

from tabbench.specs import Settings, TuneSpec
from tabbench.specs.space import current_values, search_space


def label_of(settings: Settings) -> str:
    if settings.name:
        return settings.name
    is_tuned = bool(search_space(settings))
    ranges = settings.derived.space_changed if is_tuned else {}
    # A key that is taken out of the search stays at its value, be that the default.
    values = current_values(settings)
    fixed = {key: values[key] for key in ranges if ranges[key] is None and key in values}
    full = dict(sorted((settings.derived.changed | fixed).items()))
    short = {key.partition(".")[2]: value for key, value in full.items()}
    changes = short if len(short) == len(full) else full  # two blocks may share a key's name
    if settings.metric:
        changes["metric"] = settings.metric
    shown = [f"{key}={show_value(value)}" for key, value in changes.items()]
    shown += [_show_range(key, entry) for key, entry in ranges.items() if entry is not None]
    label = settings.about.name + (f"[{','.join(shown)}]" if shown else "")
    return f"{label} ({_show_budget(settings.tune)})" if is_tuned else label


def _show_range(key: str, entry: Any) -> str:
    if key == "space":
        return f"space={entry}"
    fields = (f"{name}={show_value(value)}" for name, value in entry.items() if name != "type")
    return f"{key.partition('.')[2]}~{entry['type']}({','.join(fields)})"


def _show_budget(tune: TuneSpec) -> str:
    parts = [
        "tuned",
        tune.trials,
        tune.time_limit and f"{tune.time_limit:.10g} s",
        tune.sampler != "tpe" and tune.sampler,
        not tune.prune and "unpruned",
        tune.seed and f"seed {tune.seed}",
    ]
    return ", ".join(str(part) for part in parts if part)


def show_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
