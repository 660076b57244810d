"""A user's model that misbehaves on cue.

In the working directory, `cues/2` is for seed 2, and `cues/fit 2` for the second fit of all.
"""

import ctypes
import errno
import logging
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

from tabbench.errors import DeviceError, InputError
from tabbench.models.base import Model
from tabbench.training.stopping import History

gpu = {"spoilt": False, "at import": os.environ.get("CUDA_VISIBLE_DEVICES", "")}


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


class Scripted(Model):
    def check(self):
        if self.arguments["size"] < 1:
            raise InputError("model.size should be positive.")

    def fit(self, train, val, context):
        self.seed = context.seed
        with Path("fits.txt").open("a") as fits:
            fits.write(f"{context.seed} {os.getpid()}\n")
        with Path("gpus.txt").open("a") as gpus:
            gpus.write(f"{os.getpid()} {gpu['at import']}\n")
        cue = Path("cues", f"fit {len(Path('fits.txt').read_text().splitlines())}")
        cue = cue if cue.exists() else Path("cues", str(context.seed))
        self.action = cue.read_text() if cue.exists() else None
        self.details["gpu"] = gpu["at import"]
        gpu["spoilt"] |= self.action == "spoil gpu"
        if gpu["spoilt"]:
            raise RuntimeError("CUDA error: device-side assert triggered")
        match self.action:
            case "no gpu":
                logging.getLogger("tabbench.training.device").warning("The driver is old.")
                raise DeviceError("The GPU is out of order.")
            case "raise":
                raise Unpicklable("[red]this", "that")
            case "segfault":
                os.write(2, b"last words\n")
                ctypes.string_at(0)
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "exit":
                sys.exit(3)
            case "_exit":
                os._exit(0)
            case "wrong":
                raise InputError("model.size is wrong.")
            case "hang":
                while cue.exists():
                    time.sleep(0.05)
            case "edit source":
                Path(__file__).write_text(Path(__file__).read_text() + "\nEDITED = True\n")
            case "allocate":
                np.ones(300 * 2**20, np.uint8)
        return History()

    def predict(self, rows):
        random = np.random.default_rng([self.seed, self.arguments["size"]])
        return random.dirichlet([1] * self.schema.n_classes, len(rows))

    def save(self, folder):
        (folder / "weights").write_bytes(bytes(10_000))
        if self.action == "fill disk":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def load(self, folder, device):
        pass
