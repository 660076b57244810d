"""What the tests share: made-up tables, composed settings and the command line."""

import contextlib
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tabbench.cli.main import main
from tabbench.config.catalog import catalog_of
from tabbench.config.compose import compose_settings
from tabbench.config.overrides import parse_override
from tabbench.data.columns.building import build_table
from tabbench.data.table import Source
from tabbench.specs import DatasetSpec, SplitSpec

ROOT = Path(__file__).parents[1]
CATALOG = catalog_of([])


def shared_data(name):
    """A real table from the folder beside the checkout. Skips the test where that is absent."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{name}")
    return path


def make_frame(task="binary", n_rows=400, columns="mixed", gaps=0.0, seed=0):
    """A table whose target `y` follows `a`, `b` and `colour`, but not `noise` or `shape`."""
    random = np.random.default_rng(seed)
    numbers = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["a", "b", "noise"])
    colour = random.integers(4, size=n_rows)
    words = pd.DataFrame(
        {
            "colour": np.array(["red", "blue", "green", "grey"])[colour],
            "shape": random.choice(["round", "square", "flat"], n_rows),
        }
    )
    blocks, signal = [], 0.1 * random.normal(size=n_rows)
    if columns != "categorical":
        blocks.append(numbers * [1, 50, 1] + [0, 1000, 0])
        signal += 2 * numbers["a"].to_numpy() - numbers["b"].to_numpy()
    if columns != "numeric":
        blocks.append(words)
        signal += np.array([-1.8, 1.8, -0.6, 0.6])[colour]
    frame = pd.concat(blocks, axis=1)
    frame = frame.mask(random.random(frame.shape) < gaps)
    targets = {
        "binary": np.where(signal > 0, "yes", "no"),
        "multiclass": np.array(["low", "middle", "high"])[np.digitize(signal, [-1.1, 1.1])],
        "regression": 100 + 10 * signal,
    }
    return frame.assign(y=targets[task])


def make_reviews(n_rows=120, seed=0):
    """A table whose target `y` follows one word of each `review`, and not `age` or `shop`."""
    random = np.random.default_rng(seed)
    filler = ["the", "parcel", "came", "on", "monday", "and", "it", "was", "for", "my", "aunt"]
    moods = {"yes": ["lovely", "perfect"], "no": ["awful", "broken"]}
    y = random.choice(list(moods), n_rows)
    words = [[random.choice(moods[label]), *random.choice(filler, 8)] for label in y]
    reviews = [" ".join(random.permutation(some)) for some in words]
    others = {"age": random.normal(size=n_rows), "shop": random.choice(["north", "south"], n_rows)}
    return pd.DataFrame(others | {"review": reviews, "y": y})


def make_table(frame, folds=()):
    source = Source("made_up", frame, target="y", folds=folds)
    return build_table(source, DatasetSpec(source="frame"), SplitSpec())


def settings_for(*overrides):
    """The settings of `tabbench run OVERRIDES`, on iris unless another dataset is named."""
    (settings,) = compose_settings(list(map(parse_override, ["dataset=iris", *overrides])), CATALOG)
    return settings


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def tabbench(*words):
    """Run a command in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(word) for word in words])
        except SystemExit as exit:
            status = exit.code
    return Outcome(status, out.getvalue(), err.getvalue())


def only_run(pattern="[!.]*"):
    """The one folder under results/runs/ that fits the pattern."""
    (folder,) = Path("results/runs").glob(pattern)
    return folder
