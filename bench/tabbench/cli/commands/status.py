"""Show what is done, failed, unsupported and unfinished in a results folder, and why."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Sequence

from rich.cells import cell_len
from rich.table import Column
from rich.text import Text

from tabbench.cli.console import console, plain_table, say
from tabbench.errors import InputError
from tabbench.store.runs import RunStore
from tabbench.store.survey import RunState, survey
from tabbench.wording import run_title

_STYLES = {"done": "green", "failed": "bold red", "unsupported": "dim", "unfinished": "yellow"}
_MOST_LISTED = 20
_COLUMN_GAP = 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default="results", metavar="DIR")
    parser.add_argument(
        "--all", action="store_true", help="list every unfinished and unsupported run"
    )


def main(arguments: argparse.Namespace) -> int:
    store = RunStore(arguments.folder)
    if not store.root.is_dir():
        raise InputError(f"There is no folder {store.root}. Name the results_dir of your runs.")
    found = survey(store)
    states = sorted(
        found.states, key=lambda s: (s.run.dataset, s.run.label, s.run.fold, s.run.seed)
    )
    if not states and not found.unreadable:
        say(f"There are no runs in {store.root}.")
        return 0
    _show_grid(states)
    say(f"{store.root}: {_tally(states, ', ')}", "bold")
    most = len(states) if arguments.all else _MOST_LISTED
    for status, limit in (("unsupported", most), ("unfinished", most), ("failed", len(states))):
        _show_runs([state for state in states if state.status == status], limit)
    for message in found.unreadable:
        say(f"\n{message}", "red")
    return 0


def _show_grid(states: Sequence[RunState]) -> None:
    """Print a row per model and a column per dataset, split into tables that fit the screen."""
    groups: dict[str, dict[str, list[RunState]]] = defaultdict(lambda: defaultdict(list))
    for state in states:
        groups[state.run.dataset][state.run.label].append(state)
    labels = sorted({state.run.label for state in states})
    room = console.width - min(max(map(cell_len, ["model", *labels])), console.width // 2)
    pages: list[dict[str, list[Text]]] = []
    left = 0
    for dataset, by_label in groups.items():
        cells = [_tally(by_label[label]) for label in labels]
        lines = [dataset, *(line for cell in cells for line in cell.plain.splitlines())]
        width = max(map(cell_len, lines)) + _COLUMN_GAP
        if width > left:
            pages.append({})
            left = room
        pages[-1][dataset] = cells
        left -= width
    for page in pages:
        table = plain_table(*(Column(name, overflow="fold") for name in ("model", *page)))
        for row in zip(labels, *page.values(), strict=True):
            table.add_row(*row)
        console.print(table, "")


def _tally(states: Sequence[RunState], separator: str = "\n") -> Text:
    counts: Counter[str] = Counter(state.status for state in states)
    parts = [Text(f"{counts[s]:,} {s}", style) for s, style in _STYLES.items() if counts[s]]
    return Text(separator).join(parts or [Text("-", "dim")])


def _show_runs(states: Sequence[RunState], limit: int) -> None:
    if states:
        say(f"\n{states[0].status.capitalize()}", _STYLES[states[0].status])
    # Runs with a log come first: they have started, so there is more to learn from them.
    for state in sorted(states, key=lambda state: state.log is None)[:limit]:
        run = state.run
        say(f"{run_title(run.label, run.dataset, run.fold, run.seed)}: {state.remark}")
        if state.log:
            say(f"  Log: {state.log}")
    if len(states) > limit:
        say(f"and {len(states) - limit:,} more, which --all lists")
