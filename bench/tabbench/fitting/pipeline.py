"""A fitted model with its preprocessing: from a table's columns to predictions."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save

from tabbench.data.encoded import Rows
from tabbench.data.preprocess import Preprocessor, import_libraries
from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.data.text.features import embed_table
from tabbench.errors import DivergedError, UnsupportedError
from tabbench.fitting.decisions import NO_DECISION, Decision
from tabbench.fitting.failures import explaining_size
from tabbench.fitting.predictor import start_folder
from tabbench.fitting.preparing import Prepare, Prepared, prepare
from tabbench.fitting.target import TargetScale, Trend
from tabbench.fitting.weights import class_factors, exposure_factors, weigh
from tabbench.models.base import Model, over_all_classes, require_heeds, require_takes_weights
from tabbench.models.loading.factory import model_factory
from tabbench.models.loading.trust import admit_model
from tabbench.specs import Settings
from tabbench.stats.formulas import Weights
from tabbench.stats.metrics import Metric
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

if TYPE_CHECKING:
    from tabbench.export.features import GraphFeatures
    from tabbench.export.graph import Value

logger = logging.getLogger(__name__)

FOLD_FILE = "fold.safetensors"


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
    target_unit: float = 1.0
    trend: Trend | None = None
    quantile_shift: float = 0.0  # a part of `target_offset`

    @property
    def scale(self) -> TargetScale:
        is_log, exposure = self.settings.preprocess.target == "log", self.layout.get("exposure")
        return TargetScale(exposure, self.target_unit, is_log, self.trend, self.target_offset)

    @property
    def pipelines(self) -> list[Self]:
        return [self]

    def predict(self, features: pd.DataFrame) -> np.ndarray:
        sizes = len(features), len(self.classes)
        is_few = not isinstance(features, pd.DataFrame)  # then the guard would cost the most
        with nullcontext() if is_few else explaining_size(self.settings, features, *sizes):
            output = self.model.predict(self.preprocessor.transform(features))
            return self.from_model(output, features)

    def from_model(self, output: np.ndarray, features: pd.DataFrame) -> np.ndarray:
        """Turn the model's own output for these rows into the dataset's classes or units."""
        output = np.asarray(output, np.float64)
        if not self.classes:
            return self.scale.way_back(features)(output)
        proba = output / output.sum(axis=1, keepdims=True)
        spread = over_all_classes(proba, self.known_classes, len(self.classes))
        return self.decision.calibrated(spread)

    def to_onnx(self, features: "GraphFeatures") -> "Value":
        from tabbench.export.preprocessing import transformed

        try:
            if self.settings.about.keeps_rows:
                raise UnsupportedError("It predicts from its training rows.")
            output = self.model.to_onnx(transformed(self.preprocessor, features))
        except UnsupportedError as error:
            name = self.settings.about.name
            raise UnsupportedError(f"{name} cannot be exported. {error}") from error
        if not self.classes:
            return self.scale.way_back_in_onnx(output, features)
        proba = output / output.row_sums()
        if len(self.known_classes) < len(self.classes):
            proba = proba @ np.eye(len(self.classes))[self.known_classes]
        return self.decision.calibrated_in_onnx(proba)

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
            "quantile_shift": self.quantile_shift,
            "target_unit": self.target_unit,
            "trend": self.trend and asdict(self.trend),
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
        return cls(
            settings,
            preprocessor,
            model,
            tuple(manifest["classes"]),
            known,
            manifest["layout"],
            fold,
            Decision.load(folder),
            target_offset=manifest.get("target_offset", 0.0),
            quantile_shift=manifest.get("quantile_shift", 0.0),
            target_unit=manifest.get("target_unit", 1.0),
            trend=Trend(**manifest["trend"]) if manifest.get("trend") else None,
        )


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
    if table.classes and (settings.loss or (settings.monotone and table.task != "binary")):
        raise UnsupportedError(
            f"{'loss' if settings.loss else 'monotone'} has no meaning on a {table.task} task."
        )
    make_model = model_factory(settings)
    import_libraries(settings.preprocess, bool(table.text))
    embed_text(settings, table)
    started = time.monotonic()
    deadline = started + (settings.trainer.time_limit or math.inf)
    sizes = table.features, len(split.train), len(table.classes)
    with gpus.watched(settings), explaining_size(settings, *sizes):
        with starting_in_time(deadline, step="preprocessing"):
            prepared = prepare(table, split, settings.preprocess, settings.objective)
        context = Context(
            metric=_in_models_terms(settings, table, split, prepared),
            seed=settings.seed,
            device=settings.device,
            threads=settings.threads or allocated_threads(),
            deadline=deadline,
            report=report,
            length=length,
            loss=_loss_to_stop_on(settings, table, split, prepared),
            cross_stopping=cross_stopping,
            directions=prepared.directions,
        )
        model = make_model(prepared.schema)
        model.check()
        require_heeds(model, settings.about.name)
        train, val = weigh(prepared.train, prepared.val, table, split, settings)
        if train.weights is not None:
            require_takes_weights(model, settings.about.name)
        history = model.fit(train, val, context)
        shift = length.shift if length else _quantile_shift(settings, table, split, model, val)
    pipeline = Pipeline(
        settings,
        prepared.preprocessor,
        model,
        table.classes,
        prepared.known_classes,
        table.layout,
        target_offset=prepared.scale.offset + shift,
        quantile_shift=shift,
        target_unit=prepared.scale.unit,
        trend=prepared.scale.trend,
    )
    return Fit(pipeline, history, context.threads, time.monotonic() - started)


def _quantile_shift(
    settings: Settings, table: Table, split: Split, model: Model, val: Rows
) -> float:
    """The constant that puts the asked share of the validation rows below the predictions.

    A flexible model follows its training rows so closely that its quantiles are too narrow.
    """
    if settings.loss != "quantile" or split.is_refit or not settings.about.early_stopping:
        return 0.0
    weights = np.ones(len(val)) if val.weights is None else val.weights
    if (by_exposure := exposure_factors(table, split.val, settings)) is not None:
        weights = weights * by_exposure
    errors = val.y - np.ravel(model.predict(val))
    return float(np.quantile(errors, settings.quantile, weights=weights, method="inverted_cdf"))


def _in_models_terms(settings: Settings, table: Table, split: Split, prepared: Prepared) -> Metric:
    """The run's metric, for targets and outputs as the model has them."""
    metric, known, scale = (
        settings.metric_for_choosing(table),
        prepared.known_classes,
        prepared.scale,
    )
    by_row = bool(scale.exposure or scale.trend)
    restored = scale.way_back(table.features.iloc[split.val if by_row else slice(0)])

    def formula(target: np.ndarray, output: np.ndarray, weights: Weights) -> np.ndarray:
        if by_row:
            _require_all_rows(target, split, settings)
            target, output = table.target[split.val], restored(output)
        elif scale != TargetScale():
            target, output = restored(target), restored(output)
        elif len(known) < len(table.classes):  # a user's own metric may tell the classes apart
            target, count = np.take(known, target), len(table.classes)
            is_labels = metric.from_labels
            output = np.take(known, output) if is_labels else over_all_classes(output, known, count)
        return metric.formula(target, output, weights)

    return replace(metric, formula=formula)


def _loss_to_stop_on(
    settings: Settings, table: Table, split: Split, prepared: Prepared
) -> Metric | None:
    """The loss that training lowers, with its weights, under `trainer.stop_on=loss`."""
    if settings.trainer.stop_on != "loss":
        return None
    objective = settings.objective
    loss = objective.metric(objective.metric_name or ("log_loss" if table.classes else "rmse"))
    if settings.class_weight:
        by_class = class_factors(table, split, settings.class_weight)[prepared.known_classes]
    elif (by_row := exposure_factors(table, split.val, settings)) is None:
        return loss

    def formula(target: np.ndarray, output: np.ndarray, weights: Weights) -> np.ndarray:
        if not settings.class_weight:
            _require_all_rows(target, split, settings)
        factors = by_class[target] if settings.class_weight else by_row
        return loss.formula(target, output, factors if weights is None else (factors * weights.T).T)

    return replace(loss, formula=formula)


def _require_all_rows(target: np.ndarray, split: Split, settings: Settings) -> None:
    """Only the whole of the validation rows can be matched with their exposures or times."""
    if len(target) != len(split.val):
        raise UnsupportedError(
            f"{settings.about.name} scores rows of its own choice, so it cannot take "
            "dataset.exposure or preprocess.trend."
        )


def finite(predictions: np.ndarray) -> np.ndarray:
    if not np.isfinite(predictions).all():
        raise DivergedError("The fitted model predicts values that are not finite.")
    return predictions
