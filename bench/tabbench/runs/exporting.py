"""A saved model as one ONNX file, checked against the model before it is written."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

import tabbench
from tabbench.data.columns.clock import DAY
from tabbench.data.columns.conventions import read_columns
from tabbench.data.columns.familiarity import respelt
from tabbench.data.columns.layout import Layout, labels_in, origins
from tabbench.data.made_up import UNSEEN, evenly_spread, features_of, typical_cells
from tabbench.data.table import Source
from tabbench.errors import InputError, TabbenchError, UnsupportedError
from tabbench.export.features import GraphFeatures
from tabbench.export.graph import Graph, Value
from tabbench.fitting.predictor import Predictor
from tabbench.specs import DatasetSpec

TOLERANCE = 1e-4
_CHECKED_ROWS, _SHARE_OF_ODD_CELLS = 2000, 0.05
_NOT_WRITTEN = (
    "It was not written. If the model includes a module of your own, that must not branch on its "
    "inputs, and must count its rows by x.shape[0], not len(x)."
)
_MOST_BYTES = 2**31  # of a protocol buffer


@dataclass(frozen=True)
class Exported:
    """A file's `content`, and the largest `difference` from the model on `rows` made-up rows."""

    content: bytes
    rows: int
    difference: float


def exported(model: Predictor) -> Exported:
    levels: dict[str, set[str]] = defaultdict(set)
    for column in (c for one in model.pipelines for c in one.preprocessor.categorical):
        levels[column.name] |= {level for level in column.levels if level is not None}
    features = GraphFeatures(graph := Graph(), model.layout, levels)
    try:
        output = model.to_onnx(features)
    except UnsupportedError as error:
        raise InputError(
            f"{error} `race exportable=true` keeps to what can be exported."
        ) from error
    labels = _as_one_type(labels_in(model.layout, model.classes), model.classes)
    if model.classes:
        graph.output("prediction", _predicted(output, model).looked_up_in(labels))
        graph.output("probabilities", output, len(labels))
    else:
        graph.output("prediction", output.reshape(-1))
    about = {"tabbench": tabbench.__version__, "target": model.layout["target"]}
    about |= {"classes": json.dumps(labels.tolist())} if model.classes else {}
    if graph.size >= _MOST_BYTES:
        raise InputError("This model exceeds ONNX's limit of 2 GB. Race with a predict_limit.")
    content = graph.serialised(about)
    cells = _cells_to_check(model.layout, levels, _thresholds(features, model.layout))
    return Exported(content, _CHECKED_ROWS, _difference(content, model, cells, labels))


def _as_one_type(labels: Sequence[Any], spellings: Sequence[str]) -> np.ndarray:
    kinds = set(map(type, labels))
    is_plain = len(kinds) == 1 and np.array(labels).dtype.kind in "bif"
    return np.array(labels) if is_plain else np.array(spellings, object)


def _predicted(proba: Value, model: Predictor) -> Value:
    positive, threshold = model.decision.positive, model.decision.threshold
    if positive is None or threshold is None:
        return proba.apply("ArgMax", gives=np.int64, axis=1, keepdims=0)
    return (
        (proba.columns(positive) >= threshold)
        .astype(np.int64)
        .looked_up_in([1 - positive, positive])
    )


def _thresholds(features: GraphFeatures, layout: Layout) -> dict[str, np.ndarray]:
    """The values of the user's columns at which some tree splits."""
    found, origin = defaultdict(list), origins(layout)
    parts = {f: part for c in layout["columns"] for f, part in c.get("parts", {}).items()}
    for matrix, cuts in features.graph.thresholds.items():
        fitted, (positions, values) = features.matrices[matrix], np.concatenate(cuts).T
        for position, name in enumerate(fitted.numeric):
            if parts.get(name, "days") == "days":
                own = values[(positions == position) & (abs(values) < 1e30)].astype(np.float32)
                near = [own, np.nextafter(own, np.inf), np.nextafter(own, -np.inf)]
                shifted = np.concatenate(near) + fitted.arrays.get(
                    f"offset/{position}", np.zeros(1)
                )
                found[origin[name]].append(shifted * DAY if name in parts else shifted)
    return {name: np.concatenate(values) for name, values in found.items()}


def _cells_to_check(
    layout: Layout, levels: Mapping[str, set[str]], thresholds: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Typical rows. In the later half are gaps, rare and unseen categories, and thresholds."""
    random = np.random.RandomState(0)
    cells = typical_cells(layout, evenly_spread(_CHECKED_ROWS, len(layout["columns"]), random))
    for name, values in cells.items():
        if name == layout.get("exposure"):
            continue
        later, is_words = values[_CHECKED_ROWS // 2 :], values.dtype == object
        special = (
            np.array(sorted(levels.get(name, ())), object)
            if is_words
            else thresholds.get(name, later[:0])
        )
        draws = random.rand(len(later))
        if len(special):
            later[draws > 0.5] = random.choice(special, np.count_nonzero(draws > 0.5))
        if is_words:
            later[draws < 2 * _SHARE_OF_ODD_CELLS] = UNSEEN
        later[draws < _SHARE_OF_ODD_CELLS] = None if is_words else np.nan
    return cells


def _difference(
    content: bytes, model: Predictor, cells: Mapping[str, np.ndarray], labels: np.ndarray
) -> float:
    """Compare the file with the model. A value's difference is a share of its size, or of the
    median size if that is larger."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    inputs = {n: np.where(pd.isna(v), "", v) if v.dtype == object else v for n, v in cells.items()}
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        predicted, *proba = session.run(None, inputs)
    except Exception as error:  # the runtime's have no common class
        cause = str(error).partition("\n")[0][:300]
        raise TabbenchError(f"The ONNX file would not run ({cause}). {_NOT_WRITTEN}") from None
    expected = model.predict(features_of(_as_read(cells, model.layout), model.layout))
    if model.classes:
        differences = abs(proba[0] - expected)
        differences[predicted != labels[model.decision.labels(proba[0])]] = 1
    else:
        differences = abs(predicted - expected) / np.maximum(
            abs(expected), np.median(abs(expected)) or 1
        )
    if not (largest := float(differences.max())) <= TOLERANCE:
        raise TabbenchError(
            f"The ONNX file would differ from the model by {largest:.2g} on made-up rows. "
            + _NOT_WRITTEN
        )
    return largest


def _as_read(cells: Mapping[str, np.ndarray], layout: Layout) -> dict[str, np.ndarray]:
    """The cells as `predict` would read them, where a gap or a code stands for something."""
    frame = pd.DataFrame(
        {n: pd.array(v, "string") if v.dtype == object else v for n, v in cells.items()}
    )
    kinds: Any = {
        name: "categorical" if v.dtype == object else "numeric" for name, v in cells.items()
    }
    spec = DatasetSpec(source="frame", missing=layout["settings"]["missing"])
    readings, read = read_columns(Source("rows", frame), kinds, spec).readings, dict(cells)
    for column in layout["columns"]:
        values = readings[name := column["name"]].values
        if column["kind"] == "categorical":
            read[name] = np.asarray(respelt(values, column), object)
        elif column["kind"] != "date":
            read[name] = values
    return read
