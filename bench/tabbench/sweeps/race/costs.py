"""What fits take on this table: the portfolio's costs, corrected by every fit that has ended."""

import math
from statistics import geometric_mean, median

from tabbench.specs import AboutSpec
from tabbench.sweeps.race.field import Entrant, Field

_TYPICAL_ROWS, _TYPICAL_COLUMNS = 1600, 15
_REFIT = 1.3  # beside a member, since it has more rows
_SECONDS_TO_GATHER, _SECONDS_A_ROW = 0.15, 3e-6


class Costs:
    def __init__(self, field: Field) -> None:
        self.field = field
        self._ratios: list[tuple[AboutSpec, float]] = []  # of true to stated cost
        self._gathering = [_SECONDS_TO_GATHER + _SECONDS_A_ROW * len(field.table)]

    def note_probe(self, entrant: Entrant, seconds: float) -> None:
        self._ratios.append((entrant.run.settings.about, seconds / entrant.entry.cost))

    def note_gathering(self, entrant: Entrant, seconds: float) -> None:
        if not self._refits(entrant):
            self._gathering.append(seconds)

    def of_probe(self, entrant: Entrant) -> float:
        """By fits of the same model, else of its family, else of any and the table's size."""
        about = entrant.run.settings.about
        same = [ratio for other, ratio in self._ratios if other.name == about.name]
        akin = [ratio for other, ratio in self._ratios if other.family == about.family]
        columns = self.field.table.features.shape[1] / _TYPICAL_COLUMNS
        by_size = 0.5 * (self.field.rows_of(entrant) / _TYPICAL_ROWS * columns) ** 0.5
        ratios = same or akin or [by_size, *(ratio for _, ratio in self._ratios)]
        return entrant.entry.cost * geometric_mean(ratios)

    def to_finish(self, entrant: Entrant, workers: int = 1) -> float:
        """The seconds until its run is stored, with the members shared among so many workers."""
        member = entrant.seconds or self.of_probe(entrant)
        lacking = sum(not entrant.has_member(n) for n in range(self.field.size(entrant)))
        return math.ceil(lacking / workers) * member + self.to_gather(entrant, member)

    def to_gather(self, entrant: Entrant, member: float) -> float:
        tested = len(self.field.split.test) / len(self.field.folds[0].val)
        predicting = (member - (entrant.fit_seconds or member)) * tested * self.field.size(entrant)
        return median(self._gathering) + _REFIT * member * self._refits(entrant) + predicting

    def to_blend(self) -> float:
        """From the last run's end to the saved model."""
        finished = sum(entrant.result is not None for entrant in self.field.entrants)
        return (4 + finished / 4) * median(self._gathering)

    def _refits(self, entrant: Entrant) -> bool:
        return entrant.run.settings.refits_on(self.field.split.kind)
