"""What a compiled function notices of Python's state, when it stays eager, and how it lives."""

import copy
import cProfile
import dataclasses
import functools
import gc
import pickle
import random
import re
import sys
import threading
import time
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jiffy as jf
from jiffy import nn, optim


@pytest.fixture(autouse=True)
def compiling(monkeypatch):
    monkeypatch.delenv("JIFFY_COMPILE", raising=False)


@pytest.fixture
def explain(capsys):
    def text_of(compiled):
        capsys.readouterr()
        compiled.explain()
        return capsys.readouterr().out

    return text_of


@pytest.fixture
def warm(explain):
    """Compiles a function, and calls it until it has been replayed."""

    def compile_and_replay(function, *args):
        compiled = jf.compile(function)
        for _ in range(4):
            compiled(*args)
        assert "replayed 1 time" in explain(compiled)
        return compiled

    return compile_and_replay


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


def test_a_variable_that_the_function_counts_in_keeps_it_eager(explain):
    count = 0

    def function(x):
        nonlocal count
        count += 1
        return x + count // 10

    compiled = jf.compile(function)
    assert [compiled(jf.asarray(0)).item() for _ in range(40)] == [n // 10 for n in range(1, 41)]
    assert "stays eager, because the variable `count`" in explain(compiled)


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


def fallback(x):
    try:
        return x[x.astype(jf.int32)].sum()
    except IndexError:
        return x.sum()


EAGER = {
    "item": (lambda x: x * x[0].item(), "reads an array's values"),
    "float": (lambda x: x * float(x[0]), "reads an array's values"),
    "branch": (lambda x: x if x[0] < 6 else -x, "reads an array's values"),
    "tolist": (lambda x: x * x.tolist()[0], "reads an array's values"),
    "tobytes": (lambda x: x * sum(x.tobytes()), "reads an array's values"),
    "repr": (lambda x: x * len(repr(x)), "reads an array's values"),
    "format": (lambda x: x * len(f"{x[0]:.1f}"), "reads an array's values"),
    "in": (lambda x: x * (7 in x), "reads an array's values"),
    "NumPy": (lambda x: x * float(np.asarray(x)[0]), "reads an array's values"),
    "pickle": (lambda x: pickle.loads(pickle.dumps(x)), "reads an array's values"),
    "size": (lambda x: jf.ones(x[0].astype(jf.int32)), "reads an array's values"),
    "slice": (lambda x: jf.arange(20)[: x[0].astype(jf.int32)], "reads an array's values"),
    "mask": (lambda x: x[x > 6], "reads an array's values"),
    "nonzero": (lambda x: jf.nonzero(x > 6)[0], "reads an array's values"),
    "object": (lambda x: types.SimpleNamespace(x=-x), "returns a .*SimpleNamespace"),
}


@pytest.mark.parametrize(("function", "reason"), EAGER.values(), ids=EAGER)
def test_it_stays_eager_and_says_why(function, reason, explain):
    compiled = jf.compile(function)
    for value in [1.0] * 5 + [7.0, 12.0, 2.0]:
        x = jf.asarray([value, 1.0])
        assert repr(compiled(x)) == repr(function(x))
    assert re.search(f"stays eager, because it {reason}", explain(compiled))


# Each takes an integer array where a number could be, and so might read it unnoticed.
NUMBER_USES = {
    "index": lambda n: jf.arange(20.0)[n],
    "row": lambda n: jf.arange(40.0).reshape(20, 2)[n, 1:],
    "list": lambda n: jf.asarray([n, 2, n + 1]),
    "list of indices": lambda n: jf.arange(20.0)[[n, 0]],
    "full": lambda n: jf.full(3, n),
    "arange": lambda n: jf.arange(n),
    "linspace": lambda n: jf.linspace(0, n, 3),
    "clip": lambda n: jf.clip(jf.arange(20), 0, n),
    "power": lambda n: jf.arange(3.0) ** n,
    "deepcopy": lambda n: copy.deepcopy(n),
    "seed": lambda n: jf.random.default_rng(n).random(2),
    "integers": lambda n: jf.random.default_rng(0).integers(n, size=9),
    "uniform": lambda n: jf.random.default_rng(0).uniform(0, n, size=2),
    "normal": lambda n: jf.random.default_rng(0).normal(n, n, size=2),
    "max_norm": lambda n: optim.clip_grad_norm([jf.ones(400)], n)[0][0][:2],
    "write at": lambda n: (lambda x: (x.__setitem__(n, 1), x)[1])(jf.zeros(20)),
    "write of": lambda n: (lambda x: (x.__setitem__(1, n), x)[1])(jf.zeros(2)),
    "write by mask": lambda n: (lambda x: (x.__setitem__(x > n, 0), x)[1])(jf.arange(20)),
}


@pytest.mark.parametrize("function", NUMBER_USES.values(), ids=NUMBER_USES)
def test_an_array_used_as_a_number_is_not_frozen(function, explain):
    compiled = jf.compile(function)
    for n in [2] * 5 + [7, 12, 1]:
        assert compiled(jf.asarray(n)).tolist() == function(jf.asarray(n)).tolist()
    assert re.search("replayed 5 times|reads an array's values", explain(compiled))


@pytest.mark.parametrize("leak", [lambda x: x, lambda x: x[1:], lambda x: -x, jf.zeros_like])
def test_a_leaked_array_keeps_it_eager(leak, explain):
    kept = []
    compiled = jf.compile(lambda x: kept.append(leak(x)))
    for i in range(8):
        compiled(jf.full(2, i))
    assert [x.tolist() for x in kept] == [leak(jf.full(2, i)).tolist() for i in range(8)]
    assert "stays eager, because it keeps an array" in explain(compiled)


def test_keeping_a_captured_array_in_a_variable_is_not_skipped():
    state = types.SimpleNamespace(current=jf.asarray(1), other=jf.asarray(2))

    def swap():
        state.current, state.other = state.other, state.current
        return state.current * 1

    compiled = jf.compile(swap)
    assert [compiled().item() for _ in range(20)] == [2, 1] * 10


def test_changing_a_container_keeps_it_eager(explain):
    def function(state):
        state["items"].pop()
        state["done"] = True

    compiled = jf.compile(function)
    for _ in range(8):
        state = {"items": [jf.ones(1), jf.ones(1)]}
        items, first = state["items"], state["items"][0]
        compiled(state)
        assert state["done"]
        assert state["items"] is items
        assert len(items) == 1
        assert items[0] is first
    assert "stays eager, because it changes a container" in explain(compiled)


@pytest.mark.parametrize("is_argument", [False, True])
def test_a_returned_module_is_not_copied(is_argument):
    held = nn.Linear(2, 2)
    compiled = jf.compile(lambda given, x: (given if is_argument else held, -x))
    for _ in range(6):
        assert compiled(held if is_argument else None, jf.ones(1))[0] is held


def test_catching_an_error_keeps_it_eager(explain):
    compiled = jf.compile(fallback)
    for value, expected in [(9.0, 9)] * 5 + [(1.0, 1), (-1.0, -1), (-2.0, -4)]:
        assert compiled(jf.asarray([value, 0.0])).item() == expected
    assert "stays eager, because it catches an error" in explain(compiled)


def test_recordings_that_differ_keep_it_eager(explain):
    numbers = iter(range(100))
    compiled = jf.compile(lambda x: x + next(numbers))
    assert [compiled(jf.asarray(0)).item() for _ in range(100)] == list(range(100))
    assert "stays eager, because its recordings differ" in explain(compiled)


def test_it_can_be_turned_off(monkeypatch, explain):
    monkeypatch.setenv("JIFFY_COMPILE", "0")
    calls = []
    compiled = jf.compile(lambda x: (calls.append(None), -x)[1])
    assert [compiled(jf.asarray(i)).item() for i in range(8)] == [-i for i in range(8)]
    assert len(calls) == 8
    assert "JIFFY_COMPILE is 0" in explain(compiled)


FROZEN = {
    "number": lambda x, k: x * k,
    "op": lambda x, k: x + x if k == 2 else x * x,
    "shape": lambda x, k: x[:k],
    "result": lambda x, k: (x, k),
    "constant": lambda x, k: jf.asarray([k, 1]),
}


@pytest.mark.parametrize("function", FROZEN.values(), ids=FROZEN)
def test_check_mode_finds_frozen_state(function, monkeypatch, warm):
    state, x = [2], jf.arange(4.0)
    replaying = warm(lambda x: function(x, state[0]), x)
    monkeypatch.setenv("JIFFY_COMPILE", "check")
    checking = jf.compile(lambda x: function(x, state[0]))
    for _ in range(6):
        assert repr(checking(x)) == repr(function(x, 2))
    state[0] = 3
    assert repr(replaying(x)) == repr(function(x, 2))
    with pytest.raises(jf.TransformError, match="differs from what would have been replayed"):
        checking(x)
    assert repr(checking(x)) == repr(function(x, 3))


def test_check_mode_accepts_what_a_replay_would_notice(monkeypatch):
    monkeypatch.setenv("JIFFY_COMPILE", "check")
    total, factor = jf.zeros(()), 1
    compiled = jf.compile(lambda x: total.__iadd__(x * factor))
    for i in range(20):
        factor = 1 + i // 10
        compiled(jf.ones(()))
    assert total.item() == 30


def test_a_bad_setting_is_refused(monkeypatch):
    monkeypatch.setenv("JIFFY_COMPILE", "maybe")
    with pytest.raises(ValueError, match="JIFFY_COMPILE must be 0, 1 or check, got 'maybe'"):
        jf.compile(jf.negative)


@pytest.mark.parametrize("is_used", [True, False])
def test_an_error_in_a_replay_is_that_of_the_plain_function(is_used, warm, explain):
    progress = jf.zeros(2, jf.int32)

    def function(i):
        progress[0] += 1
        picked = jf.arange(3.0)[i]
        progress[1] += 1
        return picked if is_used else i

    compiled = warm(function, jf.asarray([1]))
    messages = []
    for f in (compiled, function):
        with pytest.raises(IndexError) as error:
            f(jf.asarray([3]))
        messages.append(str(error.value))
    assert messages[0] == messages[1]
    assert progress.tolist() == [6, 4]
    assert compiled(jf.asarray([2])).tolist() == [2]
    assert "replayed 3 times" in explain(compiled)


def test_a_negative_integer_power_raises_in_a_replay(warm):
    compiled = warm(lambda n: (n + 1) ** n + 1, jf.asarray([1, 2]))
    with pytest.raises(ValueError, match="negative"):
        compiled(jf.asarray([1, -2]))


def test_an_error_while_recording_leaves_it_usable(explain):
    compiled = jf.compile(lambda i: jf.arange(3)[i])
    for _ in range(4):
        with pytest.raises(IndexError):
            compiled(jf.asarray([5]))
    assert sys.getprofile() is None
    assert [compiled(jf.asarray([i % 3])).item() for i in range(6)] == [0, 1, 2] * 2
    assert "replayed 4 times" in explain(compiled)


@pytest.mark.parametrize("calls_before", range(5))
@pytest.mark.parametrize("is_argument", [False, True])
def test_a_pullback_keeps_the_weights_that_a_later_call_overwrites(calls_before, is_argument):
    weights, calls = jf.ones(3), []

    def double(given):
        calls.append(None)
        (given if is_argument else weights).__imul__(2)

    compiled = jf.compile(double)
    argument = weights if is_argument else None
    for _ in range(calls_before):
        compiled(argument)
    _, pullback = jf.vjp(lambda x: (x * weights).sum(), jf.ones(3))
    compiled(argument)
    assert jf.tree.leaves(pullback(jf.ones(())))[0].tolist() == [2**calls_before] * 3
    assert weights.tolist() == [2 ** (calls_before + 1)] * 3
    assert len(calls) == min(3, calls_before + 1)


def test_a_pullback_made_outside_keeps_it_eager(explain):
    weights = jf.ones(2)
    _, pullback = jf.vjp(lambda x: x * weights, jf.ones(2))
    compiled = jf.compile(lambda seed: jf.tree.leaves(pullback(seed))[0])
    for i in range(8):
        weights += i > 4
        assert compiled(jf.full(2, float(i))).tolist() == [i, i]
    assert "stays eager, because it calls a pullback" in explain(compiled)


@pytest.mark.parametrize("size", [4, 100_000])
def test_threads_share_a_compiled_function(size, explain):
    compiled = jf.compile(lambda x: (x * 2 + 1)[::-1].cumsum()[-1])
    start = threading.Barrier(3)

    def work(first):
        start.wait()
        return [compiled(jf.full(size, i)).item() for i in range(first, first + 100)]

    with ThreadPoolExecutor(3) as pool:
        totals = [total for part in pool.map(work, [0, 100, 200]) for total in part]
    assert totals == [(2 * i + 1) * size for i in range(300)]
    assert re.search("replayed [1-9]", explain(compiled))


def test_work_handed_to_another_thread_is_not_frozen():
    with ThreadPoolExecutor(1) as pool:
        compiled = jf.compile(lambda x: pool.submit(jf.negative, x).result() + 1)
        results = [compiled(jf.asarray(i)).item() for i in [1] * 5 + [2, 3]]
    assert results == [0] * 5 + [-1, -2]


def test_recursion_is_recorded_as_one_program(explain):
    @jf.compile
    def power(x, n):
        return x if n == 1 else x * power(x, n - 1)

    assert [power(jf.asarray(i), 4).item() for i in range(8)] == [i**4 for i in range(8)]
    assert "replayed 5 times, as 3 ops" in explain(power)


def test_recursion_with_one_signature():
    @jf.compile
    def factorial(n):
        return n * factorial(n - 1) if n > 1 else n

    assert [factorial(jf.asarray(n)).item() for n in range(1, 7)] == [1, 2, 6, 24, 120, 720]


def test_endless_recursion_raises():
    @jf.compile
    def forever(x):
        return forever(x)

    for _ in range(4):
        with pytest.raises(RecursionError):
            forever(jf.ones(1))


def test_the_cache_is_bounded_and_still_admits_a_new_signature(explain):
    compiled = jf.compile(lambda x: x.sum())
    for size in range(300):
        assert [compiled(jf.ones(size)).item() for _ in range(5)] == [size] * 5
    assert len(re.findall(r"^\(float32", explain(compiled), re.MULTILINE)) == 64
    for _ in range(100):
        compiled(jf.ones(1000))
    assert re.match(r"\(float32\(1000,\)\): replayed \d+", explain(compiled))


class Owner:
    def __init__(self):
        self.factor = 2
        self.me = self

    def scale(self, x, _=None):
        return x * self.me.factor


@pytest.mark.parametrize("link", ["function", "argument", "attribute"])
def test_cycles_are_collected(link, warm):
    owner, x = Owner(), jf.ones(1)
    if link == "function":
        owner.compiled = warm(owner.scale, x)
    elif link == "argument":
        owner.compiled = warm(Owner.scale, owner, x)
    else:
        owner.compiled = warm(jf.negative, x)
        owner.compiled.owner = owner
    references = weakref.ref(owner), weakref.ref(owner.compiled)
    del owner
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_arguments_are_not_kept_and_captured_arrays_go_with_the_function(warm):
    argument, held = np.ones(3, np.float32), np.ones(3, np.float32)
    compiled = warm(functools.partial(jf.add, held), argument)
    argument, held = weakref.ref(argument), weakref.ref(held)
    assert argument() is None
    assert held() is not None
    del compiled
    assert held() is None


@jf.compile
def decorated(x):
    return x + 1


def pickled(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("clone", [copy.deepcopy, pickled])
def test_a_copy_uses_its_own_state(clone, warm, explain):
    owner, x = Owner(), jf.ones(1)
    owner.factor = jf.asarray(2.0)
    owner.compiled = warm(owner.scale, x)
    other = clone(owner)
    other.factor += 1
    for _ in range(5):
        assert (owner.compiled(x).item(), other.compiled(x).item()) == (2, 3)
    assert "replayed 2 times" in explain(other.compiled)
    assert clone(decorated) is decorated


def test_an_installed_profiler_survives(warm):
    def profiler(frame, event, argument):
        names.append(frame.f_code.co_name)

    def afterwards():
        pass

    names = []
    sys.setprofile(profiler)
    try:
        warm(lambda x: -x, jf.ones(1))
        installed = sys.getprofile()
        afterwards()
    finally:
        sys.setprofile(None)
    assert installed is profiler
    assert "afterwards" in names

    with cProfile.Profile() as profile:
        warm(lambda x: -x, jf.ones(1))
        afterwards()
    assert afterwards.__code__ in [entry.code for entry in profile.getstats()]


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


@pytest.mark.parametrize(
    ("make", "source"),
    [
        (lambda: lambda x: x * (random.random() < 2), "Python's random"),
        (lambda: lambda x: x * (time.time() > 0), "the clock"),
        (lambda: lambda x: x * (np.random.rand() < 2), "numpy.random"),
        (lambda r=np.random.default_rng(0): lambda x: x * (r.uniform() < 2), "a NumPy generator"),  # noqa: B008
        (lambda n=np.ones(2): lambda x: x * n.mean(), "a NumPy array's methods"),  # noqa: B008
    ],
)
def test_a_source_of_new_values_keeps_it_eager(make, source, explain):
    compiled = jf.compile(make())
    assert [compiled(jf.ones(())).item() for _ in range(6)] == [1] * 6
    assert f"takes values from {source}" in explain(compiled)


def test_a_function_that_varies_is_not_retried_until_it_freezes():
    positions = [0, 1, 2, 3, *[0] * 5000, 1]
    remaining = iter(positions)
    compiled = jf.compile(lambda x: x[next(remaining)])
    assert [compiled(jf.arange(4)).item() for _ in positions] == positions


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


@pytest.mark.parametrize(
    ("start", "function"),
    [
        (1, lambda x, n: jf.roll(x, n)),
        (1, lambda x, n: jf.tril(x, n)),
        (1, lambda x, n: jf.var(x, ddof=n)),
        (1, lambda x, n: x[:n]),
        ([1, 2], lambda x, n: jf.tile(x, n)),
        ([1] * 70, lambda x, n: jf.partition(-x, n, axis=None)),
    ],
)
def test_a_captured_numpy_array_read_as_a_setting_is_not_frozen(start, function):
    x, n = jf.arange(400.0).reshape(20, 20), np.array(start)
    compiled = jf.compile(lambda x: function(x, n))
    for _ in range(4):
        compiled(x)
    n *= 200
    assert jf.array_equal(compiled(x), function(x, n))
