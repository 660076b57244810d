"""Planning a sweep: checking every combination, and finding which runs are still to do.

A planned run is carried out in another process, perhaps days later. Its identity is fixed, so it is
refused if its code or data has changed since.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from tabbench.data.audit import Copies
from tabbench.data.columns.layout import Layout
from tabbench.data.loading import load_table
from tabbench.data.splits import Split, bag_notices, make_splits
from tabbench.data.table import Table
from tabbench.data.text.embeddings import SentenceModel
from tabbench.errors import InputError, StoreError
from tabbench.models.loading.factory import model_factory, require_installed
from tabbench.runs.plan import Run, check_names, plan_runs
from tabbench.runs.runner import adopt_reading, as_planned, stored_result
from tabbench.runs.tracking import require_tracker
from tabbench.specs import ClusterSpec, Settings
from tabbench.store.code import is_unchanged
from tabbench.store.result import read_result
from tabbench.store.runs import CONFIG_FILE, RunStore, write_settings
from tabbench.store.sweeps import SweepFolder

_STALE = "has changed since the sweep was planned. Repeat the command."


@dataclass
class Sweep:
    """A sweep's runs. `unreadable` has those whose stored result is damaged, with the message."""

    store: RunStore
    cluster: ClusterSpec
    jobs: int
    finished: list[Run] = field(default_factory=list)
    pending: list[Run] = field(default_factory=list)
    unreadable: list[tuple[Run, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    layouts: dict[str, Layout] = field(default_factory=dict)  # by the table's fingerprint
    rows: dict[str, int] = field(default_factory=dict)  # that a run learns from, likewise

    def rename_finished(self) -> None:
        """Update finished runs to the current names and settings for reading the table."""
        for run in self.finished:
            if adopt_reading(run.folder, self.layouts[run.fingerprints.data]):
                write_settings(run.folder / CONFIG_FILE, run.settings)
            if run.settings.name or run.settings.dataset.name:
                stored_result(run)

    def store_plan(self, runs: Sequence[Run]) -> SweepFolder:
        return SweepFolder.create(self.store.root, map(as_planned, runs))


def plan_sweep(everything: Sequence[Settings]) -> Sweep:
    """Plan a sweep without writing results. Datasets are read one at a time, and none is kept."""
    first = everything[0]
    for key in ("results_dir", "jobs", "cluster"):
        if any(getattr(settings, key) != getattr(first, key) for settings in everything):
            raise InputError(f"`{key}` holds for a whole sweep, so it takes one value, not a list.")
    if first.cluster.kind == "slurm" and "%" in str(Path(first.results_dir).absolute()):
        raise InputError(
            f"results_dir={first.results_dir}: Slurm reads the % in this path as a pattern. "
            "Choose a folder without one."
        )
    _check_models(everything)
    sweep = Sweep(RunStore(first.results_dir), first.cluster, first.jobs)
    # A setting that a model ignores, or a dataset named twice, gives the same run again.
    runs: dict[str, Run] = {}
    for run in _planned_runs(everything, sweep):
        runs.setdefault(run.run_id, run)
    check_names(runs.values(), sweep.store)
    for run in runs.values():
        try:
            is_stored = run.run_id in sweep.store.folders and not run.settings.force
            is_finished = is_stored and run.is_satisfied_by(read_result(run.folder))
            (sweep.finished if is_finished else sweep.pending).append(run)
        except StoreError as error:
            sweep.unreadable.append((run, str(error)))
    _check_arguments(sweep.pending)
    return sweep


def refuse_cluster(everything: Sequence[Settings]) -> None:
    """Refuse `cluster` settings in a command that trains in its own process."""
    if any(settings.cluster.kind != "local" for settings in everything):
        raise InputError(
            "cluster=slurm belongs to `tabbench sweep`, which takes the same settings, "
            "tune.trials too. With `run -m`, use hydra/launcher=submitit_slurm."
        )
    if any(settings.cluster.run_time_limit for settings in everything):
        raise InputError(
            "cluster.run_time_limit belongs to `tabbench sweep`. "
            "Use that, or stop training early with trainer.time_limit."
        )


def saving_models_sparingly(everything: Sequence[Settings]) -> list[Settings]:
    """On several datasets, keep fitted models only if asked: they would fill the disk."""
    if all(settings.dataset == everything[0].dataset for settings in everything):
        return list(everything)
    return [s.model_copy(update={"save_model": bool(s.save_model)}) for s in everything]


def restore_code(settings: Settings) -> None:
    """Put the user's config folders on the import path, and check the model's source."""
    sys.path[:0] = [path for path in reversed(settings.derived.config_dirs) if path not in sys.path]
    if not is_unchanged(settings.model_class, settings.derived.code):
        raise InputError(f"The source of {settings.model_class} {_STALE}")
    if (own := settings.derived.own_metric) and not is_unchanged(own.function, own.code):
        raise InputError(f"The source of {own.function} {_STALE}")


class PlannedData:
    """Gives each run its rows, keeping only the latest dataset."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], Table] = {}

    def of(self, run: Run) -> tuple[Table, Split]:
        dataset, split_spec = run.settings.dataset, run.settings.split
        key = dataset.model_dump_json(), split_spec.model_dump_json(exclude={"only"})
        if key not in self._latest:
            self._latest.clear()
            self._latest[key] = load_table(dataset, split_spec)
        table = self._latest[key]
        if table.fingerprint != run.fingerprints.data:
            raise InputError(f"The data of {dataset.path or run.dataset} {_STALE}")
        (split,) = make_splits(table, split_spec)
        if split.identity != run.fingerprints.split:
            raise InputError(f"The split of {run.dataset} {_STALE}")
        return table, split


def _check_models(everything: Sequence[Settings]) -> None:
    for settings in {(s.about.name, s.model_class): s for s in everything}.values():
        require_installed(settings.about)
        require_tracker(settings)
        if not settings.model_class.startswith("tabbench."):
            model_factory(settings)
    for name in {settings.preprocess.text for settings in everything} - {"ngrams"}:
        SentenceModel.find(name)


def _check_arguments(runs: Sequence[Run]) -> None:
    """Build, on one dataset, each model that was given other arguments than its YAML file's."""
    examples: dict[str, Run] = {}
    for run in runs:
        is_changed = any(key.startswith("model.") for key in run.settings.derived.changed)
        if is_changed and run.task in run.settings.about.tasks:
            examples.setdefault(run.config_id, run)
    if not examples:
        return
    from tabbench.fitting.preparing import prepare  # slow, and seldom needed

    data = PlannedData()
    for run in examples.values():
        cheaply = run.settings.preprocess.updated({"text": "ngrams"})  # embedding is the job's work
        schema = prepare(*data.of(run), cheaply, run.settings.objective).schema
        try:
            model_factory(run.settings)(schema).check()
        except InputError as error:
            raise InputError(f"{run.label}: {error}") from None
        except Exception:  # the run will raise it too, and store it as its failure
            continue


def _planned_runs(everything: Sequence[Settings], sweep: Sweep) -> Iterator[Run]:
    """Yield the runs dataset by dataset, so that a worker reads each dataset once.

    Within a dataset they go seed by seed, so that parallel workers do not wait for the same study.
    """
    copies = Copies()
    for (dataset, split), group in groupby(everything, lambda s: (s.dataset, s.split)):
        table = load_table(dataset, split)
        splits = make_splits(table, split)
        sweep.layouts.setdefault(table.fingerprint, table.layout)
        rows = len(splits[0].train) + len(splits[0].val)
        sweep.rows[table.fingerprint] = max(rows, sweep.rows.get(table.fingerprint, 0))
        runs = [
            run for settings in group for run in plan_runs(settings, table, splits, sweep.store)
        ]
        bags = dict.fromkeys(run.settings.bag for run in runs)
        fewer = [notice for bag in bags for notice in bag_notices(table, splits[0], split, bag)]
        warnings = *copies.warnings(table, dataset), *fewer
        sweep.warnings += [f"{table.name}: {warning}" for warning in warnings]
        del table, splits
        yield from sorted(runs, key=lambda r: (r.settings.seed, r.settings.tune.ensemble, r.fold))
