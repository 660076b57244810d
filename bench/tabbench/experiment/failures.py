"""Telling a model's failure from everything else that can end a fit."""

from tabbench.errors import InputError, StoreError, TabbenchError


def is_models_failure(error: Exception) -> bool:
    """False for wrong input, a failing disk, and submitit's word that the job's time is up."""
    from_scheduler = type(error).__module__.startswith("submitit.")
    return not (from_scheduler or isinstance(error, InputError | StoreError))


def describe_failure(error: BaseException) -> str:
    return str(error) if isinstance(error, TabbenchError) else f"{type(error).__name__}: {error}"
