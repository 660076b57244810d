"""`run -m`: Hydra's own multirun, with any of its launchers."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import mkdtemp

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from tabbench.config.catalog import CONFIG_MODULE, Catalog
from tabbench.config.compose import compose_settings
from tabbench.config.overrides import Override, parse_override, quote
from tabbench.errors import InputError
from tabbench.specs import Settings


def multirun(
    overrides: Sequence[Override], catalog: Catalog, job: Callable[[list[Settings]], int]
) -> int:
    """Launch `job` for each combination, and return the worst exit status."""
    ours = [override for override in overrides if override.block != "hydra"]
    results_dir = Path(compose_settings(ours, catalog)[0].results_dir).resolve()
    (results_dir / "multirun").mkdir(parents=True, exist_ok=True)
    folder = Path(mkdtemp(dir=results_dir / "multirun"))
    config_dirs = catalog.user_dirs

    @hydra.main(f"pkg://{CONFIG_MODULE}", "config", version_base="1.3")
    def launch(config: DictConfig) -> None:
        # Launchers differ in what an exception does to the other jobs, so none is raised.
        current = HydraConfig.get()
        chosen = [parse_override(text) for text in current.overrides.task]
        status = job(compose_settings(chosen, Catalog(config_dirs)))
        (folder / f"{current.job.num}.status").write_text(str(status))

    keys = {override.key for override in ours}
    implied = ["dataset=file"] if not keys & {"dataset", "suite"} else []
    arguments = [catalog.search_path, f"hydra.sweep.dir={quote(str(folder))}", *implied]
    typed, sys.argv = sys.argv, ["tabbench", "-m", *arguments, *map(str, overrides)]
    try:
        launch()
    except SystemExit:  # Hydra has printed why
        if not any(folder.iterdir()):
            raise InputError("Hydra could not start the multirun.") from None
        return 1
    finally:
        sys.argv = typed
    return max(int(path.read_text()) for path in folder.glob("*.status"))
