"""From settings to the runs that they ask for, each with its identity and folder."""

import logging
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from tabbench.data.scorable import require_scorable
from tabbench.data.splits import Split, copies_in, make_splits
from tabbench.data.table import Table
from tabbench.errors import InputError
from tabbench.fitting.scoring import check_scoring
from tabbench.runs.labels import label_of, protocol_of, regime_of
from tabbench.specs import Settings, Spec
from tabbench.specs.space import check_space, search_space
from tabbench.stats.metrics import Task
from tabbench.store import identity
from tabbench.store.checksums import damage_in
from tabbench.store.code import OwnCode
from tabbench.store.predictions import PREDICTIONS_FILE
from tabbench.store.result import Fingerprints, Outcome, Result
from tabbench.store.rows import ROWS_FOLDER
from tabbench.store.runs import MEMBERS_FOLDER, MODEL_FOLDER, VALIDATED_FOLDER, RunStore, slug
from tabbench.wording import run_title

logger = logging.getLogger(__name__)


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
    positive: str | None = None
    members: Path | None = None  # where its finished fits are kept
    siblings: tuple[Path, ...] = ()  # the folders of the other runs that share those fits

    @property
    def metric(self) -> str:
        return self.settings.metric_for(self.task).name

    @property
    def title(self) -> str:
        return run_title(self.label, self.dataset, self.fold, self.settings.seed)

    def study_folder(self) -> Path:
        """The folder of a tuned run's study. Only the id at the end of its name counts."""
        prints, studies = self.fingerprints, self.folder.parents[1] / "studies"
        study_id = identity.study_id(self.settings, prints.data, prints.split, self.fold)
        name = f"{slug(self.dataset)}-{slug(self.settings.about.name)}-f{self.fold}-{study_id}"
        return min(studies.glob(f"[!.]*-{study_id}"), default=studies / name)

    def result(self, outcome: Outcome) -> Result:
        """Build this run's result from its plan and its outcome."""
        known = self.model_dump(exclude={"settings", "folder", "members", "siblings"})
        known |= {"model": self.settings.about.name, "seed": self.settings.seed}
        known |= {"metric": self.metric, "protocol": protocol_of(self.settings)}
        known |= {
            "metric_parameter": self.settings.metric_for(self.task).parameter,
            "own_metric": self.settings.derived.own_metric,
            "decision": self.settings.decision,
        }
        return Result(**known, **dict(outcome))

    def is_satisfied_by(self, stored: Result | None) -> bool:
        """Whether a stored result leaves nothing to do."""
        if stored is None or stored.status == "failed" or self.settings.force:
            return False
        if stored.status != "done":
            return True
        needs_model = self.settings.save_model is not False
        names = (
            PREDICTIONS_FILE,
            *((MODEL_FOLDER, VALIDATED_FOLDER, ROWS_FOLDER) if needs_model else ()),
        )
        if damage := damage_in(*(self.folder / name for name in names)):
            _note_once(f"{damage} Its run is done again.")
            return False
        return not needs_model or (self.folder / MODEL_FOLDER).is_dir()


@cache
def _note_once(note: str) -> None:
    logger.warning("%s", note)


def plan_on_table(settings: Settings, table: Table) -> list[tuple[Run, Split]]:
    """Plan one model's runs, each with its split, for a caller that carries them out itself."""
    splits = {split.fold: split for split in make_splits(table, settings.split)}
    store = RunStore(settings.results_dir)
    runs = plan_runs(settings, table, list(splits.values()), store)
    check_names(runs, store)
    return [(run, splits[run.fold]) for run in runs]


def plan_runs(
    settings: Settings, table: Table, splits: Sequence[Split], store: RunStore
) -> list[Run]:
    """Plan a run for each regime, fold and seed."""
    settings = _with_metric_for(table, settings)
    check_space(settings)
    if not (settings.bag.folds or all(len(split.test) for split in splits)):
        raise InputError("split.test_size=0 leaves nothing to score a model on. Add bag.folds=8.")
    if settings.derived.code and (source := OwnCode.of(settings.model_class)):
        settings = settings.updated({"derived.code_alias": source.alias_in(store)})
    by_regime = [_runs_of(one, table, splits, store) for one in _regimes(settings)]
    families = [_sharing_fits(family) for family in zip(*by_regime, strict=True)]
    return [run for runs in zip(*families, strict=True) for run in runs]


def _sharing_fits(regimes: Sequence[Run]) -> list[Run]:
    """Give the regimes of one fold and seed one folder for their fits, so that none is repeated."""
    last = regimes[-1]
    if not (last.settings.bag.folds or search_space(last.settings)):
        return list(regimes)
    return [
        run.model_copy(
            update={
                "members": last.folder / MEMBERS_FOLDER,
                "siblings": tuple(other.folder for other in regimes if other is not run),
            }
        )
        for run in regimes
    ]


def _regimes(settings: Settings) -> list[Settings]:
    if not (settings.tune.regimes and search_space(settings)):
        return [settings]
    changes: list[dict[str, object]] = [
        {"tune.trials": 0},
        {"tune.ensemble": False},
        {"tune.ensemble": True},
    ]
    default, *tuned = (settings.updated(change | {"tune.regimes": False}) for change in changes)
    if settings.name:
        tuned = [one.updated({"name": f"{settings.name} ({regime_of(one)})"}) for one in tuned]
    return [default, *tuned]


def _runs_of(
    settings: Settings, table: Table, splits: Sequence[Split], store: RunStore
) -> list[Run]:
    label, config_id = label_of(settings), identity.config_id(settings)
    runs = []
    for split in splits:
        one_fold = settings.split.model_copy(update={"only": (split.fold,)})
        fingerprints = Fingerprints(data=table.fingerprint, split=split.identity)
        has_copies = bool(settings.bag.folds) and copies_in(table, split) is not None
        derived = settings.derived.model_copy(update={"has_copies": has_copies, "seasons": None})
        own = {"split": one_fold, "derived": derived, "seeds": 1}
        for seed in range(settings.seed, settings.seed + settings.seeds):
            single = settings.model_copy(update=own | {"seed": seed})
            single = _with_seasons(single, table, split, store) if table.has_dates else single
            run_id = identity.run_id(single, table.fingerprint, split.identity, split.fold)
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
                    positive=None if table.positive is None else table.classes[table.positive],
                )
            )
    return runs


def _with_seasons(settings: Settings, table: Table, split: Split, store: RunStore) -> Settings:
    """Use the seasons of dates, unless this run or its study is stored without them."""

    def is_stored(one: Settings) -> bool:
        given = one, table.fingerprint, split.identity, split.fold
        studies = (store.root / "studies").glob(f"[!.]*-{identity.study_id(*given)}")
        return identity.run_id(*given) in store.folders or bool(search_space(one) and any(studies))

    new, old = (
        settings.model_copy(update={"derived": settings.derived.model_copy(update={"seasons": on})})
        for on in (True, False)
    )
    return old if is_stored(old) and not (settings.force or is_stored(new)) else new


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
    """Check the metric and the decision. A default that was named becomes None, for the same id."""
    check_scoring(settings, table)
    require_scorable(table, settings.split)
    decision = settings.decision.checked(settings.metric_on(table), table.task, table.name)
    metric = None if settings.metric == settings.default_metric(table.task) else settings.metric
    return settings.model_copy(update={"metric": metric, "decision": decision})
