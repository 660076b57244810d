"""What `tabbench sweep` shows: the plan, then the progress with each failure as it happens."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

from rich import progress
from rich.table import Column

from tabbench.cli.console import console, plain_table, say, warn
from tabbench.runs.plan import Run
from tabbench.store.runs import LOG_FILE
from tabbench.store.sweeps import Ending
from tabbench.sweeps.cost import cost_of
from tabbench.sweeps.plan import Sweep
from tabbench.sweeps.slurm import Job
from tabbench.wording import counted, duration, listing


def show_plan(sweep: Sweep) -> None:
    runs = [*sweep.finished, *sweep.pending, *(run for run, _ in sweep.unreadable)]
    labels = sorted({run.label for run in runs})
    datasets = {run.fingerprints.data for run in runs}
    for warning in dict.fromkeys(sweep.warnings):
        warn(warning)
    say(
        f"{counted(len(runs), 'run')} of {counted(len(labels), 'model')} on "
        f"{counted(len(datasets), 'dataset')}: "
        f"{len(sweep.pending):,} to run, {len(sweep.finished):,} already done",
        "bold",
    )
    if sweep.pending:
        counts = [Counter(run.label for run in part) for part in (sweep.pending, sweep.finished)]
        headers = (Column(header, justify="right") for header in ("to run", "already done"))
        table = plain_table(Column("model", overflow="fold"), *headers)
        for label in labels:
            table.add_row(label, *(f"{count[label]:,}" for count in counts))
        console.print(table)
    for run, message in sweep.unreadable:
        say(f"Skipping {run.title}: {message}", "red")
    say("")


def show_cost(sweep: Sweep) -> None:
    cost = cost_of(sweep.pending, sweep.rows, sweep.store)
    source = (
        "stored runs" if cost.is_from_stored_runs else "our leaderboard's times on small tables"
    )
    hours = f"{cost.cpu_seconds / 3600:,.{2 if cost.cpu_seconds < 36_000 else 0}f}"
    say(
        f"Up to {counted(cost.fits, 'fit')}: about {hours} CPU-hours "
        f"({duration(cost.cpu_seconds)}), going by {source}."
    )
    if cost.unknown:
        say(f"That time leaves out {listing(cost.unknown)}. Store one run of each to include it.")
    longest, limit = (
        f"The longest task takes about {duration(cost.longest)}",
        sweep.cluster.timeout_min,
    )
    if sweep.cluster.kind != "slurm":
        say(f"{longest}.")
    elif cost.longest <= 60 * limit:
        say(f"{longest}, of the cluster's limit of {limit} min.")
    else:
        warn(f"{longest}, over cluster.timeout_min={limit}. It will need to be requeued.")


def show_jobs(submitted: Sequence[Job], queued: Sequence[Job], sweep: Sweep) -> None:
    if queued:
        say(f"Already in the queue, from an earlier sweep: {counted(len(queued), 'task')}.")
    if submitted:
        logs = submitted[0].folder.slurm_folder
        say(f"Submitted {counted(len(submitted), 'task')}. Their logs go to {logs}")
    arrays = dict.fromkeys(job.id.partition("_")[0] for job in (*queued, *submitted))
    say(f"They go on if you log out or press Ctrl-C. To stop them: scancel {' '.join(arrays)}")
    say(f"`{_status_command(sweep)}` shows how far they are.\n")


def follow(endings: Iterable[tuple[Run, Ending]], sweep: Sweep) -> list[Ending]:
    """Show a progress bar, or outside a terminal a line per run. Return the failures."""
    total, failures = len(sweep.pending), []
    counts: Counter[str] = Counter()
    notes: set[str] = set()
    with _bar() as bar:
        task = bar.add_task("starting", total=total)
        for number, (run, ending) in enumerate(endings, start=1):
            state = f"{ending.status} on {ending.device}" if ending.device else ending.status
            counts[state] += 1
            for note in set(ending.notes) - notes:
                warn(note)
                notes.add(note)
            bar.update(task, advance=1, description=_tally(counts))
            line = f"[{number}/{total}] {run.title}: {state}"
            if ending.status == "failed":
                failures.append(ending)
                say(f"{line}. {ending.error}", "red")
                if (log := ending.log or run.folder / LOG_FILE).exists():
                    say(f"  Log: {log}")
            elif not console.is_terminal:
                say(f"{line}. {ending.error}" if ending.error else line)
    say(f"{_tally(counts)}. Stored in {sweep.store.root}", "bold")
    if failures:
        say(f"Repeat the command to retry the failures. `{_status_command(sweep)}` lists them.")
    say("")
    return failures


def _status_command(sweep: Sweep) -> str:
    return shlex.join(["tabbench", "status", str(sweep.store.root)])


def _bar() -> progress.Progress:
    return progress.Progress(
        progress.SpinnerColumn(),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}"),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in sorted(counts.items()))
