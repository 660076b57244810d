"""What `tabbench race` shows: the time left and the best so far, then the answer."""

from pathlib import Path

from rich.table import Column

from tabbench.cli.console import console, paragraph, plain_table, say, warn
from tabbench.cli.views.run import StatusLine, show_decision, show_how_to_predict
from tabbench.specs import SplitSpec
from tabbench.specs.race import RaceSpec
from tabbench.store.runs import MODEL_FOLDER, refit_advice
from tabbench.store.verdict import Placing, Verdict, reservations
from tabbench.sweeps.race.lineup import Lineup, State
from tabbench.sweeps.race.running import Raced
from tabbench.wording import counted, duration, how_to_install, listing, quoted, score_text

_WHY_A_BLEND = (
    "That looks worse, but the best of many scores is partly luck. The blend is saved because it "
    "depends less on that luck, and so is the safer choice for new rows."
)


class RaceLine(StatusLine):
    """In a terminal it counts down. Elsewhere it prints a line when something has changed."""

    shown = ""

    def watch(self, lineup: Lineup, left: float) -> None:
        state = ""
        if done := lineup.having(State.DONE):
            best = min(done, key=lambda candidate: candidate.error)
            score = score_text(lineup.metric.score_with(best.error))
            state += f", {len(done)} finished, best {best.title} ({lineup.metric.name} {score})"
        if active := [candidate.title for candidate in lineup.candidates if candidate.running]:
            state += f"; fitting {listing(active, 2)}"
        if console.is_terminal or state != self.shown:
            before = self.last_printed
            self.show(f"{max(left, 0):.0f} s left{state}")
            self.shown = state if self.last_printed != before else self.shown


def show_race(raced: Raced, folder: Path, spec: RaceSpec) -> None:
    result, verdict = raced.result, raced.verdict
    stored = " (stored result; force=true redoes it)" if raced.was_stored else ""
    spent = f"{verdict.seconds:.0f} s"
    if verdict.earlier_seconds >= 0.5:
        spent += f", after {verdict.earlier_seconds:.0f} s of earlier fits"
    say(f"\n{result.label} on {result.dataset}, in {spent}{stored}", "bold")
    finished = [row for row in verdict.standings if row.state == State.DONE]
    _show_finished(finished, verdict)
    _show_others([row for row in verdict.standings if row not in finished], verdict)
    console.print()
    if raced.not_installed:
        say(_not_installed_text(raced.not_installed, spec))
    paragraph(_blend_text(finished, verdict, result.scores["val"].get(verdict.metric)))
    if barred := [row.name for row in finished if not row.may_blend]:
        paragraph(_kept_rows_text(barred, verdict))
    _show_expected(verdict, spec.settings.split)
    show_decision(result)
    for notice in verdict.notices:
        warn(notice)
    if verdict.interrupted:
        say("Interrupted: this is the best so far. Repeat the command to go on.", "yellow")
    if not (folder / MODEL_FOLDER).is_dir():
        return
    if result.share_seen < 1:
        say(refit_advice(folder, result))
    models = {row.model for row in finished if row.weight} & spec.models.keys()
    own = {spec.models[model].model_package for model in models} - {"tabbench"}
    say(f"It takes about {duration(verdict.predict_seconds)} for 1,000 rows. To use it:")
    show_how_to_predict(folder, sorted(own))


def _show_finished(finished: list[Placing], verdict: Verdict) -> None:
    numbers = f"out-of-fold {verdict.metric}", "rows in a fit", "in the blend"
    table = plain_table(
        Column("finished", overflow="fold"), *(Column(title, justify="right") for title in numbers)
    )
    for row in finished:
        weight = f"{row.weight:.0%}" if row.weight else "" if row.may_blend else "keeps rows"
        table.add_row(row.name, _score(row.score), f"{row.rows:,}" if row.rows else "", weight)
    console.print(table)


def _show_others(others: list[Placing], verdict: Verdict) -> None:
    if begun := [row for row in others if row.state not in (State.WAITING, State.LEFT_OUT)]:
        table = plain_table(
            Column("not fully compared", overflow="fold"),
            Column("first fold", justify="right"),
            Column("why", overflow="fold"),
        )
        for row in begun:
            why = row.remark or ("interrupted" if verdict.interrupted else "out of time")
            table.add_row(row.name, _score(row.first_fold), f"{row.state}: {why}")
        console.print("", table, sep="")
    if reasons := dict.fromkeys(row.remark for row in others if row.state == State.LEFT_OUT):
        paragraph(f"\nLeft out: {' '.join(reasons)}")
    if waiting := [row.name for row in others if row.state == State.WAITING]:
        paragraph(f"\nNot started, for lack of time: {listing(waiting, 30)}.")


def _not_installed_text(models: tuple[str, ...], spec: RaceSpec) -> str:
    extras = list(filter(None, (spec.models[model].about.extra for model in models)))
    how = f" To add them: {how_to_install(*extras)}" if extras else ""
    return f"Not installed, so not tried: {listing(models)}.{how}"


def _blend_text(finished: list[Placing], verdict: Verdict, score: float | None) -> str:
    members = [row for row in finished if row.weight]
    best = next(row for row in finished if row.may_blend)
    kind = "single model" if best is finished[0] else "single model that keeps no rows"
    text = f"The best {kind} is {best.name}."
    if members == [best]:
        return f"{text} No blend improves on it."
    blend = f"the blend of {counted(len(members), 'model')}"
    if verdict.gain is None:
        return f"{text} The model is {blend}."
    if verdict.gain < 0:
        return f"{text} Out of fold, {blend} scores {_score(score)}. {_WHY_A_BLEND}"
    return f"{text} Out of fold, {blend} has {verdict.gain:.1%} less error."


def _kept_rows_text(barred: list[str], verdict: Verdict) -> str:
    text = f"The saved model leaves out {listing(barred)}, which would put rows of your data in it."
    if (verdict.gain_with_rows or 0) < 0.0005:
        return f"{text} That costs no accuracy."
    return f"{text} With keep_rows=true it would have {verdict.gain_with_rows:.1%} less error."


def _show_expected(verdict: Verdict, split: SplitSpec) -> None:
    expected, shifts = verdict.expected, [verdict.expected_later, verdict.expected_new_groups]
    rows = {"time": " on later rows", "group": " on new groups"}.get(split.kind, "")
    rows = " on rows like these" if any(shifts) else rows
    basis = "test rows" if expected.basis == "test" else "cross-validation"
    constant = "" if verdict.constant is None else f" A constant scores {_score(verdict.constant)}."
    paragraph(f"Expected {verdict.metric}: {expected.text}{rows}, from {basis}.{constant}", "bold")
    for reservation in reservations(verdict):
        paragraph(reservation, "bold yellow")
    if periods := (verdict.expected_later or expected).periods:
        scores = ", ".join(_score(score) or "undefined" for score in periods)
        paragraph(f"Period by period, the latest last: {scores}.")
    if verdict.checked and not any(shifts):
        columns = quoted(verdict.checked)
        paragraph(f"A quick check found no clear change for later or new values of {columns}.")


def _score(score: float | None) -> str:
    return "" if score is None else score_text(score)
