"""Apply a run's saved model to a new file, writing one row of predictions for each of its rows.

The file needs the columns that the model was trained on, in any order. It needs no target.

examples:
  tabbench predict results new.csv
  tabbench predict results/runs/houses-lightgbm-f0-s0-1a2b3c new.csv --out predictions.csv
"""

import argparse
from pathlib import Path

import pandas as pd

from tabbench.api.loading import SavedModel
from tabbench.cli import flags, saved_model
from tabbench.cli.console import say
from tabbench.data.loading import read_cells
from tabbench.data.readers.cells import cell_text, find_column
from tabbench.errors import InputError
from tabbench.reporting.render.output import csv_text, write_csv
from tabbench.store.outputs import check_files, write_file
from tabbench.wording import counted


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
    parser.add_argument("--out", "-o", help="a CSV or .parquet file (standard output)")
    flags.add_force(parser)


def main(arguments: argparse.Namespace) -> int:
    later = map(Path, [arguments.file, *arguments.reading])
    arguments.run += [path for path in later if path.parent.name == "runs" and path.is_dir()]
    model = saved_model.load_from(arguments)
    named = None if arguments.out in ("", "-") else arguments.out
    inputs = saved_model.inputs_of(model, *arguments.run, arguments.file)
    (out,) = check_files([named], inputs, arguments.force)
    if out and out.suffix.lower() not in ("", ".csv", ".txt", ".parquet"):
        raise InputError(f"--out {out}: cannot write {out.suffix} files. Use .csv or .parquet.")
    reading = saved_model.dataset_keys(arguments.reading)
    predictions = model.predictions(
        arguments.file, threshold=arguments.threshold, interval=arguments.interval, **reading
    )
    if model.fitted.classes:
        predictions["prediction"] = _as_spelt(predictions["prediction"], model)
    if arguments.keep:
        cells = read_cells(arguments.file, model.fitted.layout, **reading)
        kept = dict.fromkeys(find_column(name, cells.columns, "--keep") for name in arguments.keep)
        if clash := [name for name in kept if name in predictions]:
            raise InputError(f"--keep {clash[0]}: the output has a column of that name already.")
        predictions = pd.concat([cells[list(kept)].reset_index(drop=True), predictions], axis=1)
    if not out:
        print(csv_text(predictions), end="")
        return 0
    if out.suffix.lower() == ".parquet":
        write_file(out, predictions.to_parquet(index=False))
    else:
        write_csv(predictions, out)
    say(f"Wrote {counted(len(predictions), 'prediction')} to {out}")
    return 0


def _as_spelt(labels: pd.Series, model: SavedModel) -> pd.Series:
    """Labels such as `TRUE` and `+1` as text, since a file would not show their values so."""
    spellings = dict(zip(model.classes.tolist(), model.fitted.classes, strict=True))
    is_shown = all(isinstance(v, str) or s in (str(v), cell_text(v)) for v, s in spellings.items())
    is_one_type = len(set(map(type, spellings))) == 1
    return labels if is_shown and is_one_type else labels.map(spellings)
