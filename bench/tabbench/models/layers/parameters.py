"""Picking parameters by their role."""

from collections.abc import Iterator

from torch import nn


def biases_and_norms(network: nn.Module) -> Iterator[nn.Parameter]:
    for module in network.modules():
        is_norm = isinstance(module, nn.LayerNorm | nn.BatchNorm1d)
        for name, parameter in module.named_parameters(recurse=False):
            if is_norm or name == "bias":
                yield parameter
