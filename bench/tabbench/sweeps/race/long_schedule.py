"""What a race does next on a long table, where a whole bag would take the time of many models.

Every candidate is first fitted once, on all rows but one holdout, and keeps its best round when its
time is up. The first is a booster. How long that goes on learning tells how noisy the table is,
which orders and sizes the others. Then the best get members on further folds.
"""

from typing import Any

import numpy as np

from tabbench.sweeps.race import extras
from tabbench.sweeps.race.crews import Crew
from tabbench.sweeps.race.jobs import Job, Report
from tabbench.sweeps.race.lineup import Candidate, Lineup, State
from tabbench.sweeps.race.schedule import SECONDS_TO_IMPORT_TORCH, Next, Schedule
from tabbench.sweeps.race.sizing import (
    LONG_LEARNING,
    RATE,
    Pace,
    column_share,
    learning_of,
    noise_of,
    rows_to_bin,
    sized_by_rows,
)

_EXPLORING = 0.6  # of the limit, after which further members come before new candidates
_AMPLE_ROUNDS, _FEWEST_ROUNDS = 600, 60  # of the first booster
_LARGEST_SHARE = 0.92  # of the time left, for one fit; the rest is for predicting and saving
_HIGHEST_RATE = 0.3
_FEWEST_ROWS = 1000
_BINNED_BY_DEFAULT = 200_000  # the rows on which LightGBM finds its bins
_MEMBERS_AT_ONCE = 0.6  # of the time left, since a bag that is late loses its new members


class LongSchedule(Schedule):
    def __init__(self, lineup: Lineup, crew: Crew, threads: int) -> None:
        super().__init__(lineup, crew)
        self.pace = Pace.of(lineup.table, threads)
        self._storing = 0.3 + 5e-7 * len(lineup.table)  # the seconds of a run beside its fits
        self._refits = lineup.settings.refits_on(lineup.split.kind)

    def seconds_to_blend(self) -> float:
        return 0.6 + 0.12 * len(self.lineup.having(State.DONE)) + self._storing

    def choose(self, left: float) -> Next:
        while True:
            for candidate in self.having(State.BAGGING):
                if found := self.job_of(candidate, left + self.leeway):
                    return found
            is_early = left > (1 - _EXPLORING) * self.lineup.spec.time_limit
            steps = [self._add_members, self._add_candidate]
            if not any(step(left) for step in [*(steps[::-1] if is_early else steps), self._vary]):
                return None

    def record(self, candidate: Candidate, job: Job, report: Report) -> None:
        super().record(candidate, job, report)
        if report.result and not candidate.seconds:
            candidate.seconds = max(report.result.seconds.fit, report.seconds - self._storing)

    @property
    def _first(self) -> Candidate | None:
        """The first booster, once it has finished."""
        done = self.lineup.having(State.DONE)
        return next((c for c in done if c.entry.name == self.lineup.spec.racing[0].name), None)

    def _learning(self) -> float:
        """The rounds times the learning rate that this table takes, as far as is known."""
        first = self._first
        if not (first and (result := first.result)):
            return 0
        return learning_of(first.entry.settings, result.best_epoch, result.time_limit_reached)

    def _add_candidate(self, left: float) -> bool:
        """Start the next candidate that has time for a useful fit, in this table's order."""
        noise = noise_of(self._learning())
        waiting = self.having(State.WAITING)
        waiting.sort(key=lambda candidate: candidate.entry.places.get(noise, 0))
        for candidate in waiting:
            if (changes := self._sized(candidate, left, len(waiting))) is not None:
                self.lineup.candidates.remove(candidate)
                self.lineup.add(candidate.entry, changes).state = State.BAGGING
                return True
        return False

    def _sized(self, candidate: Candidate, left: float, rivals: int) -> dict[str, Any] | None:
        """The settings under which it fits its share of the time. None if that is of no use."""
        entry, about, spec = candidate.entry, candidate.run.settings.about, self.lineup.spec
        importing = SECONDS_TO_IMPORT_TORCH if about.gpu and not self.has_torch else 0
        most = _LARGEST_SHARE * (left - self._storing - importing) / (2.1 if self._refits else 1)
        seconds = min(most, max(entry.share, 1 / (rivals + 1)) * spec.time_limit)
        rows = self.lineup.most_rows
        if is_first := not self.lineup.to_blend(State.BAGGING, State.DONE):
            # Its time must not be up before it has begun, even if preparing the rows is slow.
            ample = self.pace.of_booster(rows, _AMPLE_ROUNDS) + 2 * self.pace.of_booster(rows, 0)
            seconds = min(most, max(seconds, ample))
            rows = int(min(rows, seconds / self.pace.of_booster(1, _FEWEST_ROUNDS)))
            if rows < min(_FEWEST_ROWS, self.lineup.most_rows):
                return None
        trees = self.pace.trees_a_round if about.family == "trees" else 1
        a_round = entry.cost * rows * self.pace.tree * trees
        rounds = (seconds - rows * self.pace.prepare) / a_round
        # The pace is that of the cores. On a GPU, only a fit can tell what it costs.
        fewest = 1 if self.crew.uses_gpu(candidate.run.settings) else _FEWEST_ROUNDS
        if rounds < fewest and not is_first:
            return None
        changes: dict[str, Any] = {"trainer.time_limit": round(seconds, 2)}
        if rows < self.lineup.most_rows:
            changes["bag.max_rows"] = rows
        if not entry.places:  # the user's own settings stay as they are
            return changes
        if rate := entry.settings.get(RATE):
            # With a tree for each class, large steps overshoot on the rare ones.
            assumed = LONG_LEARNING if is_first and trees == 1 else 0
            needed = (self._learning() or assumed) / max(rounds, 1)
            changes[RATE] = round(float(np.clip(needed, rate, _HIGHEST_RATE)), 3)
        if share := entry.settings.get("model.colsample_bytree"):
            changes["model.colsample_bytree"] = round(
                min(share, column_share(self.lineup.table)), 2
            )
        binned = rows_to_bin(self.lineup.table)
        if about.name == "lightgbm" and binned < min(rows, _BINNED_BY_DEFAULT):
            changes["model.bin_construct_sample_cnt"] = binned
        return sized_by_rows(entry.settings, rows, trees) | changes

    def _add_members(self, left: float) -> bool:
        """Share some of the time among the leaders, by what a further member may gain for its time.

        The noise of a mean of n members falls as 1 / n, and counts by its weight in the blend.
        """
        lineup = self.lineup
        if self._refits or "bag.members" in lineup.spec.typed or self.having(State.BAGGING):
            return False
        weights = {c: weight for c, weight in extras.finalists(lineup).items() if self.takes(c)}
        sizes = {leader: lineup.size(leader) for leader in weights}
        most, spent = lineup.folds.per_repeat * lineup.settings.bag.repeats, 0.0

        def cost(leader: Candidate) -> float:
            """The first new member also pays for storing the run, which loads the earlier ones."""
            storing = self._storing + 0.05 * leader.seconds * sizes[leader]
            return 1.1 * leader.seconds + (storing if sizes[leader] == lineup.size(leader) else 0)

        def has_room(leader: Candidate) -> bool:
            budget = (_MEMBERS_AT_ONCE if spent else 1) * left * self.workers
            return sizes[leader] < most and cost(leader) <= min(left, budget - spent)

        while growing := list(filter(has_room, weights)):
            best = max(growing, key=lambda c: weights[c] / (sizes[c] * (sizes[c] + 1) * c.seconds))
            spent += cost(best)
            sizes[best] += 1
        larger = [
            lineup.add(leader.entry, {"bag.members": size})
            for leader, size in sizes.items()
            if size > lineup.size(leader)
        ]
        started = [candidate for candidate in larger if candidate.state == State.WAITING]
        for candidate in started:
            self.start_bag(candidate)
        return bool(started)

    def _vary(self, left: float) -> bool:
        """Add a variation of a leader, if there is time to give it as many members."""
        if self.having(State.BAGGING, State.WAITING):
            return False
        for leader in filter(self.takes, extras.finalists(self.lineup)):
            if 2 * leader.seconds * self.lineup.size(leader) + self._storing < left * self.workers:
                return extras.tuned(self.lineup, leader) is not None
        return False
