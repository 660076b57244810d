"""A race from start to end: jobs until the time is up, then the blend of what has finished."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tabbench.data.splits import Split, bag_notices
from tabbench.data.table import Table
from tabbench.errors import InputError, StoreError, TabbenchError
from tabbench.fitting.scoring import copies_caution
from tabbench.runs.blending import blend_runs
from tabbench.runs.handing_on import hand_on_blend
from tabbench.runs.log import logging_to
from tabbench.runs.runner import adopt_reading, renamed
from tabbench.specs.race import RaceSpec
from tabbench.store.checksums import damage_in
from tabbench.store.files import remove, write_text
from tabbench.store.identity import digest
from tabbench.store.locks import locked
from tabbench.store.origin import RACE_FILE
from tabbench.store.result import Result, read_result
from tabbench.store.runs import LOG_FILE, MEMBERS_FOLDER, MODEL_FOLDER
from tabbench.store.verdict import Verdict
from tabbench.sweeps.race import extras
from tabbench.sweeps.race.bag_schedule import BagSchedule
from tabbench.sweeps.race.crews import Crew, crews_for
from tabbench.sweeps.race.jobs import Job, Report, do_job
from tabbench.sweeps.race.judging import Judge
from tabbench.sweeps.race.lineup import Candidate, Lineup, State
from tabbench.sweeps.race.long_schedule import LongSchedule
from tabbench.sweeps.race.schedule import Schedule
from tabbench.sweeps.race.shifts import ShiftCheck, plan_check
from tabbench.sweeps.race.sizing import workers_for
from tabbench.sweeps.race.verdict import (
    forecast_of,
    gain_over_best,
    gain_with_rows,
    standings_of,
)
from tabbench.wording import quoted, split_by
from tabbench.workers import Ended, Workers

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_FILE = "seconds.txt"
_GRACE = 20.0  # for imports, and for a library that does not come back to Python

Watch = Callable[[Lineup, float], None]  # is told the lineup and the seconds left


@dataclass(frozen=True)
class Raced:
    folder: Path
    result: Result
    verdict: Verdict
    was_stored: bool = False
    not_installed: tuple[str, ...] = ()


def run_race(
    spec: RaceSpec, table: Table, split: Split, started: float, apart: bool, watch: Watch
) -> Raced:
    """`started` is the reading of `time.monotonic` from which the limit counts.

    With `apart`, only the blend joins the leaderboard. After Ctrl-C the verdict says `interrupted`,
    unless nothing had finished.
    """
    lineup = Lineup(spec, table, split, apart)
    if not spec.settings.force:
        with locked(lineup.folder):
            if stored := _stored(lineup):
                return stored
            lineup.resume()
        # A longer race's fits would make this one look better than its limit allows.
        if spent := _recorded_seconds(lineup) or _earlier_seconds(lineup):
            lineup = Lineup(spec, table, split, apart, afresh=spent > spec.time_limit)
    with locked(lineup.folder):
        if spec.settings.force:
            remove(lineup.folder / MEMBERS_FOLDER)
            remove(lineup.folder / _SECONDS_FILE)
        lineup.resume()
        earlier = _earlier_seconds(lineup)
        interrupted, notices = False, []
        try:
            with logging_to(lineup.folder / LOG_FILE):
                notices = _run_jobs(lineup, started - earlier + spec.time_limit, watch)
        except KeyboardInterrupt:
            if not lineup.to_blend(State.DONE):
                raise
            interrupted = True
        raced = _blend(lineup, started, earlier, interrupted, notices)
    if spec.settings.save_model is False and not interrupted:
        remove(lineup.folder)
    return raced


def hand_on_race(out: Path, raced: Raced) -> None:
    """Write the blend into the user's folder, without failures' messages, which may hold paths."""
    standings = [
        row.model_copy(update={"remark": ""}) if row.state == State.FAILED else row
        for row in raced.verdict.standings
    ]
    verdict = raced.verdict.model_copy(update={"standings": standings})
    hand_on_blend(out, raced.folder, raced.result, {RACE_FILE: verdict.model_dump_json(indent=2)})


def _earlier_seconds(lineup: Lineup) -> float:
    """The wall time that the fits which a race takes up would have cost it."""
    return lineup.fit_seconds / workers_for(lineup.spec, lineup.table)[0]


def _recorded_seconds(lineup: Lineup) -> float:
    """How much of its limit the longest race in this folder has used."""
    with suppress(OSError, ValueError):
        return float((lineup.folder / _SECONDS_FILE).read_text())
    return 0.0


def _run_jobs(lineup: Lineup, deadline: float, watch: Watch) -> list[str]:
    """Fit candidates until the deadline, and return any notices."""
    spec, (count, threads) = lineup.spec, workers_for(lineup.spec, lineup.table)
    crews = crews_for([candidate.run.settings for candidate in lineup.candidates], count)
    cards = [card for crew in crews for card in crew.cards]
    workers = Workers[Job | ShiftCheck](do_job, cards, (lineup.table, lineup.split))
    schedules = _schedules(lineup, crews, threads)
    recorded = _recorded_seconds(lineup)
    owners: dict[str, tuple[Schedule, Candidate]] = {}

    def start(schedule: Schedule, candidate: Candidate, job: Job) -> None:
        owners[job.run.run_id] = schedule, candidate
        settings = schedule.crew.equipped(job.run.settings, threads)
        run = job.run.model_copy(update={"settings": settings})
        job = replace(job, run=run, tries_export=spec.must_try_export(settings))
        timeout = job.allowance + _GRACE if math.isfinite(job.allowance) else None
        workers.start(job, timeout, schedule.crew.places)

    def record(ended: Ended[Any]) -> None:
        job, left = ended.job, deadline - time.monotonic()
        if isinstance(job, ShiftCheck):
            lineup.shifts = ended.value or []
            logger.info("Later rows and new groups: %.2f s. %s", ended.seconds, lineup.shifts)
            return
        (schedule, candidate), report = owners[job.run.run_id], _report_of(ended)
        schedule.record(candidate, job, report)
        if report.result:
            used = max(spec.time_limit - max(left, 0), recorded)
            write_text(lineup.folder / _SECONDS_FILE, str(used))
        step = "its run" if job.member is None else f"member {job.member}"
        facts = candidate.title, step, report.seconds, left, candidate.remark
        logger.info("%s, %s: %.2f s, with %.1f s left. %s", *facts)

    def seconds_left() -> float:
        return deadline - time.monotonic() - max(one.seconds_to_blend() for one in schedules)

    def work(working: Sequence[Schedule], leeway: float) -> None:
        while (left := seconds_left()) > -leeway:
            for schedule in working:
                while workers.idle(schedule.crew.places) and (found := schedule.next_job(left)):
                    start(schedule, *found)
            if not workers.busy:
                return
            watch(lineup, deadline - time.monotonic())
            for ended in workers.ended(min(left + leeway, _SECONDS_BETWEEN_LOOKS)):
                record(ended)

    with workers:
        if lineup.checks_shifts and (check := plan_check(spec, lineup.table, threads)):
            crew = next(crew for crew in crews if crew.takes(check.settings))
            check = replace(check, settings=crew.equipped(check.settings, threads))
            workers.start(check, check.allowance + _GRACE, crew.places)
        work(schedules, schedules[0].leeway)
    if lineup.to_blend(State.DONE):
        return []
    _require_a_survivor(lineup, next((s.wrong_input for s in schedules if s.wrong_input), None))
    for candidate in lineup.candidates:
        candidate.running = 0
    fallback = lineup.add_fallback()
    schedule = next(schedule for schedule in schedules if schedule.takes(fallback))
    schedule.fall_back(fallback)
    with workers:
        work([schedule], math.inf)
    if fallback.state != State.DONE:
        raise TabbenchError(f"No model finished, and {fallback.title} failed: {fallback.remark}")
    return [
        f"time_limit={lineup.spec.time_limit:g} was too short for any candidate, so this is one "
        "quick model, compared with no other. Repeat the command with a longer limit."
    ]


def _schedules(lineup: Lineup, crews: Sequence[Crew], threads: int) -> Sequence[Schedule]:
    if lineup.spec.is_long:
        return [LongSchedule(lineup, crew, threads) for crew in crews]
    judge = Judge(lineup.table, lineup.probe_rows, lineup.metric)
    return [BagSchedule(lineup, crew, judge) for crew in crews]


def _require_a_survivor(lineup: Lineup, wrong_input: str | None) -> None:
    failed = lineup.having(State.FAILED, State.LEFT_OUT)
    if len(failed) == len(lineup.candidates):
        kind = InputError if wrong_input or not lineup.having(State.FAILED) else TabbenchError
        cause = wrong_input or failed[0].remark
        raise kind(f"Every model failed. {cause} The logs are in {lineup.folder / MEMBERS_FOLDER}.")


def _report_of(ended: Ended[Job]) -> Report:
    was_killed = bool(ended.death)
    failed = Report(ended.seconds, error=ended.death, is_late=ended.is_late, was_killed=was_killed)
    return ended.value or failed


def _place(lineup: Lineup, interrupted: bool) -> tuple[Path, dict[str, str]]:
    """The blend's folder and ids. An interrupted race is not the row that its limit stands for."""
    spec, split = lineup.spec, lineup.split
    asked: dict[str, object] = {
        "limits": [spec.time_limit, spec.predict_limit],
        "interrupted": interrupted,
    }
    asked |= {"exportable": True} if spec.exportable else {}
    if barred := sorted(name for name, one in spec.models.items() if not spec.may_blend(one)):
        asked["only_ranked"] = barred
    config_id = digest(asked | {"race": lineup.method}, 8)
    run_id = digest({"config": config_id, "race": lineup.id}, 12)
    folder = lineup.root.folder_for(
        run_id, model="race", dataset=lineup.table.name, fold=split.fold, seed=lineup.settings.seed
    )
    return folder, {"config_id": config_id, "run_id": run_id}


def _stored(lineup: Lineup) -> Raced | None:
    """The finished race, under today's names and reading settings, unless it has work to redo."""
    folder, _ = _place(lineup, interrupted=False)
    model = folder / MODEL_FOLDER
    if lineup.settings.save_model is not False and (not model.is_dir() or damage_in(model)):
        return None
    try:
        result = read_result(folder)
        verdict = Verdict.model_validate_json((folder / RACE_FILE).read_bytes())
    except (OSError, ValueError, StoreError):
        return None
    if result is None or any(row.was_killed for row in verdict.standings):
        return None
    lineup.resume()  # which brings the members' runs up to date, for a refit
    adopt_reading(folder, lineup.table.layout)
    dataset = lineup.table.name if lineup.settings.dataset.name else None
    return Raced(folder, renamed(folder, result, lineup.settings.name, dataset), verdict, True)


def _blend(
    lineup: Lineup, started: float, earlier: float, interrupted: bool, notices: list[str]
) -> Raced:
    spec, settings, table = lineup.spec, lineup.settings, lineup.table
    folder, ids = _place(lineup, interrupted)
    limits = [f"{spec.time_limit:g} s", *(["interrupted"] if interrupted else [])]
    limits += [f"predict_limit={spec.predict_limit:g}"] if spec.predict_limit else []
    limits += [key for key in ("keep_rows", "exportable") if getattr(spec, key)]
    name = settings.name if settings.name and not interrupted else f"race ({', '.join(limits)})"
    done = lineup.to_blend(State.DONE)
    if spec.is_long and not spec.predict_limit:  # the others would narrow the rows to one fold
        finalists = extras.finalists(lineup)
        done = [
            candidate for candidate in done if candidate in finalists or candidate.bag.members != 1
        ]
    runs = [candidate.scored for candidate in done if candidate.scored]
    blended = blend_runs(
        runs, settings.metric_on(table), settings.decision, True, spec.predict_limit
    )
    result = blended.result
    if result.seconds_per_thousand > (spec.predict_limit or math.inf):
        notices.append("Even the fastest model takes longer than predict_limit.")
    notices += bag_notices(table, lineup.split, settings.split, settings.bag)
    notices += copies_caution(
        table, lineup.split, blended.predictions, lineup.metric.at(result.threshold)
    )
    checked = {shift.column for shift in lineup.shifts}
    if lineup.checks_shifts and (missed := [a for a in table.axes if a.column not in checked]):
        notices.append(
            f"There was no check of later or new values of {quoted([a.column for a in missed])}. "
            f"To score on those, set {split_by(missed[0].kind, missed[0].column)}."
        )
    judged: dict[str, Any] = forecast_of(lineup, blended, lineup.shifts) | {
        "gain": gain_over_best(runs, blended, lineup.metric),
        "gain_with_rows": gain_with_rows(lineup, blended),
        "standings": standings_of(lineup, blended),
    }
    # The time of the candidates that did not finish is the cost of the search.
    searching = max(0, time.monotonic() - started + earlier - result.seconds.fit)
    with locked(folder):
        result = blended.store(
            folder,
            **ids,
            label=name,
            seed=settings.seed,
            dataset=table.name,
            positive=done[0].run.positive,
            own_metric=settings.derived.own_metric,
            seconds=result.seconds.model_copy(update={"tune": searching}),
            details={"time_limit": spec.time_limit},
        )
        verdict = Verdict(
            **judged,
            time_limit=spec.time_limit,
            metric=result.metric,
            earlier_seconds=earlier,
            predict_seconds=result.seconds_per_thousand,
            interrupted=interrupted,
            notices=notices,
            seconds=time.monotonic() - started,
        )
        write_text(folder / RACE_FILE, verdict.model_dump_json(indent=2) + "\n")
    if not interrupted:
        remove(_place(lineup, interrupted=True)[0])
    return Raced(folder, result, verdict)
