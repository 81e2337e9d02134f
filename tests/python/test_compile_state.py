"""What a compiled function notices of Python's state."""

import dataclasses
import functools
import types

import numpy as np
import pytest
from compiled_calls import counted

import jiffy as jf
from jiffy import nn, optim

pytestmark = pytest.mark.usefixtures("compiling")


PRELUDE = """
class Plain:
    def scaled(self, x):
        return x * self.k

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.k = 2
        self.weight = jf.ones(2)
        self.inner = nn.ReLU()

    def forward(self, x):
        return self.inner(x * self.k) * self.weight

def make_cell(k):
    def scaled(x):
        return x * k
    def set_k(value):
        nonlocal k
        k = value
    return scaled, set_k

o = Plain()
o.k = 2
net = Net()
"""

# The source that defines `f`, and a statement that changes its result.
CHANGES = {
    "global number": ("k = 2; f = lambda x: x * k", "k = 3"),
    "global's type": ("k = 2; f = lambda x: x.astype(jf.int32) * k", "k = 2.0"),
    "global's sign": ("k = 0.0; f = lambda x: x * k", "k = -0.0"),
    "global array": ("k = jf.ones(2); f = lambda x: x * k", "k = k + 1"),
    "global NumPy array": ("k = np.ones(2, 'f'); f = lambda x: x * k", "k = k + 1"),
    "global flag": ("k = None; f = lambda x: x if k else -x", "k = True"),
    "global tuple": ("k = (2, 3); f = lambda x: x * k[0]", "k = (4, 5)"),
    "global dtype": ("k = jf.float32; f = lambda x: x.astype(k)", "k = jf.float64"),
    "global type": ("k = np.float32; f = lambda x: x.astype(k)", "k = np.float64"),
    "global function": ("g = lambda x: -x; f = lambda x: g(x)", "g = lambda x: x * 2"),
    "global op": ("g = jf.tanh; f = lambda x: g(x)", "g = jf.relu"),
    "global in a helper": ("k = 2; g = lambda x: x * k; f = lambda x: g(x)", "k = 3"),
    "global in a comprehension": ("k = 2; f = lambda x: sum(y * k for y in x)", "k = 3"),
    "global under grad": ("k = 2; f = jf.grad(lambda x: (x * k).sum())", "k = 3"),
    "global under vmap": ("k = 2; f = jf.vmap(lambda x: x * k)", "k = 3"),
    "global in a compiled helper": (
        "k = 2; g = jf.compile(lambda x: x * k); [g(jf.ones(2)) for _ in range(5)]\n"
        "f = lambda x: g(x)",
        "k = 3",
    ),
    "cell": ("f, set_k = make_cell(2)", "set_k(3)"),
    "cell in a helper": ("g, set_k = make_cell(jf.ones(2)); f = lambda x: g(x)", "set_k(3)"),
    "cell in a listed helper": ("c = make_cell(2); f = lambda x: c[0](x)", "c[1](3)"),
    "attribute": ("f = lambda x: x * o.k", "o.k = 3"),
    "attribute of self": ("f = o.scaled", "o.k = 3"),
    "attribute in a helper": ("f = lambda x: o.scaled(x)", "o.k = jf.ones(2)"),
    "attribute of an attribute": ("p = Plain(); p.o = o; f = lambda x: x * p.o.k", "o.k = 3"),
    "attribute that is an op": ("o.g = jf.tanh; f = lambda x: o.g(x)", "o.g = jf.relu"),
    "attribute of a listed object": ("os = [o]; f = lambda x: os[0].scaled(x)", "o.k = 3"),
    "attribute under grad": ("f = jf.grad(lambda x, p=o: p.scaled(x).sum())", "o.k = 3"),
    "attribute in a partial": ("f = functools.partial(Plain.scaled, o)", "o.k = 3"),
    "attribute of a class": ("Plain.j = 2; f = lambda x: x * Plain.j", "Plain.j = 3"),
    "attribute that hides a class's": ("Plain.j = 2; f = lambda x: x * o.j", "o.j = 3"),
    "attribute in a slot": (
        "class S: __slots__ = ('k',)\ns = S(); s.k = 2; f = lambda x: x * s.k",
        "s.k = 3",
    ),
    "attribute of a module": (
        "m = types.ModuleType('m'); m.k = 2; f = lambda x: x * m.k",
        "m.k = 3",
    ),
    "Module's number": ("f = net", "net.k = 3"),
    "Module's parameter": ("f = net", "net.weight = jf.ones(2) * 5"),
    "Module's child": ("f = net", "net.inner = nn.Linear(2, 2)"),
    "Module's new attribute": ("f = lambda x: x * getattr(net, 'j', 1)", "net.j = 3"),
    "Module's new parameter": (
        "f = lambda x: x * sum(p.sum() for p in net.parameters())",
        "net.bias = jf.ones(1)",
    ),
    "Module's deleted attribute": ("f = lambda x: x * getattr(net, 'k', 1)", "del net.k"),
    "Module in a list": ("nets = [net]; f = lambda x: nets[0](x)", "net.k = 3"),
    "Module frozen": ("f = lambda x: jf.grad(lambda n: n(x).sum())(net).weight", "net.freeze()"),
}


@pytest.mark.parametrize(("source", "change"), CHANGES.values(), ids=CHANGES)
def test_a_change_is_noticed_and_recorded_anew(source, change, warm, explain):
    jf.random.seed(0)
    namespace = {"jf": jf, "nn": nn, "np": np, "functools": functools, "types": types}
    exec(PRELUDE + source, namespace)
    function, x = namespace["f"], jf.asarray([1.0, -2.0])
    compiled = warm(function, x)
    before = compiled(x)
    exec(change, namespace)
    expected = function(x)
    assert repr(expected) != repr(before)
    for _ in range(5):
        assert repr(compiled(x)) == repr(expected)
    assert "replayed 3 times" in explain(compiled)


def test_an_attribute_of_an_argument_is_noticed(warm):
    settings = types.SimpleNamespace(factor=2)
    compiled = warm(lambda x, given: x * given.factor, jf.ones(1), settings)
    settings.factor = 3
    assert compiled(jf.ones(1), settings).item() == 3


def test_a_deleted_variable_raises(warm):
    namespace = {"k": 2}
    compiled = warm(eval("lambda x: x * k", namespace), jf.ones(1))
    del namespace["k"]
    with pytest.raises(NameError):
        compiled(jf.ones(1))


def test_a_rebound_generator_and_optimiser_are_used(warm):
    weights = [jf.zeros(2)]
    rng, optimiser = jf.random.default_rng(0), optim.AdamW(weights)

    def step():
        optimiser.step([jf.ones(2)])
        return rng.random(2)

    compiled = warm(step)
    rng = jf.random.default_rng(7)
    assert compiled().tolist() == jf.random.default_rng(7).random(2).tolist()
    compiled = warm(step)
    before = weights[0].tolist()
    optimiser = optim.AdamW(weights, lr=0.0)
    compiled()
    assert weights[0].tolist() == before


def test_rebinding_to_an_equal_number_keeps_the_recording(warm, explain):
    factor = float("2.5")
    compiled = warm(lambda x: x * factor, jf.ones(1))
    factor = float("2.5")
    assert compiled(jf.ones(1)).item() == 2.5
    assert "replayed 2 times" in explain(compiled)


USES = {
    "operand": lambda x, held: x + held,
    "asarray": lambda x, held: x + jf.asarray(held),
    "copy": lambda x, held: x + jf.array(held),
    "cast": lambda x, held: x + jf.asarray(held, dtype=jf.float16),
    "stack": lambda x, held: x + jf.stack([held, held]),
    "list": lambda x, held: x + jf.asarray([held, held]),
    "assigned": lambda x, held: (x.__setitem__(..., held), x)[1],
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize("wrap", [jf.array, np.array], ids=["jiffy", "numpy"])
def test_a_write_to_a_captured_array_is_seen(use, dtype, wrap, warm):
    held = wrap(np.ones(3, dtype))
    compiled = warm(lambda x: use(x, held), jf.zeros(3))
    held[1] = 5
    assert compiled(jf.zeros(3)).tolist() == use(jf.zeros(3), held).tolist()


@pytest.mark.parametrize("is_argument", [False, True])
def test_a_returned_module_is_not_copied(is_argument):
    held = nn.Linear(2, 2)
    compiled = jf.compile(lambda given, x: (given if is_argument else held, -x))
    for _ in range(6):
        assert compiled(held if is_argument else None, jf.ones(1))[0] is held


@pytest.mark.parametrize("calls_before", range(5))
@pytest.mark.parametrize("is_argument", [False, True])
def test_a_pullback_keeps_the_weights_that_a_later_call_overwrites(calls_before, is_argument):
    weights = jf.ones(3)

    def double(given):
        (given if is_argument else weights).__imul__(2)

    compiled, calls = counted(double)
    argument = weights if is_argument else None
    for _ in range(calls_before):
        compiled(argument)
    _, pullback = jf.vjp(lambda x: (x * weights).sum(), jf.ones(3))
    compiled(argument)
    assert jf.tree.leaves(pullback(jf.ones(())))[0].tolist() == [2**calls_before] * 3
    assert weights.tolist() == [2 ** (calls_before + 1)] * 3
    assert len(calls) == min(3, calls_before + 1)


def test_dataclass_agents_with_equal_fields_keep_their_own_networks():
    @dataclasses.dataclass
    class Agent:
        rate: float = 0.1

        def __post_init__(self):
            self.net = nn.Linear(2, 1)

        @jf.compile
        def act(self, x):
            return self.net(x)

    for agent in (Agent(), Agent()):
        for _ in range(6):
            assert agent.act(jf.ones(2)).item() == agent.net(jf.ones(2)).item()


def test_a_learning_rate_may_be_an_argument(explain):
    weight = jf.zeros(())
    opt = jf.optim.AdamW(weight, eps=0, weight_decay=0)

    @jf.compile
    def step(rate):
        opt.lr = rate
        opt.step(jf.ones(()))

    for rate in range(6):
        step(jf.array(float(rate)))
    assert weight.item() == pytest.approx(-15)
    assert "replayed 3 times" in explain(step)


class Holder:
    def __init__(self):
        self.k = 0


class ModuleHolder(nn.Module):
    __init__ = Holder.__init__


@pytest.mark.parametrize("make", [Holder, ModuleHolder])
def test_a_store_that_the_interpreter_has_specialised_is_noticed(make, warm):
    def put(value):
        holder.k = value

    holder = make()
    for _ in range(200):
        put(1)
    compiled = warm(lambda x: x * holder.k, jf.ones(()))
    for value in range(2, 6):
        for _ in range(200):
            put(value - 1)
            assert compiled(jf.ones(())).item() == value - 1
        put(value)
        assert compiled(jf.ones(())).item() == value


def test_the_attributes_that_make_an_object_an_array_or_a_dtype():
    frame, arrays = types.SimpleNamespace(), [np.ones(1, "f4"), np.full(1, 2, "f8")]
    as_array = jf.compile(lambda: jf.asarray(frame) * 1)
    as_dtype = jf.compile(lambda: jf.ones(1) * np.dtype(frame).itemsize)
    for x in arrays:
        frame.__array_interface__, frame.dtype = x.__array_interface__, x.dtype
        for _ in range(6):
            assert (as_array().item(), as_dtype().item()) == (x.item(), x.itemsize)
