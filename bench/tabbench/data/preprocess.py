"""From a table's typed columns to the arrays that a model takes."""

import json
import operator
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import psutil
from pandas.api.types import is_numeric_dtype
from safetensors.numpy import load_file, save

from tabbench.data import categories, precision, scaling
from tabbench.data.column_plan import ColumnPlan
from tabbench.data.encoded import Rows, Schema
from tabbench.data.generated import Generated
from tabbench.data.table import is_text
from tabbench.data.text.features import TextColumn, TextFits, fit_text
from tabbench.errors import InputError
from tabbench.specs import PreprocessSpec

_NO_PLAN = ColumnPlan()
_ROWS_AT_ONCE = 16_384
_FEW_ROWS = 16  # for which asking the system for its memory would take the longest
LARGEST_INPUT = 1e140  # so that sums of squares stay finite, even of the largest float
BY_TARGET = "target", "statistics"
_MOST_WITH_STATISTICS = 100_000  # categories of a column
_FEWEST_ROWS = 3  # of such a category, or its saved mean would give a row's target away


@dataclass(frozen=True)
class Categorical:
    name: str
    encoding: str
    levels: categories.Levels


@dataclass(frozen=True)
class Preprocessor:
    """Preprocessing as fitted on training rows.

    `x_num` holds the numeric columns, those made from text, the generated ones, and the ordinal
    and target encodings, all of them scaled, then the one-hot columns as they are. Index-encoded
    columns go to `x_cat`.
    """

    numeric: list[str]
    categorical: list[Categorical]
    arrays: scaling.Arrays
    text: tuple[TextColumn, ...] = ()
    generated: tuple[Generated, ...] = ()

    @classmethod
    def fit(
        cls,
        features: pd.DataFrame,
        y: np.ndarray,
        is_regression: bool,
        spec: PreprocessSpec,
        text_fits: TextFits | None = None,
        groups: np.ndarray | None = None,
        times: np.ndarray | None = None,
        plan: ColumnPlan = _NO_PLAN,
    ) -> tuple[Self, Rows]:
        """Fit on the training rows, and return those encoded.

        `groups` or `times` are the rows' own, under such a split.
        """
        varying = {n: c for n, c in features.items() if n not in plan.left_out and _varies(c, spec)}
        if not varying:
            raise InputError("No column varies among the training rows: there is nothing to learn.")
        numeric = [name for name, column in varying.items() if is_numeric_dtype(column)]
        text = [fit_text(n, c, spec, text_fits) for n, c in varying.items() if is_text(c.dtype)]
        categorical = [
            _fit_categorical(name, column, spec)
            for name, column in varying.items()
            if column.dtype == "category"
        ]
        self = cls(numeric, categorical, {}, tuple(column for column, _ in text))
        indices, blocks = self._indices(features), [block for _, block in text]
        if spec.generate:
            self, values = self._generating(features, indices, y, is_regression, plan.ordered)
            blocks += values
        blocks += replace(self, generated=plan.seasons)._generate(features, indices)
        self = replace(self, generated=self.generated + plan.seasons)
        numbers = _numbers(features, numeric, blocks)
        self.arrays.update(precision.fit_separation(numbers) if spec.scaling == "none" else {})
        self._condition(numbers)
        self.arrays.update(scaling.fit_imputation(numbers, spec.imputation))
        cross_fitted, folds = (
            {},
            cache(lambda: [*categories.cross_fitting_folds(len(y), groups, times)]),
        )
        for column in self.encoded_as(*BY_TARGET):
            given = indices[column.name], len(column.levels), y, is_regression
            if column.encoding == "target":
                means, cross_fitted[column.name] = categories.fit_target_means(*given)
            else:
                means, cross_fitted[column.name] = categories.fit_target_means(
                    *given, folds(), True
                )
            self.arrays[f"means/{column.name}"] = means
        unscaled = self._unscaled(numbers, indices, cross_fitted)
        del numbers  # or a large table is in memory twice
        self.arrays.update(scaling.fit_scaling(unscaled, spec.scaling))
        wider = {numeric.index(name): spec.time_overshoot for name in plan.times & {*numeric}}
        self.arrays.update(scaling.fit_bounds(unscaled, spec.overshoot, wider))
        return self, self._assemble(unscaled, indices, y)

    def transform(self, features: pd.DataFrame, y: np.ndarray | None = None) -> Rows:
        indices = self._indices(features)
        means = {
            column.name: self.arrays[f"means/{column.name}"][indices[column.name]]
            for column in self.encoded_as(*BY_TARGET)
        }
        blocks = [column.transform(features[column.name]) for column in self.text]
        numbers = _numbers(features, self.numeric, blocks + self._generate(features, indices))
        self._condition(numbers)
        unscaled = self._unscaled(numbers, indices, means)
        return self._assemble(unscaled, indices, np.empty(0) if y is None else y)

    @cached_property
    def sources(self) -> list[tuple[str, ...]]:
        """The table's columns behind each column of `x_num`, then of `x_cat`."""
        names = self.numeric + [column.name for column in self.text for _ in range(column.width)]
        sources = [(name,) for name in names] + [feature.sources for feature in self.generated]
        for column in self.encoded_as("ordinal", *BY_TARGET, "onehot", "index"):
            sources += [(column.name,)] * self._width(column)
        return sources

    @property
    def origins(self) -> list[str]:
        """The first of each column's `sources`. Only generated columns have several."""
        return [names[0] for names in self.sources]

    def schema(self, n_classes: int) -> Schema:
        cardinalities = tuple(len(column.levels) + 1 for column in self.encoded_as("index"))
        n_num = len(self.sources) - len(cardinalities)
        n_continuous = len(self.numeric) + sum(column.width for column in self.text)
        return Schema(n_num, n_continuous + len(self.generated), cardinalities, n_classes)

    def save(self, folder: Path) -> None:
        columns = {"numeric": self.numeric, "categorical": [asdict(c) for c in self.categorical]}
        columns["text"] = [column.describe() for column in self.text]
        columns["generated"] = [asdict(feature) for feature in self.generated]
        (folder / "preprocess.json").write_text(json.dumps(columns))
        arrays = {name: np.ascontiguousarray(array) for name, array in self.arrays.items()}
        arrays |= {f"text/{column.name}": column.directions for column in self.text}
        (folder / "preprocess.safetensors").write_bytes(save(arrays))

    @classmethod
    def load(cls, folder: Path) -> Self:
        columns = json.loads((folder / "preprocess.json").read_text())
        categorical = [Categorical(**column) for column in columns["categorical"]]
        arrays = load_file(folder / "preprocess.safetensors")
        text = [
            TextColumn.restore(c, arrays.pop(f"text/{c['name']}")) for c in columns.get("text", ())
        ]
        generated = tuple(Generated(**feature) for feature in columns.get("generated", ()))
        return cls(columns["numeric"], categorical, arrays, tuple(text), generated)

    def _generating(
        self,
        features: pd.DataFrame,
        indices: scaling.Arrays,
        y: np.ndarray,
        is_regression: bool,
        ordered: Collection[str],
    ) -> tuple[Self, list[np.ndarray]]:
        """With generated features, and the training rows' values of these."""
        from tabbench.data.generation import as_targets, choose_features  # slow to import

        numbers, codes = _operands(features, [n for n in self.numeric if n not in ordered], indices)
        targets, blocks = as_targets(y, is_regression), []
        chosen = tuple(choose_features(numbers, codes, targets))
        for number, feature in enumerate(chosen):
            fitted, values = feature.fit(numbers | codes, targets)
            self.arrays.update({f"generated/{number}/{k}": v for k, v in fitted.items()})
            blocks.append(values[:, None])
        return replace(self, generated=chosen), blocks

    def _generate(self, features: pd.DataFrame, indices: scaling.Arrays) -> list[np.ndarray]:
        if not self.generated:
            return []
        used = {name for feature in self.generated for name in feature.sources}
        codes = {name: indices[name] for name in used & indices.keys()}
        columns, blocks = operator.or_(*_operands(features, [*used - codes.keys()], codes)), []
        for number, feature in enumerate(self.generated):
            stored = {key: f"generated/{number}/{key}" for key in ("groups", "table")}
            fitted = {key: self.arrays[name] for key, name in stored.items() if name in self.arrays}
            blocks.append(feature.values(columns, fitted)[:, None])
        return blocks

    def encoded_as(self, *encodings: str) -> list[Categorical]:
        return [c for encoding in encodings for c in self.categorical if c.encoding == encoding]

    def _width(self, column: Categorical) -> int:
        if column.encoding in BY_TARGET:
            return self.arrays[f"means/{column.name}"].shape[1]
        if column.encoding == "onehot":
            return categories.one_hot_width(len(column.levels))
        return 1

    def _indices(self, features: pd.DataFrame) -> scaling.Arrays:
        return {c.name: categories.to_indices(features[c.name], c.levels) for c in self.categorical}

    def _condition(self, numbers: np.ndarray) -> None:
        precision.separate(numbers, self.arrays)
        numbers.clip(-LARGEST_INPUT, LARGEST_INPUT, out=numbers)

    def _unscaled(
        self, numbers: np.ndarray, indices: scaling.Arrays, target_means: scaling.Arrays
    ) -> np.ndarray:
        ordinal = [indices[column.name] for column in self.encoded_as("ordinal")]
        scaling.impute(numbers, self.arrays)
        encoded = [*ordinal, *target_means.values()]
        return np.column_stack([numbers, *encoded]) if encoded else numbers

    def _assemble(self, unscaled: np.ndarray, indices: scaling.Arrays, y: np.ndarray) -> Rows:
        x_num = _allocate(len(unscaled), self.schema(0).n_num)
        start = unscaled.shape[1]
        for first in range(0, len(unscaled), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            x_num[rows, :start] = scaling.scale(unscaled[rows], self.arrays)
        for column in self.encoded_as("onehot"):
            categories.write_one_hot(indices[column.name], len(column.levels), x_num[:, start:])
            start += self._width(column)
        no_columns = np.empty((len(x_num), 0), dtype=np.int64)
        x_cat = np.column_stack([no_columns, *(indices[c.name] for c in self.encoded_as("index"))])
        return Rows(x_num, x_cat, y)


def import_libraries(spec: PreprocessSpec, has_text: bool) -> None:
    """Only some preprocessing needs scikit-learn, whose import must not be on a fit's clock."""
    if spec.generate or has_text or spec.scaling in ("quantile", "power"):
        import_module("tabbench.data.generation" if spec.generate else "sklearn.preprocessing")


def _numbers(features: pd.DataFrame, names: list[str], blocks: list[np.ndarray]) -> np.ndarray:
    """A copy, which the later steps change in place."""
    numbers = np.empty((len(features), len(names)), order="F")
    for name, column in zip(names, numbers.T, strict=True):
        column[:] = features[name]
    return np.hstack([numbers, *blocks]) if blocks else numbers


def _operands(
    features: pd.DataFrame, numeric: list[str], indices: scaling.Arrays
) -> tuple[scaling.Arrays, scaling.Arrays]:
    """The numbers and the categories' codes, as generated features take them."""
    numbers = _numbers(features, numeric, []).clip(-scaling.LARGEST, scaling.LARGEST)
    codes = {name: positions.astype(float) for name, positions in indices.items()}
    return dict(zip(numeric, numbers.T, strict=True)), codes


def _allocate(n_rows: int, width: int) -> np.ndarray:
    needed = 4 * n_rows * width
    if n_rows > _FEW_ROWS and needed > (memory := psutil.virtual_memory().total):
        raise InputError(
            f"Encoding gives {n_rows:,} rows of {width:,} columns, which take "
            f"{needed / 1e9:,.1f} GB, but this machine has {memory / 1e9:,.1f} GB. Lower "
            "preprocess.max_categories, or set preprocess.encoding=ordinal."
        )
    return np.zeros((n_rows, width), dtype=np.float32)


def _varies(column: pd.Series, spec: PreprocessSpec) -> bool:
    if is_text(column.dtype):
        return column.nunique(dropna=False) > 1
    if column.dtype == "category":
        return bool(np.ptp(column.array.codes.astype(int)))
    gaps_tell = spec.imputation == "none" and column.hasnans and column.notna().any()
    return bool(gaps_tell or column.min() < column.max())


def _fit_categorical(name: str, column: pd.Series, spec: PreprocessSpec) -> Categorical:
    counted = column if spec.gap_is_category else column.dropna()
    if spec.statistics_above and counted.nunique() > spec.statistics_above:
        levels = categories.fit_levels(
            counted, _MOST_WITH_STATISTICS, max(spec.min_frequency, _FEWEST_ROWS)
        )
        return Categorical(name, "statistics", levels)
    levels = categories.fit_levels(counted, spec.max_categories, spec.min_frequency)
    is_small = 0 < len(levels) <= spec.onehot_up_to
    # A column without a frequent category has no one-hot columns, but a model needs an input.
    encoding = "ordinal" if spec.encoding == "onehot" and not levels else spec.encoding
    return Categorical(name, "onehot" if is_small else encoding, levels)
