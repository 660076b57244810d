"""The scores that a race expects on new rows, as race.json has them."""

from typing import Literal

from tabbench.store.result import Record
from tabbench.wording import score_text


class Estimate(Record):
    """A score with its 95% interval. `periods` are the scores of successive spans of time."""

    score: float | None
    low: float | None = None
    high: float | None = None
    periods: list[float | None] = []

    @property
    def text(self) -> str:
        """As in `0.91 (95% interval 0.90 to 0.92)`."""
        if self.score is None:
            return "undefined"
        if self.low is None or self.high is None:
            return score_text(self.score)
        interval = f"{score_text(self.low)} to {score_text(self.high)}"
        return f"{score_text(self.score)} (95% interval {interval})"


class Expected(Estimate):
    """The score to expect on rows like those that the model was scored on."""

    basis: Literal["test", "out-of-fold"]


class Shifted(Estimate):
    """The score to expect on later rows, or on new groups, by this `column`."""

    column: str


class Forecast(Record):
    """`expected_later` and `expected_new_groups` are None unless they were found to differ."""

    metric: str
    expected: Expected
    expected_later: Shifted | None = None
    expected_new_groups: Shifted | None = None
