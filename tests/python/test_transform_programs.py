"""Random programs of views and writes under each pair of transforms, against plain NumPy.

Each transform here turns a scalar function of an array into another, so that any two compose.
Its plain counterpart computes the same with loops and finite differences.
"""

import itertools

import numpy as np
import pytest
from compiled_calls import explanation, may_stay_eager
from op_table.data import assert_same_bits
from random_programs import SHAPE, ProgramWriter, load_program, slope, with_sources_copied

import jiffy as jf

PROGRAMS_PER_PAIR = 10
CALLS_BEFORE_REPLAY = 3  # One runs eagerly and two are recorded.

DIRECTION = np.random.default_rng(0).uniform(-0.5, 0.5, SHAPE)
OFFSETS = np.random.default_rng(1).uniform(-0.5, 0.5, (2, *SHAPE))
WEIGHTS = np.array([0.7, -0.4])


def by_grad(f):
    return lambda x: (jf.grad(f)(x) * jf.array(DIRECTION)).sum()


def plain_grad(f):
    return lambda x: slope(f, x, DIRECTION)


def by_vjp(f):
    def function(x):
        value, pull = jf.vjp(f, x)
        return value + (pull(jf.cos(x).mean())[0] * jf.array(DIRECTION)).sum()

    return function


def plain_vjp(f):
    return lambda x: f(x) + np.cos(x).mean() * slope(f, x, DIRECTION)


def by_jvp(f):
    return lambda x: sum(jf.jvp(f, (x,), (jf.cos(x) * jf.array(DIRECTION),)))


def plain_jvp(f):
    return lambda x: f(x) + slope(f, x, np.cos(x) * DIRECTION)


def by_vmap(f):
    def function(x):
        columns = jf.stack([x * (1 + jf.array(offset)) for offset in jf.asarray(OFFSETS)], 1)
        return jf.vmap(f, 1)(columns) @ jf.array(WEIGHTS)

    return function


def plain_vmap(f):
    return lambda x: np.array([f(x * (1 + offset)) for offset in OFFSETS]) @ WEIGHTS


def scan_step(f, carry, offset):
    y = f(carry + offset)
    carry[1:] *= offset[:-1]
    carry[0] += y / 100
    return carry, y


def by_scan(f):
    def function(x):
        offsets = jf.array(OFFSETS) * x
        carry, ys = jf.scan(lambda c, o: scan_step(f, c, o), x.copy(), offsets, reverse=True)
        return carry.sum() + ys @ jf.array(WEIGHTS)

    return function


def plain_scan(f):
    def function(x):
        carry, last = scan_step(f, x.copy(), OFFSETS[1] * x)
        carry, first = scan_step(f, carry, OFFSETS[0] * x)
        return carry.sum() + np.array([first, last]) @ WEIGHTS

    return function


TRANSFORMS = {
    "grad": (by_grad, plain_grad),
    "vjp": (by_vjp, plain_vjp),
    "jvp": (by_jvp, plain_jvp),
    "vmap": (by_vmap, plain_vmap),
    "scan": (by_scan, plain_scan),
    "compile": (jf.compile, lambda f: f),
}
DERIVATIVES = {"grad", "vjp", "jvp"}
PAIRS = list(itertools.product(TRANSFORMS, repeat=2))
TRIPLES = list(itertools.permutations(["grad", "jvp", "vmap", "scan", "compile"], 3))


def load_both(source):
    """The program in Jiffy, and the program in NumPy."""
    print(source)
    return load_program(source, jf), load_program(with_sources_copied(source), np)


def check_composition(names, seed):
    """`names` has the outermost transform first."""
    writer = ProgramWriter(seed, replayable=names[0] == "compile")
    function, reference = load_both(writer.source())
    uncompiled = function
    for name in reversed(names):
        transform, plain = TRANSFORMS[name]
        function, reference = transform(function), plain(reference)
        uncompiled = uncompiled if name == "compile" else transform(uncompiled)
    warm_up = CALLS_BEFORE_REPLAY if "compile" in names else 0
    *earlier, x = np.random.default_rng(seed).uniform(-1, 1, (warm_up + 1, *SHAPE))
    for point in earlier:
        function(jf.array(point))
    argument = jf.array(x)
    actual = function(argument)
    if names[0] == "compile":
        assert "replayed 1 times" in explanation(function)
    if "compile" in names:
        assert_same_bits(actual, uncompiled(argument))
    tolerance = [1e-10, 1e-6, 1e-5][sum(name in DERIVATIVES for name in names)]
    assert actual.item() == pytest.approx(reference(x), rel=tolerance, abs=tolerance)
    assert argument.tolist() == x.tolist()


@may_stay_eager
@pytest.mark.parametrize("turn", range(PROGRAMS_PER_PAIR))
@pytest.mark.parametrize("names", PAIRS, ids="-of-".join)
def test_a_pair_of_transforms(names, turn):
    check_composition(names, 1000 + turn * len(PAIRS) + PAIRS.index(names))


@may_stay_eager
@pytest.mark.parametrize("names", TRIPLES, ids="-of-".join)
def test_three_transforms(names):
    check_composition(names, 500 + TRIPLES.index(names))


def returning_every_array(seed, replayable=False):
    """A program that may write to its argument."""
    writer = ProgramWriter(seed, writes_argument=True, replayable=replayable)
    return load_both(writer.returning(f"[{', '.join(writer.names)}]"))


def assert_all_close(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(np.array(got), wanted, 1e-11, 1e-11, strict=True)


@pytest.mark.parametrize("seed", range(60))
def test_vmap_writes_through_its_argument(seed):
    program, reference = returning_every_array(seed)
    x = np.random.default_rng(seed).uniform(-1, 1, (2, 3, *SHAPE))
    axis = seed % 3
    argument = jf.array(np.ascontiguousarray(np.moveaxis(x, 1, 1 + axis)))
    actual = jf.vmap(jf.vmap(program, axis))(argument)
    rows = [reference(x[row]) for row in np.ndindex(2, 3)]
    stacked = [np.reshape(each, (2, 3, *each[0].shape)) for each in zip(*rows, strict=True)]
    assert_all_close([jf.moveaxis(argument, 1 + axis, 1), *actual], [x, *stacked])


@pytest.mark.parametrize("seed", range(60))
def test_a_replay_writes_through_its_argument_and_returns_the_same_views(seed):
    program, reference = returning_every_array(seed, replayable=True)
    compiled = jf.compile(program)
    points = np.random.default_rng(seed).uniform(-1, 1, (CALLS_BEFORE_REPLAY + 2, *SHAPE))
    arguments = [jf.array(x) for x in points]
    results = [compiled(argument) for argument in arguments]
    assert "replayed 2 times" in explanation(compiled)
    for x, argument, result in zip(points, arguments, results, strict=True):
        actual, expected = [argument, *result], [x, *reference(x)]
        assert_all_close(actual, expected)
        for got, wanted in zip(actual, expected, strict=True):
            if wanted.flags.writeable:
                got += 1
                wanted += 1
        assert_all_close(actual, expected)
