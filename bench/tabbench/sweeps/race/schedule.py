"""What a race does next.

It goes in rounds. First, waiting candidates are probed on one inner fold. Then bags are finished,
in the order of what each may add to the blend for its time, as long as that is worth the time.
"""

import math

from tabbench.sweeps.race import extras
from tabbench.sweeps.race.costs import Costs
from tabbench.sweeps.race.jobs import Job, Report
from tabbench.sweeps.race.judging import Judge
from tabbench.sweeps.race.lineup import Candidate, Lineup, State

_PROBING_SHARE, _PROBES_A_ROUND = 0.2, 8
_AMPLE_GAIN = 0.02  # for all of the time left
_NO_GAIN = 0.0005
# Added to every cost, as a share of the time left. It keeps very cheap, weak models from winning
# on gain per second.
_HANDICAP = 0.15
_LARGEST_SHARE = 0.6  # of the time left, for one candidate's step to more rows
_TUNED_A_ROUND = 4
_LEEWAY = 0.03  # of the limit, for a bag that is all but finished
_SECONDS_TO_IMPORT_TORCH = 3.0


class Schedule:
    """`left` is always the wall time until the last run must be stored."""

    def __init__(self, lineup: Lineup, workers: int) -> None:
        self.lineup, self.workers, self.costs = lineup, workers, Costs(lineup)
        self.judge = Judge(lineup.table, lineup.probe_rows, lineup.metric)
        self.leeway = _LEEWAY * lineup.spec.time_limit
        self.wrong_input: str | None = None
        self._probing_seconds, self._probes = 0.0, 0  # that this round has left
        self._has_torch = False
        self._unhurried: Candidate | None = None
        for candidate in lineup.having(State.DONE):
            self._see(candidate)
            self._admit(candidate)

    def next_job(self, left: float) -> tuple[Candidate, Job] | None:
        """None if there is nothing to start until another job has ended."""
        if self._unhurried:
            return self._job_of(self._unhurried, math.inf)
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

    def fall_back(self) -> Candidate:
        """Finish one cheap candidate, however long that takes, and no other."""
        self._unhurried = self.lineup.add_fallback()
        self._start_bag(self._unhurried)
        return self._unhurried

    def record(self, candidate: Candidate, job: Job, report: Report) -> None:
        candidate.running -= 1
        if candidate.state == State.PROBING:
            self._probing_seconds -= report.seconds - self.costs.of_probe(candidate)
            if not report.error:
                self.costs.note_probe(candidate, report.seconds)
        if report.error or report.is_late:
            if report.error or not self._retry_smaller(candidate):
                self._give_up(candidate, report)
        elif report.result:
            self.costs.note_gathering(candidate, report.seconds)
            self.lineup.finish(candidate, report.result)
        elif candidate.state in (State.PROBING, State.BAGGING):
            candidate.seconds, candidate.fit_seconds = (
                report.seconds + report.spared,
                report.fit_seconds,
            )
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

    def _give_up(self, candidate: Candidate, report: Report) -> None:
        if report.is_wrong_input:
            self.wrong_input = self.wrong_input or report.error
        candidate.to_start, candidate.state = [], State.FAILED if report.error else State.DROPPED
        candidate.remark = report.error or "too slow for the time left"
        candidate.was_killed = report.was_killed

    def _retry_smaller(self, late: Candidate) -> bool:
        """If only the cheapest has been quick enough, the table is too long for the limit."""
        probed = sum(candidate.probe is not None for candidate in self.lineup.candidates)
        return late.state == State.PROBING and probed <= 1 and self.lineup.retry_on_a_sample(late)

    def _has_a_bag(self) -> bool:
        return bool(self.lineup.to_blend(State.BAGGING, State.DONE))

    def _free(self, left: float) -> float:
        """The workers' seconds that are not yet promised."""
        bags = sum(
            self.costs.to_finish(candidate) for candidate in self.lineup.having(State.BAGGING)
        )
        return left * self.workers - bags

    def _fits(self, candidate: Candidate, left: float, share: float = 1.0) -> bool:
        is_soon_enough = self.costs.to_finish(candidate, self.workers) <= left
        return is_soon_enough and self.costs.to_finish(candidate) <= share * self._free(left)

    def _bag_job(self, left: float) -> tuple[Candidate, Job] | None:
        for candidate in self.lineup.having(State.BAGGING):
            allowance = left + self.leeway
            if (
                candidate.to_start
                and self.costs.to_finish(candidate, self.workers) > 1.2 * allowance
            ):
                self._give_up(candidate, Report(0, is_late=True))
            elif found := self._job_of(candidate, allowance):
                return found
        return None

    def _job_of(self, candidate: Candidate, allowance: float) -> tuple[Candidate, Job] | None:
        """Its next member or, once all have ended, its run."""
        if candidate.state != State.BAGGING or (candidate.running and not candidate.to_start):
            return None
        candidate.running += 1
        member = candidate.to_start.pop(0) if candidate.to_start else None
        return candidate, Job(candidate.run, member, allowance)

    def _next_to_probe(self, left: float) -> Candidate | None:
        """In the portfolio's order, but where time is short, torch is loaded last if at all."""
        waiting = self.lineup.having(State.WAITING)
        delay = 0 if self._has_torch else _SECONDS_TO_IMPORT_TORCH
        if left < 5 * delay:
            waiting.sort(key=lambda candidate: candidate.run.settings.about.gpu)
        for candidate in waiting:
            if self._fits(candidate, left - 2 * delay * candidate.run.settings.about.gpu):
                return candidate
        return None

    def _probe_job(self, left: float) -> tuple[Candidate, Job] | None:
        if not (candidate := self._next_to_probe(left)):
            return None
        self._probes -= 1
        self._probing_seconds -= self.costs.of_probe(candidate)
        self._has_torch |= candidate.run.settings.about.gpu
        candidate.state, candidate.running = State.PROBING, 1
        # Any slower, and its bag could not finish, or only at the cost of all that still wait.
        fits = self.lineup.size(candidate) + min(len(self.lineup.having(State.WAITING)) / 3, 3)
        allowance = min(left / 2, self._free(left) / fits)
        return candidate, Job(
            candidate.run, 0, allowance, self.lineup.probe_rows, bool(self.lineup.first_sample)
        )

    def _finish_one(self, left: float, can_wait: bool = False) -> bool:
        """Start the most promising bag. If it `can_wait` for more probes, then only one that
        gains much for its time, or when the promising ones would fill half of the time left."""
        free, gains, shares = self._free(left), {}, {}
        for candidate in self.lineup.having(State.PROBED):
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
        assert chosen.probe is not None
        self._admit(chosen)
        # The first bag stays small, and so does one that only makes up the numbers.
        is_strong = self._has_a_bag() and not self.judge.prospect(chosen.probe).is_behind
        if not (is_strong and chosen.may_blend and self._enlarge(chosen, left)):
            self._start_bag(chosen)
        return True

    def _enlarge(self, candidate: Candidate, left: float) -> bool:
        """Start its bag on as many more rows as there is time for."""
        if not self.lineup.first_sample or not candidate.bag.max_rows:
            return False
        rows, most = candidate.bag.max_rows, self.lineup.most_rows
        fixed, per_row = candidate.seconds - candidate.fit_seconds, candidate.fit_seconds / rows
        fits = self.lineup.size(candidate) + 1.5 * candidate.run.settings.refits + 0.5
        seconds = min(_LARGEST_SHARE * self._free(left) / fits, left / 3) - fixed
        sizes = [size for n in range(1, 20) if (size := rows * 2**n) < 0.7 * most] + [most]
        if not (size := max((size for size in sizes if size * per_row <= seconds), default=0)):
            return False
        larger = self.lineup.add(candidate.entry, {"bag.max_rows": size if size < most else None})
        if larger.state != State.WAITING:
            return False
        larger.probe, larger.fit_seconds = candidate.probe, size * per_row
        larger.seconds = fixed + larger.fit_seconds
        if candidate.state == State.PROBED:
            candidate.state = State.REPLACED
        self._start_bag(larger)
        return True

    def _start_bag(self, candidate: Candidate) -> None:
        candidate.state, candidate.to_start = State.BAGGING, self.lineup.unfitted(candidate)

    def _add_extras(self, left: float) -> bool:
        """More rows for a leader if it has a sample, else repeats and tuning."""
        if self.lineup.having(State.PROBING, State.BAGGING) or not self._has_a_bag() or left <= 0:
            return False
        leaders = extras.leaders(self.lineup)
        if any(self._enlarge(leader, left) for leader in leaders):
            return True
        for leader in leaders:
            if (again := extras.repeated(self.lineup, leader)) and again.state == State.WAITING:
                again.probe, again.seconds = leader.probe, leader.seconds
                again.fit_seconds = leader.fit_seconds
                if self._fits(again, left, share=0.7):
                    self._start_bag(again)
                else:
                    self.lineup.candidates.remove(again)
        for leader in (leaders * _TUNED_A_ROUND)[:_TUNED_A_ROUND]:
            if leader.seconds * self.lineup.size(leader) * 2 < self._free(left):
                extras.tuned(self.lineup, leader)
        return bool(self.lineup.having(State.BAGGING) or self._next_to_probe(left))
