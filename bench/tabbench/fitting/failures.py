"""Telling a model's failure from everything else that can end a fit."""

import signal

from tabbench.errors import InputError, StoreError, TabbenchError


def is_models_failure(error: Exception) -> bool:
    """False for wrong input, a failing disk, and submitit's word that the job's time is up."""
    from_scheduler = type(error).__module__.startswith("submitit.")
    return not (from_scheduler or isinstance(error, InputError | StoreError))


def describe_failure(error: BaseException) -> str:
    return str(error) if isinstance(error, TabbenchError) else f"{type(error).__name__}: {error}"


def describe_exit(code: int) -> str:
    """Why a run's process ended, from its exit code, which is minus the signal that killed it."""
    if code >= 0:
        return f"The process exited with status {code}."
    name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
    if name == "SIGKILL":
        return "The process was killed by SIGKILL, most often for lack of memory."
    return f"The process was killed by {name} ({signal.strsignal(-code)})."
