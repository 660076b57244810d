"""One fit of a bag, and its folder, which outlasts a killed run."""

import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.data.splits import Split, sample_of
from tabbench.data.table import Table
from tabbench.errors import StoreError
from tabbench.fitting.pipeline import Fit, Pipeline, finite, fit_pipeline
from tabbench.fitting.predictor import write_model
from tabbench.fitting.preparing import Prepare
from tabbench.fitting.progress import Listener
from tabbench.specs import Settings
from tabbench.store.checksums import verify
from tabbench.store.files import writing
from tabbench.store.locks import locked
from tabbench.store.manifest import read_manifest, write_manifest
from tabbench.store.runs import MODEL_FOLDER
from tabbench.training.context import Length
from tabbench.training.cross_stopping import CrossStopping
from tabbench.training.stopping import History

logger = logging.getLogger(__name__)

_FIT_FILE, _PREDICTIONS_FILE, _CHECKED_FILE = "fit.json", "held_out.npy", "checked.npy"
_CHECKED_ROWS = 16
_MOST_FLATTERED_ROWS = 3000  # on more, the choice of an epoch gains next to nothing by luck


@dataclass(frozen=True)
class Member:
    """A finished fit. `held_out` predicts its validation rows, at epochs that they did not choose
    if it is a member of a bag."""

    fit: Fit
    held_out: np.ndarray


def is_stored(folder: Path | None) -> bool:
    return bool(folder and (folder / _FIT_FILE).is_file())


def fit_member(
    settings: Settings,
    table: Table,
    fold: Split,
    folder: Path | None,
    listener: Listener,
    prepare: Prepare,
    length: Length | None = None,
) -> Member:
    """Take the member from `folder`, or fit it and store it there."""
    if folder is None:
        return _fit(settings, table, fold, listener, prepare, length)
    # A user's `save` or `load` may be a stub, so their model must predict these rows as before.
    count = 0 if settings.model_package == "tabbench" else _CHECKED_ROWS
    checked = table.features.iloc[fold.val[:count]]
    with locked(folder):
        if stored := _load(folder, settings, table, checked):
            # The pruning of a holdout goes by its epochs, whoever has fitted it.
            for row in [] if settings.bag.folds or length else stored.fit.history.curve:
                listener.epoch(int(row["epoch"]), row["val_score"])
            return stored
        return _save(_fit(settings, table, fold, listener, prepare, length), folder, checked)


def _fit(
    settings: Settings,
    table: Table,
    fold: Split,
    listener: Listener,
    prepare: Prepare,
    length: Length | None,
) -> Member:
    # A refit's scores are on its own training rows, which nobody should see.
    report = (Listener() if length else listener).epoch
    watched = fold
    if (size := settings.bag.max_rows) and not settings.bag.members:
        # Validating each epoch must not cost more than training.
        watched = replace(fold, val=sample_of(table, fold.val, size // 2, settings.split))
    crossing = None
    if settings.bag.folds and not length and len(watched.val) <= _MOST_FLATTERED_ROWS:
        crossing = CrossStopping(_units_in(table, watched))
    fit = fit_pipeline(settings, table, watched, report, prepare, length, crossing)
    held_out = fit.pipeline.predict(table.features.iloc[fold.val])
    unflattered = fit.pipeline.model.held_out
    if unflattered is None and crossing:
        unflattered = crossing.predictions
    if unflattered is not None:
        rows = table.features.iloc[watched.val]
        held_out[fold.val.searchsorted(watched.val)] = fit.pipeline.from_model(unflattered, rows)
    return Member(fit, finite(held_out))


def _units_in(table: Table, fold: Split) -> np.ndarray:
    """The validation rows' groups, times or copies, or else their places in a random order."""
    if table.split_key is not None:
        return table.split_key[fold.val]
    originals = fold.val if fold.copies is None else fold.copies[fold.val]
    return pd.util.hash_array(originals)


def _save(member: Member, folder: Path, checked: pd.DataFrame) -> Member:
    fit, model = member.fit, member.fit.pipeline.model
    try:
        write_model(folder / MODEL_FOLDER, fit.pipeline.save)
    except StoreError:
        raise
    except Exception as error:  # a model that cannot be saved can still be scored
        logger.info("The member in %s is not kept: %s", folder, error)
        return member
    with writing(folder):
        np.save(folder / _PREDICTIONS_FILE, member.held_out)
        if len(checked):
            np.save(folder / _CHECKED_FILE, fit.pipeline.predict(checked))
    facts = {"history": asdict(fit.history), "threads": fit.threads, "seconds": fit.seconds}
    facts |= {"hardware": model.hardware, "details": model.details}
    write_manifest(folder / _FIT_FILE, facts)
    pipeline = replace(fit.pipeline, files=folder / MODEL_FOLDER)
    return replace(member, fit=replace(fit, pipeline=pipeline))


def _load(folder: Path, settings: Settings, table: Table, checked: pd.DataFrame) -> Member | None:
    if not is_stored(folder):
        return None
    try:
        verify(files := folder / MODEL_FOLDER)
        facts, held_out = read_manifest(folder / _FIT_FILE), np.load(folder / _PREDICTIONS_FILE)
        pipeline = Pipeline.load(files, settings.device, [settings.model_package])
        if len(checked):
            before = np.load(folder / _CHECKED_FILE)
            np.testing.assert_allclose(pipeline.predict(checked), before, 1e-4, 1e-6)
    except Exception as error:  # each library has its own for a damaged file
        logger.info("The member in %s is fitted again: %s", folder, error)
        return None
    model = pipeline.model
    model.threads, model.hardware, model.details = (
        facts[key] for key in ("threads", "hardware", "details")
    )
    pipeline = replace(pipeline, settings=settings, layout=table.layout, files=files)
    fit = Fit(pipeline, History(**facts["history"]), facts["threads"], facts["seconds"])
    return Member(fit, held_out)
