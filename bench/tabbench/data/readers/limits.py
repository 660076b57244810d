"""Refusing input that is too large, before the work of reading it."""

from pathlib import Path

from tabbench.errors import InputError
from tabbench.specs import DatasetSpec


def check_size(path: Path, unpacked_bytes: int, spec: DatasetSpec) -> None:
    if unpacked_bytes > spec.max_file_mb * 1e6:
        raise InputError(
            f"{path} holds more than the limit of {spec.max_file_mb:,g} MB. "
            "Use a sample of it, or raise dataset.max_file_mb."
        )


def check_columns(name: str | Path, count: int, spec: DatasetSpec) -> None:
    if count > spec.max_columns:
        raise InputError(
            f"{name} has {count:,} columns, and the limit is {spec.max_columns:,}. "
            "Remove some, or raise dataset.max_columns."
        )
