"""The share of the test rows that lie below a model's quantile, on each regression table."""

import pandas as pd
import suite

if __name__ == "__main__":
    parser = suite.parser_for(__doc__)
    parser.add_argument(
        "--models", nargs="*", default=["linear", "lightgbm", "xgboost", "catboost", "mlp"]
    )
    parser.add_argument("--quantile", type=float, default=0.9)
    arguments = parser.parse_args()
    shares: dict[str, dict[str, float]] = {}
    for name in suite.tables(arguments).query("task == 'regression'").index:
        for model in arguments.models:
            runs, _ = suite.run(
                arguments, name, model, loss="quantile", quantile=arguments.quantile
            )
            rows = pd.read_parquet(runs.folder / "predictions.parquet").query("part == 'test'")
            shares.setdefault(name, {})[model] = (rows["target"] <= rows["prediction"]).mean()
    suite.show_means(shares)
