"""Users' own metrics: read from `--config-dir`, and found again in stored runs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import yaml

from tabbench.errors import InputError
from tabbench.models.loading.trust import make_importable, require_trusted
from tabbench.specs.metric import MetricSpec
from tabbench.stats.formulas import Weights
from tabbench.stats.metrics import METRICS, Metric
from tabbench.store.code import code_fingerprint, fingerprint_to_run, importable_folders
from tabbench.store.result import Result
from tabbench.store.runs import CONFIG_FILE, read_settings

Stored = tuple[Path, Result]


def read_metric(path: Path) -> MetricSpec:
    """Read a metric's file as plain YAML, so that commands which rank results need no Hydra."""
    if _is_taken(path.stem) or not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", path.stem):
        raise InputError(
            f"{path}: name the file in lower case, as in net_profit.yaml, and not after one of "
            "tabbench's metrics."
        )
    try:
        spec = MetricSpec.parse({**yaml.safe_load(path.read_bytes()), "name": path.stem})
    except (OSError, yaml.YAMLError, TypeError, InputError) as error:
        raise InputError(f"{path} does not declare a metric.\n{error}") from None
    return spec.model_copy(update={"code": fingerprint_to_run(spec.function)})


@dataclass(frozen=True)
class OwnMetrics:
    """The user's metrics, for commands that read stored runs.

    `declared` are those in `--config-dir`. Others come from stored results, which anyone may have
    written. So a metric's direction is always known, but its function is called only if `trust`
    names its module.
    """

    declared: Sequence[MetricSpec] = ()
    trust: Sequence[str] = ()

    @classmethod
    def read(cls, config_dirs: Sequence[str | Path], trust: Sequence[str] = ()) -> Self:
        folders = importable_folders(config_dirs)
        paths = (path for f in reversed(folders) for path in (f / "metric").glob("[!_]*.yaml"))
        return cls([read_metric(path) for path in paths], trust)

    def specs(self, runs: Iterable[Stored]) -> dict[str, MetricSpec]:
        """Return the user's metrics by name. A declared one wins, or else the latest run's."""
        results = sorted((result for _, result in runs), key=lambda result: result.finished or "")
        stored = [result.own_metric for result in results if result.own_metric]
        return {spec.name: spec for spec in (*stored, *self.declared) if not _is_taken(spec.name)}

    def metrics(self, runs: Sequence[Stored]) -> dict[str, Metric]:
        """Return the built-in metrics, the declared ones and those of these runs."""
        own = self.specs(runs).values()
        return _at_latest_parameters(runs) | {spec.name: self._guarded(spec, runs) for spec in own}

    def _guarded(self, spec: MetricSpec, runs: Sequence[Stored]) -> Metric:
        metric = spec.metric()

        @cache
        def permit() -> None:
            require_trusted([spec.function], self.trust, f"metric={spec.name}")
            users = [folder for folder, result in runs if result.own_metric == spec]
            make_importable(spec.function, _config_dirs(users), f"metric={spec.name}")
            if code_fingerprint(spec.function) != spec.code:
                raise InputError(
                    f"The source of {spec.function} has changed since these runs. To score them "
                    "by the new source, name its folder with --config-dir."
                )

        def formula(target: np.ndarray, output: np.ndarray, weights: Weights) -> np.ndarray:
            permit()
            return metric.formula(target, output, weights)

        return replace(metric, formula=formula)


def _is_taken(name: str) -> bool:
    """Every run stores these, so a user's metric of that name would be compared with ours."""
    return name in METRICS and not METRICS[name].on_request


def _at_latest_parameters(runs: Sequence[Stored]) -> dict[str, Metric]:
    """The built-in metrics, each at the quantile or power of the latest run that it drove."""
    results = sorted((result for _, result in runs), key=lambda result: result.finished or "")
    latest = {result.metric: result.metric_parameter for result in results}
    return {name: metric.with_parameter(latest.get(name)) for name, metric in METRICS.items()}


def _config_dirs(folders: Sequence[Path]) -> Sequence[str]:
    files = (folder / CONFIG_FILE for folder in folders)
    return next((read_settings(f).derived.config_dirs for f in files if f.is_file()), ())
