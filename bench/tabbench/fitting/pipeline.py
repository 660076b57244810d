"""A fitted model with its preprocessing: from a table's columns to predictions."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from tabbench.data.encoded import Rows, Schema
from tabbench.data.preprocess import Preprocessor
from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.errors import InputError
from tabbench.models.base import Model, over_all_classes
from tabbench.models.factory import model_factory
from tabbench.models.trust import make_importable, require_trusted
from tabbench.specs import PreprocessSpec, Settings
from tabbench.store.code import code_fingerprint
from tabbench.store.manifest import read_manifest, write_manifest

logger = logging.getLogger(__name__)

PIPELINE_FILE = "pipeline.json"


@dataclass(frozen=True)
class Prepared:
    """A fold's training and validation rows, ready for a model.

    The model learns only `known_classes`, those that these rows hold: were it sized by all of
    the dataset's, a test row's label could change it.
    """

    preprocessor: Preprocessor
    known_classes: list[int]
    train: Rows
    val: Rows

    @property
    def schema(self) -> Schema:
        return self.preprocessor.schema(len(self.known_classes))


def prepare(table: Table, split: Split, spec: PreprocessSpec) -> Prepared:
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
    preprocessor, train = Preprocessor.fit(
        table.features.iloc[split.train], y_train, not known, spec
    )
    val = preprocessor.transform(table.features.iloc[split.val], y_val)
    return Prepared(preprocessor, known, train, val)


@dataclass(frozen=True)
class Pipeline:
    settings: Settings
    preprocessor: Preprocessor
    model: Model
    classes: tuple[str, ...]
    known_classes: list[int]
    layout: dict[str, Any]

    def predict(self, features: pd.DataFrame) -> np.ndarray:
        """Probabilities with a column for each class of the dataset, or values."""
        output = np.asarray(self.model.predict(self.preprocessor.transform(features)), np.float64)
        if not self.classes:
            return output
        proba = output / output.sum(axis=1, keepdims=True)
        return over_all_classes(proba, self.known_classes, len(self.classes))

    def save(self, folder: Path) -> None:
        folder.mkdir()
        manifest = {
            "settings": self.settings.model_dump(mode="json"),
            "classes": self.classes,
            "known_classes": self.known_classes,
            "layout": self.layout,
        }
        write_manifest(folder / PIPELINE_FILE, manifest)
        self.preprocessor.save(folder)
        self.model.save(folder)

    @classmethod
    def load(cls, folder: Path, device: str = "auto", trust: Sequence[str] = ()) -> Self:
        manifest = read_manifest(folder / PIPELINE_FILE)
        settings, known = Settings.parse(manifest["settings"]), manifest["known_classes"]
        require_trusted([settings.model_class], ["tabbench.models", *trust])
        make_importable(settings.model_class, settings.derived.config_dirs)
        if (code := settings.derived.code) and code != code_fingerprint(settings.model_class):
            logger.warning("The source of %s has changed since training.", settings.model_class)
        preprocessor = Preprocessor.load(folder)
        model = model_factory(settings)(preprocessor.schema(len(known)))
        model.trust = tuple(trust)
        model.load(folder, device)
        return cls(
            settings, preprocessor, model, tuple(manifest["classes"]), known, manifest["layout"]
        )
