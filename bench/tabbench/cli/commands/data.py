"""Fetch and cache datasets, show how they are read and split, and audit them.

examples:
  tabbench data dataset=adult
  tabbench data dataset.path=houses.csv dataset.target=price
  tabbench data suite=cc18
"""

import argparse
from collections.abc import Sequence

import numpy as np
import pandas as pd
from rich.table import Column

from tabbench.cli import options
from tabbench.cli.console import console, plain_table, say, warn
from tabbench.config.datasets import DATA_BLOCKS, compose_datasets
from tabbench.data.audit import Copies
from tabbench.data.loading import load_table
from tabbench.data.splits import Split, make_splits
from tabbench.data.table import Table
from tabbench.errors import InputError, suggest
from tabbench.specs import DatasetSpec, Settings, Spec, SplitSpec
from tabbench.wording import print_error

_MOST_LINES = 60


class _Data(Spec):
    dataset: DatasetSpec
    split: SplitSpec
    metric: str | None


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_overrides(parser)
    parser.add_argument(
        "--full", action="store_true", help="show every column, class and fold of every dataset"
    )


def main(arguments: argparse.Namespace) -> int:
    overrides, catalog = options.read_overrides(arguments)
    # Accept a run's other settings too, so that a `run` or `sweep` command line works with `data`.
    blocks = [*Settings.model_fields, *DATA_BLOCKS, "hydra"]
    for override in overrides:
        if override.block not in blocks:
            raise InputError(f"There is no setting {override.key}. {suggest(override.key, blocks)}")
    configs = compose_datasets([o for o in overrides if o.block in DATA_BLOCKS], catalog)
    everything = [_Data.parse(config) for config in configs]
    if arguments.cfg:
        return options.print_configs(everything)

    statuses, copies = [], Copies()
    for data in everything:
        try:
            table = load_table(data.dataset, data.split)
            splits = make_splits(table, data.split)
        except InputError as error:  # only this dataset is at fault, unlike with a network failure
            print_error(error)
            statuses.append(error.exit_status)
            continue
        say(_headline(table), "bold")
        if arguments.full or len(everything) == 1:
            _show_details(table, splits, None if arguments.full else _MOST_LINES)
        for warning in copies.warnings(table, data.dataset):
            warn(warning)
        if not table.warnings and len(everything) == 1:
            say("The audit found nothing.")
    if len(everything) > 1:
        say(f"\n{len(everything) - len(statuses)} of {len(everything)} datasets are ready.")
    return max(statuses, default=0)


def _headline(table: Table) -> str:
    return (
        f"{table.name}: {table.task_text}, target {table.layout['target']!r}, {len(table):,} rows, "
        f"{len(table.layout['columns']):,} columns"
    )


def _show_details(table: Table, splits: Sequence[Split], most: int | None) -> None:
    rows = [_column_line(table, column) for column in table.layout["columns"][:most]]
    _show(["column", "type", ">missing", ">distinct", "values"], rows, len(table.layout["columns"]))
    if table.classes:
        counts = zip(table.classes[:most], np.bincount(table.target), strict=False)
        classes = [[label, f"{n:,}", f"{n / len(table):.1%}"] for label, n in counts]
        _show(["class", ">rows", ">share"], classes, len(table.classes))
    else:
        values = [*np.quantile(table.target, [0, 0.5, 1]), table.target.mean(), table.target.std()]
        _show([">min", ">median", ">max", ">mean", ">std"], [[f"{v:.6g}" for v in values]], 1)
    folds = [
        [
            split.kind,
            *(f"{n:,}" for n in (split.fold, *map(len, (split.train, split.val, split.test)))),
        ]
        for split in splits[:most]
    ]
    _show(["split", ">fold", ">train", ">validation", ">test"], folds, len(splits))
    say("")


def _column_line(table: Table, column: dict) -> list[str]:
    values = table.features[next(iter(column.get("parts", [column["name"]])))]
    if column["kind"] in ("categorical", "text"):
        common = values.value_counts().index[:4]
        more = ", ..." if len(common) > 3 else ""
        shown = ", ".join(repr(name[:24])[1:-1] for name in common[:3]) + more
    elif column["kind"] == "date":
        ends = pd.to_datetime([values.min() * 86_400, values.max() * 86_400], unit="s")
        shown = " to ".join(str(end)[:10] for end in ends)
    elif column["kind"] == "boolean":
        shown = f"{values.mean():.1%} true"
    else:
        unit = " seconds" if column["kind"] == "duration" else ""
        shown = f"{values.min():.6g} to {values.max():.6g}{unit}"
    return [
        column["name"],
        column["kind"],
        f"{values.isna().sum():,}",
        f"{values.nunique():,}",
        shown,
    ]


def _show(headings: Sequence[str], lines: Sequence[Sequence[str]], total: int) -> None:
    """Print `lines`, the first of `total` rows. A heading that starts with `>` aligns right."""
    table = plain_table(
        *(
            Column(name.lstrip(">"), justify="right" if ">" in name else "left", overflow="fold")
            for name in headings
        )
    )
    for line in lines:
        table.add_row(*line)
    say("")
    console.print(table)
    if total > len(lines):
        say(f"and {total - len(lines):,} more, which --full shows")
