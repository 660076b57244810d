"""The several fits of a bag or a refit: side by side, and kept against a kill."""

import logging
import os
import threading
from collections.abc import Generator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import psutil

from tabbench.data.splits import Split, sample_of
from tabbench.data.table import Table
from tabbench.fitting.pipeline import (
    Fit,
    Pipeline,
    Prepare,
    embed_text,
    finite,
    fit_pipeline,
    prepare,
)
from tabbench.fitting.progress import Listener
from tabbench.models.trust import make_importable
from tabbench.specs import Settings
from tabbench.store.checksums import sealed, verify
from tabbench.store.manifest import read_manifest, write_manifest
from tabbench.training.context import Length
from tabbench.training.machine import allocated_threads
from tabbench.training.stopping import History

logger = logging.getLogger(__name__)

_FIT_FILE, _PREDICTIONS_FILE = "fit.json", "held_out.npy"


@dataclass(frozen=True)
class Order:
    """One fit to make. With a `length` it is a refit. It is kept in `folder`, if given."""

    settings: Settings
    split: Split
    length: Length | None = None
    folder: Path | None = None


@dataclass(frozen=True)
class Member:
    """`held_out` is what the fit predicts for its validation rows."""

    fit: Fit
    held_out: np.ndarray


# By folder, stored members that will be needed again soon. Loading can cost as much as a fit.
at_hand: dict[Path | None, Member] = {}


def reseeded(settings: Settings, number: int) -> Settings:
    """Members differ in their seeds too. The first has the run's own."""
    drawn = np.random.SeedSequence([settings.seed, number]).generate_state(1)[0] >> 1
    return settings.model_copy(update={"seed": int(drawn)}) if number else settings


def fit_members(
    orders: Sequence[Order], table: Table, listener: Listener, prepare: Prepare = prepare
) -> Generator[Member, None, None]:
    """In the order given, `jobs` at a time. Closing the generator ends those under way."""
    # Here too, since this process predicts for members that were fitted elsewhere or earlier.
    for settings in {order.settings.preprocess.text: order.settings for order in orders}.values():
        embed_text(settings, table)
    jobs = min(orders[0].settings.jobs, len(orders))
    if jobs == 1:
        yield from (_carry_out(order, table, listener, prepare) for order in orders)
        return
    threads = orders[0].settings.threads or max(1, allocated_threads() // jobs)
    shared = [replace(o, settings=o.settings.updated({"threads": threads})) for o in orders]
    pool = joblib.Parallel(jobs, "loky", return_as="generator", max_nbytes=None)
    yield from pool(joblib.delayed(_in_worker)(order, table, os.getpid()) for order in shared)


def _carry_out(order: Order, table: Table, listener: Listener, prepare: Prepare) -> Member:
    if order.folder in at_hand:
        return at_hand.pop(order.folder)
    if order.folder and order.folder.is_dir():
        try:
            stored = _load(order.folder, order.settings)
            if len(stored.held_out) == len(order.split.val):  # or it is of other folds
                return stored
        except Exception as error:  # each library has its own for a damaged file
            logger.info("The member in %s is fitted again: %s", order.folder, error)
    # A refit's scores are on its own training rows, which nobody should see.
    report = (Listener() if order.length else listener).epoch
    settings, split = order.settings, order.split
    if size := settings.bag.max_rows:  # or validating each epoch would cost more than training
        split = replace(split, val=sample_of(table, split.val, size // 2, settings.split))
    fit = fit_pipeline(settings, table, split, report, prepare, order.length)
    pipeline = fit.pipeline
    held_out = pipeline.predict(table.features.iloc[order.split.val])
    if pipeline.model.held_out is not None:
        watched = order.split.val.searchsorted(split.val)
        held_out[watched] = pipeline.from_model(pipeline.model.held_out)
    member = Member(fit, finite(held_out))
    if order.folder:
        with sealed(order.folder) as draft:
            _save(member, draft)
    return member


def _save(member: Member, folder: Path) -> None:
    fit, model = member.fit, member.fit.pipeline.model
    fit.pipeline.save(folder)
    np.save(folder / _PREDICTIONS_FILE, member.held_out)
    facts = {"history": asdict(fit.history), "threads": fit.threads, "seconds": fit.seconds}
    write_manifest(
        folder / _FIT_FILE, facts | {"hardware": model.hardware, "details": model.details}
    )


def _load(folder: Path, settings: Settings) -> Member:
    verify(folder)
    facts = read_manifest(folder / _FIT_FILE)
    pipeline = Pipeline.load(folder, settings.device, [settings.model_package])
    model = pipeline.model
    model.threads, model.hardware, model.details = (
        facts[key] for key in ("threads", "hardware", "details")
    )
    fit = Fit(pipeline, History(**facts["history"]), facts["threads"], facts["seconds"])
    return Member(fit, np.load(folder / _PREDICTIONS_FILE))


def _in_worker(order: Order, table: Table, parent: int) -> Member:
    _die_with(parent)
    make_importable(order.settings.model_class, order.settings.derived.config_dirs)
    return _carry_out(order, table, Listener(), prepare)


@cache
def _die_with(parent: int) -> None:
    """Or a run that is killed would leave its members training."""

    def watch() -> None:
        psutil.Process(parent).wait()
        os._exit(1)

    if parent != os.getpid():  # inside another pool's worker, joblib starts none of its own
        threading.Thread(target=watch, daemon=True).start()
