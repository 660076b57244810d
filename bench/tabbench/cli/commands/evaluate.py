"""Score a saved model on newly labelled rows, beside what was promised and a constant.

The file needs the model's columns and the target. Rows without a target are left out.

examples:
  tabbench evaluate houses-model sold-since.csv --by town
  tabbench evaluate houses-model sold-since.csv --json scores.json --fail-on-regression
"""

import argparse

from rich.table import Column

from tabbench.cli import flags, saved_model
from tabbench.cli.console import console, paragraph, plain_table, say
from tabbench.errors import InputError
from tabbench.runs.evaluation import Evaluation
from tabbench.store.outputs import check_files, write_file
from tabbench.wording import counted, score_text

_MOST_MOVED = 5


def configure(parser: argparse.ArgumentParser) -> None:
    saved_model.add_arguments(parser, nargs=1)
    parser.add_argument("file", metavar="FILE", help="the labelled rows, in any format")
    parser.add_argument(
        "reading", nargs="*", metavar="dataset.KEY=VALUE", help="for an ambiguous file"
    )
    parser.add_argument("--by", metavar="COLUMN", help="also score each value of this column")
    parser.add_argument("--json", metavar="OUT", help="write everything as JSON")
    parser.add_argument(
        "--fail-on-regression",
        action="store_true",
        help="exit with 1 if the score is worse than promised, by more than chance",
    )
    flags.add_force(parser)


def main(arguments: argparse.Namespace) -> int:
    model = saved_model.load_from(arguments)
    inputs = model.inputs(*arguments.run, arguments.file)
    (out,) = check_files([arguments.json], inputs, arguments.force)
    reading = saved_model.dataset_keys(arguments.reading)
    evaluation = model.evaluate(arguments.file, by=arguments.by, **reading)
    say(f"{counted(evaluation.rows, 'labelled row')} in {arguments.file}", "bold")
    _show_scores(evaluation)
    _show_parts(evaluation, arguments.by)
    _show_promise(evaluation)
    if moved := list(evaluation.moved.items())[:_MOST_MOVED]:
        shares = ", ".join(f"{name!r} ({share:.0%})" for name, share in moved)
        paragraph(f"Columns that have moved most, with the share of values that differ: {shares}.")
    if out:
        write_file(out, evaluation.model_dump_json(indent=2) + "\n")
    if arguments.fail_on_regression and evaluation.has_regressed is None:
        raise InputError(
            f"--fail-on-regression needs {evaluation.metric} to be known both for these rows and "
            "from the model's race or run."
        )
    return 1 if arguments.fail_on_regression and evaluation.has_regressed else 0


def _show_scores(evaluation: Evaluation) -> None:
    titles = "score", "95% interval", "best constant"
    table = plain_table("metric", *(Column(title, justify="right") for title in titles))
    for name, score in evaluation.scores.items():
        interval = " to ".join(map(score_text, evaluation.intervals.get(name, ())))
        constant = "" if (value := evaluation.constant[name]) is None else score_text(value)
        style = "bold" if name == evaluation.metric else None
        table.add_row(name, score_text(score), interval, constant, style=style)
    console.print(table, "", sep="")


def _show_parts(evaluation: Evaluation, column: str | None) -> None:
    if not column:
        return
    table = plain_table(
        Column(column, overflow="fold"), Column("rows", justify="right"), evaluation.metric
    )
    for part in evaluation.by:
        table.add_row(part.value, f"{part.rows:,}", part.text)
    console.print(table, "", sep="")


def _show_promise(evaluation: Evaluation) -> None:
    if not (promised := evaluation.promised):
        say("This model's folder does not say what score was expected of it.")
        return
    say(f"Promised {promised.metric}: {promised.expected.text}.")
    if later := promised.expected_later:
        say(f"On later rows: {later.text}.")
    if new := promised.expected_new_groups:
        say(f"On new values of {new.column!r}: {new.text}.")
    if evaluation.has_regressed is None:
        say(f"These rows do not give a {promised.metric} to compare with that.", "yellow")
    elif evaluation.has_regressed:
        say("The model does worse than promised, by more than chance.", "bold red")
    elif evaluation.below_usual:
        kind = " or ".join(["later rows"] * bool(later) + ["new groups"] * bool(new))
        say(f"The model does worse than on rows like its own, but as promised for {kind}.", "bold")
    else:
        say("The model does as well as promised, as far as these rows can tell.", "bold")
