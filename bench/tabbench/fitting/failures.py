"""Telling a model's failure from everything else that can end a fit."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from tabbench.errors import DeviceError, InputError, StoreError, TabbenchError, TooLargeError
from tabbench.specs import Settings
from tabbench.training.limits import within_memory


def is_models_failure(error: Exception) -> bool:
    """Whether the model is at fault, and not the input, the disk, the GPU or Slurm's time limit."""
    from_scheduler = type(error).__module__.startswith("submitit.")
    return not (from_scheduler or isinstance(error, InputError | StoreError | DeviceError))


def describe_failure(error: BaseException) -> str:
    return str(error) if isinstance(error, TabbenchError) else f"{type(error).__name__}: {error}"


@contextmanager
def explaining_size(
    settings: Settings, features: pd.DataFrame, n_rows: int, n_classes: int
) -> Iterator[None]:
    """Add the table's size, and advice on what to set, to any `TooLargeError`."""
    try:
        with within_memory():
            yield
    except TooLargeError as error:
        sizes = [f"{n_rows:,} rows", f"{features.shape[1]:,} columns"]
        sizes += [f"{n_classes:,} classes"] if n_classes > 2 else []
        keys = " or ".join(settings.about.size_keys)
        advice = ([f"lower {keys}"] if keys else []) + ["leave columns out with dataset.drop"]
        levels = sum(len(c.cat.categories) for _, c in features.select_dtypes("category").items())
        if levels and settings.preprocess.encoding != "ordinal":
            sizes.append(f"{levels:,} categories")
            place = 0 if max(levels, n_classes) > 100 else len(advice)  # first if it is to blame
            advice.insert(place, "set preprocess.encoding=ordinal")
        raise TooLargeError(
            f"{settings.about.name} {error}, on {', '.join(sizes)}. You can {', or '.join(advice)}."
        ) from error
