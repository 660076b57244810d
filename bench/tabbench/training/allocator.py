"""Reusing the memory of one training step in the next."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # their numbers in malloc.h
_MB = 2**20


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Stop glibc from returning freed memory, which the system would zero for every step.

    On exit, the thresholds are set to the highest that glibc would have reached by itself.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, 32 * _MB)
    libc.mallopt(_TRIM_THRESHOLD, 1024 * _MB)
    try:
        yield
    finally:
        libc.mallopt(_TRIM_THRESHOLD, 64 * _MB)
        libc.malloc_trim(0)
