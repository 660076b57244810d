"""The pruning rule, on curves made by hand."""

import math

import pytest

from tabbench.store.study import Trial
from tabbench.tuning.pruning import FoldPruner, Pruner


def decay(floor, half_life, epochs=200):
    return [floor + 10 * 0.5 ** (epoch / half_life) for epoch in range(1, epochs + 1)]


def finished(losses, state="complete"):
    pruner = Pruner([])
    assert not any(map(pruner.gives_up_after, losses))
    return Trial(0, {}, {}, state, loss=pruner.lowest, curve=pruner.curve)


def pruned_at(losses, *earlier):
    pruner = Pruner(earlier)
    return next((n for n, loss in enumerate(losses, 1) if pruner.gives_up_after(loss)), None)


LEADER = finished(decay(2, half_life=4, epochs=64))


def test_a_trial_that_levels_off_too_high_stops_when_the_warm_up_ends():
    assert pruned_at(decay(3, half_life=2), LEADER) == 32


@pytest.mark.parametrize("slowness", [2, 5, 20, 100])
def test_a_trial_that_would_win_is_not_stopped_however_slowly_it_learns(slowness):
    assert pruned_at(decay(1.99, half_life=4 * slowness, epochs=64 * slowness), LEADER) is None


def test_a_slow_trial_stops_once_it_levels_off_too_high():
    assert 64 < pruned_at(decay(4, half_life=40, epochs=2000), LEADER) < 400


def test_a_slower_trial_that_is_on_its_way_to_win_goes_on():
    slower = decay(1.9, half_life=5)
    assert slower[15] > decay(2, half_life=4)[15]  # median pruning would stop it here
    assert pruned_at(slower, LEADER) is None


def test_a_trial_is_safe_while_it_is_level_with_the_leader():
    late_bloomer = [5.0] * 60 + [1.0] * 4
    assert pruned_at(late_bloomer, finished(late_bloomer)) is None
    assert pruned_at([5.0] * 200, finished(late_bloomer)) == 64


def test_one_bad_epoch_does_not_count():
    spiky = decay(1, half_life=4)
    spiky[15], spiky[18] = 50, math.nan
    assert pruned_at(spiky, LEADER) is None


@pytest.mark.parametrize("earlier", [[], [finished([])], [finished([1.0], "pruned")]])
def test_nothing_is_pruned_without_a_complete_curve_to_compare(earlier):
    assert pruned_at([100.0] * 50, *earlier) is None


def test_a_long_curve_is_stored_briefly_with_its_best_epoch():
    curve = finished([1 / epoch for epoch in range(1, 5001)] + [1.0]).curve
    assert len(curve) < 50
    assert (curve[64], max(curve)) == (1 / 64, 5000)


def test_a_bagged_trial_is_dropped_only_when_clearly_behind_on_the_same_folds():
    leader = Trial(0, {}, {}, "complete", loss=0.3, curve={1: 0.1, 2: 0.5, 3: 0.3, 4: 0.3})

    def decisions(*losses):
        pruner = FoldPruner([leader])
        return [pruner.gives_up_after(loss) for loss in losses]

    assert decisions(0.15, 0.56) == [False, True]
    assert decisions(0.2, 0.45, 0.31) == [False] * 3  # behind on average, but within the noise
    assert decisions(0.05, 0.4, 0.2) == [False] * 3
    assert decisions(float("nan"), 0.6, 0.41) == [False, False, True]
