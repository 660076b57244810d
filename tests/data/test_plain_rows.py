"""The short cut for a few rows must give what reading them would."""

import numpy as np
import pandas as pd
import pytest

import tabbench
from helpers import make_frame
from tabbench.data.columns.plain_rows import PlainRows
from tabbench.data.loading import read_like

ROW = {"a": 0.3, "b": 1000, "noise": -1.0, "colour": "red", "shape": "flat"}


@pytest.mark.parametrize("model", ["lightgbm", "linear", "random_forest"])
def test_plain_rows_predict_as_typed_ones(model):
    frame = make_frame(gaps=0.05)
    saved = tabbench.load(tabbench.run(model, frame, "y"))
    rows = frame.dropna()[:5]
    expected = saved.fitted.predict(read_like(rows, saved.fitted.layout))
    for given in (rows, rows.to_dict("records"), rows.iloc[0].to_dict()):
        assert PlainRows(saved.fitted.layout).features(given) is not None
        found = saved.predict_proba(given)
        np.testing.assert_allclose(found, expected[: len(found)], 1e-12)


def test_whatever_needs_reading_or_a_warning_is_left_to_the_reader():
    plain = PlainRows(tabbench.load(tabbench.run("dummy", make_frame(), "y")).fitted.layout)
    assert plain.features(ROW) is not None
    odd = [{"a": value} for value in ("0.3", np.nan, np.inf, None, True, [1])]
    odd += [{"colour": value} for value in ("pink", " red", None, 1)] + [{"a.1": 2}]
    assert [change for change in odd if plain.features(ROW | change) is not None] == []
    assert plain.features(pd.DataFrame([ROW]).drop(columns="b")) is None
    coded = tabbench.run("dummy", make_frame(), "y", settings={"dataset.missing": ["1000"]})
    assert PlainRows(tabbench.load(coded).fitted.layout).features(ROW) is None


@pytest.mark.parametrize("model", ["lightgbm", "linear"])
def test_dates_codes_flags_and_usual_gaps_are_plain_too(model):
    days = pd.date_range("2020-01-01 07:30", periods=400, freq="53h")
    frame = make_frame("regression", gaps=0.3).assign(day=days, zip=days.month, flag=days.day > 9)
    frame["y"] += days.hour + days.month + 5 * frame["flag"]
    saved = tabbench.load(tabbench.run(model, frame, "y", settings={"dataset.categorical": "zip"}))
    plain = PlainRows(saved.fitted.layout)
    for row, expected in zip(frame[:30].to_dict("records"), saved.predict(frame), strict=False):
        for day in (
            row["day"],
            row["day"].isoformat(),
            row["day"].tz_localize("UTC").tz_convert("CET"),
        ):
            assert plain.features(row | {"day": day}) is not None
            assert saved.predict(row | {"day": day}) == pytest.approx(expected, 1e-9)
