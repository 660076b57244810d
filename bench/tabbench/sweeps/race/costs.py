"""What fits take on this table: the portfolio's costs, corrected by every fit that has ended."""

import math
from statistics import geometric_mean, median

from tabbench.specs import Settings
from tabbench.sweeps.race.crews import Crew
from tabbench.sweeps.race.lineup import Candidate, Lineup

_TYPICAL_ROWS, _TYPICAL_COLUMNS = 1600, 15
_REFIT = 1.3  # beside a member, since it has more rows
_SECONDS_TO_GATHER, _SECONDS_A_ROW = 0.15, 3e-6


class Costs:
    def __init__(self, lineup: Lineup, crew: Crew) -> None:
        self.lineup, self.crew = lineup, crew
        self._ratios: list[tuple[Settings, float]] = []  # of true to stated cost
        self._gathering = [_SECONDS_TO_GATHER + _SECONDS_A_ROW * len(lineup.table)]

    def note_probe(self, candidate: Candidate, seconds: float) -> None:
        self._ratios.append((candidate.run.settings, seconds / candidate.entry.cost))

    def note_gathering(self, candidate: Candidate, seconds: float) -> None:
        if not self._refits(candidate):
            self._gathering.append(seconds)

    def of_probe(self, candidate: Candidate) -> float:
        """By fits of the same model, else of its family, else of any and the table's size.

        Only fits on the same kind of device count.
        """
        about, on_gpu = candidate.run.settings.about, self.crew.uses_gpu(candidate.run.settings)
        seen = [(s.about, ratio) for s, ratio in self._ratios if self.crew.uses_gpu(s) == on_gpu]
        same = [ratio for other, ratio in seen if other.name == about.name]
        akin = [ratio for other, ratio in seen if other.family == about.family]
        columns = self.lineup.table.features.shape[1] / _TYPICAL_COLUMNS
        by_size = 0.5 * (self.lineup.rows_of(candidate) / _TYPICAL_ROWS * columns) ** 0.5
        ratios = same or akin or [by_size, *(ratio for _, ratio in seen)]
        return candidate.entry.cost * geometric_mean(ratios)

    def to_finish(self, candidate: Candidate, workers: int = 1) -> float:
        """The seconds until its run is stored, with the members shared among so many workers."""
        member = candidate.seconds or self.of_probe(candidate)
        lacking = len(self.lineup.unfitted(candidate))
        return math.ceil(lacking / workers) * member + self.to_gather(candidate, member)

    def to_gather(self, candidate: Candidate, member: float) -> float:
        tested = len(self.lineup.split.test) / (
            len(self.lineup.held_out_rows) / self.lineup.folds.per_repeat
        )
        predicting = (
            (member - (candidate.fit_seconds or member)) * tested * self.lineup.size(candidate)
        )
        return median(self._gathering) + _REFIT * member * self._refits(candidate) + predicting

    def to_blend(self) -> float:
        """From the last run's end to the saved model."""
        finished = sum(candidate.result is not None for candidate in self.lineup.candidates)
        return (4 + finished / 4) * median(self._gathering)

    def _refits(self, candidate: Candidate) -> bool:
        return candidate.run.settings.refits_on(self.lineup.split.kind)
