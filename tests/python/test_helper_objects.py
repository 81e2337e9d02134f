"""Objects in a Module that lead back to it, and functions that use the original by mistake."""

import collections
import copy
import dataclasses
import functools
import gc
import sys
import threading
import types
import weakref

import pytest

import jiffy as jf
from jiffy import nn, optim


class Model(nn.Module):
    def __init__(self, make=None):
        self.w = jf.array([3.0])
        self.inner = nn.Identity()
        self.inner.w = self.w
        self.helper = make and make(self)

    def forward(self):
        return self.w.sum()


class Plain:
    def __init__(self, held):
        self.held = held

    def get(self):
        return self.held


class Slotted:
    __slots__ = ("__held",)

    def __init__(self, held):
        self.__held = held

    def get(self):
        return self.__held


class Closing(Plain):
    def __del__(self):
        pass


@dataclasses.dataclass
class Config:
    rate: float = 0.5


class Items(list):
    pass


def with_extra(model, container):
    container.model = model
    return container


def chain(model, length):
    return functools.reduce(lambda held, _: Plain(held), range(length), model)


def end_of(link):
    while isinstance(link, Plain):
        link = link.held
    return link


def forever(model):
    while True:
        yield model


def with_a_data_set(model):
    return types.SimpleNamespace(data=[[i] for i in range(5000)], inner=Plain(model))


# How to make a helper of the model, and how to get from the helper to the parameter.
FOLLOWED = {
    "plain": (Plain, lambda h: h.held.w),
    "slots": (Slotted, lambda h: h.get().w),
    "namespace": (lambda m: types.SimpleNamespace(m=m), lambda h: h.m.w),
    "parameter": (lambda m: Plain(m.w), lambda h: h.held),
    "submodule": (lambda m: Plain(m.inner), lambda h: h.held.w),
    "helper's method": (lambda m: Plain(m).get, lambda h: h().w),
    "array's method": (lambda m: m.w.sum, lambda h: h()),
    "slot wrapper": (lambda m: m.__call__, lambda h: h()),
    "set": (lambda m: {m}, lambda h: next(iter(h)).w),
    "frozenset": (lambda m: frozenset([m.inner]), lambda h: next(iter(h)).w),
    "deque": (lambda m: collections.deque([0, m.w], 2), lambda h: h[1]),
    "key": (lambda m: {m.inner: 0.5}, lambda h: next(iter(h)).w),
    "weak reference": (weakref.ref, lambda h: h().w),
    "proxy": (lambda m: Plain(weakref.proxy(m)), lambda h: h.held.w),
    "dataclass extra": (lambda m: with_extra(m, Config()), lambda h: h.model.w),
    "list's attribute": (lambda m: with_extra(m, Items()), lambda h: h.model.w),
    "method's closure": (lambda m: types.MethodType(lambda _: m.w, m), lambda h: h()),
    "in plain data": (lambda m: {"a": [1, (Plain(m),)]}, lambda h: h["a"][1][0].held.w),
    "beside a parameter": (lambda m: [m.w, Plain(m)], lambda h: h[1].held.w),
    "in a closure": (lambda m: (lambda p: lambda: p.held)(Plain(m)), lambda h: h().w),
    "another Module": (lambda m: Plain(nn.Sequential(m.inner)), lambda h: h.held[0].w),
    "chain": (lambda m: chain(m, 30), lambda h: end_of(h).w),
    "many": (lambda m: Plain([Plain(m) for _ in range(999)]), lambda h: h.held[0].held.w),
    "beside a data set": (with_a_data_set, lambda h: h.inner.held.w),
}
REFUSED = {
    "finaliser": (Closing, lambda h: h.held.w),
    "generator": (forever, lambda h: next(h).w),
    "view": (lambda m: Plain(m.w[:1]), lambda h: h.held),
    "weak method": (lambda m: weakref.WeakMethod(m.forward), lambda h: h()()),
    "long chain": (lambda m: chain(m, 500), lambda h: end_of(h).w),
    "amid a data set": (
        lambda m: Plain([*range(5000), m, *range(5000)]),
        lambda h: h.held[5000].w,
    ),
}
each_followed = pytest.mark.parametrize(("make", "reach"), FOLLOWED.values(), ids=FOLLOWED)


@each_followed
def test_the_gradient_flows_through_a_helper(make, reach):
    def loss(m):
        return m() + 2 * reach(m.helper).sum()

    model = Model(make)
    helper = model.helper
    assert jf.grad(loss)(model).w.tolist() == [3]
    assert jf.jvp(loss, (model,), (jf.tree.map(jf.ones_like, model),))[1] == 3
    assert model.helper is helper
    assert loss(model) == 9


@each_followed
@pytest.mark.parametrize("clone", [copy.deepcopy, functools.partial(jf.tree.map, jf.copy)])
def test_a_copys_helper_follows_the_copy(make, reach, clone):
    model = Model(make)
    twin = clone(model)
    twin.w += 1
    assert (reach(twin.helper).sum(), reach(model.helper).sum()) == (4, 3)


@pytest.mark.parametrize(("make", "reach"), REFUSED.values(), ids=REFUSED)
def test_one_that_cannot_be_followed_is_refused_only_if_it_is_used(make, reach):
    model = Model(make)
    with pytest.raises(jf.TransformError, match=r"Model\.helper .* Pass the model"):
        jf.grad(lambda m: m() + 2 * reach(m.helper).sum())(model)
    assert jf.grad(Model.forward)(model).w.tolist() == [1]


def test_a_helper_sees_one_member_of_an_ensemble():
    stacked = jf.tree.map(lambda w: jf.stack([w, 2 * w]), Model(Plain))
    assert jf.vmap(lambda m: m.helper.held())(stacked).tolist() == [3, 6]


def test_a_helper_follows_a_functional_update_in_either_order():
    model = Model(Plain)
    grads = jf.grad(Model.forward)(model)
    assert jf.tree.map(lambda p, g: p - g, model, grads).helper.held() == 2
    assert jf.tree.map(lambda g, p: p - g, grads, model).helper.held() == 2


def test_what_the_function_does_to_a_helper_is_kept():
    model = Model(lambda m: Plain({"model": m}))
    model.helper.calls, model.helper.spare = 0, None

    def loss(m):
        m.helper.calls += 1
        m.helper.last = m
        vars(m.helper).pop("spare", None)
        return m()

    for _ in range(2):
        jf.grad(loss)(model)
    assert vars(model.helper) == {"held": {"model": model}, "calls": 2, "last": model}


def test_a_replay_notices_a_change_to_a_helper():
    model = Model(Plain)
    slope = jf.compile(jf.grad(lambda m: m.helper.scale * m.helper.held()), strict=True)
    for model.helper.scale in (2.0, 5.0):
        assert [slope(model).w.item() for _ in range(5)] == [model.helper.scale] * 5


def test_an_unrelated_object_is_shared_and_its_modules_are_constants():
    model = Model(lambda _: Plain([Model(), threading.Lock()]))

    def loss(m):
        assert m.helper is model.helper
        return m() * m.helper.held[0]() * model()

    assert [g.tolist() for g in jf.grad(loss)(model).parameters()] == [[9]]


def test_a_model_that_holds_its_optimiser():
    model = Model(lambda m: optim.SGD(m, lr=1.0))
    for _ in range(2):
        grads = jf.grad(Model.forward)(model)
        model.helper.step(grads)
    assert (model.w.tolist(), int(model.helper.steps)) == ([1], 2)
    gc.disable()
    try:
        reference = weakref.ref(grads)
        del grads
        assert reference() is None
    finally:
        gc.enable()


def test_a_dataclass_argument_with_a_helper():
    config = Config(jf.array(2.0))
    config.helper = Plain(config)
    assert jf.grad(lambda c: c.rate * c.helper.held.rate)(config).rate == 4


def test_a_data_set_is_not_searched():
    class Watched:
        """Searching for a way back has to hold each object that it meets."""

    model = Model(lambda _: Plain([Watched() for _ in range(5000)]))

    def loss(m):
        counts = collections.Counter(map(sys.getrefcount, model.helper.held))
        assert max(counts.values()) > 4800
        return m()

    assert jf.grad(loss)(model).w.tolist() == [1]


def test_what_many_functions_share_is_copied_once():
    layers = [nn.Linear(1, 1) for _ in range(300)]
    net = nn.Sequential(*layers, *[lambda: layers for _ in layers])

    def loss(m):
        assert len({id(function()) for function in m.layers[300:]}) == 1
        return m[-1]()[-1].bias.sum()

    assert jf.grad(loss)(net)[299].bias.tolist() == [1]


class TestOuterName:
    TRANSFORMS = (
        lambda f, net: jf.grad(f)(net),
        lambda f, net: jf.value_and_grad(lambda pair: f(pair[0]))((net, 1.0)),
        jf.vjp,
        lambda f, net: jf.jvp(f, (net,), (net,)),
        lambda f, net: jf.jacobian(f)(net),
        lambda f, net: jf.hessian(f)(net),
        lambda f, net: jf.vmap(lambda x: jf.grad(lambda m: f(m) * x)(net))(jf.ones(2)),
    )

    @pytest.mark.parametrize("transform", TRANSFORMS)
    def test_using_only_it_raises(self, transform):
        net = nn.Linear(2, 1)
        with pytest.raises(jf.TransformError, match=r"Linear .* only under a name from outside"):
            transform(lambda _: net(jf.ones(2)).sum(), net)
        transform(lambda m: (m(jf.ones(2)) - net(jf.ones(2))).sum(), net)

    @pytest.mark.parametrize(
        "use",
        [
            lambda net: (net.bias * net.bias).sum(),
            lambda net: net.bias[0],
            lambda net: net.bias.reshape(()),
            lambda net: jf.array([net.bias[0, ...], 1.0]).sum(),
            lambda net: jf.vmap(jf.sum)(net.weight).sum(),
            lambda net: jf.compile(net)(jf.ones(2)).sum(),
            lambda net: jf.grad(lambda x: net(x).sum())(jf.ones(2)).sum(),
        ],
    )
    def test_any_read_counts(self, use):
        net = nn.Linear(2, 1)
        with pytest.raises(jf.TransformError, match="from outside"):
            jf.grad(lambda _: use(net))(net)
        assert jf.grad(lambda m: use(net) + m.bias.sum())(net).bias.tolist() == [1]
        assert jf.grad(lambda m: use(net) + use(m))(net).bias.shape == (1,)

    def test_each_argument_counts_by_itself(self):
        actor, critic = nn.Linear(1, 1), Model()
        with pytest.raises(jf.TransformError, match="Model"):
            jf.grad(lambda a, _: a(critic.w).sum(), (0, 1))(actor, critic)

    def test_each_module_in_a_container_counts_by_itself(self):
        nets = {"actor": nn.Linear(1, 1), "critic": Model(), "gain": jf.ones(())}
        critic = nets["critic"]
        with pytest.raises(jf.TransformError, match="uses the Model"):
            jf.grad(lambda n: n["actor"](critic.w).sum() * n["gain"])(nets)
        assert jf.grad(lambda n: n["critic"]() * critic())(nets)["critic"].w.tolist() == [3]
        assert jf.grad(lambda n, c: n["gain"] * c())(nets, critic)["gain"] == 3

    def test_a_function_may_use_neither(self):
        net, other = Model(), Model()
        assert jf.grad(lambda _: other() * net.w.size)(net).w.tolist() == [0]

    def test_the_model_as_another_argument_is_a_constant(self):
        net = Model()
        assert jf.grad(lambda _, fixed: fixed())(net, net).w.tolist() == [0]

    def test_a_custom_rule_uses_the_argument(self):
        double = jf.custom_vjp(lambda w: 2 * w)
        double.defvjp(lambda w: (2 * w, None), lambda _, g: (2 * g,))
        assert jf.grad(lambda m: double(m.w).sum())(Model()).w.tolist() == [2]

    def test_another_thread_may_use_the_model(self):
        net = Model()

        def loss(_):
            worker = threading.Thread(target=net)
            worker.start()
            worker.join()
            return 1.0

        assert jf.grad(loss)(net).w.tolist() == [0]
