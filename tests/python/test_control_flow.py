"""while_loop, fori_loop, cond and switch: what they mean, plainly and compiled."""

import numpy as np
import pytest
from compiled_calls import counted, explanation, is_native, may_stay_eager
from op_table.data import assert_same_bits
from random_loops import PLAIN

import jiffy as jf

CALLS = 5


@pytest.fixture(params=["plain", "replay", "native"])
def run(request, monkeypatch, compiling):
    """Gives the last of several results of a function, each made by the tier under test."""
    if request.param == "native":
        request.getfixturevalue("native")
    else:
        monkeypatch.setenv("JIFFY_NATIVE", "0")

    def last_result(function, *args):
        if request.param == "plain":
            return function(*args)
        compiled = jf.compile(function)
        results = [compiled(*args) for _ in range(CALLS)]
        for result in results:
            jf.tree.map(assert_same_bits, result, function(*args))
        assert is_native(compiled) == (request.param == "native"), explanation(compiled)
        assert "replayed 2 times" in explanation(compiled)
        return results[-1]

    return last_result


def collatz(n):
    def step(carry):
        n, count = carry
        return jf.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

    return jf.while_loop(lambda carry: carry[0] != 1, step, (n, 0))[1]


@pytest.mark.parametrize(("n", "steps"), [(1, 0), (2, 1), (6, 8), (27, 111)])
def test_a_while_loop_takes_as_many_steps_as_the_values_ask(run, n, steps):
    assert run(collatz, jf.array(n)) == steps


def test_rows_stop_at_different_steps(run):
    starts = jf.arange(1, 41)
    assert run(jf.vmap(collatz), starts).tolist() == [collatz(n).item() for n in starts]


def test_fori_loop_counts_from_lower_to_below_upper(run):
    def total(upper):
        return jf.fori_loop(3, upper, lambda i, sum: sum + i * i, 0)

    assert run(lambda x: total(100) + x, jf.array(0)) == sum(i * i for i in range(3, 100))
    assert run(total, jf.array(100)) == sum(i * i for i in range(3, 100))
    assert run(total, jf.array(-2)) == 0


def test_a_carry_may_be_a_tree(run):
    def step(i, state):
        return {"pair": (state["pair"][1], state["pair"][0] + state["pair"][1]), "none": None}

    result = run(
        lambda a: jf.fori_loop(0, 50, step, {"pair": (a, a + 1), "none": None}), jf.array(0)
    )
    assert result["pair"][0] == 12586269025
    assert result["none"] is None


@pytest.mark.parametrize(("index", "expected"), [(-4, 4), (0, 4), (1, 6), (2, -3), (9, -3)])
def test_switch_clips_its_index(run, index, expected):
    branches = [lambda x: x + 1, lambda x: 2 * x, lambda x: -x]
    assert run(lambda i, x: jf.switch(i, branches, x), jf.array(index), jf.array(3)) == expected


def test_one_recording_serves_both_branches(compiling):
    compiled, runs = counted(lambda x: jf.cond(x > 0, jf.sqrt, jf.square, x))
    assert [compiled(jf.array(x)) for x in [4.0, 9.0, 16.0, -3.0, 25.0]] == [2, 3, 4, 9, 5]
    assert len(runs) == 3


def test_a_branch_that_is_not_taken_has_no_effect_and_no_error(run):
    def function(i):
        log = jf.zeros(3)

        def write():
            log[i] += 1
            return log[i]

        return jf.cond(i < 3, write, lambda: log[0] - 1), log

    assert jf.tree.map(jf.Array.tolist, run(function, jf.array(7))) == (-1, [0, 0, 0])
    assert jf.tree.map(jf.Array.tolist, run(function, jf.array(1))) == (1, [0, 1, 0])


def test_rows_that_do_not_take_a_branch_do_not_fail_in_it(run):
    table = jf.array([10.0, 20.0])
    pick = jf.vmap(lambda i: jf.cond(i < 2, lambda: table[i], lambda: table[0] * 0))
    assert run(pick, jf.array([1, 99, 0, 5] * 3)).tolist() == [20, 0, 10, 0] * 3


@pytest.mark.parametrize("row", [0, 20, -1])
def test_one_row_may_choose_the_branch_for_all(run, row):
    def step(_, x):
        return jf.cond((x > 0.5)[row, 0], lambda: jf.sin(x) * 0.9, lambda: jf.cos(x) * 0.8)

    x = np.linspace(0, 1, 400).reshape(-1, 4)
    result = run(lambda x: jf.fori_loop(0, 60, step, x), jf.array(x))
    for _ in range(60):
        x = np.sin(x) * 0.9 if x[row, 0] > 0.5 else np.cos(x) * 0.8
    np.testing.assert_allclose(result, x, rtol=1e-9)


def test_the_gradient_of_a_branch_that_is_not_taken_is_no_nan(run):
    def safe_root(x):
        return jf.cond(x > 0, jf.sqrt, lambda x: 3 * x, x)

    x = jf.array([4.0, -1.0, 0.0])
    assert run(jf.vmap(jf.grad(safe_root)), x).tolist() == [0.25, 3, 3]
    assert run(jf.grad(lambda x: jf.vmap(safe_root)(x).sum()), x).tolist() == [0.25, 3, 3]


def test_grad_goes_through_a_while_loop(run):
    def root(a):
        return jf.while_loop(lambda x: abs(x * x - a) > 1e-12, lambda x: (x + a / x) / 2, a)

    np.testing.assert_allclose(run(jf.grad(root), jf.array(9.0, jf.float64)), 1 / 6, rtol=1e-9)


def test_a_body_writes_by_a_traced_index(run):
    def histogram(values):
        def count(i, bins):
            bins[values[i]] += 1
            return bins

        return jf.fori_loop(0, len(values), count, jf.zeros(5, jf.int32))

    values = np.random.default_rng(0).integers(0, 5, 200)
    assert run(histogram, jf.array(values)).tolist() == np.bincount(values).tolist()


def walk(generator, dtype, carried):
    def step(carry, _):
        x, own = carry if carried else (carry, generator)
        x = x + own.normal(size=3, dtype=dtype) * own.random(dtype=dtype)
        return (x, own) if carried else x, x

    start = jf.zeros(3, dtype)
    return jf.scan(step, (start, generator) if carried else start, None, length=60)[1]


@pytest.mark.parametrize("carried", [False, True])
@pytest.mark.parametrize("dtype", [jf.float32, jf.float64])
def test_a_body_draws_from_a_generator(native, dtype, carried):
    ours, theirs = jf.random.default_rng(1), jf.random.default_rng(1)
    compiled = jf.compile(lambda: walk(ours, dtype, carried))
    for _ in range(CALLS):
        assert_same_bits(compiled(), walk(theirs, dtype, carried))
    assert is_native(compiled)
    assert ours.random() == theirs.random()


@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_a_body_steps_an_optimiser(native, name):
    x = jf.random.default_rng(0).normal(size=(16, 3))

    def trainer():
        jf.random.seed(0)
        model = jf.nn.Linear(3, 1)
        optimizer = getattr(jf.optim, name)(model, lr=0.05)
        gradient = jf.value_and_grad(lambda model: ((model(x)[:, 0] - x[:, 1]) ** 2).mean())

        def step(_, __):
            loss, gradients = gradient(model)
            optimizer.step(gradients)
            return None, loss

        return lambda: jf.scan(step, None, None, length=60)[1]

    compiled, plain = jf.compile(trainer()), trainer()
    for _ in range(CALLS + 1):
        assert_same_bits(losses := compiled(), plain())
    assert losses[-1] < 1e-6
    assert is_native(compiled)


def halving(length):
    return jf.compile(lambda x: jf.fori_loop(0, length, lambda i, x: x * 0.5 + i, x))


def test_a_recording_does_not_grow_with_the_length(compiling):
    short, long = halving(100), halving(100_000)
    short(jf.ones(2)), long(jf.ones(2))
    assert "1 loops ran from a recorded step" in explanation(long)
    for _ in range(3):
        short(jf.ones(2)), long(jf.ones(2))
    assert explanation(long).count("\n") == explanation(short).count("\n")


def test_a_body_with_a_side_effect_has_it_at_each_step(compiling):
    seen = []

    def step(i, x):
        seen.append(int(i))
        return x + 1

    compiled = jf.compile(lambda x: jf.fori_loop(0, 100, step, x))
    with pytest.warns(match="stays eager"):
        assert [compiled(jf.array(0)) for _ in range(CALLS)] == [100] * CALLS
    assert seen == list(range(100)) * CALLS


@may_stay_eager
def test_a_dtype_that_depends_on_the_branch_keeps_the_function_eager(compiling):
    compiled = jf.compile(lambda x: jf.cond(x > 0, lambda: x, lambda: x * 0.5))
    results = [compiled(jf.array(x)) for x in [1, 1, 1, 1, -1]]
    assert [x.dtype == jf.int64 for x in results] == [True] * 4 + [False]
    assert results[-1] == -0.5
    assert "Give it one type" in explanation(compiled)


@may_stay_eager
def test_one_call_whose_arguments_overlap_does_not_keep_a_loop_eager(compiling):
    def add(a, b, n):
        def step(_, __):
            a[0] += b[0]

        jf.fori_loop(0, n, step, None)

    compiled, x = jf.compile(add), jf.zeros(12)
    x[6] = 1
    for call in range(8):
        compiled(x[:5], x[2:7] if call == 2 else x[6:11], jf.array(3))
    assert x[0] == 21
    assert "replayed" in explanation(compiled).splitlines()[0]


def test_jaxs_unroll_is_accepted():
    assert jf.fori_loop(0, 3, jf.add, 1, unroll=True) == 4
    assert jf.scan(lambda c, x: (c + x, None), 1, jf.arange(3), None, False, 2)[0] == 4


def same(x):
    return x


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: jf.cond(jf.ones(2) > 0, same, same, 1), TypeError, "must be one value"),
        (lambda: jf.cond(True, same, 3, 1), TypeError, "function|callable"),
        (lambda: jf.switch(0, []), ValueError, "branch"),
        (lambda: jf.switch(0.5, [same], 1), TypeError, "integer"),
        (lambda: jf.fori_loop(0, 2.5, lambda i, x: x, 1), TypeError, "must be integers"),
        (lambda: jf.fori_loop(0, 3, lambda i, x: x[1:], jf.ones(4)), TypeError, "keep its shapes"),
        (lambda: jf.fori_loop(0, 3, lambda i, x: (x, x), 1), (TypeError, ValueError), "carry"),
        (lambda: jf.fori_loop(0, 3, lambda i, x: None, 1), TypeError, "returned None"),
        (lambda: jf.while_loop(lambda x: None, same, 1), TypeError, "condition returned None"),
        (lambda: jf.while_loop(lambda x: x > 0, same, jf.ones(2)), TypeError, "must be one value"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


def recurrent(flow, variant):
    """A loss whose steps multiply by a matrix that is large enough for its terms to be gathered."""

    def advance(w, h, x):
        if variant == "on the left":
            return jf.tanh((w @ h.T).T + x)
        if variant == "transposed":
            return jf.tanh(h @ w.T + x @ w)
        if variant == "written":
            w[0] *= 0.9
        if variant == "in a branch":
            return flow.cond(x.sum() > 0, lambda: (jf.tanh(h @ w + x),), lambda: (h + x,))[0]
        return jf.tanh(h @ w + x)

    def loss(w, xs):
        w = w * 1
        (h,), hs = flow.scan(lambda h, x: ((advance(w, *h, x),), *h), (xs[0],), xs, reverse=False)
        return (h @ w).sum() if variant == "last" else jf.sin(hs).sum()

    return jf.grad(loss)


@pytest.mark.parametrize("shape", [(32,), (5, 32)])
@pytest.mark.parametrize("variant", ["last", "on the left", "transposed", "written", "in a branch"])
def test_the_gradient_of_a_matrix_that_each_step_uses(run, shape, variant):
    rng = jf.random.default_rng(0)
    w, xs = (rng.normal(size=size, dtype=jf.float64) / 6 for size in [(32, 32), (77, *shape)])
    expected = recurrent(PLAIN, variant)(w, xs)
    np.testing.assert_allclose(run(recurrent(jf, variant), w, xs), expected, atol=1e-11)
