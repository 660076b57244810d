"""`run -m`: Hydra's own multirun, with any of its launchers."""

import logging
import sys
from collections.abc import Callable, Sequence

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from tabbench.config.catalog import CONFIG_MODULE, Catalog
from tabbench.config.compose import compose_settings
from tabbench.config.model_sets import expand_model_sets
from tabbench.config.overrides import Override, parse_override, quote
from tabbench.errors import InputError
from tabbench.experiment.sweep import plan_sweep
from tabbench.specs import Settings
from tabbench.store.files import remove, write_text


def multirun(
    overrides: Sequence[Override], catalog: Catalog, job: Callable[[list[Settings]], int]
) -> int:
    """Launch `job` for each combination, and return the worst exit status."""
    overrides = expand_model_sets(overrides, catalog)
    ours = [override for override in overrides if override.block != "hydra"]
    # Planned like a sweep, so that data is fetched first and `status` knows what to expect.
    sweep = plan_sweep(compose_settings(ours, catalog))
    if sweep.cluster.kind != "local":
        raise InputError(
            "cluster=slurm belongs to `tabbench sweep`. With -m, use hydra/launcher=submitit_slurm."
        )
    plan_folder = sweep.store_plan(sweep.pending).path.absolute()
    folder, config_dirs = plan_folder / "hydra", catalog.user_dirs

    @hydra.main(f"pkg://{CONFIG_MODULE}", "config", version_base="1.3")
    def launch(config: DictConfig) -> None:
        logging.getLogger("tabbench").propagate = False  # or Hydra prints each run's log.txt
        current = HydraConfig.get()
        chosen = [parse_override(text) for text in current.overrides.task]
        # Launchers differ in what an exception does to the other jobs, so none is raised.
        status = job(compose_settings(chosen, Catalog(config_dirs)))
        write_text(folder / f"{current.job.num}.status", str(status))

    keys = {override.key for override in ours}
    implied = ["dataset=file"] if not keys & {"dataset", "suite"} else []
    arguments = [catalog.search_path, f"hydra.sweep.dir={quote(str(folder))}", *implied]
    typed, sys.argv = sys.argv, ["tabbench", "-m", *arguments, *map(str, overrides)]
    try:
        launch()
    except SystemExit:  # Hydra has printed why
        if not folder.exists():
            remove(plan_folder)
            raise InputError("Hydra could not start the multirun.") from None
        return 1
    finally:
        sys.argv = typed
    return max(int(path.read_text()) for path in folder.glob("*.status"))
