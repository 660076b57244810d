import math

import numpy as np
import pytest
import torch

from helpers import make_frame, make_table, settings_for
from tabbench.data.encoded import Schema
from tabbench.data.splits import make_splits
from tabbench.errors import InputError
from tabbench.fitting.method import fit_method
from tabbench.models.tabpack.optimizer import PackOptimizer
from tabbench.models.tabpack.pack import PackSpec, draw_pack, forward, joined, members_of, size_of
from tabbench.models.tabpack.selection import EnsembleSelector
from tabbench.specs import SplitSpec

SCHEMA = Schema(n_num=5, n_continuous=3, cat_cardinalities=(), n_classes=0)
SMALL = "model=tabpack", "model.n_members=6", "model.d_block=16"


def drawn():
    torch.manual_seed(0)
    return draw_pack(SCHEMA, PackSpec.parse(settings_for(*SMALL).model_arguments))


def by_hand(member, x):
    own = {name: tensor[0] for name, tensor in member.items() if len(tensor)}
    columns = []
    for n in range(3):
        waves = torch.cos(math.tau * (x[:, [n]] * own["frequency"][n] + own["phase"][n]))
        embedded = own["gain"][n] * torch.hstack([x[:, [n]], waves]) + own["shift"][n]
        columns.append(embedded * own["mask"])
    hidden = torch.hstack([*columns, x[:, 3:]])
    for block in range(sum(name.startswith("bias") for name in own)):
        hidden = torch.relu(hidden @ own[f"weight{block}"] + own[f"bias{block}"])
    return hidden @ own["head"] + own["head_bias"]


def train(optimizer, x, steps):
    for _ in range(steps):
        for tensor in optimizer.pack.values():
            tensor.grad = None
        (forward(optimizer.pack, x) - x[:, :1] ** 2).square().mean(dim=(1, 2)).sum().backward()
        optimizer.step()


def test_each_member_is_a_plain_mlp_of_its_own_depth():
    pack, x = drawn(), torch.randn(7, 5)
    members = members_of(pack)
    assert len({sum(map(len, member.values())) for member in members}) > 1
    expected = torch.stack([by_hand(member, x) for member in members])
    torch.testing.assert_close(forward(pack, x), expected)
    torch.testing.assert_close(forward(joined(members[::-1]), x).sum(0), expected.sum(0))


def test_a_member_trains_as_it_would_alone_whoever_leaves():
    x, together, alone = torch.randn(32, 5), PackOptimizer(drawn()), PackOptimizer(drawn())
    alone.keep(torch.arange(6) == 4)
    train(alone, x, 4)
    train(together, x, 2)
    together.keep(torch.tensor([False, True, False, False, True, True]))
    train(together, x, 2)
    assert size_of(together.pack) == 3
    assert not torch.allclose(forward(alone.pack, x)[0], forward(drawn(), x)[4], atol=1e-2)
    torch.testing.assert_close(
        forward(together.pack, x)[1], forward(alone.pack, x)[0], atol=1e-3, rtol=1e-3
    )


def test_the_head_steps_as_under_adamw_at_the_members_own_rates():
    optimizer = PackOptimizer(drawn())
    head = optimizer.pack["head"]
    own = head[2].detach().clone().requires_grad_()
    lr, decay = (optimizer.pack[name][2].item() for name in ("lr", "weight_decay"))
    plain = torch.optim.AdamW([own], lr, weight_decay=decay)
    for gradient in torch.randn(3, *head.shape):
        head.grad, own.grad = gradient, gradient[2].clone()
        optimizer.step()
        plain.step()
    torch.testing.assert_close(head[2], own)


def test_members_stop_by_their_own_patience_and_their_best_can_still_be_chosen():
    selection = EnsembleSelector(lambda output: (abs(output.item()), 0), patience=2, max_ensemble=5)

    def observe(epoch, **outputs):
        names = [f"{name}{epoch}" for name in outputs]
        return selection.observe(names, np.array([*outputs.values()])[:, None], epoch)

    assert observe(0, a=3.0, b=9.0, c=np.nan) == [True, True, False]
    assert observe(1, a=4.0, b=8.0) == [True, True]
    assert observe(2, a=5.0, b=2.0) == [False, True]
    assert [c.member for c in selection.ensemble] == ["b2"]
    observe(3, b=-5.0)
    assert [c.member for c in selection.ensemble] == ["b2", "b3", "a0"]  # whose mean is 0


def test_it_ends_when_its_members_have_and_a_refit_trains_as_long():
    table = make_table(make_frame("regression", 150))
    (split,) = make_splits(table, SplitSpec())
    settings = settings_for(
        *SMALL, "model.member_patience=1", "trainer.patience=null", "refit=true"
    )
    fitted = fit_method(settings, table, split)
    assert fitted.fits[0].history.epochs < 50
    errors = fitted.predictor.predict(table.features.iloc[split.test]) - table.target[split.test]
    assert errors.std() < 0.6 * table.target.std()


def test_a_range_that_falls_is_refused():
    table = make_table(make_frame(n_rows=60))
    with pytest.raises(InputError, match="n_blocks"):
        fit_method(
            settings_for(*SMALL, "model.n_blocks=[3,1]"), table, *make_splits(table, SplitSpec())
        )
