"""jf.checkpoint: the same results, effects and gradients, in less memory."""

import copy
import pickle

import numpy as np
import pytest
from compiled_calls import explanation
from op_table.data import assert_same_bits
from random_loops import arguments, program
from subprocesses import output_of
from test_loop_programs import ROWS, SEEDS, TRANSFORMS

import jiffy as jf
from jiffy import nn

WITH_GRAD = [name for name in TRANSFORMS if "grad" in name]


def same(function):
    return function


def check(make, *args, calls=1, compile=same):
    """`make` builds a function, given what to wrap its parts in."""
    ours, theirs = compile(make(jf.checkpoint)), make(same)
    for _ in range(calls):
        jf.tree.map(assert_same_bits, ours(*args), theirs(*args))
    return ours


@pytest.mark.parametrize("name", WITH_GRAD)
@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs(seed, name, compiling):
    transform, has_rows = TRANSFORMS[name]
    x = arguments(seed, 0, np.float64, (ROWS,) if has_rows else ())
    check(lambda wrap: transform(wrap(program(seed))), *x)
    if name != "grad of grad":
        compiled = check(
            lambda wrap: transform(wrap(program(seed))), *x, calls=4, compile=jf.compile
        )
        assert "replayed" in explanation(compiled)


def nested(wrap, outer, inner, generator=None):
    def loss(w, x):
        def step(h, _):
            noise = 0 if generator is None else generator.normal(size=h.shape)
            return jf.tanh(h * w + noise) + x, None

        chunk = wrap(lambda h, _: jf.scan(step, h, None, length=inner))
        return jf.scan(chunk, x, None, length=outer)[0].sum()

    return jf.grad(loss, (0, 1))


@pytest.mark.parametrize("compile", [same, jf.compile])
@pytest.mark.parametrize(("outer", "inner"), [(3, 3), (6, 60), (60, 6)])
def test_a_loop_of_loops_that_captures_and_draws(compile, outer, inner, compiling):
    def make(wrap):
        return nested(wrap, outer, inner, jf.random.default_rng(0))

    check(make, jf.full(5, 0.9), jf.linspace(0, 1, 5), calls=5, compile=compile)


@pytest.mark.unsanitized
@pytest.mark.parametrize("compile", ["", "jf.compile"])
def test_it_saves_memory(compile):
    script = f"""
        import resource, jiffy as jf

        def loss(w):
            step = lambda h, _: (jf.tanh(jf.sin(h) * w), None)
            chunk = jf.checkpoint(lambda h, _: jf.scan(step, h, None, length=30))
            return jf.scan(chunk, w, None, length=30)[0].sum()

        gradient, w = {compile}(jf.grad(loss)), jf.ones(2**16)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for _ in range(5):
            gradient(w)
        print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 256)
    """
    # In arrays, with those that the pool caches. All the steps together save 1,800.
    assert int(*output_of(script)) < 1500


def test_its_python_runs_once_and_later_changes_do_not_matter():
    def make(wrap):
        calls = []

        def loss(x):
            scale = jf.ones(3)
            for factor in (2, 3, 5):
                x = wrap(lambda x: (calls.append(None), jf.sin(jf.exp(x) * scale * factor))[1])(x)  # noqa: B023
                scale += 1
            return x.sum()

        return lambda x: (jf.grad(loss)(x), jf.array(len(calls)))

    check(make, jf.arange(3.0))


def test_writes_happen_once():
    def make(wrap):
        count, total = jf.zeros(3), jf.zeros(3)

        def block(x):
            count[...] += 1
            y = jf.exp(x) * count
            total[...] += jf.stop_gradient(y)
            y[1:] *= jf.sin(y[:-1] + total[1:])
            return jf.tanh(y)

        return lambda x: (jf.grad(lambda x: wrap(block)(wrap(block)(x)).sum())(x), count, total)

    check(make, jf.arange(3.0) / 9, calls=2)


def test_values_may_be_read_or_written_by_numpy():
    def block(x):
        factor = jf.exp(jf.stop_gradient(x))
        np.asarray(factor)[0] = 7
        y = jf.sin(x * (factor + 1))
        return y * y if y.sum() > 0 else jf.exp(y)

    check(lambda wrap: jf.grad(lambda x: wrap(block)(x).sum()), jf.arange(3.0))


def test_an_error_that_is_caught_inside():
    def block(x):
        y = jf.sin(x)
        try:
            y = y[jf.array([9])]
        except IndexError:
            y = jf.exp(y)
        return jf.tanh(y * y)

    check(lambda wrap: jf.grad(lambda x: wrap(block)(x).sum()), jf.arange(3.0))


def test_checkpoints_nest_and_a_pullback_may_be_called_again():
    def make(wrap):
        inner = wrap(lambda x: jf.fori_loop(0, 50, lambda _, x: jf.sin(x) * 1.1, jf.exp(x)))
        outer = wrap(lambda x: jf.tanh(inner(jf.cos(inner(x))) * x))

        def run(x):
            y, pullback = jf.vjp(outer, x)
            return y, pullback(x), pullback(y), jf.jacobian(outer)(x)

        return run

    check(make, jf.arange(3.0))


def test_a_matrix_that_every_checkpoint_uses():
    def make(wrap):
        def loss(w, h):
            for _ in range(5):
                h = wrap(lambda h: jf.tanh(jf.sin(h) @ w))(h)
            return h.sum()

        return jf.grad(loss)

    rng = jf.random.default_rng(0)
    check(make, rng.normal(size=(40, 40)) / 6, rng.normal(size=(2, 40)))


class Tower(nn.Module):
    def __init__(self, wrap):
        self.block = wrap(nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.5), nn.BatchNorm(8)))
        self.head = nn.Linear(8, 1)

    def forward(self, x):
        return (self.head(self.block(x)) ** 2).mean()


def test_a_checkpointed_layer_is_a_submodule():
    x = jf.random.default_rng(0).normal(size=(6, 4))
    gradients = []
    for wrap in (same, jf.checkpoint):
        jf.random.seed(0)
        model = pickle.loads(pickle.dumps(copy.deepcopy(Tower(wrap))))
        gradients.append(jf.tree.leaves(jf.grad(lambda model: model(x))(model)))
    assert len(gradients[1]) == 6
    jf.tree.map(assert_same_bits, *gradients)


def test_it_takes_only_a_function():
    with pytest.raises(TypeError, match="checkpoint: expected a function"):
        jf.checkpoint(3)
