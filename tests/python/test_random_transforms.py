"""Every kind of draw under vmap, compile and threads; refusals; and spawned generators."""

import pickle

import numpy as np
import pytest
from compiled_calls import counted, may_stay_eager
from test_random_distributions import assert_uniform

import jiffy as jf
from jiffy.random import default_rng

# Each takes a vector of three probabilities, and a size.
DRAWS = {
    "exponential": lambda rng, p, n: rng.exponential(p, (n, 3)),
    "laplace": lambda rng, p, n: rng.laplace(p, p, (n, 3)),
    "triangular": lambda rng, p, n: rng.triangular(0, p, 1, (n, 3)),
    "truncated_normal": lambda rng, p, n: rng.truncated_normal(p, 4, (n, 3)),
    "gamma": lambda rng, p, n: rng.gamma(p * 4, p[0], (n, 3)),
    "beta": lambda rng, p, n: rng.beta(p[0], p, (n, 3)),
    "standard_t": lambda rng, p, n: rng.standard_t(p * 9, (n, 3)),
    "dirichlet": lambda rng, p, n: rng.dirichlet(p, n),
    "multivariate_normal": lambda rng, p, n: rng.multivariate_normal(p, jf.eye(3) * p, n),
    "integers": lambda rng, p, n: rng.integers((p * 999).astype(int), size=(n, 3)),
    "bernoulli": lambda rng, p, n: rng.bernoulli(p, (n, 3)),
    "poisson": lambda rng, p, n: rng.poisson(p * 40, (n, 3)),
    "binomial": lambda rng, p, n: rng.binomial([[5], [90]], p, (n, 2, 3)),
    "negative_binomial": lambda rng, p, n: rng.negative_binomial(4, p, (n, 3)),
    "geometric": lambda rng, p, n: rng.geometric(p, (n, 3)),
    "multinomial": lambda rng, p, n: rng.multinomial([9, 99], p, (n, 2)),
    "categorical": lambda rng, p, n: rng.categorical(p * 5, size=n),
    "choice": lambda rng, p, n: rng.choice(p, n, p=p),
    "choice of a count": lambda rng, p, n: rng.choice((p[0] * 99).astype(int), n),
    "choice of few": lambda rng, p, n: rng.choice(10**9, n, replace=False),
    "race": lambda rng, p, n: rng.choice(3 * n, n, False, jf.broadcast_to(p / n, (n, 3)).ravel()),
    "permutation": lambda rng, p, n: rng.permutation(jf.arange(n) * p[0]),
    "permuted": lambda rng, p, n: rng.permuted(jf.broadcast_to(p, (n, 3)), axis=1),
}
each_draw = pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
P = jf.array([[0.2, 0.3, 0.5], [0.6, 0.1, 0.3], [0.25, 0.5, 0.25], [0.1, 0.1, 0.8]])


def test_seeded_draws_never_change():
    first_draws = {
        "poisson([3, 300])": [3, 291],
        "binomial([9, 900], 0.4)": [4, 367],
        "geometric(0.1, 2)": [2, 12],
        "choice(100, 2, replace=False)": [18, 0],
        "choice(4, 2, p=[0.1, 0.2, 0.3, 0.4])": [1, 2],
        "standard_gamma([0.5, 5])": [1.48976, 1.89008],
        "exponential(size=2)": [1.11685, 0.82796],
        "truncated_normal([-1, 3], 5)": [0.46364, 3.22596],
        "spawn(1)[0].integers(99, size=2)": [6, 60],
    }
    names = {"rng": default_rng(42)}
    for call, expected in first_draws.items():
        assert eval(f"rng.{call}", names).tolist() == pytest.approx(expected, abs=1e-5), call


@each_draw
def test_threads_change_nothing(draw, set_num_threads):
    results = set()
    for threads in (1, 3):
        set_num_threads(threads)
        results.add(draw(default_rng(0), P[0], 9001).tobytes())
    assert len(results) == 1


@each_draw
def test_rows_have_streams_of_their_own(draw):
    rng, plain = default_rng(1), default_rng(1)
    rows = jf.vmap(lambda: draw(rng, P[0], 30), axis_size=4)()
    assert rows[0].tolist() == draw(plain, P[0], 30).tolist()
    assert len({row.tobytes() for row in rows}) == 4
    assert rng.random().item() == plain.random().item()


@each_draw
@pytest.mark.parametrize("randomness", ["different", "same"])
def test_rows_have_parameters_of_their_own(draw, randomness):
    def mapped(parameters, in_axes):
        rng = default_rng(2)
        return jf.vmap(lambda p: draw(rng, p, 5), in_axes, axis_size=4, randomness=randomness)(
            parameters
        )

    rows = mapped(P.T, 1)
    assert [rows[i].tolist() for i in range(4)] == [
        mapped(P[i], None)[i].tolist() for i in range(4)
    ]


@each_draw
def test_nested_rows(draw):
    rng, flat = default_rng(3), default_rng(3)
    nested = jf.vmap(lambda p: jf.vmap(lambda: draw(rng, p, 5), axis_size=2)())(P)
    expected = jf.vmap(lambda p: draw(flat, p, 5))(P[jf.arange(8) // 2])
    assert nested.reshape(expected.shape).tolist() == expected.tolist()
    assert jf.vmap(lambda p: draw(rng, p, 5))(P[:0]).shape == (0, *expected.shape[1:])


@each_draw
def test_replays_draw_afresh(draw):
    rng, plain = default_rng(4), default_rng(4)
    compiled, calls = counted(lambda p: draw(rng, p, 5))
    for i in range(12):
        assert compiled(P[i % 4].copy()).tolist() == draw(plain, P[i % 4], 5).tolist()
    assert len(calls) < 5, compiled.explain()


def test_replays_and_rows_check_their_parameters():
    rng = default_rng(5)
    compiled = jf.compile(lambda x: (rng.poisson(x), x)[1])
    for _ in range(6):
        compiled(jf.ones(2))
    for function in (compiled, jf.vmap(rng.poisson)):
        with pytest.raises(ValueError, match=r"poisson: lam must be .*, got -2"):
            function(jf.array([1.0, -2]))


def test_gradients_for_each_row():
    def slope(p):
        return jf.grad(lambda p: default_rng(6).dirichlet(p, 4)[:, 0].sum())(p)

    np.testing.assert_allclose(jf.vmap(slope)(P), jf.stack([slope(p) for p in P]), rtol=1e-5)


class TestSpawn:
    def test_children_are_independent(self):
        parent = default_rng(7)
        children = parent.spawn(3000)
        family = [parent, *children, *parent.spawn(1000), *children[0].spawn(1000)]
        draws = np.array([rng.random(2, jf.float64).tolist() for rng in family])
        assert len(np.unique(draws)) == draws.size
        assert_uniform(draws.ravel())

    def test_they_repeat_and_survive_pickling(self):
        def first_draws(parent):
            return [pickle.loads(pickle.dumps(rng)).random().item() for rng in parent.spawn(2)]

        parent = default_rng(8)
        expected = [rng.random().item() for rng in default_rng(8).spawn(4)]
        assert first_draws(parent) + first_draws(pickle.loads(pickle.dumps(parent))) == expected

    @may_stay_eager
    def test_transforms_do_not_freeze_them(self):
        rng = default_rng(9)
        compiled = jf.compile(lambda: rng.spawn(1)[0].random(4))
        assert len({compiled().tobytes() for _ in range(8)}) == 8
        with pytest.raises(jf.TransformError, match="spawn"):
            jf.vmap(compiled, axis_size=2)()


def test_the_module_has_every_method_and_the_older_names():
    methods = {name for name in vars(jf.random.Generator) if not name.startswith("_")}
    assert methods <= set(jf.random.__all__)
    jf.random.seed(10)
    rng = default_rng(10)
    assert jf.random.rand().tolist() == rng.random().tolist()
    assert jf.random.rand(2, 3).tolist() == rng.random((2, 3)).tolist()
    assert jf.random.randn(4).tolist() == rng.standard_normal(4).tolist()
    assert jf.random.randint(3, 9, 5).tolist() == rng.integers(3, 9, 5).tolist()


@pytest.mark.parametrize("method", ["random", "standard_normal", "standard_exponential"])
def test_out_gives_the_size_and_dtype(method):
    out = jf.zeros((3, 2), jf.float64).T
    assert getattr(default_rng(11), method)(out=out) is out
    assert out.tolist() == getattr(default_rng(11), method)((2, 3), jf.float64).tolist()


REFUSALS = {
    ValueError: """
        exponential(-1); rayleigh([1, -1]); weibull(-1); pareto(0); laplace(0, -1); gumbel(0, -1)
        logistic(0, -1); lognormal(0, -1); triangular(0, 2, 1); triangular(1, 1, 1)
        truncated_normal(1, 0); truncated_normal(0, jf.nan); gamma(-1); gamma(1, [-1])
        gamma([1, 2], size=3); gamma(1, size=-1); gamma(1, size=(2**40, 2**40)); beta(1, 0)
        chisquare(0); standard_t(0); standard_gamma(-1); dirichlet([1, -1]); dirichlet([0, 0])
        dirichlet(1); poisson(-1); poisson(jf.nan); poisson([1e19]); binomial(-1, 0.5)
        binomial(1, 1.5); binomial([2.0**70], 0.5); negative_binomial(0, 0.5); geometric(0)
        negative_binomial(1, 0); negative_binomial(1e9, 1e-12); bernoulli(jf.nan)
        multinomial(-1, [1]); multinomial(1, [0.7, 0.7, 0]); multinomial(1, [-0.1, 1])
        multinomial(1, []); multinomial([1, 2, 3], jf.eye(2)); integers([1, 5], 5)
        integers([-1], 5, dtype='uint8'); integers([0], 257, dtype='uint8'); integers([0], 2**70)
        integers([257], dtype='uint8'); integers(np.array([2**63 + 1], 'uint64'))
        categorical([-jf.inf, -jf.inf]); categorical([0, jf.nan]); categorical([0, jf.inf])
        categorical([]); categorical(1.0); categorical(jf.eye(2), size=3); choice(0); choice(-1)
        choice(2.5); choice([]); choice(jf.array(0)); choice(3, 4, False); choice(3, -1)
        choice(2, p=[1]); choice(2, p=[0.5, 0.6]); choice(2, p=[1.5, -0.5]); choice([1], axis=1)
        choice(2, p=[jf.nan, 1]); choice(2, 2, False, [1, 0]); permutation(-1); permutation(2**62)
        shuffle(jf.broadcast_to(1, 3)); shuffle(jf.array(3)); shuffle([1], 1); spawn(-1)
        permuted([1], axis=1); random(2, out=jf.zeros(3)); multivariate_normal([0], jf.eye(2))
        multivariate_normal([0, 0], [[1, 2], [2, 1]]); multivariate_normal([0], [[jf.nan]])
        multivariate_normal([0, 0], [[1, 0], [0.5, 1]]); multivariate_normal([0], [[1]], method='')
        multivariate_normal([0], [[0]], method='cholesky'); multivariate_normal([0], [1])
    """,
    TypeError: """
        gamma(1, dtype='int32'); exponential(1j); poisson([1j]); beta(1, 1, dtype='float16')
        integers([1.5]); integers(2.0); integers([5], dtype='float32'); categorical([1j])
        shuffle((1, 2)); choice(['a']); random(dtype='float64', out=jf.zeros(3)); poisson('1')
    """,
}


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (call.strip(), error)
        for error, text in REFUSALS.items()
        for call in text.strip().replace("\n", ";").split(";")
    ],
)
def test_a_refusal_leaves_the_stream(call, error):
    rng = default_rng(0)
    with pytest.raises(error):
        eval(f"rng.{call}")
    assert rng.random(4).tolist() == default_rng(0).random(4).tolist()
