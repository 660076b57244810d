"""The error that a race expects, over its error on new rows, with one core.

Each third of a table is held out in turn. With one split, the ratio would mostly show whether the
easy rows happened to fall into the test part. Finished races are kept.
"""

import pandas as pd
import suite
from sklearn.model_selection import KFold, StratifiedKFold
from versus_autogluon import race

if __name__ == "__main__":
    parser = suite.parser_for(__doc__)
    parser.add_argument("--limit", type=int, default=20)
    parser.set_defaults(most_rows=10**6)
    arguments = parser.parse_args()
    ratios = {}
    for name, about in suite.tables(arguments).iterrows():
        frame = pd.read_parquet(arguments.folder / f"{name}.parquet")
        thirds = (KFold if about["task"] == "regression" else StratifiedKFold)(
            3, shuffle=True, random_state=0
        )
        races = []
        for number, parts in enumerate(thirds.split(frame, frame[about["target"]])):
            folder = arguments.results.resolve() / f"{name}-{number}"
            folder.mkdir(parents=True, exist_ok=True)
            for part, rows in zip(("train", "test"), parts, strict=True):
                frame.iloc[rows].to_parquet(folder / f"{part}.parquet", index=False)
            races.append(race(None, arguments.limit, folder, about))
        means = pd.DataFrame(races).mean()
        ratios[name] = {"expected / actual": means["expected"] / means["error"]}
    suite.show_ratios(ratios)
