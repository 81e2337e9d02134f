"""A compiled, transformed or bound layer is still a submodule."""

import copy
import functools
import pickle

import pytest

import jiffy as jf
from jiffy import nn, optim

WRAPPERS = {
    "compile": jf.compile,
    "vmap": jf.vmap,
    "vmap with options": lambda layer: jf.vmap(layer, (0,), 0, randomness="same"),
    "nested": lambda layer: jf.compile(jf.vmap(jf.compile(layer))),
    "partial": functools.partial,
    "__call__": lambda layer: layer.__call__,
    "mapped __call__": lambda layer: jf.vmap(layer.__call__),
    "mask": lambda layer: functools.partial(jf.mask(layer), length=3),
}
each_wrapper = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
X = jf.arange(6.0).reshape(3, 2)


class Net(nn.Module):
    def __init__(self, wrap=lambda layer: layer):
        rng = jf.random.default_rng(0)
        self.body = wrap(nn.Sequential(nn.Linear(2, 2, rng=rng), nn.Dropout(0.0), nn.Tanh()))
        self.head = nn.Linear(2, 1, rng=rng)

    def forward(self, x):
        return self.head(self.body(x))


def loss(net):
    return (net(X) ** 2).sum()


def names(module):
    return [name for name, _ in module.named_parameters()]


def assert_alike(a, b):
    for x, y in zip(jf.tree.leaves(a), jf.tree.leaves(b), strict=True):
        assert jf.allclose(x, y, atol=1e-6)


@each_wrapper
def test_it_has_the_names_of_the_bare_layer(wrap):
    net, bare = Net(wrap), Net()
    assert names(net) == names(bare)
    assert list(net.state_dict()) == list(bare.state_dict())
    assert jf.tree.structure(net) == jf.tree.structure(bare)
    net.load_state_dict(jf.tree.map(jf.zeros_like, bare).state_dict())
    assert not net.body(X).any()


@each_wrapper
@pytest.mark.parametrize(
    "run", [lambda step: step, jf.compile(strict=True)], ids=["eager", "compiled"]
)
def test_it_trains_as_the_bare_layer_does(wrap, run):
    def trained(net):
        opt = optim.Adam(net, lr=0.01)
        step = run(lambda: opt.step(jf.grad(loss)(net)))
        for _ in range(5):
            step()
        return net

    net, bare = trained(Net(wrap)), trained(Net())
    assert_alike(net, bare)
    assert_alike(net(X), bare(X))


@each_wrapper
def test_modes_and_freezing_reach_it(wrap):
    net = Net(wrap).eval()
    assert [module.training for module in net.modules()] == [False] * 6
    assert names(net.freeze("body")) == ["head.weight", "head.bias"]
    assert names(net.unfreeze()) == names(Net())


@each_wrapper
@pytest.mark.parametrize(
    "clone",
    [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), lambda x: jf.tree.map(jf.copy, x)],
    ids=["deepcopy", "pickle", "tree.map"],
)
def test_a_copy_runs_on_its_own_weights(wrap, clone):
    net = Net(wrap)
    twin, expected = clone(net), net(X)
    for parameter in net.parameters():
        parameter *= 0
    assert type(twin.body) is type(net.body)
    assert_alike(twin(X), expected)


@each_wrapper
def test_a_checkpoint_holds_it(wrap, tmp_path):
    jf.save_checkpoint(tmp_path / "a.safetensors", {"model": Net(wrap)})
    net = jf.tree.map(jf.zeros_like, Net(wrap))
    jf.load_checkpoint(tmp_path / "a.safetensors", {"model": net})
    assert_alike(net, Net())


@pytest.mark.parametrize("wrap", [jf.compile, jf.vmap])
def test_a_replay_returns_its_gradients(wrap):
    gradient, net = jf.compile(jf.grad(loss), strict=True), Net(wrap)
    for _ in range(5):
        assert_alike(gradient(net), jf.grad(loss)(Net()))


def test_an_ensemble_of_them():
    nets = [jf.tree.map(lambda p, k=k: p * k, Net(jf.vmap)) for k in (1, 2)]
    stacked = jf.tree.map(lambda *leaves: jf.stack(leaves), *nets)
    assert_alike(jf.vmap(loss)(stacked), jf.stack([loss(net) for net in nets]))


@pytest.mark.parametrize(
    ("wrap", "slope"),
    [
        (jf.jacobian, [[1, 1]]),
        (lambda layer: layer.forward, [[2, 3]]),
        (lambda layer: jf.compile(layer.forward), [[2, 3]]),
    ],
    ids=["jacobian", "method", "compiled method"],
)
def test_other_ways_to_hold_a_layer(wrap, slope):
    net = nn.Sequential(wrap(nn.Linear(2, 1, bias=False)))
    grads = jf.grad(lambda m: m(jf.array([2.0, 3.0])).sum())(net)
    assert [g.tolist() for g in grads.parameters()] == [slope]


def test_an_alias_that_comes_first_renames_nothing():
    first, second = nn.Linear(1, 1, bias=False), nn.Linear(1, 1)
    net = nn.Module()
    net.fast = jf.compile(nn.Sequential(first, second))
    net.first = first
    assert names(net) == ["fast.layers.1.weight", "fast.layers.1.bias", "first.weight"]
    assert list(net.state_dict()) == names(net)
    grads = jf.grad(lambda m: m.fast(jf.ones(1)).sum())(net)
    assert grads.first.weight.tolist() == second.weight.tolist()


def test_a_compiled_method_of_the_model_itself():
    net = Net()
    net.fast = jf.compile(net.forward)
    assert names(net) == names(Net())
    assert_alike(jf.grad(lambda m: (m.fast(X) ** 2).sum())(net), jf.grad(loss)(Net()))
