"""Choosing the settings of the next trial, with Optuna's samplers.

Each range becomes a fixed set of axes, and every trial has a value on each. No axis depends on
another's value, so TPE can model them all together.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import TrialState

from tabbench.specs import TuneSpec
from tabbench.specs.space import Choice, Integer, Layers, Range, Real, Space
from tabbench.store.study import Trial, quiet_optuna

_SHARE_OF_ZEROS = 0.25
_DIGITS = 3
_WIDTHS = ("first", "middle", "last")
# Draws in search of untried settings. When all of them fail, the space counts as used up.
_TPE_DRAWS, _RANDOM_DRAWS = 3, 300


class Sampler:
    """Proposes trials. The first has the `defaults`, even where they lie outside the space.

    A proposal depends only on the earlier trials, so a resumed study proposes the same ones.
    """

    def __init__(self, space: Space, defaults: Mapping[str, Any], spec: TuneSpec) -> None:
        self.space = space
        self.defaults = {key: defaults[key] for key in space}
        self.spec = spec
        self.axes = {name: axis for key in space for name, axis in _axes(key, space[key]).items()}
        with quiet_optuna():
            self._memory = optuna.create_study()
        self._remembered = 0

    def propose(self, trials: Sequence[Trial]) -> Trial | None:
        """Propose a trial with untried settings. Returns None if there are no more."""
        self._memory.add_trials(trial.for_optuna(self.axes) for trial in trials[self._remembered :])
        self._remembered = len(trials)
        for point in self._points(len(trials)):
            if not trials:
                for key, searched in self.space.items():
                    point |= _nearest_point(key, searched, self.defaults[key])
                return Trial(0, self.defaults, point)
            settings = self._settings_at(point)
            if _text(settings) not in (_text(trial.settings) for trial in trials):
                return Trial(len(trials), settings, point)
        return None

    def draw(self, number: int) -> dict[str, Any] | None:
        """Draw settings other than the defaults, without a study. `number` seeds the draw."""
        drawn = map(self._settings_at, self._points(number))
        return next((one for one in drawn if _text(one) != _text(self.defaults)), None)

    def _settings_at(self, point: Mapping[str, Any]) -> dict[str, Any]:
        return {key: _value(key, searched, point) for key, searched in self.space.items()}

    def _points(self, number: int) -> Iterator[dict[str, Any]]:
        for sampler in self._samplers(number):
            self._memory.sampler = sampler
            asked = self._memory.ask(self.axes)
            self._memory.tell(asked, state=TrialState.FAIL)  # samplers ignore it from now on
            yield asked.params

    def _samplers(self, number: int) -> Iterator[BaseSampler]:
        seed = int(np.random.SeedSequence([self.spec.seed, number]).generate_state(1)[0])
        if self.spec.sampler == "tpe":
            yield from [TPESampler(seed=seed, multivariate=True, constant_liar=False)] * _TPE_DRAWS
        yield from [RandomSampler(seed)] * _RANDOM_DRAWS


def _axes(key: str, searched: Range) -> dict[str, BaseDistribution]:
    if isinstance(searched, Choice):
        return {key: CategoricalDistribution([_text(value) for value in searched.values])}
    if isinstance(searched, Real):
        return {key: FloatDistribution(_axis_start(searched), searched.high, searched.log)}
    whole = IntDistribution(searched.low, searched.high, searched.log, searched.step)
    if isinstance(searched, Integer):
        return {key: whole}
    depth = IntDistribution(searched.min_depth, searched.max_depth)
    return {f"{key}.depth": depth} | {f"{key}.{place}": whole for place in _WIDTHS}


def _axis_start(searched: Real) -> float:
    """Return the axis's lower end. With `or_zero` it lies below `low`, and that part means 0."""
    stretch = _SHARE_OF_ZEROS / (1 - _SHARE_OF_ZEROS) if searched.or_zero else 0.0
    low, high = searched.low, searched.high
    return low * (low / high) ** stretch if searched.log else low - (high - low) * stretch


def _value(key: str, searched: Range, point: Mapping[str, Any]) -> Any:
    if isinstance(searched, Choice):
        return json.loads(point[key])
    if isinstance(searched, Real):
        if searched.or_zero and point[key] < searched.low:
            return 0.0
        return _clip(float(f"{point[key]:.{_DIGITS}g}"), searched)
    if isinstance(searched, Integer):
        return point[key]
    depth, (first, middle, last) = point[f"{key}.depth"], (point[f"{key}.{p}"] for p in _WIDTHS)
    return [first, *[middle] * (depth - 2), last][:depth]


def _nearest_point(key: str, searched: Range, value: Any) -> dict[str, Any]:
    """Return the point on a range's axes nearest to a default. Empty for a word such as `auto`."""
    if isinstance(searched, Choice):
        return {key: _text(value)} if _text(value) in map(_text, searched.values) else {}
    if isinstance(searched, Layers):
        if not (isinstance(value, list) and value and all(isinstance(w, int) for w in value)):
            return {}
        widths = value[0], value[len(value) // 2], value[-1]
        point = {f"{key}.{p}": _snap(w, searched) for p, w in zip(_WIDTHS, widths, strict=True)}
        return point | {
            f"{key}.depth": sorted([searched.min_depth, len(value), searched.max_depth])[1]
        }
    if not isinstance(value, int | float):
        return {}
    if isinstance(searched, Integer):
        return {key: _snap(value, searched)}
    return {
        key: _axis_start(searched) if searched.or_zero and not value else _clip(value, searched)
    }


def _clip(value: float, searched: Real | Integer | Layers) -> float:
    return min(max(value, searched.low), searched.high)


def _snap(value: float, searched: Integer | Layers) -> int:
    return searched.low + searched.step * round(
        (_clip(value, searched) - searched.low) / searched.step
    )


def _text(value: Any) -> str:
    """Write a value as JSON for comparing, so that 1 and 1.0 differ as they do in scikit-learn."""
    return json.dumps(value, sort_keys=True)
