"""Draws and ranges follow float64 arguments, and take weak values for plain numbers."""

import numpy as np
import pytest
from op_table.data import assert_same_bits

import jiffy as jf
from jiffy.distributions import Normal
from jiffy.random import default_rng

DRAWS = {
    **dict.fromkeys(["uniform", "normal", "lognormal", "laplace", "logistic"], (0.1, 0.7)),
    **dict.fromkeys(["gumbel", "truncated_normal", "gamma", "beta"], (0.1, 0.7)),
    **dict.fromkeys(["exponential", "rayleigh", "weibull", "pareto"], (0.7,)),
    **dict.fromkeys(["standard_gamma", "chisquare", "standard_t"], (0.7,)),
    "triangular": (0.1, 0.3, 0.7),
    "dirichlet": ([0.1, 0.7],),
    "multivariate_normal": ([0.1], [[0.7]]),
}


def replaced(values, i, value):
    return [*values[:i], value, *values[i + 1 :]]


@pytest.mark.parametrize("name", DRAWS)
def test_draws(name):
    def draw(parameters, **options):
        return getattr(default_rng(0), name)(*parameters, size=5, **options)

    numbers = DRAWS[name]
    narrow, wide = draw(numbers), draw(numbers, dtype=jf.float64)
    assert narrow.dtype == jf.float32
    for i, number in enumerate(numbers):
        for given in (jf.array(number, jf.float64), np.array(number)):
            drawn = draw(replaced(numbers, i, given))
            assert_same_bits(drawn, wide)
            assert not drawn.weak_type
            assert draw(replaced(numbers, i, given), dtype=jf.float32).dtype == jf.float32
        assert_same_bits(draw(replaced(numbers, i, jf.positive(number))), narrow)
        assert draw(replaced(numbers, i, jf.array(number, jf.float16))).dtype == jf.float32


def test_lists_of_numbers_give_the_stored_draws():
    rng = default_rng(5)
    draws = [
        rng.uniform([0.1, 0.2], 0.7),
        rng.triangular([0.1, 0.2], 0.3, 0.9),
    ]
    assert [x.tolist() for x in draws] == [
        [0.5595892667770386, 0.23485349118709564],
        [0.2580704391002655, 0.2914418578147888],
    ]


RANGES = [
    lambda xp, start, stop: xp.arange(start, stop, 0.25),
    lambda xp, start, stop: xp.arange(1e9, 1e9 + 1, (stop - start) / 4),
    lambda xp, start, stop: xp.linspace(start, stop, 5),
    lambda xp, start, stop: xp.linspace(1e9, stop, 5),
    lambda xp, start, stop: xp.linspace(xp.stack([start, start]), xp.stack([stop, stop]), 5),
    lambda xp, start, stop: xp.geomspace(start, stop, 5),
    lambda xp, start, stop: xp.logspace(start / 1e9, stop / 1e9, 5),
]


@pytest.mark.parametrize("make", RANGES)
def test_ranges(make):
    ends = np.array([1e9, 1e9 + 1])
    wide = make(jf, *jf.array(ends))
    assert (wide.dtype, wide.weak_type) == (jf.float64, False)
    np.testing.assert_allclose(wide, make(np, *ends), rtol=1e-14)
    assert make(jf, *ends.tolist()).dtype == jf.float32
    assert make(jf, *jf.array(ends).astype(int) / 1).dtype == jf.float32
    from_numpy = make(jf, *ends)
    assert from_numpy.tolist() == wide.tolist()


def test_a_numpy_number_keeps_its_digits_and_widens_nothing():
    start = np.float64(1e9)
    for x in (
        default_rng(0).normal(start, 1, 4),
        jf.arange(start, 1e9 + 4),
        jf.linspace(start, 1e9 + 3, 4),
    ):
        assert x.weak_type
        assert len(set(x.tolist())) == 4
    assert default_rng(0).normal(jf.zeros(2), np.sqrt(2)).dtype == jf.float32


def test_distributions():
    centre = jf.full(500, 1e9, jf.float64)
    assert 0.8 < Normal(centre, 1.0).sample(rng=default_rng(0)).std().item() < 1.2
    assert Normal(centre[:1], [0.1]).scale.tolist() == [0.1]
    for loc in (0.5, [0.5], jf.sqrt(2), jf.arange(2) / 3):
        assert Normal(loc, 1.0).sample().dtype == jf.float32
