"""What a race does next.

It goes in rounds. First, waiting entrants are probed on one inner fold. Then bags are finished, in
the order of what each may add to the blend for its time, as long as that is worth the time.
"""

import math

from tabbench.sweeps.race import extras
from tabbench.sweeps.race.costs import Costs
from tabbench.sweeps.race.field import Entrant, Field, State
from tabbench.sweeps.race.jobs import Job, Report
from tabbench.sweeps.race.judging import Judge

_PROBING_SHARE, _PROBES_A_ROUND = 0.2, 8
_AMPLE_GAIN = 0.02  # for all of the time left
_NO_GAIN = 0.0005
# Added to every cost, as a share of the time left, or cheap trifles would crowd out the best.
_HANDICAP = 0.15
_LARGEST_SHARE = 0.6  # of the time left, for one entrant's step to more rows
_TUNED_A_ROUND = 4
_LEEWAY = 0.03  # of the limit, for a bag that is all but finished
_SECONDS_TO_IMPORT_TORCH = 3.0


class Schedule:
    """`left` is always the wall time until the last run must be stored."""

    def __init__(self, field: Field, workers: int) -> None:
        self.field, self.workers, self.costs = field, workers, Costs(field)
        self.judge = Judge(field.table, field.probe_rows, field.metric)
        self.leeway = _LEEWAY * field.spec.time_limit
        self.wrong_input: str | None = None
        self._probing_seconds, self._probes = 0.0, 0  # that this round has left
        self._has_torch = False
        self._unhurried: Entrant | None = None
        for entrant in field.having(State.DONE):
            self._see(entrant)
            self._admit(entrant)

    def next_job(self, left: float) -> tuple[Entrant, Job] | None:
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

    def fall_back(self) -> Entrant:
        """Finish one cheap entrant, however long that takes, and no other."""
        self._unhurried = self.field.add_fallback()
        self._start_bag(self._unhurried)
        return self._unhurried

    def hear(self, entrant: Entrant, job: Job, report: Report) -> None:
        entrant.running -= 1
        if entrant.state == State.PROBING:
            self._probing_seconds -= report.seconds - self.costs.of_probe(entrant)
            if not report.error:
                self.costs.note_probe(entrant, report.seconds)
        if report.error or report.is_late:
            if report.error or not self._retry_smaller(entrant):
                self._give_up(entrant, report)
        elif report.result:
            self.costs.note_gathering(entrant, report.seconds)
            self.field.finish(entrant, report.result)
        elif entrant.state in (State.PROBING, State.BAGGING):
            entrant.seconds, entrant.fit_seconds = (
                report.seconds + report.spared,
                report.fit_seconds,
            )
            if entrant.state == State.PROBING and report.probe is not None:
                entrant.state, entrant.probe = State.PROBED, report.probe
                self._see(entrant)

    def _see(self, entrant: Entrant) -> None:
        """Others are not dropped for trailing an entrant that cannot be saved."""
        if entrant.may_blend and entrant.probe is not None:
            self.judge.see(entrant.probe)

    def _admit(self, entrant: Entrant) -> None:
        if entrant.may_blend and entrant.probe is not None:
            self.judge.admit(entrant.probe)

    def _give_up(self, entrant: Entrant, report: Report) -> None:
        if report.is_wrong_input:
            self.wrong_input = self.wrong_input or report.error
        entrant.to_start, entrant.state = [], State.FAILED if report.error else State.DROPPED
        entrant.remark = report.error or "too slow for the time left"
        entrant.was_killed = report.was_killed

    def _retry_smaller(self, late: Entrant) -> bool:
        """If only the cheapest has been quick enough, the table is too long for the limit."""
        probed = sum(entrant.probe is not None for entrant in self.field.entrants)
        return late.state == State.PROBING and probed <= 1 and self.field.retry_on_a_sample(late)

    def _has_a_bag(self) -> bool:
        return bool(self.field.to_blend(State.BAGGING, State.DONE))

    def _free(self, left: float) -> float:
        """The workers' seconds that are not yet promised."""
        bags = sum(self.costs.to_finish(entrant) for entrant in self.field.having(State.BAGGING))
        return left * self.workers - bags

    def _fits(self, entrant: Entrant, left: float, share: float = 1.0) -> bool:
        is_soon_enough = self.costs.to_finish(entrant, self.workers) <= left
        return is_soon_enough and self.costs.to_finish(entrant) <= share * self._free(left)

    def _bag_job(self, left: float) -> tuple[Entrant, Job] | None:
        for entrant in self.field.having(State.BAGGING):
            allowance = left + self.leeway
            if entrant.to_start and self.costs.to_finish(entrant, self.workers) > 1.2 * allowance:
                self._give_up(entrant, Report(0, is_late=True))
            elif found := self._job_of(entrant, allowance):
                return found
        return None

    def _job_of(self, entrant: Entrant, allowance: float) -> tuple[Entrant, Job] | None:
        """Its next member or, once all have ended, its run."""
        if entrant.state != State.BAGGING or (entrant.running and not entrant.to_start):
            return None
        entrant.running += 1
        member = entrant.to_start.pop(0) if entrant.to_start else None
        return entrant, Job(entrant.run, member, allowance)

    def _next_to_probe(self, left: float) -> Entrant | None:
        """In the portfolio's order, but where time is short, torch is loaded last if at all."""
        waiting = self.field.having(State.WAITING)
        delay = 0 if self._has_torch else _SECONDS_TO_IMPORT_TORCH
        if left < 5 * delay:
            waiting.sort(key=lambda entrant: entrant.run.settings.about.gpu)
        for entrant in waiting:
            if self._fits(entrant, left - 2 * delay * entrant.run.settings.about.gpu):
                return entrant
        return None

    def _probe_job(self, left: float) -> tuple[Entrant, Job] | None:
        if not (entrant := self._next_to_probe(left)):
            return None
        self._probes -= 1
        self._probing_seconds -= self.costs.of_probe(entrant)
        self._has_torch |= entrant.run.settings.about.gpu
        entrant.state, entrant.running = State.PROBING, 1
        # Any slower, and its bag could not finish, or only at the cost of all that still wait.
        fits = self.field.size(entrant) + min(len(self.field.having(State.WAITING)) / 3, 3)
        allowance = min(left / 2, self._free(left) / fits)
        return entrant, Job(
            entrant.run, 0, allowance, self.field.probe_rows, bool(self.field.first_sample)
        )

    def _finish_one(self, left: float, can_wait: bool = False) -> bool:
        """Start the most promising bag. If it `can_wait` for more probes, then only one that
        gains much for its time, or when the promising ones would fill half of the time left."""
        free, gains, shares = self._free(left), {}, {}
        for entrant in self.field.having(State.PROBED):
            if entrant.probe is None or not self._fits(entrant, left):
                continue
            if not (entrant.may_blend or self._has_a_bag()):  # first, something to save
                continue
            prospect = self.judge.prospect(entrant.probe)
            if prospect.is_behind and prospect.gain < _NO_GAIN and self._has_a_bag():
                entrant.state, entrant.remark = State.DROPPED, "behind, and adds nothing"
            else:
                gains[entrant], shares[entrant] = (
                    prospect.gain,
                    self.costs.to_finish(entrant) / free,
                )
        promising = [entrant for entrant in gains if gains[entrant] >= _NO_GAIN]
        if can_wait and sum(shares[entrant] for entrant in promising) < 0.5:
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

    def _enlarge(self, entrant: Entrant, left: float) -> bool:
        """Start its bag on as many more rows as there is time for."""
        if not self.field.first_sample or not entrant.bag.max_rows:
            return False
        rows, most = entrant.bag.max_rows, len(self.field.folds[-1].train)
        fixed, per_row = entrant.seconds - entrant.fit_seconds, entrant.fit_seconds / rows
        fits = self.field.size(entrant) + 1.5 * entrant.run.settings.refits + 0.5
        seconds = min(_LARGEST_SHARE * self._free(left) / fits, left / 3) - fixed
        sizes = [size for n in range(1, 20) if (size := rows * 2**n) < 0.7 * most] + [most]
        if not (size := max((size for size in sizes if size * per_row <= seconds), default=0)):
            return False
        larger = self.field.add(entrant.entry, {"bag.max_rows": size if size < most else None})
        if larger.state != State.WAITING:
            return False
        larger.probe, larger.fit_seconds = entrant.probe, size * per_row
        larger.seconds = fixed + larger.fit_seconds
        if entrant.state == State.PROBED:
            entrant.state = State.REPLACED
        self._start_bag(larger)
        return True

    def _start_bag(self, entrant: Entrant) -> None:
        members = range(self.field.size(entrant))
        entrant.state = State.BAGGING
        entrant.to_start = [number for number in members if not entrant.has_member(number)]

    def _add_extras(self, left: float) -> bool:
        """More rows for a leader if it has a sample, else repeats and tuning."""
        if self.field.having(State.PROBING, State.BAGGING) or not self._has_a_bag() or left <= 0:
            return False
        leaders = extras.leaders(self.field)
        if any(self._enlarge(leader, left) for leader in leaders):
            return True
        for leader in leaders:
            if (again := extras.repeated(self.field, leader)) and again.state == State.WAITING:
                again.probe, again.seconds = leader.probe, leader.seconds
                again.fit_seconds = leader.fit_seconds
                if self._fits(again, left, share=0.7):
                    self._start_bag(again)
                else:
                    self.field.entrants.remove(again)
        for leader in (leaders * _TUNED_A_ROUND)[:_TUNED_A_ROUND]:
            if leader.seconds * self.field.size(leader) * 2 < self._free(left):
                extras.tuned(self.field, leader)
        return bool(self.field.having(State.BAGGING) or self._next_to_probe(left))
