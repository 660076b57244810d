"""The errors that tabbench raises on purpose. Their messages are written for the terminal."""

from collections.abc import Iterable
from difflib import get_close_matches


class TabbenchError(Exception):
    """An error that is shown as its message, without a traceback."""

    exit_status = 1


class InputError(TabbenchError, ValueError):
    """A wrong setting, file or argument."""

    exit_status = 2


class UnsupportedError(TabbenchError):
    """The model cannot take this task. The run is stored as `unsupported`."""


class DivergedError(TabbenchError):
    """Training produced values that are not finite."""


class TooLargeError(TabbenchError):
    """The fit outgrew this machine's memory or its time limit. Another attempt may succeed."""


class DeviceError(TabbenchError):
    """The GPU cannot be used. The run or trial is not at fault, so no failure is stored."""


class NoDeviceError(DeviceError, InputError):
    """The device that was asked for is not there."""


class StoreError(TabbenchError):
    """A stored file could not be read or written."""


class DamagedError(StoreError):
    """One stored file is corrupt. Unlike a failing disk, that stops only what needs the file."""


def suggest(value: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choices nearest to `value`, or else lists them."""
    spellings = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(value.casefold(), spellings, n=3):
        return f"Did you mean {' or '.join(repr(spellings[match]) for match in near)}?"
    names = list(spellings.values())
    more = f" and {len(names) - 40} more" if len(names) > 40 else ""
    return f"Choose from: {', '.join(names[:40])}{more}." if names else ""
