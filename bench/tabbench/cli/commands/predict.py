"""Apply a run's saved model to a new file, writing one row of predictions for each of its rows.

The file needs the columns that the model was trained on, in any order. It needs no target.

examples:
  tabbench predict results new.csv
  tabbench predict results/runs/houses-lightgbm-f0-s0-1a2b3c new.csv --out predictions.csv
"""

import argparse
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.api.loading import SavedModel
from tabbench.cli import flags, saved_model
from tabbench.cli.console import progress_line, say
from tabbench.cli.spool import Spool
from tabbench.data.parts import for_each_part
from tabbench.data.readers.cells import cell_text, find_column
from tabbench.errors import InputError
from tabbench.store.outputs import check_files
from tabbench.wording import counted

logger = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    saved_model.add_arguments(parser, nargs=1)
    parser.add_argument("file", metavar="FILE", help="the new rows, in any format of a dataset")
    parser.add_argument(
        "reading", nargs="*", metavar="dataset.KEY=VALUE", help="for an ambiguous file"
    )
    parser.add_argument(
        "--keep", action="append", metavar="COLUMN", help="copy this column, such as an id"
    )
    parser.add_argument(
        "--threshold", type=float, metavar="P", help="predict the positive class from P up"
    )
    parser.add_argument(
        "--interval", type=float, metavar="SHARE", help="add bounds that hold this share, as in 0.9"
    )
    parser.add_argument(
        "--reasons", type=int, metavar="N", help="add the N columns that moved each prediction most"
    )
    parser.add_argument("--out", "-o", help="a CSV or .parquet file (standard output)")
    flags.add_force(parser)


def main(arguments: argparse.Namespace) -> int:
    if arguments.reasons is not None and arguments.reasons < 1:
        raise InputError(f"--reasons {arguments.reasons}: ask for at least one.")
    later = map(Path, [arguments.file, *arguments.reading])
    arguments.run += [path for path in later if path.parent.name == "runs" and path.is_dir()]
    model = saved_model.load_from(arguments)
    named = None if arguments.out in ("", "-") else arguments.out
    inputs = model.inputs(*arguments.run, arguments.file)
    (out,) = check_files([named], inputs, arguments.force)
    if out and out.suffix.lower() not in ("", ".csv", ".txt", ".parquet"):
        raise InputError(f"--out {out}: cannot write {out.suffix} files. Use .csv or .parquet.")
    reading = saved_model.dataset_keys(arguments.reading)
    is_parquet = bool(out and out.suffix.lower() == ".parquet")
    with Spool(is_parquet) as spool, progress_line() as show:
        predicting = _Predicting(model, arguments, show)
        parts = for_each_part(
            arguments.file,
            model.fitted.layout,
            lambda features, cells: spool.add(predicting.table_of(features, cells)),
            **reading,
        )
        spool.write(parts, out)
    if predicting.method:
        logger.warning("%s", predicting.method)
    if out:
        say(f"Wrote {counted(sum(part.rows for part in parts), 'prediction')} to {out}")
    return 0


@dataclass
class _Predicting:
    """Makes the output for each part of the file. `method` says how any reasons were found."""

    model: SavedModel
    arguments: argparse.Namespace
    show: Callable[[str], None]
    method: str = ""

    def table_of(self, features: pd.DataFrame, cells: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        model, arguments = self.model, self.arguments
        table = model.table_for(features, arguments.threshold, arguments.interval)
        if model.fitted.classes:
            table["prediction"] = _as_spelt(table["prediction"], model)
        done = f"{features.index[-1] + 1 if len(features) else 0:,} rows"
        if arguments.reasons:
            found = model.contributions_for(
                features, lambda share: self.show(f"Reasons for {done}: {share:.0%} done")
            )
            table, self.method = table.join(_largest(found, arguments.reasons)), _method(found)
        self.show(f"{done} predicted")
        return _with_kept(table, cells(), arguments.keep) if arguments.keep else table


def _with_kept(table: pd.DataFrame, cells: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    kept = dict.fromkeys(find_column(name, cells.columns, "--keep") for name in names)
    if clash := [name for name in kept if name in table]:
        raise InputError(f"--keep {clash[0]}: the output has a column of that name already.")
    return pd.concat([cells[list(kept)].reset_index(drop=True), table], axis=1)


def _largest(contributions: pd.DataFrame, count: int) -> pd.DataFrame:
    """Each row's columns with the largest effects, up or down, as `reason_1`, `effect_1`, ..."""
    names, effects = contributions.columns[:-1].to_numpy(), contributions.to_numpy()[:, :-1]
    reasons = {}
    for place, chosen in enumerate(np.argsort(-abs(effects), kind="stable").T[:count], 1):
        reasons[f"reason_{place}"] = names[chosen]
        reasons[f"effect_{place}"] = effects[np.arange(len(effects)), chosen]
    return pd.DataFrame(reasons)


def _method(contributions: pd.DataFrame) -> str:
    if contributions.attrs.get("method") != "sampled":
        return "The effects are exact Shapley values, by the booster's own method."
    error = max(contributions.attrs["standard_error"].values())
    return (
        f"The effects are sampled Shapley values, with standard errors of up to about {error:.2g}."
    )


def _as_spelt(labels: pd.Series, model: SavedModel) -> pd.Series:
    """Labels such as `TRUE` and `+1` as text, since a file would not show their values so."""
    spellings = dict(zip(model.classes.tolist(), model.fitted.classes, strict=True))
    is_shown = all(isinstance(v, str) or s in (str(v), cell_text(v)) for v, s in spellings.items())
    is_one_type = len(set(map(type, spellings))) == 1
    return labels if is_shown and is_one_type else labels.map(spellings)
