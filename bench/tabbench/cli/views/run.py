"""What `tabbench run` shows: the data, the training as it goes, and the scores."""

import math
import shlex
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from rich.live import Live
from rich.spinner import Spinner
from rich.table import Column
from rich.text import Text

from tabbench.cli.console import console, plain_table, say, warn
from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.fitting.decisions import threshold_metric
from tabbench.fitting.progress import Listener
from tabbench.runs.labels import show_value
from tabbench.runs.plan import Run
from tabbench.store.result import Result
from tabbench.store.runs import LOG_FILE
from tabbench.wording import counted, listing, printable, run_title, score_text

_SECONDS_BETWEEN_LINES = 2
_NO_EPOCH: tuple[float, int, float] = (math.inf, 0, math.nan)  # error, epoch, score


def show_data(table: Table, splits: Sequence[Split]) -> None:
    kinds = [f"{len(table.numeric)} numeric", f"{len(table.categorical)} categorical"]
    kinds += [f"{len(table.text)} text"] if table.text else []
    weighted = "" if table.weights is None else ", weighted"
    say(
        f"{table.name}: {table.task_text}, {len(table):,} rows, {listing(kinds)} columns{weighted}",
        "bold",
    )
    first = splits[0]
    folds = f"{len(splits)} folds; the first has " if len(splits) > 1 else ""
    parts = f"{len(first.train):,} train, {len(first.val):,} validation, {len(first.test):,} test"
    say(f"{folds}{parts} rows" if len(first.test) else "No test rows: scores are out-of-fold")
    for warning in table.warnings:
        warn(warning)


class StatusLine(Listener):
    """Shows progress as one live line in a terminal, or else as a line every few seconds."""

    def __init__(self, label: str) -> None:
        self.label, self.stage = label, ""
        self.spinner = Spinner("dots", Text(printable(f"{label}: starting")))
        self.live = Live(self.spinner, console=console, transient=True, refresh_per_second=4)
        self.last_printed = -math.inf

    def __enter__(self) -> Self:
        if console.is_terminal:
            self.live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.live.stop()

    def members(self, done: int, count: int, score: float | None) -> None:
        self.stage = f"{done} of {counted(count, 'fit')} done"
        self.show(self.stage)

    def show(self, state: str) -> None:
        if console.is_terminal:
            self.spinner.update(text=Text(printable(f"{self.label}: {state}")))
        elif time.monotonic() - self.last_printed >= _SECONDS_BETWEEN_LINES:
            self.last_printed = time.monotonic()
            say(f"{self.label}: {state}")


class TrainingLine(StatusLine):
    def __init__(self, run: Run) -> None:
        super().__init__(run.label)
        self.trials = run.settings.tune.trials
        self.metric = run.settings.metric_for(run.task)
        self.best = _NO_EPOCH

    def members(self, done: int, count: int, score: float | None) -> None:
        super().members(done, count, score)
        self.best = _NO_EPOCH

    def trial(self, index: int, epoch: int, best_score: float | None) -> None:
        state = f"{index}" + (f" of {self.trials}" if self.trials else "") + " trials done"
        if best_score is not None:
            state += f", best validation {self.metric.name} {score_text(best_score)}"
        self.show(state + (f"; the next is at epoch {epoch}" if epoch else ""))

    def epoch(self, epoch: int, score: float) -> None:
        self.best = min(self.best, (self.metric.error(score), epoch, score))
        _, best_epoch, best_score = self.best
        stage = f"{self.stage}; " if self.stage else ""
        self.show(
            f"{stage}epoch {epoch}, validation {self.metric.name} {score_text(score)}, "
            f"best {score_text(best_score)} (epoch {best_epoch})"
        )


def show_result(result: Result, folder: Path, was_stored: bool) -> None:
    title = "\n" + run_title(result.label, result.dataset, result.fold, result.seed)
    if result.status == "failed":
        say(f"{title}: failed. {result.error}", "bold red")
        say(f"Log: {folder / LOG_FILE}")
        return
    if result.status == "unsupported":
        say(f"{title}: unsupported. {result.error}", "yellow")
        return
    say(title + (" (stored result; force=true redoes it)" if was_stored else ""), "bold")
    held_out = "out-of-fold" if "bag" in result.details else "validation"
    parts = {"val": held_out} | ({"test": "test"} if "test" in result.scores else {})
    table = plain_table("metric", *(Column(title, justify="right") for title in parts.values()))
    for name in dict.fromkeys([*(n for part in parts for n in result.scores[part]), result.metric]):
        scores = (result.scores[part].get(name) for part in parts)
        cells = ("undefined" if score is None else score_text(score) for score in scores)
        table.add_row(name, *cells, style="bold" if name == result.metric else None)
    console.print(table)
    if result.trials:
        _show_tuning(result, folder)
    show_decision(result)
    if result.trials or result.decision.calibrate or _is_chosen(result):
        say(f"The {held_out} scores are optimistic, because these choices were made on those rows.")
    say(_effort(result))
    say(f"Stored in {folder}")


def show_decision(result: Result) -> None:
    if result.threshold is not None:
        best_for = threshold_metric(result.declared_metric).name
        why = f", the best for {best_for} on the held-out rows" if _is_chosen(result) else ""
        when = f"at a probability of {result.threshold:.3g} or more"
        say(f"It predicts {result.positive!r} {when}{why}.")
    for caution in result.cautions:
        warn(caution)


def show_how_to_predict(folder: Path, trust: Iterable[str]) -> None:
    flags = [word for module in trust for word in ("--trust", module)]
    say("  " + shlex.join(["tabbench", "predict", str(folder), "new.csv", *flags]))


def _is_chosen(result: Result) -> bool:
    return result.threshold is not None and result.threshold != result.decision.threshold


def _show_tuning(result: Result, folder: Path) -> None:
    details = result.details
    count = counted(result.trials, "trial")
    winner = f"trial {details['best_trial']}" if details["best_trial"] else "the defaults"
    say(f"Tuned in {result.seconds.tune:.1f} s. Best of {count}: {winner}")
    # As overrides, so that they can be pasted into a command.
    say("  " + shlex.join(f"{k}={show_value(v)}" for k, v in details["best_settings"].items()))
    if shares := details.get("setting_importance"):
        say("What mattered most: " + ", ".join(f"{k} ({v:.0%})" for k, v in [*shares.items()][:3]))
    if blended := details.get("blended_trials"):
        say("Blend of trials " + ", ".join(f"{b['trial']} ({b['weight']:.0%})" for b in blended))
    say(f"Trials in {folder.parents[1] / 'studies' / details['study']}")


def _effort(result: Result) -> str:
    on_device = f" on {result.hardware['device']}" if "device" in result.hardware else ""
    seconds = result.seconds
    parts = [f"Fit {seconds.fit:.1f} s{on_device}", f"predict {seconds.predict:.2f} s"]
    if bag := result.details.get("bag"):
        parts.append(counted(bag["members"], "member"))
    if result.epochs:
        averaged = " on average" if bag else ""
        parts.append(f"best epoch {result.best_epoch} of {result.epochs}{averaged}")
    if result.protocol and (result.protocol.refit or (bag and result.split == "time")):
        parts.append("refitted on training and validation rows")
    if result.time_limit_reached:
        parts.append("stopped by the time limit")
    return ", ".join(parts)
