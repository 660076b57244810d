"""result.json: the record of one run."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from tabbench import upgrades
from tabbench.errors import DamagedError, StoreError
from tabbench.specs import DecisionSpec
from tabbench.specs.metric import MetricSpec
from tabbench.stats.calibration import Calibration
from tabbench.stats.metrics import METRICS, Metric, Task, no_formula
from tabbench.store.files import write_text

FORMAT = 3
RESULT_FILE = "result.json"

Status = Literal["done", "failed", "unsupported"]
Regime = Literal["default", "tuned", "tuned + ensembled"]


class Record(BaseModel):
    # Unknown fields are kept, so that rewriting a later release's file loses nothing.
    model_config = ConfigDict(frozen=True, extra="allow")


class Seconds(Record):
    fit: float = 0
    predict: float = 0
    tune: float = 0


class Fingerprints(Record):
    data: str
    split: str


class Protocol(Record):
    """How a run was fitted. `method` is the label that a model's three regimes share."""

    method: str
    regime: Regime
    folds: int
    repeats: int
    refit: bool
    pruned: bool | None
    members: int | None = None


class Ingredient(Record):
    """One part of a recipe: `copies` models with different seeds, and a `weight` in the blend.

    `settings` override the run's. `epochs` is the length of training that did best on `rows` rows,
    or None for a model without epochs.
    """

    settings: dict[str, Any] = {}
    weight: float = 1
    copies: int = 1
    epochs: int | None = None
    rows: int
    calibration: Calibration | None = None
    shift: float = 0.0  # added to a quantile, as the validation rows showed to be needed


class Subject(Record):
    """What was run."""

    format: int = FORMAT
    model: str
    label: str
    config_id: str
    run_id: str
    dataset: str
    task: Task
    split: str
    fold: int
    seed: int
    metric: str
    metric_parameter: float | None = None  # its quantile or power
    own_metric: MetricSpec | None = None
    positive: str | None = None
    fingerprints: Fingerprints
    protocol: Protocol | None = None
    decision: DecisionSpec = DecisionSpec()

    @property
    def declared_metric(self) -> Metric:
        """The run's metric, for its direction. To score with it, see `OwnMetrics`."""
        if self.own_metric:
            return replace(self.own_metric.metric(), formula=no_formula)
        return METRICS[self.metric]


class Outcome(Record):
    """How a run ended."""

    status: Status
    error: str | None = None
    scores: dict[str, dict[str, float]] = {}
    threshold: float | None = None
    calibration: Calibration | None = None
    rows: dict[str, int] = {}
    columns: dict[str, list[str]] = {}
    epochs: int | None = None
    best_epoch: int | None = None
    time_limit_reached: bool = False
    trials: int = 0
    recipe: list[Ingredient] = []
    seen: float | None = None
    seconds: Seconds = Seconds()
    details: dict[str, Any] = {}
    warnings: list[str] = []
    cautions: list[str] = []
    versions: dict[str, str] = {}
    commit: str | None = None
    hardware: dict[str, str | int] = {}
    peak_memory_mb: float | None = None
    finished: str | None = None

    @field_validator("scores", mode="before")
    @classmethod
    def _upgraded(cls, scores: Any) -> Any:
        return upgrades.scores(scores)


class Result(Outcome, Subject):
    """The content of result.json. docs/formats.md describes each field."""

    @property
    def scored_part(self) -> str:
        """`test`, or `val` for a run that has only its out-of-fold predictions."""
        return "val" if self.rows.get("test") == 0 else "test"

    @property
    def is_race(self) -> bool:
        """Whether it is the blend that a race ended with."""
        return "members" in self.details and "time_limit" in self.details

    @property
    def seconds_per_thousand(self) -> float:
        """The time to predict 1,000 rows."""
        return 1000 * self.seconds.predict / self.details.get("timed_rows", self.rows["test"])

    @property
    def share_seen(self) -> float:
        """The share of the table's rows that the model has trained on."""
        return self.seen or self.rows["train"] / sum(self.rows.values())


def read_result(folder: Path) -> Result | None:
    """Read the result in a run's folder. Returns None if the run has not ended."""
    path = folder / RESULT_FILE
    try:
        result = Result.model_validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise StoreError(f"Could not read {path}: {error.strerror}.") from error
    except ValidationError as error:
        problem = error.errors()[0]
        cause = " ".join([*map(str, problem["loc"]), problem["msg"]])
        raise DamagedError(f"{path} is corrupt ({cause}). Delete it to redo the run.") from None
    require_known_format(path, result.format)
    return result


def require_known_format(path: Path, number: int) -> None:
    if number > FORMAT:
        raise StoreError(f"{path} has format {number}. Upgrade tabbench to read it.")


def write_result(folder: Path, result: Result) -> None:
    write_text(folder / RESULT_FILE, result.model_dump_json(indent=2) + "\n")
