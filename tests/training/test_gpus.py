"""What is done about GPUs, with stand-ins for the driver and its tools."""

import os
from pathlib import Path

import pytest
import torch

from helpers import settings_for, tabbench
from tabbench.errors import DeviceError
from tabbench.training import device, gpus

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11040)"
LISTING = """\
GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-aa)
  MIG 3g.20gb     Device  0: (UUID: MIG-a0)
  MIG 3g.20gb     Device  1: (UUID: MIG-a1)
GPU 1: NVIDIA A100-SXM4-40GB (UUID: GPU-bb)
"""
RUN = "run", "model=mlp", "dataset=iris", "trainer.max_epochs=1"


def raising(message):
    def call(*arguments, **keywords):
        raise RuntimeError(message)

    return call


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(gpus, "fault", None)
    device._notice_idle_gpu.cache_clear()


@pytest.fixture
def old_driver(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", raising(OLD_DRIVER))


def test_gpus_and_mig_slices_are_listed_without_cuda(monkeypatch):
    Path("nvidia-smi").write_text(f"#!/bin/sh\necho '{LISTING}'")
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    assert gpus.visible() == ["MIG-a0", "MIG-a1", "GPU-bb"]
    for listed, names in {"": [], "-1": [], "4, 6": ["4", "6"]}.items():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
        assert gpus.visible() == names


def test_an_old_driver_gets_a_warning_and_the_device_is_shown(old_driver):
    outcome = tabbench(*RUN, "seeds=2")
    assert outcome.status == 0
    assert outcome.err.count(OLD_DRIVER) == 1
    assert " s on cpu" in outcome.out


def test_an_old_driver_fails_a_job_that_holds_a_gpu_and_no_trial(old_driver, monkeypatch):
    tabbench(*RUN, "tune.trials=1", "device=cpu")
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    for choice, status in ("device=auto", 1), ("device=cuda", 2):
        outcome = tabbench(*RUN, "tune.trials=3", choice)
        assert (outcome.status, OLD_DRIVER in outcome.err) == (status, True)
    (trials,) = Path("results/studies").glob("*/trials.csv")
    assert "failed" not in trials.read_text()
    assert len(list(Path("results/runs").glob("*/result.json"))) == 1


def test_apples_gpu_is_used_only_when_asked_for(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("mps"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    assert [device.resolve_device(name).type for name in ("auto", "mps")] == ["cpu", "mps"]


def test_a_card_that_cannot_compute_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", raising("CUDA error: no kernel image is available"))
    with pytest.raises(DeviceError, match="no kernel image"):
        device.resolve_device("cuda")


@pytest.mark.parametrize(
    ("message", "lasts"),
    [
        ("CUDA error: device-side assert triggered", True),
        ("CUDA error: out of memory", False),
        ("CUDA out of memory. Tried to allocate 2 GiB", False),
        ("shapes cannot be multiplied", False),
    ],
)
def test_only_a_lasting_error_bars_later_fits(message, lasts):
    with pytest.raises(RuntimeError), gpus.watched(settings_for("model=mlp")):
        raise RuntimeError(message)
    assert bool(gpus.fault) == lasts
    with gpus.watched(settings_for("model=linear")):
        pass


def test_an_error_outside_any_fit_is_found_before_the_next(monkeypatch):
    for name in ("is_initialized", "device_count", "memory_reserved"):
        monkeypatch.setattr(torch.cuda, name, lambda *_: 1)
    monkeypatch.setattr(torch.cuda, "synchronize", raising("unspecified launch failure"))
    with pytest.raises(DeviceError, match="launch failure"), gpus.watched(settings_for()):
        pass
