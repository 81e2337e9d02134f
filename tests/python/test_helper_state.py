"""Under a transform, a helper that refers to the model has one state under both its names."""

import abc
import collections
import copy
import dataclasses
import functools
import gc
import pickle
import types
import weakref

import pytest
from compiled_calls import is_replayed
from test_helper_objects import Model, Plain

import jiffy as jf
from jiffy import nn, optim


class Slotted:
    __slots__ = ("count", "held")

    def __init__(self, held):
        self.held = held


class Owner(nn.Module):
    def __init__(self, held):
        self.held = held


@dataclasses.dataclass
class Record:
    inner: Plain

    @property
    def held(self):
        return self.inner.held


class Hook:
    def __init__(self, layer):
        self.layer, self.out = layer, jf.zeros(())

    def __call__(self, y):
        self.out = y
        return y


HELPERS = {
    "plain": Plain,
    "slots": Slotted,
    "namespace": lambda m: types.SimpleNamespace(held=m),
    "dataclass": lambda m: Record(Plain(m)),
    "Module": Owner,
}
each_helper = pytest.mark.parametrize("make", HELPERS.values(), ids=HELPERS)


def with_helper(make):
    """A closure holds it, so that a Module is no submodule."""
    model = Model()
    helper = make(model)
    helper.count = 0
    model.helper = lambda: helper
    return model, helper


@pytest.mark.filterwarnings("ignore:compile.*stays eager")
@pytest.mark.parametrize("compile", [lambda f: f, jf.compile])
def test_a_loss_reads_what_a_hook_has_kept(compile):
    layer = nn.Linear(2, 1)
    hook = Hook(layer)
    net = nn.Sequential(layer, hook)
    slope = compile(jf.grad(lambda m, x: m(x).sum() + 10 * hook.out.sum()))
    for i in range(6):
        grads = slope(net, jf.full((4, 2), float(i)))[0]
        assert (grads.bias.tolist(), grads.weight.tolist()) == ([44], [[44 * i] * 2])


@each_helper
def test_changes_under_either_name_are_seen_under_the_other(make):
    model, helper = with_helper(make)

    def loss(m):
        helper.count += 1
        m.helper().count += 2
        return m.helper().held() * m.helper().count * helper.count + helper.held()

    assert jf.grad(loss)(model).w.tolist() == [9]
    assert (helper.count, helper.held) == (3, model)


@each_helper
def test_nested_transforms_share_it_too(make):
    model, helper = with_helper(make)

    def cube(m):
        m.helper().count += 1
        return m.helper().held() ** 3 * helper.count

    assert jf.grad(lambda m: jf.grad(cube)(m).w.sum())(model).w.tolist() == [18]
    assert helper.count == 1


@each_helper
def test_a_compiled_step_replays_and_notices_changes(make):
    model, helper = with_helper(make)
    opt = optim.SGD(model, 1.0)
    slope = jf.grad(lambda m: m.helper().held() * m.helper().count)
    step = jf.compile(lambda: opt.step(slope(model)), strict=True)
    for helper.count in (1, 10):
        for _ in range(8):
            step()
        assert is_replayed(step)
    assert model.w.tolist() == [3 - 88]


@each_helper
@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copy_made_inside_is_an_ordinary_object(make, clone):
    model, helper = with_helper(make)

    def loss(m):
        twin = clone(m.helper())
        twin.count = 5
        assert type(twin) is type(helper)
        return twin.held()

    assert jf.grad(loss)(model).w.tolist() == [1]
    assert helper.count == 0


def test_an_attribute_that_leads_back_may_be_rebound():
    model, other = Model(Plain), Model()

    def loss(m):
        model.helper.held = other
        assert m.helper.held is other
        m.helper.held = m
        assert model.helper.held is model
        return m.helper.held()

    assert jf.grad(loss)(model).w.tolist() == [1]


def test_the_gradient_flows_through_its_dict():
    class Lazy(Plain):
        @functools.cached_property
        def weight(self):
            return self.__dict__["held"].w

    model = Model(Lazy)
    for _ in range(2):
        slope = jf.grad(lambda m: m.helper.weight.sum() + vars(m.helper).copy()["held"]())
        assert slope(model).w.tolist() == [2]
    assert model.helper.weight is model.w


def test_the_parameters_of_another_module_are_the_tracers():
    model, _ = with_helper(Owner)

    def loss(m):
        doubled = jf.tree.map(lambda p: 2 * p, m.helper())
        assert type(doubled) is Owner
        return doubled.held() + sum(p.sum() for p in m.helper().parameters())

    assert jf.grad(loss)(model).w.tolist() == [3]


def test_it_passes_for_the_original():
    registry = []

    class Callback(abc.ABC):
        calls = 0

        def __init_subclass__(cls, *, name):
            registry.append(name)

        @abc.abstractmethod
        def get(self): ...

    class Counter(Plain, Callback, name="counter"):
        def get(self):
            type(self).calls += 1
            return super().get()

    model = Model(Counter)
    weights = {model.helper: 2}

    def loss(m):
        assert isinstance(m.helper, Callback)
        assert m.helper.__class__ is type(type(m.helper)(None)) is Counter
        return m.helper.get()() * weights[m.helper]

    assert jf.grad(loss)(model).w.tolist() == [2]
    assert (registry, Counter.calls) == (["counter"], 1)


def test_one_that_is_kept_can_be_pickled_and_the_model_is_collected():
    model, kept = Model(lambda m: Plain(m.w)), []
    jf.grad(lambda m: (kept.append(m.helper), m())[1])(model)
    model.helper.held = 7
    assert vars(pickle.loads(pickle.dumps(kept.pop()))) == {"held": 7}
    model.helper.held = model
    jf.grad(Model.forward)(model)
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("by_outer_name", [False, True])
def test_a_change_to_a_container_on_the_way_back_is_refused(by_outer_name):
    model = Model(lambda m: Plain({"model": m, "scale": 1}))

    def loss(m):
        (model if by_outer_name else m).helper.held["scale"] = 2
        return m() * m.helper.held["scale"] * model.helper.held["scale"]

    with pytest.raises(jf.TransformError, match="cannot change a dict that leads back"):
        jf.grad(loss)(model)


def test_a_lookup_in_a_defaultdict_is_no_change():
    model = Model(lambda m: Plain(collections.defaultdict(list, model=m)))
    assert jf.grad(lambda m: m() + sum(m.helper.held["terms"]))(model).w.tolist() == [1]
    with pytest.raises(jf.TransformError, match="defaultdict"):
        jf.grad(lambda m: (m.helper.held["terms"].append(m()), m())[1])(model)


def test_a_class_that_only_has_a_wrappers_name_is_a_helper():
    class custom_vjp:
        def __call__(self):
            return self.__wrapped__()

    model = Model(lambda _: custom_vjp())
    model.helper.__wrapped__ = Model()
    assert len(model.parameters()) == 1
