"""The arguments shared by the commands that rank stored scores."""

import argparse

from tabbench.fitting.own_metrics import OwnMetrics
from tabbench.reporting.ranking.leaderboard import Leaderboard, build_leaderboard
from tabbench.reporting.scores.selection import Selection
from tabbench.reporting.scores.sources import DEFAULT_SOURCE, read_sources
from tabbench.store.outputs import Inputs


def add_filters(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what to rank (repeat an option, or use commas)")
    for name, text in {
        "metric": "rank by this; of several, each dataset uses the first that it has",
        "model": "only these models; * matches anything",
        "dataset": "only these datasets; * matches anything",
        "task": "only binary, multiclass, classification or regression datasets",
    }.items():
        group.add_argument(f"--{name}", action="append", default=[], metavar="NAME", help=text)
    add_own_metrics(parser)


def add_own_metrics(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for a metric or model of your own")
    for flag, word, text in (
        ("--trust", "MODULE", "let a metric run code from this module or package"),
        ("--config-dir", "DIR", "its folder, if it is not where the runs found it"),
    ):
        group.add_argument(flag, action="append", default=[], metavar=word, help=text)


def own_metrics(arguments: argparse.Namespace) -> OwnMetrics:
    return OwnMetrics.read(arguments.config_dir, arguments.trust)


def add_sources(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="DIR|CSV",
        help=f"results folders, scores files or leaderboard files (default: {DEFAULT_SOURCE})",
    )
    add_filters(parser)
    parser.add_argument(
        "--datasets-of",
        action="append",
        default=[],
        metavar="MODEL",
        help="keep only the datasets that this model was run on",
    )
    parser.add_argument("--against", metavar="MODEL", help="test each model against this one")
    parser.add_argument(
        "--complete-only",
        action="store_true",
        help="keep only the datasets on which every model finished every fold",
    )
    parser.add_argument(
        "--current-only", action="store_true", help="leave out runs whose code has changed since"
    )
    parser.add_argument(
        "--assume-same-splits",
        action="store_true",
        help="rank scores without fingerprints, such as a paper's, together with your runs",
    )


def inputs_of(arguments: argparse.Namespace) -> Inputs:
    return Inputs(arguments.sources or [DEFAULT_SOURCE])


def read_leaderboard(arguments: argparse.Namespace) -> Leaderboard:
    filters = arguments.metric, arguments.model, arguments.dataset, arguments.task
    selection = Selection(
        *filters,
        arguments.complete_only,
        arguments.assume_same_splits,
        own_metrics(arguments),
        arguments.current_only,
        arguments.config_dir,
        arguments.datasets_of,
        arguments.against,
    )
    return build_leaderboard(read_sources(arguments.sources), selection)
