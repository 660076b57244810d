"""Choosing a torch device, and keeping a fit's threads and random numbers to itself."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch

from tabbench.errors import DeviceError, NoDeviceError
from tabbench.training import gpus

logger = logging.getLogger(__name__)

_ADVICE = "Install a build of PyTorch that suits the driver (docs/clusters.md), or set device=cpu."


def resolve_device(name: str, needs_float64: bool = False) -> torch.device:
    """The device that a `device` setting names. `auto` is CUDA if there is one, else the CPU.

    Apple's GPU must be asked for, since PyTorch 2.13 has bugs there that give wrong results.
    """
    if name == "auto":
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        if device.type == "cpu":
            _notice_idle_gpu()
    else:
        device = torch.device(name)
        backend = torch.get_device_module(device)
        count = backend.device_count() if backend.is_available() else 0
        if (device.index or 0) >= count:
            cause = f" ({_why_no_cuda()})" if device.type == "cuda" and not count else ""
            raise NoDeviceError(
                f"device={name}: PyTorch sees {count} {device.type} devices here{cause}. "
                "Try device=auto."
            )
    if device.type == "mps" and needs_float64:
        raise NoDeviceError(f"device={name} lacks 64-bit numbers. Set device=cpu for this model.")
    if device.type == "cuda":
        _try_out(device)
    return device


@cache
def _notice_idle_gpu() -> None:
    """Warn of a GPU that PyTorch cannot use, as with an old driver. In a Slurm job, raise."""
    if gpus.granted_by_slurm():
        raise DeviceError(
            f"This Slurm job holds a GPU that PyTorch cannot use: {_why_no_cuda()}. {_ADVICE}"
        )
    if gpus.visible():
        logger.warning("Using the CPU, not the GPU: %s. %s", _why_no_cuda(), _ADVICE)


def _why_no_cuda() -> str:
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:
        return gpus.first_line(error)
    return "it finds none"


def _try_out(device: torch.device) -> None:
    """Compute on the GPU once, so that a faulty one fails now and not in every trial."""
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        raise DeviceError(
            f"PyTorch cannot compute on the GPU: {gpus.first_line(error)}."
        ) from error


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
def flushing_denormals() -> Iterator[None]:
    """Treat denormal numbers as zero.

    A dead unit's momentum decays to such numbers, and Intel's processors are very slow on them.
    """
    was_on = torch.tensor(1e-40).mul(1).item() == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_on)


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
