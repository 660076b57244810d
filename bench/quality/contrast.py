"""One way to fit beside another, table by table: the ratios of test error and of CPU time.

contrast.py FOLDER "lightgbm preprocess.generate=true" lightgbm --tables bank_marketing ...
"""

import argparse

import numpy as np
import suite


def measure(arguments: argparse.Namespace, name: str, way: str) -> np.ndarray:
    """The geometric means over the splits."""
    model, _, keys = way.partition(" ")
    found = []
    for seed in range(arguments.splits):
        runs, seconds = suite.run(
            arguments, name, model, **suite.keys_in(keys), split={"seed": seed}
        )
        found.append([suite.error(*runs.results.values()), seconds])
    return np.exp(np.log(found).mean(axis=0))


if __name__ == "__main__":
    parser = suite.parser_for(__doc__)
    parser.add_argument("way", help="MODEL KEY=VALUE ...")
    parser.add_argument("other", help="the same, for what it is divided by")
    parser.add_argument("--splits", type=int, default=1)
    arguments = parser.parse_args()
    for way in (arguments.way, arguments.other):  # the imports
        suite.tabbench.run(way.split()[0], "iris", results_dir=arguments.results, force=True)
    ratios = {}
    for name in arguments.tables or suite.FOR_CHOOSING:
        own, other = (measure(arguments, name, way) for way in (arguments.way, arguments.other))
        ratios[name] = dict(zip(("test error", "CPU time"), own / other, strict=True))
    suite.show_ratios(ratios)
