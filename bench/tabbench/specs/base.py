"""What all specs share: they are frozen, refuse unknown keys and explain wrong values."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from tabbench import upgrades
from tabbench.errors import InputError


class Spec(BaseModel):
    """A block of settings.

    A field at its default is left out of run identities. So a new field leaves stored runs valid,
    and a default must never change once it is released.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(state)
        upgrades.with_missing_fields(self, type(self).model_fields)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Check plain values, raising an `InputError` that names each wrong key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(_explain(error, values)) from None

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """Return a checked copy with new values for some dotted keys, such as `trainer.lr`."""
        return self.parse(set_keys(self.model_dump(), changes))

    def essentials(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults."""
        return self.model_dump(mode="json", exclude_defaults=True)


def flatten(block: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn nested settings into one dict with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in block.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def set_keys(values: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Put values into nested blocks by dotted key, in place."""
    for key, value in changes.items():
        *parents, leaf = key.split(".")
        block = values
        for parent in parents:
            block = block.setdefault(parent, {})
        block[leaf] = value
    return values


def _explain(error: ValidationError, values: Mapping[str, Any]) -> str:
    """Write a line for each wrong key. A key that takes several types gets a message for each."""
    complaints: dict[str, list[str]] = {}
    for problem in error.errors():
        keys: list[str] = []
        value: Any = values
        for part in problem["loc"]:
            if isinstance(value, Mapping):
                keys.append(str(part))
                value = value.get(part)
        subject = ".".join(keys) + ("" if isinstance(value, Mapping) else f"={value}")
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if problem["type"] == "extra_forbidden":
            message = "there is no such setting"
        complaints.setdefault(subject, []).append(message.rstrip("."))
    return "\n".join(
        f"{subject}: {', or '.join(messages)}.".removeprefix(": ")
        for subject, messages in complaints.items()
    )
