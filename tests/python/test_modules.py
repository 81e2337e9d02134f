"""nn.Module as a tree of parameters, the layers, and the losses."""

import collections
import copy
import dataclasses
import functools
import pickle

import numpy as np
import pytest

import jiffy as jf
from jiffy import nn


class Holder(nn.Module):
    def __init__(self, **attributes):
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x, *, offset=0):
        return self.w * x + offset


class WithCache(Holder):
    def __getstate__(self):
        return {**vars(self), "cache": None}


@dataclasses.dataclass
class Box:
    content: object


def names(module):
    return [name for name, _ in module.named_parameters()]


def scalar(value):
    return jf.asarray(float(value))


each_way_to_copy = pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["deepcopy", "pickle"]
)


class TestLeaves:
    def test_parameters_are_the_float_arrays_at_any_depth(self):
        model = Holder(
            w=scalar(1),
            nested=[None, {"key": (scalar(2), "text")}],
            box=Box(nn.Linear(1, 1, rng=jf.random.default_rng(0))),
            count=jf.zeros(1, jf.int64),
            rate=0.5,
            table=np.ones(2),
        )
        assert names(model) == ["w", "nested.1.key.0", "box.content.weight", "box.content.bias"]
        assert model.parameters()[0] is model.w
        assert model.modules() == [model, model.box.content]
        grads = jf.grad(lambda m: m(m.nested[1]["key"][0]) * m.rate)(model)
        assert type(grads) is Holder
        assert [g.sum().item() for g in grads.parameters()] == [1, 0.5, 0, 0]
        assert (grads.count is model.count, grads.table is model.table) == (True, True)
        assert (model.w.item(), model.nested[1]["key"][0].item()) == (1, 2)

    def test_a_shared_parameter_counts_once(self):
        w = scalar(3)
        model = Holder(first=Holder(w=w), second=Holder(w=w))
        grads = jf.grad(lambda m: m.second(m.first(1)))(model)
        assert names(model) == ["first.w"]
        assert grads.first.w is grads.second.w
        assert grads.first.w.item() == 6

    def test_shared_and_cyclic_submodules(self):
        child = Holder(w=scalar(3))
        child.parent = model = Holder(w=scalar(5), children=[child, child])
        assert (names(model), model.modules()) == (["w", "children.0.w"], [model, child])
        grads = jf.grad(lambda m: m.children[0](m.children[1].parent(1)))(model)
        assert grads.children[0] is grads.children[1]
        assert grads.children[0].parent is grads
        assert (grads.w.item(), grads.children[0].w.item()) == (3, 5)

    def test_buffers_and_generators_pass_by_reference(self):
        model = Holder(w=scalar(3), rng=jf.random.default_rng(4))
        model.register_buffer("total", 0.0)

        def loss(m):
            m.total += jf.stop_gradient(m.w)
            return m(m.rng.random())

        draws = jf.random.default_rng(4)
        for _ in range(2):
            assert jf.grad(loss)(model).w.item() == draws.random().item()
        assert (model.total.item(), names(model.freeze().unfreeze())) == (6, ["w"])
        with pytest.raises(jf.TransformError, match="stop_gradient"):
            jf.grad(lambda m: m.total.__iadd__(m.w))(model)

    def test_freezing(self):
        model = Holder(w=scalar(2), inner=nn.Linear(1, 1, rng=jf.random.default_rng(0)))
        assert names(model.freeze(keys="bias")) == ["w", "inner.weight"]
        assert names(model.freeze(keys=["inner"])) == ["w"]
        assert names(model.freeze()) == []
        assert names(model.unfreeze().freeze(recurse=False)) == ["inner.weight", "inner.bias"]
        grads = jf.grad(lambda m: m(m.inner(jf.ones(1))).sum())(model)
        assert (grads.w.any().item(), grads.inner.bias.tolist()) == (False, [2])
        assert names(Holder(w=scalar(2))) == ["w"]
        with pytest.raises(KeyError, match="wieght"):
            model.freeze(keys="wieght")

    @pytest.mark.parametrize(
        "change",
        [
            lambda m: setattr(m, "w", m.w * 2),
            lambda m: setattr(m, "new", 1),
            lambda m: setattr(m.inner, "w", None),
            lambda m: delattr(m, "w"),
        ],
    )
    def test_rebinding_under_a_transform_raises(self, change):
        model = Holder(w=scalar(1), inner=Holder(w=scalar(2)))
        with pytest.raises(jf.TransformError, match=r"rebind Holder\.(w|new)"):
            jf.grad(change)(model)
        assert [p.item() for p in model.parameters()] == [1, 2]
        change(model)

    def test_a_change_to_a_container_is_kept_or_refused(self):
        model = Holder(state={"w": scalar(1), "calls": 0})

        def loss(m):
            m.state["calls"] += 1
            return m.state["w"]

        try:
            jf.grad(loss)(model)
        except jf.TransformError:
            assert model.state["calls"] == 0
        else:
            assert model.state["calls"] == 1

    @pytest.mark.parametrize(
        "bind",
        [lambda m: m.forward, lambda m: nn.Sequential(m.forward), lambda m: lambda x: m.w * x],
        ids=["method", "sequential", "closure"],
    )
    def test_a_function_bound_to_the_module_is_differentiated(self, bind):
        model = Holder(w=scalar(3))
        model.function = bind(model)
        assert jf.grad(lambda m: m.function(2.0))(model).w.item() == 2

    def test_second_order(self):
        assert jf.grad(lambda m: jf.grad(lambda m: m(m(m.w)))(m).w)(Holder(w=scalar(2))).w == 12


class TestCopies:
    @each_way_to_copy
    def test_a_copy_is_independent_and_keeps_its_structure(self, clone):
        w = scalar(3)
        model = Holder(w=w, tied=w, frozen=scalar(1), rng=jf.random.default_rng(1))
        model.freeze(keys="frozen").register_buffer("mean", [1.0])
        model.inner = Holder(parent=model)
        twin = clone(model)
        assert (names(twin), twin.tied is twin.w, twin.inner.parent is twin) == (["w"], True, True)
        twin.w += 1
        twin.mean += 1
        assert (twin.w.item(), w.item(), model.mean.tolist()) == (4, 3, [1])
        assert twin.rng.random().item() == model.rng.random().item()

    @each_way_to_copy
    def test_getstate_is_respected(self, clone):
        twin = clone(WithCache(w=scalar(3), cache="large"))
        assert (twin.w.item(), twin.cache) == (3, None)

    def test_repr(self):
        model = Holder(net=nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2, bias=False)))
        model.itself = model
        assert repr(model).splitlines() == [
            "Holder(",
            "  net: Sequential(",
            "    layers.0: Linear(4, 8)",
            "    layers.1: ReLU()",
            "    layers.2: Linear(8, 2, bias=False)",
            "  )",
            "  itself: Holder(...)",
            ")",
        ]


class TestLayers:
    def test_calling(self):
        assert Holder(w=2)(3, offset=1) == Holder(w=2)(x=3.5) == 7
        with pytest.raises(NotImplementedError, match="forward"):
            nn.Module()(1)

    @pytest.mark.parametrize("dtype", [jf.float32, jf.float64, jf.float16], ids=str)
    def test_linear_starts_uniform_within_its_bound(self, dtype):
        layer = nn.Linear(64, 100, dtype=dtype, rng=jf.random.default_rng(0))
        assert (layer.weight.shape, layer.bias.shape) == ((100, 64), (100,))
        assert layer.weight.dtype == layer.bias.dtype == dtype
        assert all(0.11 < abs(p).max() <= 0.125 for p in layer.parameters())
        assert layer.weight.std().item() == pytest.approx(0.125 / 3**0.5, rel=0.03)

    def test_the_default_generator_initialises_layers(self):
        jf.random.seed(7)
        first, second = nn.Linear(3, 2), nn.Linear(3, 2)
        assert second.weight.tolist() != first.weight.tolist()
        assert (
            nn.Linear(3, 2, rng=jf.random.default_rng(7)).weight.tolist() == first.weight.tolist()
        )

    @pytest.mark.parametrize("batch", [(), (5,), (2, 5), (0,)], ids=str)
    def test_a_network_against_backpropagation_by_hand(self, batch):
        first, last = (
            nn.Linear(3, 4, rng=jf.random.default_rng(0)),
            nn.Linear(4, 2, bias=False, rng=jf.random.default_rng(1)),
        )
        net = nn.Sequential(first, nn.ReLU(), last, jf.square)
        x = np.random.default_rng(0).normal(size=(*batch, 3)).astype(np.float32)
        w1, b1, w2 = (np.array(p, np.float64) for p in net.parameters())
        hidden = np.maximum(x.reshape(-1, 3) @ w1.T + b1, 0)
        y = hidden @ w2.T
        back = (2 * y @ w2) * (hidden > 0)
        expected = [back.T @ x.reshape(-1, 3), back.sum(0), 2 * y.T @ hidden]
        np.testing.assert_allclose(np.asarray(net(x)), (y * y).reshape(*batch, 2), atol=1e-6)
        grads = jf.grad(lambda net: net(x).sum())(net)
        for gradient, wanted in zip(grads.parameters(), expected, strict=True):
            np.testing.assert_allclose(np.asarray(gradient), wanted, atol=1e-5)

    def test_sequential_is_a_sequence(self):
        net = nn.Sequential(jf.negative, nn.ReLU(), jf.square)
        assert (len(net), net[-1], next(iter(net))) == (3, jf.square, jf.negative)
        assert (net[:2](-3.0).item(), net(-3.0).item(), nn.Sequential()(5)) == (3, 9, 5)

    @pytest.mark.parametrize(
        ("make", "error", "message"),
        [
            (lambda: nn.Linear(0, 2), ValueError, "in_features"),
            (lambda: nn.Linear(2, 2.0), TypeError, "out_features"),
            (lambda: nn.Linear(2, 2, dtype=jf.int32), TypeError, "int32"),
            (lambda: nn.Linear(2, 3)(jf.ones((5, 4))), ValueError, r"\(5, 4\)"),
            (lambda: nn.Sequential(nn.ReLU), TypeError, "instances"),
            (lambda: nn.mse_loss(jf.ones((3, 1)), jf.ones(3)), ValueError, r"\(3, 1\).*\(3,\)"),
            (lambda: nn.mse_loss(1.0, 1.0, "max"), ValueError, "reduction"),
            (lambda: nn.huber_loss(1.0, 1.0, delta=0), ValueError, "delta"),
        ],
    )
    def test_misuse(self, make, error, message):
        with pytest.raises(error, match=message):
            make()


class TestLosses:
    @pytest.mark.parametrize(
        ("loss", "options", "values", "slopes", "curvatures"),
        [
            (nn.mse_loss, {}, [9, 0.25, 0, 2.25], [-6, -1, 0, 3], [2, 2, 2, 2]),
            (nn.huber_loss, {}, [2.5, 0.125, 0, 1], [-1, -0.5, 0, 1], [0, 1, 1, 0]),
            (nn.huber_loss, {"delta": 2}, [4, 0.125, 0, 1.125], [-2, -0.5, 0, 1.5], [0, 1, 1, 1]),
        ],
    )
    def test_values_and_derivatives(self, loss, options, values, slopes, curvatures):
        pred, target = jf.asarray([-2, 0.5, 1, 2.5]), jf.ones(4)
        assert loss(pred, target, reduction="none", **options).tolist() == values
        assert loss(pred, 1, **options).item() == sum(values) / 4
        gradients = jf.grad(lambda p, t: loss(p, t, reduction="sum", **options), (0, 1))
        by_pred, by_target = gradients(pred, target)
        assert by_pred.tolist() == (-by_target).tolist() == slopes
        assert jf.grad(lambda p: gradients(p, target)[0].sum())(pred).tolist() == curvatures

    def test_half_precision_rounds_once(self):
        loss = nn.mse_loss(jf.asarray([300, 0, 0, 0], jf.float16), 0)  # 300 ** 2 overflows float16
        assert (loss.dtype, loss.item()) == (jf.float16, 22496)


class Indirect(nn.Module):
    """Reaches its parameter only through a function that it holds."""

    def __init__(self, make):
        self.inner = nn.Linear(2, 1, bias=False)
        self.function = make(self)

    def scaled(self, x, scale=1.0):
        return self.inner(x) * scale


def through_a_list(module):
    layers = [module.inner]
    return lambda x: layers[0](x)


def through_recursion(module):
    def walk(x, depth=2):
        return walk(x, depth - 1) if depth else module.inner(x)

    return walk


def through_mutual_recursion(module):
    def even(x, depth=2):
        return odd(x, depth - 1) if depth else module.inner(x)

    def odd(x, depth):
        return even(x, depth - 1)

    return even


def through_a_list_that_holds_the_function(module):
    steps = [module.inner, lambda x: steps[0](x)]
    return lambda x: steps[1](x)


def through_a_defaultdict(module):
    layers = collections.defaultdict(nn.Identity, first=module.inner)
    return lambda x: layers["second"](layers["first"](x))


@pytest.mark.parametrize(
    "make",
    [
        lambda m: functools.partial(m.scaled, scale=1.0),
        lambda m: lambda x, layer=m.inner: layer(x),
        lambda m: jf.grad(lambda x: m.inner(x * x).sum() / 2),
        through_a_list,
        through_recursion,
        through_mutual_recursion,
        through_a_list_that_holds_the_function,
        through_a_defaultdict,
    ],
)
def test_held_functions_reach_the_traced_parameters(make):
    grads = jf.grad(lambda m: m.function(jf.array([2.0, 3.0])).sum())(Indirect(make))
    assert grads.inner.weight.tolist() == [[2, 3]]


def test_a_rule_that_calls_its_own_function_uses_the_copys_parameters():
    def make(module):
        function = jf.custom_vjp(lambda x: module.inner(x))
        function.defvjp(lambda x: (function(x), None), lambda _, g: (jf.zeros(2),))
        return function

    ones = jf.tree.map(jf.ones_like, Indirect(make))
    value, _ = jf.value_and_grad(lambda x: ones.function(x).sum())(jf.array([2.0, 3.0]))
    assert value.item() == 5


def test_a_frozen_parameter_has_a_read_only_zero_gradient():
    layer = nn.Linear(1, 1).freeze("bias")
    grads = jf.grad(lambda m: m(jf.ones(1)).sum())(layer)
    assert grads.bias.tolist() == [0]
    with pytest.raises(ValueError, match="read-only"):
        grads.bias *= 0


def test_a_module_passed_twice_has_two_partial_derivatives():
    layer = nn.Linear(1, 1)
    first, second = jf.grad(lambda p, q: (p([1.0]) + 2 * q([1.0])).sum(), (0, 1))(layer, layer)
    assert (first.bias.item(), second.bias.item()) == (1, 2)


@pytest.mark.parametrize("frozen", [0, 1])
def test_an_array_frozen_in_one_place_is_frozen_in_all(frozen):
    net = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1))
    net[1].weight = net[0].weight
    net[frozen].freeze("weight")
    assert [name for name, _ in net.named_parameters()] == ["layers.0.bias", "layers.1.bias"]


def test_parameters_that_share_memory_are_refused():
    layer = nn.Linear(2, 2)
    layer.tied = layer.weight.T
    before = layer.weight.tolist()
    with pytest.raises(ValueError, match="share memory"):
        jf.optim.AdamW(layer).step(copy.deepcopy(layer))
    assert layer.weight.tolist() == before


def test_a_cached_property_is_refused():
    with pytest.raises(TypeError, match="use property"):
        type("Cached", (nn.Module,), {"scale": functools.cached_property(lambda self: 1)})
