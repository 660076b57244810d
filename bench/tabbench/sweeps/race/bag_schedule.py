"""What a race does next, on a table that is short enough for whole bags.

It goes in rounds. First, waiting candidates are probed on one inner fold. Then bags are finished,
in the order of what each may add to the blend for its time, as long as that is worth the time.
"""

from tabbench.sweeps.race import extras
from tabbench.sweeps.race.costs import Costs
from tabbench.sweeps.race.crews import Crew
from tabbench.sweeps.race.jobs import Job, Report
from tabbench.sweeps.race.judging import Judge
from tabbench.sweeps.race.lineup import Candidate, Lineup, State
from tabbench.sweeps.race.schedule import SECONDS_TO_IMPORT_TORCH, Next, Schedule

_PROBING_SHARE, _PROBES_A_ROUND = 0.2, 8
_AMPLE_GAIN = 0.02  # for all of the time left
_NO_GAIN = 0.0005
# Added to every cost, as a share of the time left. It keeps very cheap, weak models from winning
# on gain per second.
_HANDICAP = 0.15
_TUNED_A_ROUND = 4


class BagSchedule(Schedule):
    def __init__(self, lineup: Lineup, crew: Crew, judge: Judge) -> None:
        """All crews share the `judge`, since their candidates go into one blend."""
        super().__init__(lineup, crew)
        self.costs, self.judge = Costs(lineup, crew), judge
        self._probing_seconds, self._probes = 0.0, 0  # that this round has left
        for candidate in self.having(State.DONE):
            self._see(candidate)
            self._admit(candidate)

    def seconds_to_blend(self) -> float:
        return self.costs.to_blend()

    def choose(self, left: float) -> Next:
        while not (found := self._bag_job(left)):
            if not self._has_a_bag() and self._finish_one(left):  # something to show, soon
                continue
            if self._probes > 0 and self._probing_seconds > 0 and (found := self._probe_job(left)):
                break
            if self._finish_one(left, can_wait=True):
                self._probes = 0
            elif self._next_to_probe(left):
                self._probing_seconds = _PROBING_SHARE * self._free(left)
                self._probes = max(_PROBES_A_ROUND, self.workers)
            elif not (self._finish_one(left) or self._add_extras(left)):
                return None
        return found

    def record(self, candidate: Candidate, job: Job, report: Report) -> None:
        if candidate.state == State.PROBING:
            self._probing_seconds -= report.seconds - self.costs.of_probe(candidate)
            if not report.error:
                self.costs.note_probe(candidate, report.seconds)
        if report.result and not report.error:
            self.costs.note_gathering(candidate, report.seconds)
        super().record(candidate, job, report)
        if candidate.state == State.PROBING and report.probe is not None:
            candidate.state, candidate.probe = State.PROBED, report.probe
            self._see(candidate)

    def _see(self, candidate: Candidate) -> None:
        """Others are not dropped for trailing a candidate that cannot be saved."""
        if candidate.may_blend and candidate.probe is not None:
            self.judge.see(candidate.probe)

    def _admit(self, candidate: Candidate) -> None:
        if candidate.may_blend and candidate.probe is not None:
            self.judge.admit(candidate.probe)

    def _has_a_bag(self) -> bool:
        return bool(self.lineup.to_blend(State.BAGGING, State.DONE))

    def _free(self, left: float) -> float:
        """The workers' seconds that are not yet promised."""
        bags = sum(self.costs.to_finish(candidate) for candidate in self.having(State.BAGGING))
        return left * self.workers - bags

    def _fits(self, candidate: Candidate, left: float, share: float = 1.0) -> bool:
        is_soon_enough = self.costs.to_finish(candidate, self.workers) <= left
        return is_soon_enough and self.costs.to_finish(candidate) <= share * self._free(left)

    def _bag_job(self, left: float) -> Next:
        for candidate in self.having(State.BAGGING):
            allowance = left + self.leeway
            if (
                candidate.to_start
                and self.costs.to_finish(candidate, self.workers) > 1.2 * allowance
            ):
                self.give_up(candidate, Report(0, is_late=True))
            elif found := self.job_of(candidate, allowance):
                return found
        return None

    def _next_to_probe(self, left: float) -> Candidate | None:
        """In the portfolio's order, but where time is short, torch is loaded last if at all."""
        waiting = self.having(State.WAITING)
        delay = 0 if self.has_torch else SECONDS_TO_IMPORT_TORCH
        if left < 5 * delay:
            waiting.sort(key=lambda candidate: candidate.run.settings.about.gpu)
        for candidate in waiting:
            if self._fits(candidate, left - 2 * delay * candidate.run.settings.about.gpu):
                return candidate
        return None

    def _probe_job(self, left: float) -> Next:
        if not (candidate := self._next_to_probe(left)):
            return None
        self._probes -= 1
        self._probing_seconds -= self.costs.of_probe(candidate)
        candidate.state, candidate.running = State.PROBING, 1
        # Any slower, and its bag could not finish, or only at the cost of all that still wait.
        fits = self.lineup.size(candidate) + min(len(self.having(State.WAITING)) / 3, 3)
        allowance = min(left / 2, self._free(left) / fits)
        return candidate, Job(candidate.run, 0, allowance, self.lineup.probe_rows)

    def _finish_one(self, left: float, can_wait: bool = False) -> bool:
        """Start the most promising bag. If it `can_wait` for more probes, then only one that
        gains much for its time, or when the promising ones would fill half of the time left."""
        free, gains, shares = self._free(left), {}, {}
        for candidate in self.having(State.PROBED):
            if candidate.probe is None or not self._fits(candidate, left):
                continue
            if not (candidate.may_blend or self._has_a_bag()):  # first, something to save
                continue
            prospect = self.judge.prospect(candidate.probe)
            if prospect.is_behind and prospect.gain < _NO_GAIN and self._has_a_bag():
                candidate.state, candidate.remark = State.DROPPED, "behind, and adds nothing"
            else:
                gains[candidate], shares[candidate] = (
                    prospect.gain,
                    self.costs.to_finish(candidate) / free,
                )
        promising = [candidate for candidate in gains if gains[candidate] >= _NO_GAIN]
        if can_wait and sum(shares[candidate] for candidate in promising) < 0.5:
            gains = {e: gain for e, gain in gains.items() if gain >= _AMPLE_GAIN * shares[e]}
        if not (merits := {e: gain / (shares[e] + _HANDICAP) for e, gain in gains.items()}):
            return False
        chosen = max(merits, key=merits.__getitem__)
        self._admit(chosen)
        self.start_bag(chosen)
        return True

    def _add_extras(self, left: float) -> bool:
        """Give time that is left to repeats and variations of the leaders."""
        if self.having(State.PROBING, State.BAGGING) or not self._has_a_bag() or left <= 0:
            return False
        leaders = list(filter(self.takes, extras.leaders(self.lineup)))
        for leader in leaders:
            if (again := extras.repeated(self.lineup, leader)) and again.state == State.WAITING:
                again.probe, again.seconds = leader.probe, leader.seconds
                again.fit_seconds = leader.fit_seconds
                if self._fits(again, left, share=0.7):
                    self.start_bag(again)
                else:
                    self.lineup.candidates.remove(again)
        for leader in (leaders * _TUNED_A_ROUND)[:_TUNED_A_ROUND]:
            if leader.seconds * self.lineup.size(leader) * 2 < self._free(left):
                extras.tuned(self.lineup, leader)
        return bool(self.having(State.BAGGING) or self._next_to_probe(left))
