"""Write a saved model as one ONNX file, which takes your own columns and needs only onnxruntime.

The file is first checked against the model on made-up rows.

examples:
  tabbench export houses-model --out houses.onnx
"""

import argparse

from tabbench.cli import flags, saved_model
from tabbench.cli.console import paragraph, say


def configure(parser: argparse.ArgumentParser) -> None:
    saved_model.add_arguments(parser)
    parser.add_argument("--out", "-o", default="model.onnx", help="the file (default: %(default)s)")
    flags.add_force(parser)


def main(arguments: argparse.Namespace) -> int:
    written = saved_model.load_from(arguments).export(arguments.out, force=arguments.force)
    paragraph(
        f"On {written.rows:,} made-up rows, the file and the model differ by at most "
        f"{written.difference:.1g}."
    )
    say(f"Wrote {arguments.out} ({len(written.content) / 1e6:,.1f} MB)")
    return 0
