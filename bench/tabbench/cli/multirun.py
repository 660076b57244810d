"""`run -m`: Hydra's own multirun, with any of its launchers.

Hydra sweeps over the combinations that we have composed and frozen, so a job gets the same
settings as it would in `tabbench sweep`, however long it waits in a queue.
"""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from omegaconf import DictConfig

from tabbench.config.catalog import Catalog, private_hydra, quote
from tabbench.config.overrides import Override
from tabbench.errors import InputError, TabbenchError
from tabbench.fitting.failures import describe_failure
from tabbench.runs.labels import label_of
from tabbench.specs import Settings
from tabbench.store.files import remove, write_text
from tabbench.sweeps.plan import plan_sweep, restore_code
from tabbench.wording import print_error, printable

Job = Callable[[Settings], int]


def multirun(
    everything: Sequence[Settings], for_hydra: Sequence[Override], catalog: Catalog, job: Job
) -> int:
    """Launch `job` for each combination, and return the worst exit status."""
    # Planned like a sweep, so that data is fetched first and `status` knows what to expect.
    sweep = plan_sweep(everything)
    folder = sweep.store_plan(sweep.pending).path.absolute()
    for number, settings in enumerate(everything):
        write_text(folder / "settings" / f"{number}.json", settings.model_dump_json())

    titles = (quote(f"{number}: {_title(settings)}") for number, settings in enumerate(everything))
    arguments = [
        catalog.search_path,
        "hydra/job_logging=none",
        f"hydra.sweep.dir={quote(str(folder / 'hydra'))}",
        *map(str, for_hydra),
        f"+job={','.join(titles)}",
    ]
    # Otherwise each line that Hydra logs to a closed pipe prints a traceback.
    was_raising, logging.raiseExceptions = logging.raiseExceptions, False
    try:
        with private_hydra() as hydra:
            batches = hydra.multirun("config", partial(_run_job, job, folder), arguments)
    except BrokenPipeError:
        raise
    except Exception as error:  # each launcher has its own error types
        if (folder / "hydra").exists():
            raise TabbenchError(f"The multirun stopped. {describe_failure(error)}") from None
        remove(folder)
        raise InputError(f"Hydra could not start the multirun: {error}") from None
    finally:
        logging.raiseExceptions = was_raising
    return max(ended.return_value for batch in batches for ended in batch)


def _run_job(job: Job, folder: Path, config: DictConfig) -> int:
    """Run one job and return its exit status. In some launchers an exception would end them all."""
    logging.getLogger("tabbench").propagate = False  # or Hydra would print each run's log
    path = folder / "settings" / f"{config.job.partition(':')[0]}.json"
    settings = Settings.model_validate_json(path.read_bytes())
    try:
        restore_code(settings)
        return job(settings)
    except TabbenchError as error:
        print_error(error)
        return error.exit_status


def _title(settings: Settings) -> str:
    dataset = settings.dataset
    name = dataset.name or (Path(dataset.path).name if dataset.path else dataset.id)
    return printable(f"{label_of(settings)} on {name}")
