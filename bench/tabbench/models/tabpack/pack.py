"""MLPs of different depths and settings, as tensors whose first axis is the member.

Members are sorted deepest first. A block's tensors hold only the members that are deep enough to
have that block, which are therefore the first ones.
"""

import math
from collections.abc import Sequence
from itertools import count, takewhile
from typing import Annotated, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from tabbench.data.encoded import Schema
from tabbench.models.layers.dropout import keep_mask
from tabbench.models.layers.stacked import default_init
from tabbench.specs.base import Spec

Pack = dict[str, Tensor]
_Rate = Annotated[float, Field(ge=0, lt=1)]


class PackSpec(Spec):
    """TabPack's settings (see configs/model/tabpack.yaml). Members draw from each pair's range."""

    n_members: PositiveInt
    d_block: PositiveInt
    n_blocks: tuple[PositiveInt, PositiveInt]
    dropout: tuple[_Rate, _Rate]
    d_embedding: tuple[PositiveInt, PositiveInt]
    frequency_scale: tuple[PositiveFloat, PositiveFloat]
    muon_lr: tuple[PositiveFloat, PositiveFloat]
    lr: tuple[PositiveFloat, PositiveFloat]
    weight_decay: tuple[PositiveFloat, PositiveFloat]
    initial_gain: NonNegativeFloat
    member_patience: PositiveInt
    max_ensemble: PositiveInt

    @model_validator(mode="after")
    def _ranges_rise(self) -> Self:
        for name, value in self:
            if isinstance(value, tuple) and value[0] > value[1]:
                raise ValueError(f"{name}={list(value)}: the lower end comes first")
        return self


def draw_pack(schema: Schema, spec: PackSpec) -> Pack:
    """Draw a random pack. Tensors that need no gradient hold the members' settings."""
    size, columns, widest = spec.n_members, schema.n_continuous, spec.d_embedding[1]

    def whole(low: int, high: int) -> Tensor:
        return torch.randint(low, high + 1, (size, 1, 1))

    def logarithmic(low: float, high: float) -> Tensor:
        return low * (high / low) ** torch.rand(size, 1, 1)

    waves = torch.nn.init.trunc_normal_(torch.empty(size, columns, widest - 1), a=-3, b=3)
    learnt = {
        "frequency": waves * logarithmic(*spec.frequency_scale),
        "phase": torch.zeros_like(waves),
        "gain": torch.full((size, columns, widest), spec.initial_gain),
        "shift": torch.zeros(size, columns, widest),
    }
    depths, d_in = whole(*spec.n_blocks), schema.numeric_width() + columns * (widest - 1)
    for block in range(int(depths.max())):
        deep_enough = int((depths > block).sum())
        learnt[f"weight{block}"] = default_init(d_in, deep_enough, d_in, spec.d_block)
        learnt[f"bias{block}"] = default_init(d_in, deep_enough, 1, spec.d_block)
        d_in = spec.d_block
    learnt["head"] = default_init(d_in, size, d_in, schema.d_out)
    learnt["head_bias"] = default_init(d_in, size, 1, schema.d_out)
    settings = {
        "mask": (torch.arange(widest) < whole(*spec.d_embedding)).float(),
        "dropout": torch.empty(size, 1, 1).uniform_(*spec.dropout) * whole(0, 1),
        **{name: logarithmic(*getattr(spec, name)) for name in ("muon_lr", "lr", "weight_decay")},
    }
    return {name: tensor.detach().requires_grad_() for name, tensor in learnt.items()} | settings


def size_of(pack: Pack) -> int:
    return len(pack["head"])


def subset(pack: Pack, kept: Tensor) -> Pack:
    """A copy of the members at which the booleans `kept` are true."""
    copies = {name: tensor.detach()[kept[: len(tensor)]] for name, tensor in pack.items()}
    return {name: copy.requires_grad_(pack[name].requires_grad) for name, copy in copies.items()}


def members_of(pack: Pack) -> list[Pack]:
    """Copy each member into a pack of its own."""
    return [
        {name: tensor.detach()[n : n + 1].clone() for name, tensor in pack.items()}
        for n in range(size_of(pack))
    ]


def joined(members: Sequence[Pack]) -> Pack:
    deepest_first = sorted(members, key=lambda member: -sum(map(len, member.values())))
    return {name: torch.cat([member[name] for member in deepest_first]) for name in members[0]}


def forward(pack: Pack, x: Tensor, training: bool = False) -> Tensor:
    """Each member's output (M, B, d_out) for `x` (B, n_num), whose numeric columns come first."""
    size, columns = pack["gain"].shape[:2]
    numbers = x[:, :columns, None].expand(size, -1, -1, -1)
    frequency, phase = (math.tau * pack[name][:, None] for name in ("frequency", "phase"))
    gain, shift = ((pack[name] * pack["mask"])[:, None] for name in ("gain", "shift"))
    waves = torch.cat([numbers, torch.addcmul(phase, numbers, frequency).cos()], dim=3)
    hidden = torch.addcmul(shift, waves, gain).flatten(2)
    if x.shape[1] > columns:
        hidden = torch.cat([hidden, x[:, columns:].expand(size, -1, -1)], dim=2)
    for block in takewhile(lambda block: f"weight{block}" in pack, count()):
        if not (deep := len(weight := pack[f"weight{block}"])):
            break
        output = torch.baddbmm(pack[f"bias{block}"], hidden[:deep], weight).relu_()
        if training:
            rates = pack["dropout"][:deep]
            output = output * keep_mask(output, rates).div_(1 - rates)
        hidden = output if deep == size else torch.cat([output, hidden[deep:]])
    return torch.baddbmm(pack["head_bias"], hidden, pack["head"])
