"""What a race's two schedules share: handing out the jobs of a bag, and recording how they end."""

import math
from abc import ABC, abstractmethod

from tabbench.sweeps.race.crews import Crew
from tabbench.sweeps.race.jobs import Job, Report
from tabbench.sweeps.race.lineup import Candidate, Lineup, State

NO_TIME = "too slow for the time left"
SECONDS_TO_IMPORT_TORCH = 3.0
_LEEWAY = 0.03  # of the limit, for a bag that is all but finished

Next = tuple[Candidate, Job] | None


class Schedule(ABC):
    """Decides what a crew fits next. `left` is the wall time until the last run must be stored."""

    def __init__(self, lineup: Lineup, crew: Crew) -> None:
        self.lineup, self.crew, self.workers = lineup, crew, len(crew)
        self.leeway = _LEEWAY * lineup.spec.time_limit
        self.wrong_input: str | None = None
        self.has_torch = False
        self._unhurried: Candidate | None = None

    @abstractmethod
    def choose(self, left: float) -> Next: ...

    @abstractmethod
    def seconds_to_blend(self) -> float:
        """The time to keep, from the last run's end to the saved model."""

    def takes(self, candidate: Candidate) -> bool:
        return self.crew.takes(candidate.run.settings)

    def having(self, *states: State) -> list[Candidate]:
        """This crew's candidates in these states."""
        return list(filter(self.takes, self.lineup.having(*states)))

    def next_job(self, left: float) -> Next:
        """None if there is nothing to start until another job has ended."""
        found = self.job_of(self._unhurried, math.inf) if self._unhurried else self.choose(left)
        self.has_torch |= bool(found and found[0].run.settings.about.gpu)
        return found

    def fall_back(self, candidate: Candidate) -> None:
        """Finish this candidate, however long that takes, and no other."""
        self._unhurried = candidate
        self.start_bag(candidate)

    def record(self, candidate: Candidate, job: Job, report: Report) -> None:
        candidate.running -= 1
        if report.error or report.is_late:
            self.give_up(candidate, report)
        elif report.result:
            self.lineup.finish(candidate, report.result)
        else:
            candidate.seconds, candidate.fit_seconds = report.seconds, report.fit_seconds

    def give_up(self, candidate: Candidate, report: Report) -> None:
        if report.is_wrong_input:
            self.wrong_input = self.wrong_input or report.error
        candidate.to_start, candidate.state = [], State.FAILED if report.error else State.DROPPED
        candidate.remark, candidate.was_killed = report.error or NO_TIME, report.was_killed
        if report.is_unsupported:
            candidate.state = State.LEFT_OUT

    def start_bag(self, candidate: Candidate) -> None:
        candidate.state, candidate.to_start = State.BAGGING, self.lineup.unfitted(candidate)

    def job_of(self, candidate: Candidate, allowance: float) -> Next:
        """Its next member or, once all have ended, its run."""
        if candidate.state != State.BAGGING or (candidate.running and not candidate.to_start):
            return None
        candidate.running += 1
        member = candidate.to_start.pop(0) if candidate.to_start else None
        return candidate, Job(candidate.run, member, allowance)
