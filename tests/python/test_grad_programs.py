"""Random programs of views and writes, against finite differences of the same program in NumPy."""

import numpy as np
import pytest
from random_programs import SHAPE, ProgramWriter, load_program, slope, with_sources_copied

import jiffy as jf


@pytest.mark.parametrize("seed", range(200))
def test_a_random_program(seed):
    source = ProgramWriter(seed).source()
    print(source)
    program = load_program(source, jf)
    reference = load_program(with_sources_copied(source), np)
    x, u, v = np.random.default_rng(seed).uniform(-1, 1, (3, *SHAPE))

    value, gradient = jf.value_and_grad(program)(jf.array(x))
    assert value.item() == pytest.approx(reference(x), abs=1e-11)
    expected = [slope(reference, x, unit.reshape(SHAPE)) for unit in np.eye(x.size)]
    np.testing.assert_allclose(np.ravel(gradient.tolist()), expected, rtol=1e-6, atol=1e-6)

    curvature = slope(lambda x: slope(reference, x, u), x, v)
    by_grad = jf.grad(lambda x: (jf.grad(program)(x) * u).sum())(jf.array(x))
    assert (by_grad * v).sum().item() == pytest.approx(curvature, rel=1e-5, abs=1e-5)

    # A pullback must survive its primal, repeated calls, and being differentiated itself.
    primal = jf.array(x)
    _, pull = jf.vjp(program, primal)
    primal[...] = jf.nan
    assert pull(1.0)[0].tolist() == pull(1.0)[0].tolist() == gradient.tolist()
    transposed = jf.grad(lambda c: (pull(c)[0] * u).sum())(jf.ones((), jf.float64))
    assert transposed.item() == pytest.approx(slope(reference, x, u), rel=1e-6, abs=1e-6)
