"""Each distribution against its exact distribution function, and its parameters' gradients."""

import math

import numpy as np
import pytest

import jiffy as jf
from jiffy.random import default_rng

COUNT = 40_000
erfc = np.vectorize(math.erfc)
lgamma = np.vectorize(math.lgamma)


def normal_cdf(x):
    return erfc(-x / math.sqrt(2)) / 2


def gamma_cdf(a, x):
    term, total = np.ones_like(x), np.ones_like(x)
    for k in range(1, 150):
        term = term * x / (a + k)
        total += term
    return total * x**a * np.exp(-x) / math.gamma(a + 1)


def truncated_cdf(lower, upper):
    if upper <= 0:
        return lambda x: 1 - truncated_cdf(-upper, -lower)(-x)
    beyond_lower, beyond_upper = normal_cdf(-lower), normal_cdf(-upper)
    return lambda x: (beyond_lower - normal_cdf(-x)) / (beyond_lower - beyond_upper)


def assert_uniform(quantiles):
    count = len(quantiles)
    # Kolmogorov's statistic passes 2.2 once in ten thousand samples.
    assert np.abs(np.sort(quantiles) - np.arange(count) / count).max() * count**0.5 < 2.2
    for lag in (1, 2, 128, 2048):
        assert abs(np.corrcoef(quantiles[lag:], quantiles[:-lag])[0, 1]) * count**0.5 < 4.5


def assert_counts_fit(draws, probabilities):
    """Pearson's test of draws from 0, 1, 2, ..., with the rare values taken together."""
    counts = np.bincount(np.asarray(draws).ravel(), minlength=len(probabilities))
    expected = np.asarray(probabilities) * counts.sum()
    assert len(counts) == len(expected)
    assert not counts[expected == 0].any()
    rare = expected < 10
    counts = np.append(counts[~rare], counts[rare].sum())
    expected = np.append(expected[~rare], expected[rare].sum())
    statistic = ((counts - expected) ** 2 / np.maximum(expected, 3)).sum()
    assert statistic < len(counts) + 5 * math.sqrt(2 * len(counts))


CONTINUOUS = [
    ("standard_exponential", (), lambda x: -np.expm1(-x)),
    ("exponential", (3,), lambda x: -np.expm1(-x / 3)),
    ("standard_cauchy", (), lambda x: 0.5 + np.arctan(x) / np.pi),
    ("laplace", (1, 2), lambda x: 0.5 - np.sign(x - 1) * np.expm1(-abs(x - 1) / 2) / 2),
    ("logistic", (1, 2), lambda x: 1 / (1 + np.exp((1 - x) / 2))),
    ("gumbel", (1, 2), lambda x: np.exp(-np.exp((1 - x) / 2))),
    ("lognormal", (1, 2), lambda x: normal_cdf((np.log(x) - 1) / 2)),
    ("rayleigh", (2,), lambda x: -np.expm1(-(x**2) / 8)),
    ("weibull", (0.7,), lambda x: -np.expm1(-(x**0.7))),
    ("pareto", (3,), lambda x: 1 - (1 + x) ** -3),
    ("triangular", (0, 1, 4), lambda x: np.where(x < 1, x**2 / 4, 1 - (4 - x) ** 2 / 12)),
    ("triangular", (0, 0, 1), lambda x: 1 - (1 - x) ** 2),
    ("standard_gamma", (0.3,), lambda x: gamma_cdf(0.3, x)),
    ("standard_gamma", (1,), lambda x: -np.expm1(-x)),
    ("gamma", (7.5, 2), lambda x: gamma_cdf(7.5, x / 2)),
    ("chisquare", (3,), lambda x: gamma_cdf(1.5, x / 2)),
    ("beta", (0.5, 0.5), lambda x: 2 / np.pi * np.arcsin(np.sqrt(x))),
    ("beta", (2, 3), lambda x: 6 * x**2 - 8 * x**3 + 3 * x**4),
    ("beta", (1, 1e6), lambda x: -np.expm1(1e6 * np.log1p(-x))),
    ("standard_t", (1,), lambda x: 0.5 + np.arctan(x) / np.pi),
    ("standard_t", (2,), lambda x: 0.5 + x / np.sqrt(2 + x**2) / 2),
    ("standard_t", (1e12,), normal_cdf),
    *(
        ("truncated_normal", bounds, truncated_cdf(*bounds))
        for bounds in [
            (-np.inf, np.inf),
            (-2, 2),
            (-0.5, 1),
            (0, np.inf),
            (1, 3),
            (-20.05, -20),
            (-np.inf, -30),
        ]
    ),
]
# Those whose draws are smooth functions of their parameters, since nothing is rejected.
INVERTED = {
    "exponential",
    "laplace",
    "logistic",
    "gumbel",
    "lognormal",
    "rayleigh",
    "weibull",
    "pareto",
    "triangular",
}


def poisson_pmf(mean):
    return lambda k: np.exp(k * math.log(mean) - mean - lgamma(k + 1))


def binomial_pmf(n, p):
    def pmf(k):
        ways = math.lgamma(n + 1) - lgamma(k + 1) - lgamma(np.maximum(n - k, 0) + 1)
        return np.where(k <= n, np.exp(ways + k * math.log(p) + (n - k) * math.log1p(-p)), 0)

    return pmf


def negative_binomial_pmf(n, p):
    return lambda k: np.exp(lgamma(k + n) - lgamma(k + 1) - lgamma(n)) * p**n * (1 - p) ** k


DISCRETE = [
    *(("poisson", (mean,), poisson_pmf(mean)) for mean in (0.01, 3, 9.99, 10, 27.3, 500)),
    *(
        ("binomial", parameters, binomial_pmf(*parameters))
        for parameters in [(1, 0.3), (19, 0.5), (20, 0.5), (40, 0.9), (300, 0.77), (10**9, 2e-8)]
    ),
    ("binomial", (2**62, 2.0**-60), poisson_pmf(4)),
    ("binomial", (2**62, 2.0**-57), poisson_pmf(32)),
    ("negative_binomial", (0.5, 0.2), negative_binomial_pmf(0.5, 0.2)),
    ("negative_binomial", (30, 0.4), negative_binomial_pmf(30, 0.4)),
    ("geometric", (0.1,), lambda k: np.where(k > 0, 0.1 * 0.9 ** (k - 1.0), 0)),
    ("bernoulli", (0.3,), binomial_pmf(1, 0.3)),
]


def each(cases):
    names = [f"{method}{parameters}" for method, parameters, *_ in cases]
    return pytest.mark.parametrize(("method", "parameters", "oracle"), cases, ids=names)


@pytest.mark.parametrize("dtype", [jf.float32, jf.float64], ids=str)
@each(CONTINUOUS)
def test_floats_fit(method, parameters, oracle, dtype):
    draws = getattr(default_rng(1), method)(*parameters, size=COUNT, dtype=dtype)
    assert (draws.dtype, draws.shape) == (dtype, (COUNT,))
    assert_uniform(oracle(np.asarray(draws, np.float64)))


@each(DISCRETE)
def test_counts_fit(method, parameters, oracle):
    draws = getattr(default_rng(2), method)(*parameters, size=5 * COUNT)
    assert draws.dtype == (jf.bool if method == "bernoulli" else jf.int64)
    assert_counts_fit(draws, oracle(np.arange(800)))


class TestExtremes:
    @pytest.mark.parametrize(
        ("method", "parameters", "mean", "variance"),
        [
            ("poisson", (1e9,), 10**9, 1e9),
            ("poisson", (9e18,), 9 * 10**18, 9e18),
            ("binomial", (10**9, 0.3), 3 * 10**8, 0.21e9),
            ("binomial", (2**63 - 2**40, 0.5), 2**62 - 2**39, 2.0**61),
            ("negative_binomial", (1e9, 0.5), 10**9, 2e9),
        ],
    )
    def test_large_counts_are_normal_to_the_last_digit(self, method, parameters, mean, variance):
        draws = np.asarray(getattr(default_rng(3), method)(*parameters, size=COUNT))
        assert_uniform(normal_cdf((draws - mean) / math.sqrt(variance)))
        assert_counts_fit(draws % 16, [1 / 16] * 16)

    @pytest.mark.parametrize("shape", [1e9, 1e20])
    def test_a_large_gamma_is_normal(self, shape):
        draws = np.asarray(default_rng(4).standard_gamma(shape, COUNT, jf.float64))
        assert_uniform(normal_cdf((draws - shape) / math.sqrt(shape)))

    def test_a_small_gamma_underflows_as_often_as_it_should(self):
        draws = np.asarray(default_rng(5).standard_gamma(1e-3, 10 * COUNT, jf.float64))
        edges = np.array([1e-300, 1e-100, 1e-10, 0.01, 1])
        assert_counts_fit(np.digitize(draws, edges), np.diff([0, *gamma_cdf(1e-3, edges), 1]))

    def test_ratios_of_small_gammas_do_not_underflow(self):
        rng = default_rng(6)
        assert_counts_fit(rng.beta(1e-5, 3e-5, COUNT).round().astype(int), [0.75, 0.25])
        corners = rng.dirichlet([1e-5, 0, 1e-5, 2e-5], COUNT)
        assert abs(corners.sum(-1) - 1).max() < 1e-6
        assert_counts_fit(corners.argmax(-1), [0.25, 0, 0.25, 0.5])

    @pytest.mark.parametrize(
        ("call", "value"),
        [
            ("poisson(0)", 0),
            ("binomial(0, 0.5)", 0),
            ("binomial(50, 0)", 0),
            ("binomial(50, 1)", 50),
            ("negative_binomial(3, 1)", 0),
            ("geometric(1)", 1),
            ("geometric(1e-300)", 2**63 - 1),
            ("bernoulli(0)", False),
            ("bernoulli(1)", True),
            ("exponential(0)", 0),
            ("weibull(0)", 0),
            ("gamma(0)", 0),
            ("gamma(math.inf)", math.inf),
            ("gamma(math.nan)", math.nan),
            ("beta(math.nan, 1)", math.nan),
            ("laplace(2, 0)", 2),
            ("truncated_normal(-3, -3)", -3),
            ("truncated_normal(1e30, math.inf)", np.float32(1e30)),
            ("truncated_normal(-math.inf, -1e308)", -math.inf),
        ],
    )
    def test_degenerate_parameters(self, call, value):
        draws = eval(f"default_rng(7).{call[:-1]}, size=500)")
        np.testing.assert_array_equal(draws, np.full(500, value))

    def test_a_list_of_probabilities_keeps_its_digits(self):
        assert 900 < 10**12 - default_rng(8).binomial(10**12, [1 - 1e-9]).item() < 1100


class TestArrayParameters:
    @each([case for case in CONTINUOUS + DISCRETE if case[1]])
    def test_they_draw_what_numbers_do(self, method, parameters, oracle):
        arrays = [np.full((3, 1)[: 2 - i], value) for i, value in enumerate(parameters)]
        wide = {"dtype": jf.float64} if (method, parameters, oracle) in CONTINUOUS else {}
        expected = getattr(default_rng(9), method)(*parameters, size=(2, 3, 3), **wide)
        actual = getattr(default_rng(9), method)(*arrays, size=(2, 3, 3), **wide)
        assert (actual.dtype, actual.tolist()) == (expected.dtype, expected.tolist())

    @pytest.mark.parametrize("method", ["poisson", "standard_gamma", "geometric"])
    def test_each_element_follows_its_own(self, method):
        values = [0.25, 0.25, 1.0, 0.5] if method == "geometric" else [0.5, 0.5, 40.0, 3.0]
        mixed = getattr(default_rng(10), method)(jf.array(values[::-1])[::-1], (1500, 4))
        for i, value in enumerate(values):
            alike = getattr(default_rng(10), method)(value, (1500, 4))
            assert mixed[:, i].tolist() == alike[:, i].tolist()

    @pytest.mark.parametrize(
        ("low", "high", "dtype"),
        [(-5, 9, "int64"), (-128, 128, "int8"), (0, 2, "bool"), (5, 2**64 - 1, "uint64")],
    )
    def test_bounds_of_integers(self, low, high, dtype):
        expected = default_rng(11).integers(low, high, 300, dtype).tolist()
        for bounds in [([low], high), (low, np.array(high)), (jf.full(300, low), np.array([high]))]:
            assert default_rng(11).integers(*bounds, 300, dtype).tolist() == expected
        closed = default_rng(11).integers([low], np.array([high - 1]), 300, dtype, endpoint=True)
        assert closed.tolist() == expected

    def test_bounds_broadcast(self):
        rng = default_rng(12)
        assert rng.integers([[1], [5]], [[2, 2, 2], [6, 6, 6]]).tolist() == [[1] * 3, [5] * 3]
        assert rng.integers(0, size=(2, 0)).shape == (2, 0)
        top = np.array([2**64 - 1], np.uint64)
        assert rng.integers(top, 2**64, dtype=jf.uint64).tolist() == [2**64 - 1]


class TestVectors:
    def test_multinomial(self):
        p = [0.1, 0, 0.45, 0.02, 0.43]
        draws = default_rng(13).multinomial(60, p, COUNT)
        assert (draws.sum(-1) == 60).all()
        assert not draws[:, 1].any()
        for part in ([0], [2], [4], [0, 3], [2, 4]):
            share = sum(p[i] for i in part)
            assert_counts_fit(draws[:, part].sum(-1), binomial_pmf(60, share)(np.arange(61)))

    def test_multinomial_broadcasts_and_gives_the_last_class_the_rest(self):
        draws = default_rng(14).multinomial([[3], [7]], [[1, 0, 0], [0, 0, 0.5]])
        assert draws.tolist() == [[[3, 0, 0], [0, 0, 3]], [[7, 0, 0], [0, 0, 7]]]

    def test_rounding_gives_nothing_to_an_impossible_last_class(self):
        p = jf.array([0.7, 0.2, 0.1, 0])
        assert sum(p.tolist()) < 1
        assert not default_rng(15).multinomial(10**15, p, 100)[:, -1].any()

    def test_dirichlet(self):
        draws = np.asarray(default_rng(16).dirichlet([2, 0.5, 1.5, 1], COUNT), np.float64)
        x = draws[:, 0]
        assert_uniform(6 * x**2 - 8 * x**3 + 3 * x**4)
        assert_uniform(1 - (1 - draws[:, 3]) ** 4)
        assert default_rng(16).dirichlet(jf.ones((4, 3))).shape == (4, 3)


class TestMultivariateNormal:
    COV = np.array([[4, 1.5, -1], [1.5, 2, 0], [-1, 0, 1]])

    @pytest.mark.parametrize("method", ["svd", "eigh", "cholesky"])
    def test_every_projection_is_normal(self, method):
        mean = np.array([1, -2, 3])
        draws = default_rng(23).multivariate_normal(mean, self.COV, COUNT, method=method)
        assert (draws.dtype, draws.shape) == (jf.float64, (COUNT, 3))
        for v in np.array([[1, 0, 0], [0, 0, 1], [1, -1, 1], [1, 2, -3]]):
            assert_uniform(normal_cdf((np.asarray(draws) - mean) @ v / np.sqrt(v @ self.COV @ v)))

    def test_singular_covariances_and_stacks(self):
        v = jf.array([0.1, 0.7, -0.3])
        stack = jf.stack([v[:, None] * v, jf.zeros((3, 3))])
        draws = default_rng(24).multivariate_normal(v, stack, (500, 2))
        np.testing.assert_allclose(draws[:, 0], draws[:, 0, 1:2] / 0.7 * v, atol=2e-3)
        assert draws[:, 0, 1].std().item() == pytest.approx(0.7, rel=0.1)
        assert (draws[:, 1] == v).all()

    def test_the_check_can_be_waived(self):
        draws = default_rng(25).multivariate_normal([0, 0], [[1, 2], [2, 1]], 9, "ignore")
        np.testing.assert_allclose(draws[:, 0], draws[:, 1], rtol=1e-5)

    @pytest.mark.parametrize("method", ["svd", "cholesky"])
    @pytest.mark.parametrize("cov", [COV, np.eye(3)], ids=["distinct", "repeated"])
    def test_gradients_exist_whatever_the_eigenvalues(self, cov, method):
        def loss(t):
            moved = cov + t * jf.asarray(self.COV[::-1, ::-1])
            rng = default_rng(26)
            draws = rng.multivariate_normal(t * np.ones(3), moved, 4, method=method, dtype=float)
            return jf.sin(draws).sum()

        zero = jf.zeros((), jf.float64)
        expected = pytest.approx((loss(zero + 1e-6) - loss(zero - 1e-6)).item() / 2e-6, rel=1e-6)
        assert jf.grad(loss)(zero).item() == expected
        assert jf.jvp(loss, (zero,), (zero + 1,))[1].item() == expected
        if cov is self.COV:
            bend = (jf.grad(loss)(zero + 1e-6) - jf.grad(loss)(zero - 1e-6)).item() / 2e-6
            assert jf.grad(jf.grad(loss))(zero).item() == pytest.approx(bend, rel=1e-6)


class TestGradients:
    @each([case for case in CONTINUOUS if case[0] in INVERTED and case[1] != (0, 0, 1)])
    def test_they_are_those_of_the_draws(self, method, parameters, oracle):
        def draw(values):
            return getattr(default_rng(17), method)(*values, size=50, dtype=jf.float64)

        at = np.array(parameters, np.float64)
        steps = 1e-6 * np.eye(len(at))
        slopes = [(draw(at + step) - draw(at - step)) / 2e-6 for step in steps]
        actual = jf.jacobian(draw)(jf.asarray(at)).T
        np.testing.assert_allclose(actual, jf.stack(slopes), rtol=1e-5, atol=1e-7)

    @pytest.mark.parametrize("shape", [0.05, 0.9, 1.0, 12.0])
    def test_a_gamma_keeps_its_quantile(self, shape):
        def draw(a):
            return default_rng(18).standard_gamma(a, dtype=jf.float64)

        shapes = jf.full(300, shape, jf.float64)
        x, slope = map(np.asarray, jf.jvp(draw, (shapes,), (jf.ones_like(shapes),)))
        rise = (gamma_cdf(shape + 1e-6, x) - gamma_cdf(shape - 1e-6, x)) / 2e-6
        density = x ** (shape - 1) * np.exp(-x) / math.gamma(shape)
        np.testing.assert_allclose(slope, -rise / density, rtol=1e-5)
        assert jf.grad(lambda a: draw(a).sum())(shapes).tolist() == slope.tolist()

    def test_the_series_and_the_expansion_meet(self):
        def slopes(a):
            total = jf.grad(lambda a: default_rng(19).standard_gamma(a, dtype=jf.float64).sum())
            return total(jf.full(300, a, jf.float64))

        np.testing.assert_allclose(slopes(2000 - 1e-6), slopes(2000), rtol=1e-7)

    @pytest.mark.parametrize(
        ("statistic", "at", "expected"),
        [
            (lambda rng, a: rng.gamma(a[0], a[1], COUNT), [0.01, 3.0], [3, 0.01]),
            (lambda rng, a: rng.beta(a[0], a[1], COUNT), [0.5, 1.5], [0.375, -0.125]),
            (lambda rng, a: rng.dirichlet(a, COUNT)[:, 0], [1.0, 3, 0], [3 / 16, -1 / 16, 0]),
            (lambda rng, a: rng.chisquare(a, COUNT), [5.0], [1]),
            (lambda rng, a: rng.standard_t(a, COUNT) ** 2, [12.0], [-0.02]),
        ],
    )
    def test_they_estimate_those_of_the_mean(self, statistic, at, expected):
        actual = jf.grad(lambda a: statistic(default_rng(20), a).mean())(jf.array(at))
        np.testing.assert_allclose(actual, expected, rtol=0.15)

    def test_a_missing_rule_raises(self):
        rng, one = default_rng(21), jf.array(1.0)
        with pytest.raises(jf.TransformError, match=r"truncated_normal: .* stop_gradient"):
            jf.grad(lambda x: rng.truncated_normal(0, x))(one)
        with pytest.raises(jf.TransformError, match="truncated_normal"):
            jf.jvp(lambda x: rng.truncated_normal(x, 2), (one,), (one,))
        with pytest.raises(jf.TransformError, match=r"gamma: .* second derivative"):
            jf.grad(jf.grad(lambda x: rng.beta(x, 2)))(one)

    def test_counts_are_constants(self):
        value, slope = jf.value_and_grad(lambda x: x * default_rng(22).poisson(x))(jf.array(8.0))
        assert value == 8 * slope > 0
