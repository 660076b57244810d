"""Sending a run's settings, curves and scores to TensorBoard or MLflow."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import Protocol

import pandas as pd

from tabbench.errors import InputError
from tabbench.fitting.failures import is_models_failure
from tabbench.fitting.progress import Listener
from tabbench.runs.plan import Run
from tabbench.specs import Settings
from tabbench.specs.base import flatten
from tabbench.store.locks import locked
from tabbench.store.result import Outcome
from tabbench.store.runs import HISTORY_FILE
from tabbench.wording import how_to_install

logger = logging.getLogger(__name__)

Point = tuple[str, float, int]  # a name, its value and its step

_PACKAGES = {"tensorboard": "tensorboardX", "mlflow": "mlflow"}
_SECONDS_BETWEEN_SENDS = 5
# By default MLflow reports its usage to its makers, and waits minutes for a server that is down.
_MLFLOW_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}


class _Service(Protocol):
    def send(self, points: Sequence[Point]) -> None: ...

    def close(self, is_done: bool) -> None: ...


def require_tracker(settings: Settings) -> None:
    if settings.track and not find_spec(package := _PACKAGES[settings.track]):
        raise InputError(
            f"track={settings.track} needs {package}: {how_to_install(settings.track)}"
        )


class Tracker(Listener):
    """Passes a run's progress on to a `display`, and to the service that `track` names.

    If the service fails, it is given up with a notice, and the run goes on.
    """

    def __init__(self, run: Run, display: Listener) -> None:
        self.run, self.display = run, display
        self._service: _Service | None = None
        self._waiting: list[Point] = []
        self._steps, self._sent = 0, time.monotonic()
        self._has_failed = not run.settings.track
        self._try(lambda service: None)

    def trial(self, index: int, epoch: int, best_score: float | None) -> None:
        self.display.trial(index, epoch, best_score)
        if best_score is not None and epoch <= 1:
            self._note(("live/best_trial", best_score, index))

    def epoch(self, epoch: int, score: float) -> None:
        self.display.epoch(epoch, score)
        self._steps += 1
        self._note(("live/val_score", score, self._steps))

    def members(self, done: int, count: int, score: float | None) -> None:
        self.display.members(done, count, score)

    def finish(self, result: Outcome | None) -> None:
        """Send the stored curves and scores. Without a result, the run was interrupted."""
        is_done = bool(result and result.status == "done")
        if result and is_done:
            self._try(lambda service: service.send([*self._waiting, *self._stored(result)]))
        self._try(lambda service: service.close(is_done))

    def _stored(self, result: Outcome) -> Iterator[Point]:
        for row in pd.read_csv(self.run.folder / HISTORY_FILE).to_dict("records"):
            epoch, member = int(row.pop("epoch")), row.pop("member", None)
            ending = "" if member is None else f"/member {member}"
            yield from ((f"{name}{ending}", v, epoch) for name, v in row.items() if pd.notna(v))
        for part, scores in result.scores.items():
            yield from ((f"{part}/{name}", score, 0) for name, score in scores.items())

    def _note(self, point: Point) -> None:
        if not self._has_failed:
            self._waiting.append(point)
            if time.monotonic() - self._sent >= _SECONDS_BETWEEN_SENDS:
                self._try(lambda service: service.send(self._waiting))
                self._waiting, self._sent = [], time.monotonic()

    def _try(self, action: Callable[[_Service], None]) -> None:
        if self._has_failed:
            return
        try:
            kind = _TensorBoard if self.run.settings.track == "tensorboard" else _MLflow
            self._service = self._service or kind(self.run)
            action(self._service)
        except Exception as error:
            if not is_models_failure(error):  # such as Slurm's time limit
                raise
            self._has_failed, cause = True, str(error).partition("\n")[0][:200]
            logger.warning(
                "track=%s failed, and the run goes on: %s", self.run.settings.track, cause
            )


def _settings_of(run: Run) -> dict[str, str]:
    """Without the cluster's, whose commands may hold secrets."""
    settings = run.settings.model_dump(
        mode="json", exclude={"about", "cluster", "derived", "space"}
    )
    return {"label": run.label} | {key: str(value) for key, value in flatten(settings).items()}


class _TensorBoard:
    def __init__(self, run: Run) -> None:
        from tensorboardX import SummaryWriter

        self.writer = SummaryWriter(str(run.folder.parents[1] / "tensorboard" / run.folder.name))
        lines = (f"    {key}={value}" for key, value in _settings_of(run).items())
        self.writer.add_text("settings", "\n".join(lines))

    def send(self, points: Sequence[Point]) -> None:
        for point in points:
            self.writer.add_scalar(*point)
        self.writer.flush()

    def close(self, is_done: bool) -> None:
        self.writer.close()


class _MLflow:
    def __init__(self, run: Run) -> None:
        os.environ.update(_MLFLOW_DEFAULTS | dict(os.environ))
        from mlflow import MlflowClient
        from mlflow.entities import Param

        local = run.folder.parents[1].resolve() / "mlflow"
        with locked(local):  # parallel runs would each create the database and the experiment
            self.client = MlflowClient(
                os.getenv("MLFLOW_TRACKING_URI") or f"sqlite:///{local}/runs.db"
            )
            name = os.getenv("MLFLOW_EXPERIMENT_NAME") or "tabbench"
            known = self.client.get_experiment_by_name(name)
            experiment = known.experiment_id if known else self.client.create_experiment(name)
        self.id = self.client.create_run(experiment, run_name=run.title).info.run_id
        settings = [Param(_plain(key), value) for key, value in _settings_of(run).items()]
        self.client.log_batch(self.id, params=settings)

    def send(self, points: Sequence[Point]) -> None:
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        self.client.log_batch(self.id, [Metric(_plain(n), v, now, step) for n, v, step in points])

    def close(self, is_done: bool) -> None:
        self.client.set_terminated(self.id, "FINISHED" if is_done else "FAILED")


def _plain(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name)
