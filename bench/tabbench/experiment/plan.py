"""From settings to the runs that they ask for, each with its identity and folder."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.errors import InputError
from tabbench.metrics import DEFAULT_METRIC, Task, metrics_for
from tabbench.specs import Settings, Spec, TuneSpec
from tabbench.specs.space import check_space, current_values, search_space
from tabbench.store import identity
from tabbench.store.result import Fingerprints, Result, Status
from tabbench.store.runs import MODEL_FOLDER, RunStore, slug


class Run(Spec):
    """One model on one fold under one seed. `settings` describes this run alone."""

    settings: Settings
    label: str
    config_id: str
    run_id: str
    folder: Path
    dataset: str
    task: Task
    split: str
    fold: int
    fingerprints: Fingerprints

    @property
    def metric(self) -> str:
        return self.settings.metric or DEFAULT_METRIC[self.task]

    def study_folder(self) -> Path:
        """Of a tuned run. As with runs, only the id at the end of the name counts."""
        prints, studies = self.fingerprints, self.folder.parents[1] / "studies"
        study_id = identity.study_id(self.settings, prints.data, prints.split, self.fold)
        name = f"{slug(self.dataset)}-{slug(self.settings.about.name)}-f{self.fold}-{study_id}"
        return min(studies.glob(f"[!.]*-{study_id}"), default=studies / name)

    def result(self, status: Status, **outcome: Any) -> Result:
        """A record of this run. The plan knows all of it but the outcome."""
        known = self.model_dump(exclude={"settings", "folder"})
        model, seed = self.settings.about.name, self.settings.seed
        return Result(status=status, model=model, seed=seed, metric=self.metric, **known, **outcome)

    def is_satisfied_by(self, stored: Result | None) -> bool:
        """Whether a stored result leaves nothing to do."""
        if stored is None or stored.status == "failed" or self.settings.force:
            return False
        needs_model = self.settings.save_model is not False and stored.status == "done"
        return not needs_model or (self.folder / MODEL_FOLDER).is_dir()


def plan_runs(
    settings: Settings, table: Table, splits: Sequence[Split], store: RunStore
) -> list[Run]:
    """A run for each fold and seed."""
    settings = _with_metric_for(table, settings)
    check_space(settings)
    label, config_id = label_of(settings), identity.config_id(settings)
    runs = []
    for split in splits:
        one_fold = settings.split.model_copy(update={"only": (split.fold,)})
        fingerprints = Fingerprints(data=table.fingerprint, split=split.fingerprint)
        for seed in range(settings.seed, settings.seed + settings.seeds):
            single = settings.model_copy(update={"split": one_fold, "seed": seed, "seeds": 1})
            run_id = identity.run_id(single, table.fingerprint, split.fingerprint, split.fold)
            folder = store.folder_for(
                run_id, model=settings.about.name, dataset=table.name, fold=split.fold, seed=seed
            )
            runs.append(
                Run(
                    settings=single,
                    label=label,
                    config_id=config_id,
                    run_id=run_id,
                    folder=folder,
                    dataset=table.name,
                    task=table.task,
                    split=split.kind,
                    fold=split.fold,
                    fingerprints=fingerprints,
                )
            )
    return runs


def label_of(settings: Settings) -> str:
    """The leaderboard's name for these settings, which shows how they differ from the defaults."""
    if settings.name:
        return settings.name
    is_tuned = bool(search_space(settings))
    ranges = settings.tune.changed if is_tuned else {}
    # A key that is taken out of the search stays at its value, be that the default.
    values = current_values(settings)
    fixed = {key: values[key] for key in ranges if ranges[key] is None and key in values}
    full = dict(sorted((settings.changed | fixed).items()))
    short = {key.partition(".")[2]: value for key, value in full.items()}
    changes = short if len(short) == len(full) else full  # two blocks may share a key's name
    if settings.metric:
        changes["metric"] = settings.metric
    shown = [f"{key}={show_value(value)}" for key, value in changes.items()]
    shown += [_show_range(key, entry) for key, entry in ranges.items() if entry is not None]
    label = settings.about.name + (f"[{','.join(shown)}]" if shown else "")
    return f"{label} ({_show_budget(settings.tune)})" if is_tuned else label


def check_names(runs: Iterable[Run], store: RunStore) -> None:
    """Refuse a `name` that would put two different settings in one leaderboard row."""
    named = {(run.label, run.config_id) for run in runs if run.settings.name}
    if not named:
        return
    stored = {(r.label, r.config_id) for _, r in store.results() if r.status != "failed"}
    for name, config_id in sorted(named):
        if any(label == name and other != config_id for label, other in named | stored):
            raise InputError(
                f"name={name} would stand for two different settings in {store.root}. "
                "Give each its own name, or leave `name` out."
            )


def _with_metric_for(table: Table, settings: Settings) -> Settings:
    """Check the metric, and make naming the task's default the same as naming none."""
    usable = [metric.name for metric in metrics_for(table.task)]
    if settings.metric and settings.metric not in usable:
        raise InputError(
            f"metric={settings.metric} does not suit {table.name}, a {table.task} task. "
            f"Choose from: {', '.join(usable)}."
        )
    is_default = settings.metric == DEFAULT_METRIC[table.task]
    return settings.model_copy(update={"metric": None}) if is_default else settings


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
