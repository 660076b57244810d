"""`run -m`: Hydra's own multirun, with any of its launchers.

Hydra sweeps over the combinations that we have composed and frozen, so a job gets the same
settings as it would in `tabbench sweep`, however long it waits in a queue.
"""

import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import hydra
from omegaconf import DictConfig

from tabbench.config.catalog import CONFIG_MODULE, Catalog
from tabbench.config.compose import compose_settings
from tabbench.config.overrides import Override, quote
from tabbench.errors import InputError, TabbenchError
from tabbench.runs.labels import label_of
from tabbench.specs import Settings
from tabbench.store.files import remove, write_text
from tabbench.sweeps.plan import plan_sweep, refuse_cluster
from tabbench.sweeps.planned_inputs import restore_code

Job = Callable[[Settings], int]


def multirun(overrides: Sequence[Override], catalog: Catalog, job: Job) -> int:
    """Launch `job` for each combination, and return the worst exit status."""
    everything = compose_settings([o for o in overrides if o.block != "hydra"], catalog)
    refuse_cluster(everything)
    # Planned like a sweep, so that data is fetched first and `status` knows what to expect.
    sweep = plan_sweep(everything)
    folder = sweep.store_plan(sweep.pending).path.absolute()
    for number, settings in enumerate(everything):
        write_text(folder / "settings" / f"{number}.json", settings.model_dump_json())

    @hydra.main(f"pkg://{CONFIG_MODULE}", "config", version_base="1.3")
    def launch(config: DictConfig) -> None:
        _run_job(job, folder / "settings" / f"{config.job.partition(':')[0]}.json")

    titles = (quote(f"{number}: {_title(settings)}") for number, settings in enumerate(everything))
    arguments = [
        catalog.search_path,
        f"hydra.sweep.dir={quote(str(folder / 'hydra'))}",
        *(str(override) for override in overrides if override.block == "hydra"),
        f"+job={','.join(titles)}",
    ]
    typed, sys.argv = sys.argv, ["tabbench", "-m", *arguments]
    # Or each line that Hydra logs to a closed pipe prints a traceback.
    was_raising, logging.raiseExceptions = logging.raiseExceptions, False
    try:
        launch()
    except SystemExit as exit:
        if isinstance(exit.__context__, BrokenPipeError):
            raise
        if not (folder / "hydra").exists():  # Hydra has printed why
            remove(folder)
            raise InputError("Hydra could not start the multirun.") from None
        return 1
    finally:
        sys.argv, logging.raiseExceptions = typed, was_raising
    return max(int(path.read_text()) for path in folder.glob("settings/*.status"))


def _run_job(job: Job, path: Path) -> None:
    """Launchers differ in what an exception does to the other jobs, so the status is a file."""
    logging.getLogger("tabbench").propagate = False  # or Hydra prints each run's log.txt
    settings = Settings.model_validate_json(path.read_bytes())
    try:
        restore_code(settings)
        status = job(settings)
    except TabbenchError as error:
        print(f"error: {error}", file=sys.stderr)
        status = error.exit_status
    write_text(path.with_suffix(".status"), str(status))


def _title(settings: Settings) -> str:
    dataset = settings.dataset
    name = dataset.name or (Path(dataset.path).name if dataset.path else dataset.id)
    return f"{label_of(settings)} on {name}"
