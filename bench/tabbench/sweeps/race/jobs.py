"""What a race's worker does: one member of a bag, or the run that gathers them."""

import logging
import sys
import time
from dataclasses import dataclass, replace

import numpy as np

from tabbench.data.preprocess import import_libraries
from tabbench.data.splits import Split, inner_splits
from tabbench.data.table import Table
from tabbench.errors import InputError, StoreError
from tabbench.fitting.failures import describe_failure
from tabbench.fitting.members import Order, at_hand, fit_members, reseeded
from tabbench.fitting.pipeline import Prepare, sharing_text
from tabbench.fitting.progress import Listener
from tabbench.models.factory import model_factory
from tabbench.runs.log import logging_to, output_to
from tabbench.runs.plan import Run
from tabbench.runs.runner import execute
from tabbench.specs import BagSpec
from tabbench.store.result import Result
from tabbench.store.runs import LOG_FILE
from tabbench.sweeps.plan import restore_code
from tabbench.training import gpus
from tabbench.training.limits import ending_by

logger = logging.getLogger(__name__)

_FEW_MODULES = 20


@dataclass(frozen=True)
class Job:
    """Without a `member`, the whole run. It is given up after `allowance` seconds of work.

    A probe reports its predictions for the `probe_rows`. A rehearsal predicts no others, which on
    a long table would take far longer than its fit, and so is not kept as a member.
    """

    run: Run
    member: int | None
    allowance: float
    probe_rows: np.ndarray | None = None
    is_rehearsal: bool = False


@dataclass(frozen=True)
class Report:
    """`seconds` leave out imports. A member that was found stored tells those of its fit.

    A rehearsal has `spared` the time of predicting the rest of its fold.
    """

    seconds: float
    fit_seconds: float = 0
    probe: np.ndarray | None = None
    spared: float = 0
    result: Result | None = None
    error: str | None = None
    is_late: bool = False
    is_wrong_input: bool = False
    needs_new_process: bool = False
    was_killed: bool = False


class _Rows:
    table: Table
    split: Split
    prepare: Prepare
    folds: dict[BagSpec, list[Split]] = {}


def take_rows(table: Table, split: Split) -> None:
    _Rows.table, _Rows.split = table, split
    _Rows.prepare = sharing_text()


def carry_out(job: Job) -> Report:
    """A failing disk is raised. All else costs only this entrant."""
    assert job.run.members
    log, started = job.run.members.with_name(f"{job.run.members.name}-{LOG_FILE}"), time.monotonic()
    log.parent.mkdir(parents=True, exist_ok=True)
    with output_to(log), logging_to(log):
        try:
            restore_code(job.run.settings)
            model_factory(job.run.settings)
            import_libraries(job.run.settings.preprocess, bool(_Rows.table.text))
            started = time.monotonic()
            with ending_by(started + job.allowance):
                return _run(job, started) if job.member is None else _fit(job, job.member, started)
        except StoreError:
            raise
        except TimeoutError:
            return Report(time.monotonic() - started, is_late=True)
        except (Exception, SystemExit) as error:
            logger.info("The fit failed.", exc_info=True)
            return Report(
                time.monotonic() - started,
                error=describe_failure(error),
                is_wrong_input=isinstance(error, InputError),
                needs_new_process=bool(gpus.fault),
            )


def _fit(job: Job, number: int, started: float) -> Report:
    settings, table = job.run.settings, _Rows.table
    if settings.bag not in _Rows.folds:
        _Rows.folds[settings.bag] = inner_splits(table, _Rows.split, settings.split, settings.bag)
    fold, folder = (
        _Rows.folds[settings.bag][number],
        job.run.members and job.run.members / str(number),
    )
    rows = fold.val
    if job.is_rehearsal and job.probe_rows is not None:
        rows, folder = job.probe_rows, None
    if any(other and other.parent != job.run.members for other in at_hand):
        at_hand.clear()
    libraries = len(sys.modules)
    order = Order(reseeded(settings, number), replace(fold, val=rows), folder=folder)
    (member,) = fit_members([order], table, Listener(), _Rows.prepare)
    if folder:
        at_hand[folder] = member
    seconds = max(time.monotonic() - started, member.fit.seconds)
    if len(sys.modules) > libraries + _FEW_MODULES:  # a late import, which no other fit will pay
        seconds = min(seconds, 1.5 * member.fit.seconds)
    probe = None if job.probe_rows is None else member.held_out[rows.searchsorted(job.probe_rows)]
    spared = (seconds - member.fit.seconds) * (len(fold.val) / len(rows) - 1)
    return Report(seconds, member.fit.seconds, probe, spared)


def _run(job: Job, started: float) -> Report:
    result = execute(job.run, _Rows.table, _Rows.split)
    return Report(time.monotonic() - started, result=result, error=result.error)
