"""A model's fits on a table's inner folds. A holdout is a bag of one.

Runs, trials, estimators and races all fit through here, so none repeats a fit that another has
stored.
"""

import logging
import multiprocessing
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cloudpickle
import numpy as np

from tabbench.data.splits import InnerFolds, Split, sample_of
from tabbench.data.table import Table
from tabbench.errors import TabbenchError
from tabbench.fitting.members import Member, fit_member, is_stored
from tabbench.fitting.pipeline import embed_text
from tabbench.fitting.preparing import Prepare, prepare
from tabbench.fitting.progress import Listener
from tabbench.models.loading.trust import make_importable
from tabbench.specs import Settings
from tabbench.store.identity import fit_id
from tabbench.store.runs import slug
from tabbench.training import gpus
from tabbench.training.context import Length
from tabbench.training.machine import allocated_threads
from tabbench.workers import Ended, Workers, preload

logger = logging.getLogger(__name__)

_WATCHED_ROWS = 64  # that a refit is handed as validation rows, since every model expects some


@dataclass(frozen=True)
class Refit:
    """`copies` fits on all rows, in place of one for each fold. They train for a known `length`."""

    copies: int
    length: Length | None


@dataclass(frozen=True)
class Bag:
    """Finished members are kept in the folder `store`, if there is one, and taken from there."""

    settings: Settings
    table: Table
    split: Split
    store: Path | None = None
    prepare: Prepare = prepare
    refit: Refit | None = None

    def __len__(self) -> int:
        return len(self.folds)

    @cached_property
    def folds(self) -> Sequence[Split]:
        """Each member's training and validation rows."""
        settings, split = self.settings, self.split
        if self.refit:
            rows = split.known
            rows = sample_of(self.table, rows, settings.bag.max_rows, settings.split)
            watched = rows[:: -(-len(rows) // _WATCHED_ROWS)]
            return [
                Split(split.kind, 0, rows, watched, rows[:0], is_refit=True)
            ] * self.refit.copies
        if settings.bag.folds:
            return InnerFolds(self.table, split, settings.split, settings.bag)
        return [split]

    @cached_property
    def folder(self) -> Path | None:
        """Where its members are stored. Bags that differ only in their repeats share it."""
        if self.store is None:
            return None
        given = self.settings, self.table.fingerprint, self.split.fingerprint, self.split.fold
        return self.store / f"{slug(self.settings.about.name)}-{fit_id(*given)}"

    def has(self, number: int) -> bool:
        return is_stored(self._folder_of(number))

    def member(self, number: int, listener: Listener) -> Member:
        """Fit one member, unless it is stored. Each has its own seed, and the first the run's."""
        drawn = np.random.SeedSequence([self.settings.seed, number]).generate_state(1)[0] >> 1
        settings = self.settings.model_copy(update={"seed": int(drawn)} if number else {})
        fold, folder = self.folds[number], self._folder_of(number)
        length = self.refit.length if self.refit else None
        return fit_member(settings, self.table, fold, folder, listener, self.prepare, length)

    def _folder_of(self, number: int) -> Path | None:
        length = self.refit and self.refit.length
        refit = f"refit-{length.epochs}-{length.rows}-" if length else "refit-"
        return self.folder and self.folder / f"{refit if self.refit else ''}{number}"


def fit_members(bags: Sequence[Bag], listener: Listener) -> Generator[Member, None, None]:
    """Yield the members of bags on one table, in order. Closing it ends the fits under way."""
    settings, table = bags[0].settings, bags[0].table
    for bag in bags:  # here too, since this process predicts for members fitted elsewhere
        embed_text(bag.settings, table)
    places = [(place, number) for place, bag in enumerate(bags) for number in range(len(bag))]
    jobs = min(settings.jobs, len(places))
    if jobs == 1 or multiprocessing.parent_process():  # a worker starts none of its own
        yield from (bags[place].member(number, listener) for place, number in places)
        return
    threads = {"threads": settings.threads or max(1, allocated_threads() // jobs)}
    shared = tuple(replace(b, settings=b.settings.updated(threads), prepare=prepare) for b in bags)
    everything = [bag.settings for bag in bags]
    preload([__name__], everything)
    waiting = places[::-1]
    finished: dict[tuple[int, int], Ended[tuple[int, int]]] = {}
    with Workers[tuple[int, int]](
        _fit_in_worker, gpus.in_turn(everything, jobs), shared
    ) as workers:
        for place in places:
            while place not in finished:
                while waiting and workers.idle():
                    workers.start(waiting.pop())
                finished |= {ended.job: ended for ended in workers.ended()}
            if (ended := finished.pop(place)).death:
                raise TabbenchError(f"A member of the bag did not finish. {ended.death}")
            if isinstance(outcome := cloudpickle.loads(ended.value), Exception):
                raise outcome
            yield outcome


def _fit_in_worker(place: tuple[int, int], *bags: Bag) -> bytes:
    """The member or its error, as a pickle that does not depend on this process staying alive."""
    bag = bags[place[0]]
    try:
        make_importable(bag.settings.model_class, bag.settings.derived.config_dirs)
        return cloudpickle.dumps(bag.member(place[1], Listener()))
    except Exception as error:
        return cloudpickle.dumps(error)
