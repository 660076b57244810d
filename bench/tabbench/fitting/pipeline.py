"""A fitted model with its preprocessing: from a table's columns to predictions."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save

from tabbench.data.encoded import Rows, Schema
from tabbench.data.precision import target_offset
from tabbench.data.preprocess import Preprocessor, import_libraries
from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.data.text.features import TextFits, embed_table
from tabbench.errors import DivergedError, InputError, UnsupportedError
from tabbench.fitting.decisions import NO_DECISION, Decision
from tabbench.fitting.failures import explaining_size
from tabbench.fitting.predictor import start_folder
from tabbench.fitting.scoring import check_log_target
from tabbench.fitting.weights import class_factors, weigh
from tabbench.models.base import Model, over_all_classes, require_takes_weights
from tabbench.models.loading.factory import model_factory
from tabbench.models.loading.trust import admit_model
from tabbench.specs import PreprocessSpec, Settings
from tabbench.stats.formulas import Weights
from tabbench.stats.metrics import METRICS, Metric
from tabbench.store.checksums import CHECKSUMS_FILE
from tabbench.store.code import is_unchanged
from tabbench.store.files import link_tree
from tabbench.store.manifest import PIPELINE_FILE, read_manifest, write_manifest
from tabbench.training import gpus
from tabbench.training.context import Context, Length
from tabbench.training.cross_stopping import CrossStopping
from tabbench.training.limits import starting_in_time
from tabbench.training.machine import allocated_threads
from tabbench.training.stopping import History

logger = logging.getLogger(__name__)

FOLD_FILE = "fold.safetensors"


@dataclass(frozen=True)
class Prepared:
    """A fold's training and validation rows, ready for a model.

    The model learns only `known_classes`, those that these rows hold: were it sized by all of
    the dataset's, a test row's label could change it. It learns a number less `target_offset`.
    """

    preprocessor: Preprocessor
    known_classes: list[int]
    train: Rows
    val: Rows
    target_offset: float = 0.0

    @property
    def schema(self) -> Schema:
        return self.preprocessor.schema(len(self.known_classes))


Prepare = Callable[[Table, Split, PreprocessSpec], Prepared]


def prepare(
    table: Table, split: Split, spec: PreprocessSpec, text_fits: TextFits | None = None
) -> Prepared:
    y_train, y_val = table.target[split.train], table.target[split.val]
    known: list[int] = []
    if table.classes:
        if y_train.min() == y_train.max():
            raise InputError(
                f"Every training row of {table.name}, fold {split.fold}, has the class "
                f"{table.classes[y_train[0]]!r}. Choose another split."
            )
        known = np.union1d(y_train, y_val).tolist()
        y_train, y_val = np.searchsorted(known, y_train), np.searchsorted(known, y_val)
    if spec.target == "log":
        check_log_target(table)
        y_train, y_val = np.log1p(y_train), np.log1p(y_val)
    if offset := 0.0 if known else target_offset(y_train):
        y_train, y_val = y_train - offset, y_val - offset
    features, units = table.features.iloc[split.train], _units_of(table, split, split.train)
    preprocessor, train = Preprocessor.fit(features, y_train, not known, spec, text_fits, **units)
    val = preprocessor.transform(table.features.iloc[split.val], y_val)
    train, val = replace(train, **units), replace(val, **_units_of(table, split, split.val))
    return Prepared(preprocessor, known, train, val, offset)


def _units_of(table: Table, split: Split, rows: np.ndarray) -> dict[str, Any]:
    """The `groups` or the `times` of these rows, if they have any. Copies count as a group."""
    if table.split_key is None:
        return {} if split.copies is None else {"groups": split.copies[rows]}
    return {"times" if split.kind == "time" else "groups": table.split_key[rows]}


def sharing_latest(prepare: Prepare, count: int) -> Prepare:
    """A `prepare` that keeps its latest results, for candidates with the same preprocessing."""
    kept: dict[tuple[str, PreprocessSpec], Prepared] = {}

    def shared(table: Table, split: Split, spec: PreprocessSpec) -> Prepared:
        found = kept.pop(key := (split.fingerprint, spec), None)
        while len(kept) >= count:
            del kept[next(iter(kept))]
        kept[key] = found or prepare(table, split, spec)
        return kept[key]

    return shared


def sharing_text() -> Prepare:
    """A `prepare` for many fits on one table, which encodes its free text only once."""
    return partial(prepare, text_fits={})


@dataclass(frozen=True)
class Pipeline:
    """One fitted model with its preprocessing.

    In a member of a bag, `fold` has the source's numbers of the `val` rows that it held out, and
    of its `train` rows if it predicts from them. In a refit both are empty. `files` is a folder
    that already has its preprocessing and model, so that saving need not write them again.
    """

    settings: Settings
    preprocessor: Preprocessor
    model: Model
    classes: tuple[str, ...]
    known_classes: list[int]
    layout: dict[str, Any]
    fold: dict[str, np.ndarray] | None = None
    decision: Decision = NO_DECISION
    target_offset: float = 0.0
    files: Path | None = None

    @property
    def pipelines(self) -> list[Self]:
        return [self]

    def predict(self, features: pd.DataFrame) -> np.ndarray:
        with explaining_size(self.settings, features, len(features), len(self.classes)):
            return self.from_model(self.model.predict(self.preprocessor.transform(features)))

    def from_model(self, output: np.ndarray) -> np.ndarray:
        """Turn the model's own output into the dataset's classes or units."""
        output = np.asarray(output, np.float64)
        if not self.classes:
            output = output + self.target_offset
            return _from_log(output) if self.settings.preprocess.target == "log" else output
        proba = output / output.sum(axis=1, keepdims=True)
        spread = over_all_classes(proba, self.known_classes, len(self.classes))
        return self.decision.calibrated(spread)

    def predict_held_out(self, features: pd.DataFrame) -> np.ndarray:
        return self.predict(features)

    def holds_out(self, rows: pd.Index) -> np.ndarray:
        return rows.isin(self.fold["val"]) if self.fold else np.ones(len(rows), bool)

    def with_decision(self, decision: Decision) -> Self:
        return replace(self, decision=decision)

    def save(self, folder: Path) -> None:
        if self.files and self.files.is_dir():
            link_tree(self.files, folder)
            (folder / CHECKSUMS_FILE).unlink()
        else:
            folder.mkdir()
            self.preprocessor.save(folder)
            self.model.save(folder)
        start_folder(folder, "pipeline", self.decision)
        manifest = {
            "settings": self.settings.model_dump(mode="json"),
            "classes": self.classes,
            "known_classes": self.known_classes,
            "layout": self.layout,
            "target_offset": self.target_offset,
        }
        write_manifest(folder / PIPELINE_FILE, manifest)
        if self.fold:
            (folder / FOLD_FILE).write_bytes(save(self.fold))

    @classmethod
    def load(cls, folder: Path, device: str = "auto", trust: Sequence[str] = ()) -> Self:
        manifest = read_manifest(folder / PIPELINE_FILE)
        settings, known = Settings.parse(manifest["settings"]), manifest["known_classes"]
        admit_model(settings.model_class, trust, settings.derived.config_dirs)
        if (code := settings.derived.code) and not is_unchanged(settings.model_class, code):
            logger.warning("The source of %s has changed since training.", settings.model_class)
        preprocessor = Preprocessor.load(folder)
        model = model_factory(settings)(preprocessor.schema(len(known)))
        model.trust = tuple(trust)
        model.load(folder, device)
        fold = load_file(folder / FOLD_FILE) if (folder / FOLD_FILE).exists() else None
        classes, layout = tuple(manifest["classes"]), manifest["layout"]
        decision, offset = Decision.load(folder), manifest.get("target_offset", 0.0)
        return cls(settings, preprocessor, model, classes, known, layout, fold, decision, offset)


@dataclass(frozen=True)
class Fit:
    pipeline: Pipeline
    history: History
    threads: int
    seconds: float


def embed_text(settings: Settings, table: Table) -> None:
    """Embed the table's free text. All fits share that, so it counts in no fit's time."""
    threads = settings.threads or allocated_threads()
    embed_table(table, settings.preprocess, settings.device, threads)


def fit_pipeline(
    settings: Settings,
    table: Table,
    split: Split,
    report: Callable[[int, float], None],
    prepare: Prepare = prepare,
    length: Length | None = None,
    cross_stopping: CrossStopping | None = None,
) -> Fit:
    if table.task not in settings.about.tasks:
        raise UnsupportedError(f"{settings.about.name} does not take {table.task} tasks.")
    make_model = model_factory(settings)
    import_libraries(settings.preprocess, bool(table.text))
    embed_text(settings, table)
    started = time.monotonic()
    deadline = started + (settings.trainer.time_limit or math.inf)
    sizes = table.features, len(split.train), len(table.classes)
    with gpus.watched(settings), explaining_size(settings, *sizes):
        with starting_in_time(deadline, step="preprocessing"):
            prepared = prepare(table, split, settings.preprocess)
        context = Context(
            metric=_in_models_terms(settings, table, prepared),
            seed=settings.seed,
            device=settings.device,
            threads=settings.threads or allocated_threads(),
            deadline=deadline,
            report=report,
            length=length,
            loss=_loss_to_stop_on(settings, table, split, prepared),
            cross_stopping=cross_stopping,
        )
        model = make_model(prepared.schema)
        model.check()
        train, val = weigh(prepared.train, prepared.val, table, split, settings.class_weight)
        if train.weights is not None:
            require_takes_weights(model, settings.about.name)
        history = model.fit(train, val, context)
    pipeline = Pipeline(
        settings,
        prepared.preprocessor,
        model,
        table.classes,
        prepared.known_classes,
        table.layout,
        target_offset=prepared.target_offset,
    )
    return Fit(pipeline, history, context.threads, time.monotonic() - started)


def _in_models_terms(settings: Settings, table: Table, prepared: Prepared) -> Metric:
    """The run's metric, for targets and outputs as the model has them."""
    metric, known = settings.metric_for_choosing(table), prepared.known_classes

    def formula(target: np.ndarray, output: np.ndarray, weights: Weights) -> np.ndarray:
        if prepared.target_offset:
            target, output = target + prepared.target_offset, output + prepared.target_offset
        if settings.preprocess.target == "log":
            target, output = np.expm1(target), _from_log(output)
        elif len(known) < len(table.classes):  # a user's own metric may tell the classes apart
            target, count = np.take(known, target), len(table.classes)
            is_labels = metric.from_labels
            output = np.take(known, output) if is_labels else over_all_classes(output, known, count)
        return metric.formula(target, output, weights)

    return replace(metric, formula=formula)


def _loss_to_stop_on(
    settings: Settings, table: Table, split: Split, prepared: Prepared
) -> Metric | None:
    """The loss that training lowers, class weights included, under `trainer.stop_on=loss`."""
    if settings.trainer.stop_on != "loss":
        return None
    loss = METRICS["log_loss" if table.classes else "rmse"]
    if not settings.class_weight:
        return loss
    factors = class_factors(table, split, settings.class_weight)[prepared.known_classes]

    def formula(target: np.ndarray, output: np.ndarray, weights: Weights) -> np.ndarray:
        weighted = factors[target] if weights is None else (factors[target] * weights.T).T
        return loss.formula(target, output, weighted)

    return replace(loss, formula=formula)


def _from_log(output: np.ndarray) -> np.ndarray:
    """No target is negative. The upper bound keeps a wild extrapolation's square finite."""
    return np.expm1(output.clip(0, 230))


def finite(predictions: np.ndarray) -> np.ndarray:
    if not np.isfinite(predictions).all():
        raise DivergedError("The fitted model predicts values that are not finite.")
    return predictions
