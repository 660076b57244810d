"""Where the data comes from and how its rows are split."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from tabbench.specs.base import Spec
from tabbench.stats.metrics import Task

FILE_SOURCES = ("file", "csv", "parquet", "excel", "arff", "talent")
OPENML_SOURCES = ("openml", "openml_task")
OPENML_SERVER = "https://www.openml.org/api/v1/xml"
SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}

_FILE_KEYS = {
    "path",
    "test_path",
    "separator",
    "encoding",
    "sheet",
    "header",
    "header_rows",
    "max_file_mb",
}
_OPENML_KEYS = {"id", "server", "cache_dir", "timeout"}


class DatasetSpec(Spec):
    """The `dataset` settings. docs/data.md describes each key."""

    source: str = "file"
    name: str | None = None
    target: str | None = None
    task: Task | Literal["classification"] | None = None
    positive: str | None = None
    weight: str | None = None
    exposure: str | None = None

    path: str | None = None
    test_path: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: NonNegativeInt | None = None
    header_rows: int = Field(default=1, ge=1, le=20)

    id: int | str | None = None
    server: str | None = None
    cache_dir: str | None = None
    timeout: PositiveFloat = 20

    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    last_year: int | None = Field(default=None, ge=1800, le=2200)
    missing: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()

    max_file_mb: PositiveFloat = 4000
    max_columns: PositiveInt = 20_000
    max_classes: PositiveInt = 1000

    @classmethod
    def keys_of(cls, source: str) -> set[str]:
        """Return the keys that apply to a source."""
        keys = set(cls.model_fields)
        if source not in FILE_SOURCES:
            keys -= _FILE_KEYS
        if source not in OPENML_SOURCES:
            keys -= _OPENML_KEYS
        return keys | {"id"} if source == "uci" else keys

    @field_validator("missing", "numeric", "categorical", "dates", "text", "drop", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return () if value is None else (value,) if isinstance(value, str | int) else value

    @field_validator("positive", mode="before")
    @classmethod
    def _as_label(cls, value: Any) -> Any:
        return str(value) if isinstance(value, bool) else value

    @field_validator("decimal", mode="before")
    @classmethod
    def _as_mark(cls, value: Any) -> Any:
        return "," if value == "comma" else "." if value in ("point", "dot") else value

    @model_validator(mode="after")
    def _has_a_header_to_extend(self) -> Self:
        if self.header == 0 and self.header_rows > 1:
            raise ValueError("dataset.header_rows needs a header, but dataset.header is 0")
        return self

    @field_validator("separator")
    @classmethod
    def _as_character(cls, value: str | None) -> str | None:
        character = value and (SEPARATORS | {r"\t": "\t"}).get(value, value)
        if character is not None and (len(character) != 1 or character in '"\r\n'):
            raise ValueError(f"should be one character, or one of {', '.join(SEPARATORS)}")
        return character


class SplitSpec(Spec):
    kind: Literal["auto", "holdout", "cv", "group", "time"] = "auto"
    seed: int = Field(default=0, ge=0, lt=2**32)
    folds: PositiveInt | None = None
    repeats: PositiveInt | None = None
    only: tuple[NonNegativeInt, ...] | None = None
    column: str | None = None
    test_size: float = Field(default=0.2, ge=0, lt=1)
    val_size: float = Field(default=0.2, gt=0, lt=1)
    train_size: Annotated[int, Field(ge=2)] | Annotated[float, Field(gt=0, lt=1)] | None = None

    @field_validator("only", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return (value,) if isinstance(value, int) else value

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        needs_column = self.kind in ("group", "time")
        if needs_column and self.column is None:
            raise ValueError(f"split={self.kind} needs split.column=COLUMN")
        if self.column is not None and not needs_column:
            raise ValueError(f"split.column={self.column} needs split=group or split=time")
        if self.kind == "cv" and self.folds == 1:
            raise ValueError("split=cv needs split.folds of 2 or more")
        if self.kind == "holdout" and (self.folds or 1) > 1:
            raise ValueError("a holdout has one fold: use split=cv, or split.repeats")
        if self.kind == "time" and (self.repeats or 1) > 1:
            raise ValueError("repeats of a time split would all be the same: use split.folds")
        return self


class BagSpec(Spec):
    """Inner folds over the training and validation rows. With 0 folds, there is one holdout."""

    folds: NonNegativeInt = 0
    repeats: PositiveInt = 1
    max_rows: int | None = Field(default=None, ge=20)
    members: PositiveInt | None = None

    @model_validator(mode="after")
    def _is_a_bag(self) -> Self:
        if self.max_rows and not self.folds:
            raise ValueError(f"bag.max_rows={self.max_rows} needs bag.folds, such as bag.folds=8")
        if self.members and self.members > self.folds * self.repeats:
            raise ValueError(f"bag.members={self.members} needs at least as many bag.folds")
        if self.folds == 1:
            raise ValueError("bag.folds should be 2 or more, or 0 for one holdout")
        if self.repeats > 1 and not self.folds:
            raise ValueError(f"bag.repeats={self.repeats} needs bag.folds, such as bag.folds=8")
        return self
