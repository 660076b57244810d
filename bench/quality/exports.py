"""What `exportable=true` costs a race, and whether the exported file agrees with `predict`.

`--runtime` is the Python of an environment that has only onnxruntime and NumPy. Each race has one
core, and is scored on a third of the table that it has not seen. Finished races are kept.
"""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import suite
from versus_autogluon import outputs_of, prepare, race

import tabbench
from tabbench.data.loading import read_cells

_SERVE = """
import numpy as np, onnxruntime
session, given = onnxruntime.InferenceSession("model.onnx"), np.load("inputs.npz")
inputs = {column.name: given[f"arr_{n}"] for n, column in enumerate(session.get_inputs())}
np.save("served.npy", session.run(None, inputs)[-1])
"""


def as_input(cells: pd.Series, kind: str) -> np.ndarray:
    if kind == "categorical":
        return cells.astype("string").fillna("").to_numpy(str)
    if kind == "date":
        return (pd.to_datetime(cells) - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    if kind == "boolean" and cells.dtype.kind == "O":
        cells = (
            cells.astype("string").str.lower().isin(["true", "yes", "y", "t"]).mask(cells.isna())
        )
    return cells.to_numpy(float, na_value=np.nan)


def difference(runtime: str, saved: Path, folder: Path) -> float:
    """The largest on the test rows: of a probability, or of a value as a share of its size."""
    model = tabbench.load(saved)
    model.export(folder / "model.onnx")
    rows = read_cells(folder / "test.parquet", layout := model.fitted.layout)
    inputs = (as_input(rows[column["name"]], column["kind"]) for column in layout["columns"])
    np.savez(folder / "inputs.npz", *inputs)
    subprocess.run([runtime, "-c", _SERVE], cwd=folder, check=True)
    expected = outputs_of(saved, folder).to_numpy()
    gaps = abs(np.load(folder / "served.npy").reshape(expected.shape) - expected)
    return float(gaps.max() / (1 if len(model.classes) else np.median(abs(expected))))


if __name__ == "__main__":
    parser = suite.parser_for(__doc__)
    parser.add_argument("--runtime", required=True)
    parser.add_argument("--limit", type=int, default=20)
    parser.set_defaults(most_rows=50_000)
    arguments = parser.parse_args()
    limit, ratios = arguments.limit, {}
    for name, about in suite.tables(arguments).drop(suite.WITH_TEXT, errors="ignore").iterrows():
        folder = prepare(arguments, name, about)
        usual = race(None, limit, folder, about)
        ours = race(None, limit, folder, about, "exportable")
        largest = difference(arguments.runtime, folder / f"model-{limit}-exportable", folder)
        print(f"{name}: the file differs by at most {largest:.1e}", flush=True)
        ratios[name] = {
            "exportable error / usual": ours["error"] / usual["error"],
            "usual: expected / error": usual["expected"] / usual["error"],
        }
    suite.show_ratios(ratios)
