"""What a race is given: its limits, and the entries of its portfolio."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator

from tabbench.specs.base import Spec, flatten
from tabbench.specs.settings import Settings

Noise = Literal["quiet", "noisy"]


class PortfolioEntry(Spec):
    """A `model` with `settings` in place of its defaults, by dotted key.

    `cost` is what a fit is expected to take, beside the other entries'. An entry that names a file
    of pretrained `weights` races only if that file is on disk. On a long table, its fit may take
    this `share` of the time limit. `places` is its turn on a quiet and on a noisy long table, and
    lets the race size it for the table.
    """

    name: str = Field(min_length=1)
    model: str
    settings: dict[str, Any] = {}
    cost: PositiveFloat = 1.0
    weights: str | None = None
    share: float = Field(default=0.3, gt=0, le=1)
    places: dict[Noise, int] = {}

    @field_validator("settings")
    @classmethod
    def _by_dotted_key(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return flatten(settings)

    @field_validator("weights")
    @classmethod
    def _is_a_name(cls, pattern: str | None) -> str | None:
        if pattern and ("**" in pattern or "/" in pattern or not pattern.strip(".")):
            raise ValueError("should be a file's name, with no folder, and * for any letters")
        return pattern


class RaceLimits(Spec):
    time_limit: PositiveFloat = 300
    predict_limit: PositiveFloat | None = None  # seconds for 1,000 rows
    keep_rows: bool | None = None  # None allows only the models that were named
    exportable: bool = False


class RaceSpec(RaceLimits):
    """The settings of a race on one dataset.

    `models` has each entry's model under the user's settings, and `fallback` is for when none can
    finish. The keys in `typed` come from the user, and overrule an entry's. The models in `absent`
    would race if their packages were installed.
    """

    entries: tuple[PortfolioEntry, ...]
    long_entries: tuple[PortfolioEntry, ...] = ()  # take their place on a long table
    models: dict[str, Settings]
    fallback: Settings
    typed: frozenset[str]
    is_own_portfolio: bool = False
    absent: tuple[str, ...] = ()
    long_absent: tuple[str, ...] = ()
    named: frozenset[str] = frozenset()  # the models that the user has asked for by name

    def may_blend(self, settings: Settings) -> bool:
        """Whether a candidate may join the saved blend, as against only being ranked."""
        is_allowed = settings.about.name in self.named if self.keep_rows is None else self.keep_rows
        return is_allowed or not settings.about.keeps_rows

    def must_try_export(self, settings: Settings) -> bool:
        """`about.exports` holds only for our own classes, under our own settings."""
        is_changed = any(key.startswith(("model.", "preprocess.")) for key in self.typed)
        is_ours = settings.model_package == "tabbench" and not (is_changed or self.is_own_portfolio)
        return self.exportable and not (settings.about.exports and is_ours)

    @property
    def settings(self) -> Settings:
        """The settings that all entries share, such as the split."""
        return self.models[self.entries[0].model]

    @property
    def is_long(self) -> bool:
        """Whether candidates start with one holdout, because whole bags would take too long."""
        return bool(self.settings.bag.members)

    @property
    def racing(self) -> tuple[PortfolioEntry, ...]:
        return (self.long_entries if self.is_long else ()) or self.entries

    @property
    def not_installed(self) -> tuple[str, ...]:
        """The absent models that this race would have tried."""
        names = self.long_absent if self.is_long and self.long_entries else self.absent
        return tuple(n for n in names if not (self.exportable and self.models[n].about.keeps_rows))

    def with_settings(self, changes: dict[str, Any]) -> Self:
        models = {name: settings.updated(changes) for name, settings in self.models.items()}
        fallback = self.fallback.updated(changes)
        return self.model_copy(update={"models": models, "fallback": fallback})
