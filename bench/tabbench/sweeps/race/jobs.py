"""What a race's worker does: one member of a candidate's bag, or the run that gathers them."""

import logging
import sys
import time
from dataclasses import dataclass
from functools import cache

import numpy as np

from tabbench.data.preprocess import import_libraries
from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.errors import InputError, StoreError, TabbenchError, UnsupportedError
from tabbench.fitting.bag import Bag
from tabbench.fitting.failures import describe_failure
from tabbench.fitting.pipeline import Pipeline
from tabbench.fitting.preparing import Prepare, sharing_latest, sharing_text
from tabbench.fitting.progress import Listener
from tabbench.models.loading.factory import model_factory
from tabbench.runs.log import logging_to, output_to
from tabbench.runs.plan import Run
from tabbench.runs.runner import execute
from tabbench.specs import Settings
from tabbench.store.result import Result
from tabbench.store.runs import LOG_FILE
from tabbench.sweeps.plan import restore_code
from tabbench.sweeps.race.shifts import Shift, ShiftCheck, check_shifts
from tabbench.training import gpus
from tabbench.training.limits import ending_by

logger = logging.getLogger(__name__)

IMPORTS = [__name__, "tabbench.runs.outcome", "sklearn.linear_model"]
_FEW_MODULES = 20
_KEPT_CELLS = 50_000_000


@cache
def _prepare_for(table: Table) -> Prepare:
    """One for all of a worker's fits, so that those with the same preprocessing share it."""
    return sharing_latest(sharing_text(), max(1, min(16, _KEPT_CELLS // table.features.size)))


@dataclass(frozen=True)
class Job:
    """Fit a `member` or, without one, finish the run. It ends after `allowance` seconds of work.

    A probe reports its predictions for the `probe_rows`.
    """

    run: Run
    member: int | None
    allowance: float
    probe_rows: np.ndarray | None = None
    tries_export: bool = False


@dataclass(frozen=True)
class Report:
    """How a job went. `seconds` leave out imports, and for a stored member are those of its fit."""

    seconds: float
    fit_seconds: float = 0
    probe: np.ndarray | None = None
    result: Result | None = None
    error: str | None = None
    is_late: bool = False
    is_wrong_input: bool = False
    is_unsupported: bool = False
    was_killed: bool = False


def do_job(job: Job | ShiftCheck, table: Table, split: Split) -> Report | list[Shift]:
    """Run one job. Storage errors propagate; other errors are returned in the report."""
    if isinstance(job, ShiftCheck):
        return check_shifts(job, table, split)
    settings, started = job.run.settings, time.monotonic()
    bag = Bag(settings, table, split, job.run.members, _prepare_for(table))
    assert bag.folder
    log = bag.folder.with_name(f"{bag.folder.name}-{LOG_FILE}")
    log.parent.mkdir(parents=True, exist_ok=True)
    with output_to(log), logging_to(log):
        try:
            restore_code(settings)
            model_factory(settings)
            import_libraries(settings.preprocess, bool(table.text))
            _open_device(settings)
            started = time.monotonic()
            with ending_by(started + job.allowance):
                if job.member is not None:
                    return _fit(job, bag, job.member)
                if job.tries_export and settings.bag.members == 1:  # it had no job for its member
                    _require_exportable(bag.member(0, Listener()).fit.pipeline)
                result = execute(job.run, table, split, prepare=bag.prepare)
                return Report(
                    time.monotonic() - started,
                    result=result,
                    error=result.error,
                    is_unsupported=result.status == "unsupported",
                )
        except StoreError:
            raise
        except UnsupportedError as error:
            return Report(time.monotonic() - started, error=str(error), is_unsupported=True)
        except TimeoutError:
            return Report(time.monotonic() - started, is_late=True)
        except (Exception, SystemExit) as error:
            logger.info("The fit failed.", exc_info=True)
            seconds, is_wrong_input = time.monotonic() - started, isinstance(error, InputError)
            return Report(seconds, error=describe_failure(error), is_wrong_input=is_wrong_input)


def _open_device(settings: Settings) -> None:
    """A GPU's first use takes seconds, which must not count as the cost of a model."""
    if gpus.may_use(settings) and "torch" in sys.modules:
        from tabbench.training.device import resolve_device

        resolve_device(settings.device)


def _fit(job: Job, bag: Bag, number: int) -> Report:
    started, libraries = time.monotonic(), len(sys.modules)
    member = bag.member(number, Listener())
    seconds = max(time.monotonic() - started, member.fit.seconds)
    if len(sys.modules) > libraries + _FEW_MODULES:  # a late import, which no other fit will pay
        seconds = min(seconds, 1.5 * member.fit.seconds)
    if job.tries_export and not number:
        _require_exportable(member.fit.pipeline)
    if job.probe_rows is None:
        return Report(seconds, member.fit.seconds)
    probe = member.held_out[bag.folds[number].val.searchsorted(job.probe_rows)]
    return Report(seconds, member.fit.seconds, probe)


def _require_exportable(pipeline: Pipeline) -> None:
    from tabbench.runs.exporting import exported

    try:
        exported(pipeline)
    except TabbenchError as error:
        raise UnsupportedError(str(error.__cause__ or error)) from error
