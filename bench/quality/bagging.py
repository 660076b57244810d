"""What a bag gains over one holdout, and what tuning and blending gain over that."""

import argparse

import suite


def against_holdout(arguments: argparse.Namespace, model: str) -> None:
    suite.tabbench.run(model, "iris", results_dir=arguments.results, force=True)  # the imports
    ratios = {}
    for name in suite.tables(arguments).index:
        holdout, holdout_seconds = suite.run(arguments, name, model)
        bag, bag_seconds = suite.run(arguments, name, model, bag={"folds": arguments.folds})
        (single,), (bagged,) = holdout.results.values(), bag.results.values()
        ratios[name] = {
            "test error, bag / holdout": suite.error(bagged) / suite.error(single),
            "CPU time, bag / holdout": bag_seconds / holdout_seconds,
            "out-of-fold / test error": suite.error(bagged, "val") / suite.error(bagged),
        }
    suite.show_ratios(ratios)


def regimes(arguments: argparse.Namespace, model: str) -> None:
    ratios = {}
    for name in suite.tables(arguments).index:
        keys = {
            "protocol": "tabarena",
            "bag.folds": arguments.folds,
            "tune.trials": arguments.trials,
        }
        runs, _ = suite.run(arguments, name, model, **keys)
        default, tuned, ensembled = map(suite.error, runs.results.values())
        ratios[name] = {"tuned / default": tuned / default, "ensembled / tuned": ensembled / tuned}
    suite.show_ratios(ratios)


if __name__ == "__main__":
    parser = suite.parser_for(__doc__)
    parser.add_argument("--model", default="lightgbm")
    parser.add_argument("--folds", type=int, default=8)
    parser.add_argument("--trials", type=int, help="compare the regimes of protocol=tabarena")
    arguments = parser.parse_args()
    (regimes if arguments.trials else against_holdout)(arguments, arguments.model)
