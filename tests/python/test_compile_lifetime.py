"""A compiled function through errors, threads, recursion, copies and collection."""

import copy
import cProfile
import functools
import gc
import pickle
import re
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compiled_calls import may_stay_eager

import jiffy as jf

pytestmark = pytest.mark.usefixtures("compiling")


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
    assert "replayed 2 times" in explain(compiled)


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


@pytest.mark.parametrize("size", [4, 100_000])
@pytest.mark.threaded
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


def test_recursion_is_recorded_as_one_program(explain):
    @jf.compile
    def power(x, n):
        return x if n == 1 else x * power(x, n - 1)

    assert [power(jf.asarray(i), 4).item() for i in range(8)] == [i**4 for i in range(8)]
    assert "replayed 5 times, as 3 ops" in explain(power)


@may_stay_eager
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


@may_stay_eager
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
