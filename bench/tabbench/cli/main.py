"""The `tabbench` command. It imports a subcommand only to run it, so that help is instant."""

import argparse
import atexit
import gc
import io
import os
import re
import sys
import time
from collections.abc import Sequence
from difflib import get_close_matches
from importlib import import_module

import tabbench
from tabbench.errors import InputError, TabbenchError, suggest
from tabbench.wording import print_error

COMMANDS = {
    "race": "rank models on a table and blend the best, within a time limit",
    "run": "train and score one model on one dataset",
    "tune": "run, with tuning on by default",
    "sweep": "run many models on many datasets, then rank them",
    "data": "fetch, cache, describe and audit datasets",
    "status": "show what is done, failed and unfinished",
    "clean": "list the runs of outdated code, and remove them",
    "leaderboard": "rank the models in results folders or score CSVs",
    "compare": "show what changed between two leaderboards",
    "report": "write a self-contained HTML report",
    "ensemble": "blend stored runs into a weighted ensemble",
    "refit": "train a run's model on every row, to ship it",
    "predict": "apply a saved model to a new file",
    "evaluate": "score a saved model on newly labelled rows",
    "export": "write a saved model as one ONNX file",
    "explain": "rank the columns that a saved model relies on",
    "list": "list the models, datasets or suites",
}
_EXAMPLES = """examples:
  tabbench race dataset.path=houses.csv dataset.target=price time_limit=180 --out houses-model
  tabbench run model=ftt dataset=adult
  tabbench run model=lightgbm dataset.path=houses.csv dataset.target=price
  tabbench sweep model=mlp,ftt,lightgbm suite=quick seeds=3

`tabbench COMMAND --help` explains a command."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Return 0 if done, 1 if a run failed, 2 for wrong input, 130 for Ctrl-C."""
    if argv is None:  # started as a program, so process-wide settings are safe
        collect_garbage_rarely()
        # The locale may not encode all of the user's text.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()  # detect a closed pipe here, and not as Python exits
        return status
    except TabbenchError as error:
        print_error(error)
        return error.exit_status
    except KeyboardInterrupt:
        print(
            "\nInterrupted. Finished runs are kept: repeat the command to go on.", file=sys.stderr
        )
        return 130
    except BrokenPipeError:  # as in `tabbench list models | head`
        _drop_output()
        return 141
    except OSError as error:  # usually from the output, since the store raises StoreError
        place = f" ({error.filename})" if error.filename else ""
        print_error(f"{error.strerror or error}{place}.")
        try:
            sys.stdout.flush()
        except OSError:
            _drop_output()
        return 1
    except SystemExit as exit:
        # On a closed pipe Rich exits with 1, which here would mean a failed run.
        if isinstance(exit.__context__, BrokenPipeError):
            return 141
        raise


def collect_garbage_rarely() -> None:
    """Make the garbage collector run less often, to start and exit faster.

    Imports create a million long-lived objects, which Python would scan repeatedly while they load,
    and once more at exit.
    """
    gc.set_threshold(100_000, 10, 10)
    atexit.register(gc.freeze)


def _drop_output() -> None:
    """Discard pending output, so that Python does not fail again to write it at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(words: list[str]) -> int:
    started = time.monotonic()
    if not words or words[0].startswith("-"):
        parser = _top_parser()
        parser.parse_args(words)
        parser.print_help()
        return 0
    name, *rest = words
    if name not in COMMANDS:
        raise InputError(f"There is no command {name!r}. {suggest(name, COMMANDS)}")
    import_module("tabbench.cli.console").show_notices()
    command = import_module(f"tabbench.cli.commands.{name}")
    parser = _parser(f"tabbench {name}", command.__doc__)
    command.configure(parser)
    arguments, unknown = parser.parse_known_intermixed_args(
        rest, argparse.Namespace(started=started)
    )
    if unknown:
        raise InputError(f"{parser.prog} does not take {unknown[0]}. {_hint(unknown[0], parser)}")
    return command.main(arguments)


def _hint(word: str, parser: argparse.ArgumentParser) -> str:
    usage, name = parser.format_help(), word.partition("=")[0]
    if name.startswith("--"):
        # Without the dashes, which would make all names look alike.
        options = re.findall(r"^  --([\w-]+)", usage, re.MULTILINE)
        if near := get_close_matches(name[2:], options, n=1):
            return f"Did you mean --{near[0]}?"
        if "[KEY=VALUE" in usage:
            return f"Settings have no dashes: write {name[2:]}=VALUE."
    return f"See `{parser.prog} --help`."


def _top_parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<13}{summary}" for name, summary in COMMANDS.items())
    parser = _parser("tabbench", f"{tabbench.__doc__}\n\ncommands:\n{listing}")
    parser.usage, parser.epilog = "tabbench COMMAND [ARGUMENT ...]", _EXAMPLES
    parser.add_argument("--version", action="version", version=f"tabbench {tabbench.__version__}")
    return parser


def _parser(prog: str, description: str | None) -> argparse.ArgumentParser:
    formatter = argparse.RawDescriptionHelpFormatter
    return argparse.ArgumentParser(
        prog, description=description, formatter_class=formatter, allow_abbrev=False
    )
