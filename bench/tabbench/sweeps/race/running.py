"""A race from start to end: jobs until the time is up, then the blend of what has finished."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.errors import InputError, StoreError, TabbenchError
from tabbench.runs.ensemble import Request, build_ensemble
from tabbench.runs.handing_on import hand_on_blend
from tabbench.runs.log import logging_to
from tabbench.runs.runner import adopt_reading, renamed
from tabbench.specs.race import RaceSpec
from tabbench.store.checksums import damage_in
from tabbench.store.files import remove, write_text
from tabbench.store.identity import digest
from tabbench.store.locks import locked
from tabbench.store.origin import RACE_FILE
from tabbench.store.result import Result, read_result, write_result
from tabbench.store.runs import LOG_FILE, MODEL_FOLDER
from tabbench.sweeps.race.field import Entrant, Field, State
from tabbench.sweeps.race.schedule import Schedule
from tabbench.sweeps.race.verdict import (
    Verdict,
    expected_of,
    gain_over_best,
    gain_with_rows,
    standings_of,
)
from tabbench.sweeps.race.workers import Workers, worker_count

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_FILE = "seconds.txt"

Watch = Callable[[Field, float], None]  # hears of the field, and of the seconds left


@dataclass(frozen=True)
class Raced:
    folder: Path
    result: Result
    verdict: Verdict
    was_stored: bool = False


def run_race(
    spec: RaceSpec, table: Table, split: Split, started: float, apart: bool, watch: Watch
) -> Raced:
    """`started` is the reading of `time.monotonic` from which the limit counts.

    With `apart`, only the blend joins the leaderboard. After Ctrl-C the verdict says `interrupted`,
    unless nothing had finished.
    """
    field = Field(spec, table, split, apart)
    if not spec.settings.force:
        with locked(field.folder):
            if stored := _stored(field):
                return stored
            field.resume()
        # A longer race's fits would make this one look better than its limit allows.
        recorded = _recorded_seconds(field)
        is_too_much = (recorded or _earlier_seconds(field)) > spec.time_limit
        field = Field(spec, table, split, apart, afresh=is_too_much)
    with locked(field.folder):
        if spec.settings.force:
            remove(field.folder / "members")
            remove(field.folder / _SECONDS_FILE)
        field.resume()
        earlier = _earlier_seconds(field)
        interrupted, notices = False, []
        try:
            with logging_to(field.folder / LOG_FILE):
                notices = _run_jobs(field, started - earlier + spec.time_limit, watch)
        except KeyboardInterrupt:
            if not field.to_blend(State.DONE):
                raise
            interrupted = True
        raced = _blend(field, started, earlier, interrupted, notices)
    if spec.settings.save_model is False and not interrupted:
        remove(field.folder)
    return raced


def hand_on_race(out: Path, raced: Raced) -> None:
    """Write the blend into the user's folder, without failures' messages, which may hold paths."""
    standings = [
        row.model_copy(update={"remark": ""}) if row.state == State.FAILED else row
        for row in raced.verdict.standings
    ]
    verdict = raced.verdict.model_copy(update={"standings": standings})
    hand_on_blend(out, raced.folder, raced.result, {RACE_FILE: verdict.model_dump_json(indent=2)})


def _earlier_seconds(field: Field) -> float:
    """The wall time that the fits which a race takes up would have cost it."""
    return field.fit_seconds / worker_count(field.spec, field.table)


def _recorded_seconds(field: Field) -> float:
    """How much of its limit the longest race in this folder has used."""
    with suppress(OSError, ValueError):
        return float((field.folder / _SECONDS_FILE).read_text())
    return 0.0


def _run_jobs(field: Field, deadline: float, watch: Watch) -> list[str]:
    """Returns notices."""
    workers: Workers[Entrant] = Workers(field.spec, field.table, field.split)
    schedule, recorded = Schedule(field, workers.count), _recorded_seconds(field)

    def work(leeway: float) -> None:
        while (left := deadline - time.monotonic() - schedule.costs.to_blend()) > -leeway:
            while workers.busy < workers.count and (found := schedule.next_job(left)):
                workers.start(*found)
            if not workers.busy:
                return
            watch(field, deadline - time.monotonic())
            for entrant, job, report in workers.reports(min(left + leeway, _SECONDS_BETWEEN_LOOKS)):
                schedule.hear(entrant, job, report)
                if report.result:
                    used = field.spec.time_limit - max(deadline - time.monotonic(), 0)
                    write_text(field.folder / _SECONDS_FILE, str(max(used, recorded)))
                step = "its run" if job.member is None else f"member {job.member}"
                facts = entrant.title, step, report.seconds, deadline - time.monotonic()
                logger.info("%s, %s: %.2f s, with %.1f s left. %s", *facts, entrant.remark)

    with workers:
        work(schedule.leeway)
    if field.to_blend(State.DONE):
        return []
    if len(failed := field.having(State.FAILED)) == len(field.entrants):
        kind = InputError if schedule.wrong_input else TabbenchError
        cause = schedule.wrong_input or failed[0].remark
        raise kind(f"Every model failed. {cause} The logs are in {field.folder / 'members'}.")
    for entrant in field.entrants:
        entrant.running = 0
    fallback = schedule.fall_back()
    with workers:
        work(math.inf)
    if fallback.state != State.DONE:
        raise TabbenchError(f"No model finished, and {fallback.title} failed: {fallback.remark}")
    return [
        f"time_limit={field.spec.time_limit:g} was too short for any candidate, so this is one "
        "quick model, compared with no other. Repeat the command with a longer limit."
    ]


def _place(field: Field, interrupted: bool) -> tuple[Path, dict[str, str]]:
    """The blend's folder and ids. An interrupted race is not the row that its limit stands for."""
    spec, split = field.spec, field.split
    asked: dict[str, object] = {
        "limits": [spec.time_limit, spec.predict_limit],
        "interrupted": interrupted,
    }
    if barred := sorted(name for name, one in spec.models.items() if not spec.may_blend(one)):
        asked["only_ranked"] = barred
    config_id = digest(asked | {"race": field.method}, 8)
    run_id = digest({"config": config_id, "race": field.id}, 12)
    folder = field.root.folder_for(
        run_id, model="race", dataset=field.table.name, fold=split.fold, seed=field.settings.seed
    )
    return folder, {"config_id": config_id, "run_id": run_id}


def _stored(field: Field) -> Raced | None:
    """The finished race, under today's names and reading settings, unless it has work to redo."""
    folder, _ = _place(field, interrupted=False)
    model = folder / MODEL_FOLDER
    if field.settings.save_model is not False and (not model.is_dir() or damage_in(model)):
        return None
    try:
        result = read_result(folder)
        verdict = Verdict.model_validate_json((folder / RACE_FILE).read_bytes())
    except (OSError, ValueError, StoreError):
        return None
    if result is None or any(row.was_killed for row in verdict.standings):
        return None
    field.resume()  # which brings the members' runs up to date, for a refit
    adopt_reading(folder, field.table.layout)
    dataset = field.table.name if field.settings.dataset.name else None
    return Raced(folder, renamed(folder, result, field.settings.name, dataset), verdict, True)


def _blend(
    field: Field, started: float, earlier: float, interrupted: bool, notices: list[str]
) -> Raced:
    spec, settings, table = field.spec, field.settings, field.table
    folder, ids = _place(field, interrupted)
    limits = [f"{spec.time_limit:g} s", *["interrupted"] * interrupted]
    limits += [f"predict_limit={spec.predict_limit:g}"] if spec.predict_limit else []
    limits += ["keep_rows"] if spec.keep_rows else []
    name = settings.name if settings.name and not interrupted else f"race ({', '.join(limits)})"
    request = Request(
        name=name, decision=settings.decision, cross_fit=True, predict_limit=spec.predict_limit
    )
    done = field.to_blend(State.DONE)
    runs = [(entrant.run.folder, entrant.result) for entrant in done if entrant.result]
    subject = {"positive": done[0].run.positive, "own_metric": settings.derived.own_metric}
    result = build_ensemble(folder, runs, request, settings.metric_on(table), **ids, **subject)
    # What went on candidates that did not finish is the cost of the search.
    searching = max(0, time.monotonic() - started + earlier - result.seconds.fit)
    of_race = {
        "seed": settings.seed,
        "dataset": table.name,
        "seconds": result.seconds.model_copy(update={"tune": searching}),
        "details": result.details | {"time_limit": spec.time_limit},
    }
    result = result.model_copy(update=of_race)
    if result.seconds_per_thousand > (spec.predict_limit or math.inf):
        notices.append("Even the fastest model takes longer than predict_limit.")
    verdict = Verdict(
        time_limit=spec.time_limit,
        metric=result.metric,
        expected=expected_of(folder, result, field.metric),
        gain=gain_over_best(field, result),
        gain_with_rows=gain_with_rows(field, folder, result),
        earlier_seconds=earlier,
        predict_seconds=result.seconds_per_thousand,
        standings=standings_of(field, result),
        interrupted=interrupted,
        notices=notices,
        seconds=time.monotonic() - started,
    )
    write_result(folder, result)
    write_text(folder / RACE_FILE, verdict.model_dump_json(indent=2) + "\n")
    if not interrupted:
        remove(_place(field, interrupted=True)[0])
    return Raced(folder, result, verdict)
