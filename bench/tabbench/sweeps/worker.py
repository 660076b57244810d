"""What a sweep's worker process does. It lives for many runs, and keeps one dataset at a time."""

import logging
import sys
from logging.handlers import BufferingHandler

from tabbench.errors import DamagedError, DeviceError, InputError
from tabbench.fitting.failures import describe_failure, is_models_failure
from tabbench.fitting.progress import Listener
from tabbench.runs.log import logging_to, output_to
from tabbench.runs.plan import Run
from tabbench.runs.runner import execute_locked, record
from tabbench.store.locks import BusyError, locked
from tabbench.store.result import Outcome
from tabbench.store.runs import LOG_FILE
from tabbench.store.sweeps import Ending
from tabbench.sweeps.plan import PlannedData, restore_code
from tabbench.training import gpus, machine

logger = logging.getLogger(__name__)

_data = PlannedData()
_notes = BufferingHandler(sys.maxsize)


def work_on(run: Run) -> Ending | None:
    """Carry out a run, and say how it ended.

    Returns None if another process holds the run's lock, or if the run needs a new process. Storage
    errors propagate.
    """
    _notes.setLevel(logging.WARNING)
    logging.getLogger("tabbench.training").addHandler(_notes)
    ending = _ending_of(run)
    notes = [note.getMessage() for note in _notes.buffer]
    return ending and ending.model_copy(update={"notes": notes})


def refusal(run: Run, cause: str, wrong_input: bool = False) -> Ending:
    """Report a failure that is not the model's fault, and so is not stored as the run's result."""
    return Ending(
        run_id=run.run_id, status="failed", error=cause, is_stored=False, wrong_input=wrong_input
    )


def _ending_of(run: Run) -> Ending | None:
    try:
        with locked(run.folder, wait=False):
            restore_code(run.settings)
            table, split = _data.of(run)
            machine.reset_peak_memory()
            with output_to(run.folder / LOG_FILE):
                result = execute_locked(run, table, split, Listener())
        device = str(result.hardware.get("device", ""))
        return Ending(run_id=run.run_id, status=result.status, error=result.error, device=device)
    except BusyError:
        return None
    except InputError as error:
        return refusal(run, str(error), wrong_input=True)
    except DamagedError as error:
        return refusal(run, str(error))
    except DeviceError as error:
        return None if gpus.fault else refusal(run, str(error))
    except (Exception, SystemExit) as error:  # outside the fit, or a model that calls sys.exit
        if isinstance(error, Exception) and not is_models_failure(error):
            raise
        return record_failure(run, describe_failure(error))


def record_failure(run: Run, cause: str) -> Ending:
    """Store a failure that the run could not store itself, unless another process has its lock."""
    try:
        with locked(run.folder, wait=False):
            with logging_to(run.folder / LOG_FILE):
                logger.info("The run failed. %s", cause, exc_info=sys.exception())
            record(run, Outcome(status="failed", error=cause))
    except BusyError:
        pass
    return Ending(run_id=run.run_id, status="failed", error=cause)
