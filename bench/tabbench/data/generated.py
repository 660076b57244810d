"""Generated features: their definition, and computing them for any rows.

They are computed from `columns`: a table's numbers, which may be missing, and its category codes.
`generation.py` chooses which features to generate.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabbench.data.scaling import LARGEST, Arrays

ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
WAVES = {"sin": np.sin, "cos": np.cos}
# A sine's last digits differ between machines, which would move a repeated value off its quantile.
WAVE_STEPS = 2**20
DAYS_A_YEAR = 365.2425
HASH_FACTOR, HASH_SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(31)
_FOLDS = 5
_PRIOR_ROWS = 10  # a group's mean shrinks towards the overall mean, which counts as this many rows


@dataclass(frozen=True)
class Generated:
    """One generated feature.

    `kind` is an operator on two `numbers`, or a statistic of the rows with equal `keys`: their
    `count`, a number's `gap` to its mean among them, or their mean `target`. Of a date's days it
    is the `season`, from 0 to 1 through the year, or a wave with `harmonic` cycles a year.
    """

    kind: str
    numbers: Sequence[str] = ()
    keys: Sequence[str] = ()
    target: int = 0
    harmonic: int = 0

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.numbers, *self.keys]))

    def fit(self, columns: Arrays, targets: np.ndarray) -> tuple[Arrays, np.ndarray]:
        """Return the arrays that `values` needs, and the feature for the training rows.

        Target means are cross-fitted, so that no row sees its own target.
        """
        if not self.keys:
            return {}, self.values(columns, {})
        groups, group_of = np.unique(hashed(columns, self.keys), return_inverse=True)
        if self.kind == "count":  # a row does not count itself, just as a new row is not counted
            counts = np.bincount(group_of).astype(float)
            return {"groups": groups, "table": np.append(counts, 0)}, counts[group_of] - 1
        averaged = columns[self.numbers[0]] if self.kind == "gap" else targets[:, self.target]
        fitted = {"groups": groups, "table": _means(group_of, averaged, len(groups))}
        if self.kind == "gap":
            return fitted, self.values(columns, fitted)
        own = np.empty(len(averaged))
        fold_of = np.random.RandomState(0).permutation(len(own)) % _FOLDS
        for held in (fold_of == fold for fold in range(_FOLDS)):
            own[held] = _means(group_of[~held], averaged[~held], len(groups))[group_of[held]]
        return fitted, own

    def values(self, columns: Arrays, fitted: Arrays) -> np.ndarray:
        if self.kind in ARITHMETIC:
            with np.errstate(all="ignore"):
                result = ARITHMETIC[self.kind](*(columns[name] for name in self.numbers))
            return np.where(np.abs(result) < LARGEST, result, np.nan)
        if not self.keys:
            years = columns[self.numbers[0]] / DAYS_A_YEAR
            season = years - np.floor(years)
            if not self.harmonic:
                return season
            wave = WAVES[self.kind](2 * np.pi * self.harmonic * season)
            return np.rint(wave * WAVE_STEPS) / WAVE_STEPS
        groups, keys = fitted["groups"], hashed(columns, self.keys)
        place = groups.searchsorted(keys).clip(max=len(groups) - 1)
        found = fitted["table"][np.where(groups[place] == keys, place, -1)]
        return columns[self.numbers[0]] - found if self.kind == "gap" else found


def hashed(columns: Arrays, names: Sequence[str]) -> np.ndarray:
    """Hash each row's combination of values in these columns."""
    keys = np.zeros(len(columns[names[0]]), np.uint64)
    for name in names:
        values = np.where(np.isnan(columns[name]), np.inf, columns[name]) + 0.0  # no -0.0
        keys = (keys ^ values.view(np.uint64)) * HASH_FACTOR
        keys ^= keys >> HASH_SHIFT
    return keys


def _means(group_of: np.ndarray, values: np.ndarray, n_groups: int) -> np.ndarray:
    """Return each group's shrunken mean, and last the overall mean, for unseen groups."""
    known = ~np.isnan(values)
    overall = values[known].mean()
    sums = np.bincount(group_of[known], values[known] - overall, n_groups + 1)
    return overall + sums / (np.bincount(group_of[known], minlength=n_groups + 1) + _PRIOR_ROWS)
