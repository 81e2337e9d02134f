"""When a compiled function stays eager, and the reason that it gives."""

import collections
import copy
import dataclasses
import gc
import itertools
import pickle
import random
import re
import sys
import time
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compiled_calls import is_replayed, may_stay_eager

import jiffy as jf
from jiffy import optim

pytestmark = [pytest.mark.usefixtures("compiling"), may_stay_eager]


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
    "NumPy": (lambda x: x * float(np.asarray(x)[0]), "calls `numpy.asarray`"),
    "pickle": (lambda x: pickle.loads(pickle.dumps(x)), "calls `_pickle.dumps`"),
    "size": (lambda x: jf.ones(x[0].astype(jf.int32)), "reads an array's values"),
    "slice": (lambda x: jf.arange(20)[: x[0].astype(jf.int32)], "reads an array's values"),
    "mask": (lambda x: x[x > 6], "reads an array's values"),
    "nonzero": (lambda x: jf.nonzero(x > 6)[0], "reads an array's values"),
    "object": (lambda x: collections.deque([-x]), "returns a collections.deque"),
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
    assert "stays eager, because it changes `kept`, a list" in explain(compiled)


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


def test_a_variable_that_the_function_counts_in_keeps_it_eager(explain):
    count = 0

    def function(x):
        nonlocal count
        count += 1
        return x + count // 10

    compiled = jf.compile(function)
    assert [compiled(jf.asarray(0)).item() for _ in range(40)] == [n // 10 for n in range(1, 41)]
    assert "stays eager, because it assigns to `count`" in explain(compiled)


def test_catching_an_error_keeps_it_eager(explain):
    compiled = jf.compile(fallback)
    for value, expected in [(9.0, 9)] * 5 + [(1.0, 1), (-1.0, -1), (-2.0, -4)]:
        assert compiled(jf.asarray([value, 0.0])).item() == expected
    assert "stays eager, because it catches an error" in explain(compiled)


def test_an_iterator_from_outside_keeps_it_eager(explain):
    numbers = iter(range(100))
    compiled = jf.compile(lambda x: x + next(numbers))
    assert [compiled(jf.asarray(0)).item() for _ in range(100)] == list(range(100))
    assert "stays eager, because it advances `numbers`" in explain(compiled)


def test_a_pullback_made_outside_keeps_it_eager(explain):
    weights = jf.ones(2)
    _, pullback = jf.vjp(lambda x: x * weights, jf.ones(2))
    compiled = jf.compile(lambda seed: jf.tree.leaves(pullback(seed))[0])
    for i in range(8):
        weights += i > 4
        assert compiled(jf.full(2, float(i))).tolist() == [i, i]
    assert "stays eager, because it calls a pullback" in explain(compiled)


@pytest.mark.threaded
def test_work_handed_to_another_thread_is_not_frozen():
    with ThreadPoolExecutor(1) as pool:
        compiled = jf.compile(lambda x: pool.submit(jf.negative, x).result() + 1)
        results = [compiled(jf.asarray(i)).item() for i in [1] * 5 + [2, 3]]
    assert results == [0] * 5 + [-1, -2]


@pytest.mark.parametrize(
    ("make", "source"),
    [
        (lambda: lambda x: x * (random.random() < 2), "calls `Random.random`"),
        (lambda: lambda x: x * (time.time() > 0), "calls `time.time`"),
        (lambda: lambda x: x * (np.random.rand() < 2), "calls `.*rand`"),
        (
            lambda r=np.random.default_rng(0): lambda x: x * (r.uniform() < 2),  # noqa: B008
            "uses `r`",
        ),
        (lambda n=np.ones(2): lambda x: x * n.mean(), "NumPy reads the elements of `n`"),  # noqa: B008
    ],
)
def test_a_source_of_new_values_keeps_it_eager(make, source, explain):
    compiled = jf.compile(make())
    assert [compiled(jf.ones(())).item() for _ in range(6)] == [1] * 6
    assert re.search(source, explain(compiled))


def test_a_function_that_varies_is_not_retried_until_it_freezes():
    positions = [0, 1, 2, 3, *[0] * 5000, 1]
    remaining = iter(positions)
    compiled = jf.compile(lambda x: x[next(remaining)])
    assert [compiled(jf.arange(4)).item() for _ in positions] == positions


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


def test_it_can_be_turned_off(monkeypatch, explain):
    monkeypatch.setenv("JIFFY_COMPILE", "0")
    calls = []
    compiled = jf.compile(lambda x: (calls.append(None), -x)[1])
    assert [compiled(jf.asarray(i)).item() for i in range(8)] == [-i for i in range(8)]
    assert len(calls) == 8
    assert "JIFFY_COMPILE is 0" in explain(compiled)


def test_a_bad_setting_is_refused(monkeypatch):
    monkeypatch.setenv("JIFFY_COMPILE", "maybe")
    with pytest.raises(ValueError, match="JIFFY_COMPILE must be 0 or 1, got 'maybe'"):
        jf.compile(jf.negative)


def noisy(x):
    y = x + 1
    print(end="")
    return y


def test_it_warns_once_with_the_users_line():
    compiled = jf.compile(lambda x: jf.vmap(noisy)(x))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for size in [1, 2] * 20:
            compiled(jf.ones(size))
    (warning,) = caught
    line = noisy.__code__.co_firstlineno + 2
    assert (warning.category, warning.filename, warning.lineno) == (RuntimeWarning, __file__, line)
    assert re.search(rf"calls `print`.*eager\.py:{line}\)", str(warning.message))


def test_strict_raises_before_the_function_runs():
    total = jf.zeros(())

    @jf.compile(strict=True)
    def add(x):
        total[...] += x.item()

    add(jf.ones(()))
    add(jf.ones(()))
    for _ in range(3):
        with pytest.raises(jf.TransformError, match=r"add stays eager.*\(item\)"):
            add(jf.ones(()))
    assert total.item() == 2


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))])
def test_a_copy_is_as_strict(clone):
    compiled = clone(jf.compile(noisy, strict=True))
    with pytest.raises(jf.TransformError, match="print"):
        [compiled(jf.ones(1)) for _ in range(3)]


def test_state_that_never_settles_is_named_and_replay_resumes_when_it_does():
    step = 0
    compiled = jf.compile(lambda x: x * step)
    with pytest.warns(RuntimeWarning, match="`step` changes between calls"):
        for step in range(40):
            assert compiled(jf.ones(())).item() == step
    assert not is_replayed(compiled)
    assert [compiled(jf.ones(())).item() for _ in range(60)] == [39] * 60
    assert is_replayed(compiled)


def test_a_number_argument_that_never_recurs_is_reported():
    compiled = jf.compile(lambda x, rate: x * rate)
    with pytest.warns(RuntimeWarning, match="arguments keep changing"):
        for step in range(1100):
            compiled(jf.ones(()), step / 2)


def test_a_branch_that_prints_does_not_keep_the_other_eager(capsys):
    settings = {"verbose": True}
    compiled = jf.compile(lambda x: print("hello") or x if settings["verbose"] else -x)
    for settings["verbose"] in [True] * 5 + [False] * 5 + [True]:
        compiled(jf.ones(()))
    compiled.explain()
    printed = capsys.readouterr().out
    assert printed.count("hello") == 6
    assert "replayed 3 times" in printed


def test_calls_at_a_debuggers_prompt_record_nothing():
    settings = {"k": 2}
    compiled = jf.compile(lambda x: x * settings["k"], strict=True)
    seen = []

    def prompt(frame, event, argument):
        for settings["k"] in [2] * 5 + [3]:
            seen.append(compiled(jf.ones(())).item())

    previous = sys.gettrace()
    sys.settrace(prompt)
    try:
        (lambda: None)()
    finally:
        sys.settrace(previous)
    assert seen == [2] * 5 + [3]
    for settings["k"] in [4] * 5 + [5] * 5:
        assert compiled(jf.ones(())).item() == settings["k"]
    assert is_replayed(compiled)


def test_a_new_object_at_each_call_is_seldom_audited_and_is_reported():
    audits = []

    def f(batch):
        audits.append(not gc.isenabled())
        return -batch.x

    compiled, x = jf.compile(f), jf.ones(2)
    with pytest.warns(RuntimeWarning, match="its arguments keep changing"):
        for _ in range(1500):
            compiled(types.SimpleNamespace(x=x))
    assert sum(audits) < 50


def test_a_ufunc_of_a_python_function_is_called_each_time():
    count = np.frompyfunc(itertools.count().__next__, 0, 1)
    compiled = jf.compile(lambda x: x * count())
    assert [compiled(jf.ones(())).item() for _ in range(6)] == [*range(6)]


def test_the_hash_of_a_record_that_is_its_id():
    record = dataclasses.make_dataclass("Record", ["weight"], eq=False)
    compiled = jf.compile(lambda x, r: x + hash(r))
    for each in [record(1) for _ in range(6)]:
        assert compiled(jf.zeros((), jf.int64), each).item() == hash(each)


def test_a_half_precision_average_that_is_an_argument_loses_no_update():
    def run(wrap):
        average, goal = jf.ones(1, jf.bfloat16), jf.full(1, 2, jf.bfloat16)
        update = wrap(lambda target, source: optim.polyak(target, source, 0.001))
        return [(update(average, goal), average.item()) for _ in range(8)]

    assert run(jf.compile) == run(lambda f: f)
