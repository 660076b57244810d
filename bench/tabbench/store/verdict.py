"""race.json: how a race ended, for each candidate and for the blend."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from tabbench.errors import DamagedError, StoreError
from tabbench.store.forecast import Forecast
from tabbench.store.origin import RACE_FILE
from tabbench.store.result import FORMAT, Record, read_result
from tabbench.wording import split_by


class Placing(Record):
    """Only a finished candidate has an out-of-fold `score`. `first_fold` is on fewer rows."""

    name: str
    model: str
    state: str
    remark: str = ""
    score: float | None = None
    first_fold: float | None = None
    rows: int | None = None  # that each of its members learns from
    weight: float = 0
    run: str | None = None
    may_blend: bool = True
    was_killed: bool = False


class Verdict(Forecast):
    """How a race ended.

    `gain` is the share by which the blend's out-of-fold error is below that of the best
    single model that may join it. `gain_with_rows` is the further share that the models which keep
    training rows would have taken off. `earlier_seconds` is the time of fits that it took up.
    """

    format: int = FORMAT
    time_limit: float
    seconds: float
    checked: list[str] = []  # the columns by which later rows and new groups were tried
    constant: float | None = None  # the score of always predicting the same
    beats_constant: bool | None = None
    gain: float | None
    gain_with_rows: float | None = None
    earlier_seconds: float = 0
    predict_seconds: float
    standings: list[Placing]
    interrupted: bool = False
    notices: list[str] = []


def reservations(verdict: Verdict) -> Iterator[str]:
    """Say where the expected score would not hold, and if it is no better than a constant's."""
    for kind, other in (("time", verdict.expected_later), ("group", verdict.expected_new_groups)):
        if other:
            rows = "later rows, by" if kind == "time" else "new values of"
            yield (
                f"On {rows} {other.column!r}, expect {verdict.metric} {other.text}, going by a "
                "quick model. If your new rows are of that kind, race for them with "
                f"{split_by(kind, other.column)}."
            )
    if verdict.beats_constant is False:
        yield "No model beats a constant by more than chance. Do not rely on these predictions."


def read_verdict(folder: Path) -> Verdict | None:
    """None if the folder holds no race's model."""
    if not (path := folder / RACE_FILE).is_file():
        return None
    try:
        return Verdict.model_validate_json(path.read_bytes())
    except ValidationError:
        raise DamagedError(f"{path} is damaged. Repeat the race that made it.") from None


def latest_race(results: Path) -> Path | None:
    """The run of the latest race, in a results folder that holds only races on one table.

    Their candidates are there too, but without test rows the best of those is partly luck.
    """
    if not (races := [path.parent for path in results.glob(f"runs/[!.]*/{RACE_FILE}")]):
        return None
    found = {}
    for run in results.glob("runs/[!.]*"):
        with suppress(StoreError):
            found[run] = read_result(run)
    done = {run: result for run, result in found.items() if result and result.status == "done"}
    if len({r.dataset for r in done.values()}) > 1 or any(
        r.scored_part == "test" for r in done.values()
    ):
        return None
    return max(done.keys() & races, key=lambda run: done[run].finished or "", default=None)
