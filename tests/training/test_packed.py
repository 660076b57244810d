import copy

import pytest
import torch
from torch import nn

from tabbench.training.packed import PackedAdam


@pytest.mark.parametrize(
    ("decoupled", "plain_class"), [(True, torch.optim.AdamW), (False, torch.optim.Adam)]
)
def test_packed_adam_takes_the_steps_of_the_plain_one(decoupled, plain_class):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(3, 5), nn.LayerNorm(5), nn.PReLU(), nn.Linear(5, 1)).double()
    plain, x = copy.deepcopy(ours), torch.randn(20, 3).double()
    optimizers = [
        PackedAdam(ours.parameters(), 0.1, 0.3, decoupled=decoupled),
        plain_class(plain.parameters(), 0.1, weight_decay=0.3),
    ]
    for network, optimizer in zip([ours, plain], optimizers, strict=True):
        for _ in range(10):
            optimizer.zero_grad()
            (network(x) - x[:, :1]).square().mean().backward()
            optimizer.step()
            optimizer.param_groups[0]["lr"] *= 0.8
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
