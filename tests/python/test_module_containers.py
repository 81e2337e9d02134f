"""Changing a Sequential, and switching the modes of the Modules inside another."""

import copy
import tracemalloc

import pytest

import jiffy as jf
from jiffy import nn


def test_a_sequential_changes_as_a_list_does():
    net = nn.Sequential(jf.sin)
    assert net.append(jf.cos).extend(net).insert(0, jf.exp) is net
    assert list(net) == [jf.exp, jf.sin, jf.cos, jf.sin, jf.cos]
    assert (net.pop(), net.pop(1)) == (jf.cos, jf.sin)
    net[-1] = jf.tan
    del net[1]
    assert list(net) == [jf.exp, jf.tan]
    for change in (
        lambda: net.append(nn.ReLU),
        lambda: net.extend([jf.sin, 3]),
        lambda: net.insert(0, None),
        lambda: net.__setitem__(slice(1), nn.Sequential()),
    ):
        with pytest.raises(TypeError, match="Sequential"):
            change()
    assert list(net) == [jf.exp, jf.tan]


def test_a_change_does_not_copy_the_other_layers():
    net = nn.Sequential(*[jf.sin] * 100_000).append(jf.sin)  # The list now has room to spare.
    tracemalloc.start()
    try:
        net.append(jf.cos).extend([jf.cos]).insert(-1, jf.cos)[5] = jf.cos
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10_000


@pytest.mark.parametrize("first", [jf.sin, nn.ReLU(), nn.Linear(1, 1)])
def test_a_change_reaches_no_other_sequential(first):
    net = nn.Sequential(first)
    for other in (net[:], copy.copy(net), jf.tree.map(jf.copy, net)):
        other.append(jf.cos)
        assert len(net) == 1


def test_a_change_under_a_transform_raises():
    net = nn.Sequential(nn.Linear(1, 1))
    with pytest.raises(jf.TransformError):
        jf.grad(lambda net: net.append(jf.sin)(jf.ones(1)).sum())(net)
    assert len(net) == 1


class FixedStatistics(nn.Module):
    def __init__(self):
        self.norm, self.drop = nn.BatchNorm(2), nn.Dropout()
        self.asked = []

    def train(self, mode=True):
        super().train(mode)
        self.asked.append(mode)
        self.norm.eval()
        return self


def test_an_overridden_train_switches_its_own_module():
    inner = FixedStatistics()
    net = nn.Sequential(nn.Sequential(inner), nn.Dropout())
    assert net.train() is net
    assert [m.training for m in net.modules()] == [True, True, True, False, True, True]
    assert not any(m.training for m in net.eval().modules())
    inner.eval()
    assert inner.asked == [True, False, False]


def test_overrides_that_lead_to_each_other_end():
    first, second = FixedStatistics(), FixedStatistics()
    first.other, second.other = second, first
    first.eval()
    assert not any(m.training for m in first.modules())


def test_a_train_that_takes_a_batch_is_not_called():
    class Agent(nn.Module):
        def train(self, batch):
            raise AssertionError

    net = nn.Sequential(Agent())
    assert not net[0].eval().training
    assert net.train()[0].training


@pytest.mark.parametrize("wrap", [jf.compile, jf.vmap])
def test_a_wrapped_layer_has_the_bare_ones_paths(wrap):
    net = nn.Sequential(wrap(nn.Linear(1, 1, bias=False)))
    assert "layers.0: Linear(1, 1, bias=False)" in repr(net)
    assert list(net.state_dict()) == ["layers.0.weight"]
    net.bare = net.modules()[1]
    assert list(net.state_dict()) == ["bare.weight"]
    for value, name in enumerate(["bare.weight", "layers.0.weight", "0.weight"]):
        net.load_state_dict({name: [[value]]})
        assert net.bare.weight.item() == value


def test_a_closure_in_a_deep_copy_uses_the_copy():
    class Scaled(nn.Module):
        def __init__(self):
            self.scale = jf.ones(())
            self.body = nn.Sequential(lambda x: x * self.scale)

    net = Scaled()
    target = copy.deepcopy(net)
    net.scale += 1
    assert (net.body(3).item(), target.body(3).item()) == (6, 3)
