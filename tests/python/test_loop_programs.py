"""Random programs with control flow: against Python's own loops, and compiled against plain."""

import os

import numpy as np
import pytest
from compiled_calls import explanation, is_native, may_stay_eager
from op_table.data import assert_same_bits
from random_loops import PLAIN, arguments, program, source

import jiffy as jf

SEEDS = range(int(os.environ.get("JIFFY_TEST_FIRST", 0)), int(os.environ.get("JIFFY_TEST_END", 12)))
FLOATS = (0, 1, 2)
ROWS = 3


def summed_rows(f):
    return lambda *x: jf.vmap(f)(*x).sum()


def forward(f):
    return lambda s, v, m, i: jf.jvp(lambda *x: f(*x, i), (s, v, m), (s, v, m))


def shared_matrix(f):
    return lambda s, v, m, i: jf.vmap(f, (0, 0, None, None))(s, v, m[0], i[0])


# For each: what to make of a program, and whether its arguments have rows.
TRANSFORMS = {
    "plain": (lambda f: f, False),
    "grad": (lambda f: jf.grad(f, FLOATS), False),
    "jvp": (forward, False),
    "vmap": (jf.vmap, True),
    "vmap, some shared": (shared_matrix, True),
    "vmap of grad": (lambda f: jf.vmap(jf.grad(f, FLOATS)), True),
    "grad of vmap": (lambda f: jf.grad(summed_rows(f), FLOATS), True),
    "jvp of grad": (lambda f: forward(jf.grad(f, FLOATS)), False),
    "grad of grad": (lambda f: jf.grad(lambda *x: jf.grad(f, 1)(*x).sum(), FLOATS), False),
}
ROLLED = [name for name in TRANSFORMS if name != "grad of grad"]


def row_by_row(f, x, shares):
    rows = []
    for row in range(ROWS):
        given = [part[0 if shares and k >= 2 else row].copy() for k, part in enumerate(x)]
        rows.append(jf.tree.leaves(f(*given)))
    return [jf.stack(parts) for parts in zip(*rows, strict=True)]


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("seed", SEEDS)
def test_it_means_what_pythons_loops_do(seed, name):
    transform, has_rows = TRANSFORMS[name]
    x = arguments(seed, 0, np.float64, (ROWS,) if has_rows else ())
    oracle = program(seed, PLAIN)
    if has_rows:
        one_row = jf.grad(oracle, FLOATS) if "grad" in name else oracle
        expected = row_by_row(one_row, x, "shared" in name)
    else:
        expected = jf.tree.leaves(transform(oracle)(*x))
    for ours, theirs in zip(jf.tree.leaves(transform(program(seed))(*x)), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-8, err_msg=source(seed))


def check_bits(seed, name, rows=ROWS):
    transform, has_rows = TRANSFORMS[name]
    plain = transform(program(seed))
    compiled = jf.compile(plain)
    for call in range(6):
        x = arguments(seed, call, [np.float32, np.float64][seed % 2], (rows,) if has_rows else ())
        jf.tree.map(assert_same_bits, compiled(*x), plain(*x))
    return compiled


@pytest.mark.parametrize("name", ROLLED)
@pytest.mark.parametrize("seed", SEEDS)
def test_replay_gives_the_same_bits(seed, name, monkeypatch, compiling):
    monkeypatch.setenv("JIFFY_NATIVE", "0")
    assert "replayed 3 times" in explanation(check_bits(seed, name))


@pytest.mark.parametrize("seed", SEEDS)
def test_machine_code_gives_the_same_bits(seed, native):
    assert is_native(check_bits(seed, ROLLED[seed % len(ROLLED)]))


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_rows_in_lanes_give_the_same_bits(seed, native):
    name = ["vmap", "vmap, some shared"][seed // 2 % 2]
    assert is_native(check_bits(seed, name, rows=[37, 8, 70][seed % 3]))


@may_stay_eager
@pytest.mark.parametrize("seed", SEEDS[:4])
def test_a_second_reverse_pass_gives_the_same_bits(seed):
    check_bits(seed, "grad of grad")
