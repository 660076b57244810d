"""A user's own model, which costs nothing to fit and whose best settings are known."""

import json

import numpy as np

from tabbench.models.base import Model
from tabbench.training.stopping import EarlyStopping

fits = []  # the arguments and seed of each fit in this process


def before_epoch(arguments, epoch):
    """A hook for tests to replace."""


class Toy(Model):
    """Predicts the validation mean, off by 100 |x - 0.7| and by a part that halves each epoch."""

    def fit(self, train, val, context):
        fits.append(self.arguments | {"seed": context.seed})
        stopping = EarlyStopping(context, patience=None)
        for epoch in range(1, self.arguments["epochs"] + 1):
            before_epoch(self.arguments, epoch)
            self.value = val.y.mean() + 100 * abs(self.arguments["x"] - 0.7) + 50 * 0.5**epoch
            stopping.observe(val.y, self.predict(val))
        return stopping.history

    def predict(self, rows):
        return np.full(len(rows), self.value)

    def save(self, folder):
        (folder / "toy.json").write_text(json.dumps(self.value))

    def load(self, folder, device):
        self.value = json.loads((folder / "toy.json").read_text())
