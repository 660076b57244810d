"""Choosing a torch device, and keeping a fit's threads and random numbers to itself."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from tabbench.errors import InputError


def resolve_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    device = torch.device(name)
    backend = torch.get_device_module(device)
    count = backend.device_count() if backend.is_available() else 0
    if (device.index or 0) >= count:
        raise InputError(
            f"device={name}: PyTorch sees {count} {device.type} devices here. Try device=auto."
        )
    return device


def describe_device(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators, and put the caller's state back afterwards."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield


def autocast(device: torch.device, bfloat16: bool) -> AbstractContextManager[object]:
    if not bfloat16:
        return nullcontext()
    return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)  # as graphs require


@contextmanager
def using_tf32(enabled: bool) -> Iterator[None]:
    """Let CUDA round the factors of matrix products to ten bits."""
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    matmul.fp32_precision = "tf32" if enabled else before
    try:
        yield
    finally:
        matmul.fp32_precision = before
