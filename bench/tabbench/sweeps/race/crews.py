"""Dividing a race's workers between the GPUs and the cores.

Every process that uses a GPU takes some of its memory, and they would only take turns on it. So one
worker owns each GPU and fits the networks, while the others fit the rest on the cores.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tabbench.specs import Settings
from tabbench.training import gpus


@dataclass(frozen=True)
class Crew:
    """The workers at these `places` in the pool, with their `cards`.

    A crew that `is_alone` takes every fit.
    """

    places: range
    cards: tuple[gpus.Card, ...]
    has_gpus: bool = False
    is_alone: bool = True

    @classmethod
    def on_cores(cls, count: int) -> Self:
        """All the workers of a race without a GPU."""
        return cls(range(count), (None,) * count)

    def __len__(self) -> int:
        return len(self.places)

    def takes(self, settings: Settings) -> bool:
        return self.is_alone or _suits_a_gpu(settings) == self.has_gpus

    def uses_gpu(self, settings: Settings) -> bool:
        return self.has_gpus and _suits_a_gpu(settings)

    def equipped(self, settings: Settings, threads: int) -> Settings:
        """The settings with the threads and the device that one of these workers has."""
        device = "cpu" if gpus.NO_CARD in self.cards else settings.device
        return settings.model_copy(update={"threads": threads, "device": device})


def crews_for(everything: Sequence[Settings], count: int) -> list[Crew]:
    """Divide at most `count` workers, to fit models with these settings."""
    for_gpus = [settings for settings in everything if _suits_a_gpu(settings)]
    if not (cards := tuple(gpus.cards_for(for_gpus))):
        return [Crew.on_cores(count)]
    if count == 1 or len(for_gpus) == len(everything):
        return [Crew(range(min(count, len(cards))), cards[:count], has_gpus=True)]
    others = max(1, count - len(cards))
    return [
        Crew(range(others), (gpus.NO_CARD,) * others, is_alone=False),
        Crew(range(others, count), cards[: count - others], has_gpus=True, is_alone=False),
    ]


def _suits_a_gpu(settings: Settings) -> bool:
    """The boosters bring their own CUDA. All other models need PyTorch's."""
    is_booster = settings.about.family == "trees"
    return gpus.may_use(settings) and (is_booster or gpus.is_built_into_torch())
