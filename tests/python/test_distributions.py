"""jiffy.distributions. Its values and gradients are compared with PyTorch's in tests/interop."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jiffy as jf
from jiffy.distributions import Categorical, Normal, kl_divergence

INF = math.inf


def generator(seed=0):
    return jf.random.default_rng(seed)


class TestCategorical:
    def test_values(self):
        for d in (Categorical([1, 0, 3]), Categorical(logits=[5, -INF, 5 + math.log(3)])):
            assert_allclose(d.probs, [0.25, 0, 0.75], 1e-6)
            assert_allclose(d.log_prob([2, 1, 0]), [math.log(0.75), -INF, math.log(0.25)], 1e-6)
            assert_allclose(d.entropy(), math.log(4) - 0.75 * math.log(3), 1e-6)
            assert (d.mode.item(), d.batch_shape, d.logits.dtype) == (2, (), jf.float32)

    def test_draws_follow_each_row(self):
        probs = np.array([[0.1, 0, 0.9], [0.5, 0.3, 0.2]])
        draws = Categorical(probs).sample((200, 100), rng=generator())
        assert (draws.shape, draws.dtype) == ((200, 100, 2), jf.int64)
        shares = (draws[..., None] == jf.arange(3)).mean(axis=(0, 1))
        assert_allclose(shares, probs, atol=0.015)
        assert shares[0, 1] == 0

    @pytest.mark.parametrize("mask", [-INF, -3.4e38, -1e9])
    def test_a_masked_class_is_as_if_absent(self, mask):
        def figures(x, y):
            p, q = Categorical(logits=x), Categorical(logits=y)
            return 100 * jf.stack([p.entropy(), p.log_prob(0), kl_divergence(p, q)]).sum()

        x, y = jf.array([1.0, -0.5, mask]), jf.array([0.3, 2.0, mask])
        assert_allclose(figures(x, y), figures(x[:2], y[:2]), 1e-6)
        for argument in (0, 1):
            slope = jf.grad(figures, argument)
            assert_allclose(slope(x, y), [*slope(x[:2], y[:2]).tolist(), 0], 1e-5)
        expected = np.pad(jf.hessian(figures)(x[:2], y[:2]), (0, 1))
        assert_allclose(jf.hessian(figures)(x, y), expected, 1e-4)
        tangent = jf.array([1.0, 2.0, 3.0])
        _, change = jf.jvp(lambda x: figures(x, y), (x,), (tangent,))
        assert_allclose(change, jf.grad(figures)(x, y) @ tangent, 1e-4)

    def test_a_probability_of_zero_has_finite_gradients(self):
        probs = jf.array([1.0, 0.0, 3.0])
        assert_allclose(jf.grad(lambda p: Categorical(p).log_prob(0))(probs), [0.75, -0.25, -0.25])
        assert_allclose(jf.grad(lambda p: Categorical(p).probs[1])(probs), [0, 0.25, 0])
        assert jf.isfinite(jf.grad(lambda p: Categorical(p).entropy())(probs)).all()

    def test_divergence_from_one_that_masks_more(self):
        def divergence(x, y):
            return kl_divergence(Categorical(logits=x), Categorical(logits=y))

        x, y = jf.array([0.0, 0.0]), jf.array([0.0, -INF])
        value, grads = jf.value_and_grad(divergence, (0, 1))(x, y)
        assert value == INF
        assert_array_equal(grads, np.zeros((2, 2)))
        assert_allclose(divergence(y, x), math.log(2))
        assert_allclose(divergence(x, jf.array([0.0, -200.0])), 100 - math.log(2), 1e-6)

    @pytest.mark.parametrize("dtype", [jf.uint8, jf.int32, jf.uint64, jf.float32, jf.bool])
    def test_classes_of_any_dtype(self, dtype):
        d = Categorical([[1, 3], [1, 1]])
        assert_allclose(d.log_prob(jf.array([1, 0]).astype(dtype)), np.log([0.75, 0.5]), 1e-6)

    def test_an_empty_batch(self):
        d = Categorical(logits=jf.zeros((0, 3)))
        assert d.log_prob(d.sample()).shape == d.entropy().shape == d.mode.shape == (0,)


class TestNormal:
    def test_values(self):
        d = Normal(1, [2.0, 0.5])
        densities = np.exp([-0.5, -8]) / (np.array([2, 0.5]) * math.sqrt(2 * math.pi))
        assert_allclose(d.log_prob(3), np.log(densities), 1e-6)
        assert_allclose(d.entropy(), 0.5 * np.log(2 * math.pi * math.e * np.array([4, 0.25])), 1e-6)
        assert_allclose(
            kl_divergence(d, Normal(0, 1)), [2 - math.log(2), 0.125 + math.log(2)], 1e-6
        )
        assert (d.mode.tolist(), d.variance.tolist(), d.batch_shape) == ([1, 1], [4, 0.25], (2,))

    def test_draws(self):
        draws = Normal([1, -20], [2, 0.1]).sample((20_000,), rng=generator())
        assert_allclose(draws.mean(axis=0), [1, -20], atol=0.05)
        assert_allclose(draws.std(axis=0), [2, 0.1], 0.03)

    def test_only_rsample_has_gradients(self):
        def slopes(method):
            return jf.grad(lambda *xs: method(Normal(*xs), rng=generator()), (0, 1))(1.0, 2.0)

        assert_allclose(slopes(Normal.rsample), [1, generator().standard_normal().item()])
        assert_array_equal(slopes(Normal.sample), [0, 0])

    def test_numbers_adopt_the_dtype(self):
        assert Normal(0, 1).loc.weak_type
        assert Normal([0, 1], 0.5).sample().dtype == jf.float32
        assert Normal(0, 1).log_prob(jf.ones(1)).dtype == jf.float32
        time = jf.array(1_700_000_022, jf.float64)
        assert Normal(1_700_000_020.0, 1).log_prob(time) == Normal(0, 1).log_prob(2)
        assert Normal(np.zeros(1), 0.1).scale.tolist() == [0.1]

    def test_64_bits_are_kept_until_they_meet_a_float_array(self):
        times = 1_700_000_000 + jf.arange(100)
        d = Normal(times.mean(), times.std())
        expected = -0.5 * 49.5**2 / 833.25 - 0.5 * math.log(2 * math.pi * 833.25)
        assert_allclose(d.log_prob(times[0]), expected, 1e-12)
        assert d.log_prob(jf.ones(2)).dtype == jf.float32
        assert_allclose(Normal(times[0], 1).log_prob(times[1]), Normal(0, 1).log_prob(1), 1e-6)
        assert_allclose(Categorical(logits=times[:2]).probs[0], 1 / (1 + math.e))

    def test_extreme_scales_are_not_squared(self):
        for scale in (1e-30, 1e30):
            expected = -0.5 - math.log(scale * math.sqrt(2 * math.pi))
            assert_allclose(Normal(0, scale).log_prob(scale), expected, 1e-6)


def make(kind, x):
    if kind == "normal":
        return Normal(x, jf.exp(x[..., :1]))
    return Categorical(logits=x) if kind == "logits" else Categorical(jf.exp(x))


@pytest.mark.parametrize("kind", ["logits", "probs", "normal"])
class TestEach:
    @pytest.mark.parametrize("dtype", [jf.float16, jf.bfloat16, jf.float32, jf.float64])
    def test_the_dtype_is_kept(self, kind, dtype):
        d = make(kind, jf.ones((2, 3), dtype))
        results = [d.log_prob(d.sample()), d.entropy(), kl_divergence(d, d)]
        assert [result.dtype for result in results] == [dtype] * 3

    def test_the_default_generator(self, kind):
        d = make(kind, jf.zeros((50, 3)))
        jf.random.seed(5)
        assert_array_equal(d.sample(), d.sample(rng=generator(5)))

    def test_vmap_of_grad_is_a_loop(self, kind):
        def figure(x, value):
            d = make(kind, x)
            return (d.log_prob(value) + d.entropy() + kl_divergence(d, make(kind, -x))).sum()

        x = generator().normal(size=(5, 2, 3))
        values = make(kind, x).sample(rng=generator())
        looped = [jf.grad(figure)(*row) for row in zip(x, values, strict=True)]
        assert_allclose(jf.vmap(jf.grad(figure))(x, values), looped, 1e-5, 1e-6)

    def test_rows_draw_apart_under_vmap(self, kind):
        rng = generator()
        draws = jf.vmap(lambda x: make(kind, x).sample((30,), rng=rng))(jf.zeros((2, 3)))
        assert (draws[0] != draws[1]).any()

    def test_compile_replays_fresh_draws(self, kind, capsys):
        def step(x, rng):
            def figure(x):
                d = make(kind, x)
                draw = d.sample(rng=rng)
                return (d.log_prob(draw) * d.entropy()).sum(), (draw, d.mode)

            return jf.tree.leaves(jf.grad(figure, has_aux=True)(x))

        compiled, ours, theirs = jf.compile(step), generator(), generator()
        for x in generator(1).normal(size=(6, 4, 3)):
            for got, expected in zip(compiled(x, ours), step(x, theirs), strict=True):
                assert_array_equal(got, expected)
        compiled.explain()
        assert "replayed" in capsys.readouterr().out
        with pytest.raises(ValueError, match="got nan"):
            compiled(jf.full((4, 3), jf.nan), ours)

    def test_a_distribution_is_a_tree(self, kind, capsys):
        made, entropy = jf.compile(lambda x: make(kind, x)), jf.compile(lambda d: d.entropy())
        for x in generator().normal(size=(6, 4, 3)):
            expected = make(kind, x).entropy()
            assert_array_equal(entropy(made(x)), expected)
        made.explain()
        entropy.explain()
        assert capsys.readouterr().out.count("replayed") == 2
        assert_allclose(jf.vmap(made)(x).entropy(), expected, 1e-6)
        assert_allclose(jf.vmap(entropy)(made(x)), expected, 1e-6)
        assert_array_equal(pickle.loads(pickle.dumps(made(x))).entropy(), expected)


def test_ragged_logits():
    rows = [[1.0, 2.0, 0.5], [3.0], [0.0, -INF]]
    entropies = jf.vmap(lambda x: Categorical(logits=x).entropy())(jf.Ragged.from_list(rows))
    assert_allclose(entropies, [Categorical(logits=row).entropy() for row in rows], 1e-6)


def test_a_replay_checks_the_classes():
    log_prob = jf.compile(lambda value: Categorical(logits=jf.zeros((2, 3))).log_prob(value))
    for _ in range(5):
        log_prob(jf.array([0, 2]))
    for stray in (-1, 3):
        with pytest.raises(ValueError, match="whole numbers"):
            log_prob(jf.array([0, stray]))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Categorical(), ValueError, "either probs or logits"),
        (lambda: Categorical([1], [1]), ValueError, "either probs or logits"),
        (lambda: Categorical(1.0), ValueError, r"shape \(\)"),
        (lambda: Categorical(logits=jf.zeros((2, 0))), ValueError, r"shape \(2, 0\)"),
        (lambda: Categorical([1j]), TypeError, "must be real"),
        (lambda: Categorical([-1, -2]), ValueError, "not negative, got -1"),
        (lambda: Categorical([[1, 1], [0, 0]]), ValueError, "sum of each row"),
        (lambda: Categorical(logits=[[0, 1], [-INF, -INF]]), ValueError, "largest logit"),
        (lambda: Categorical(logits=[0, INF]), ValueError, "largest logit"),
        (lambda: Categorical([1, 1]).log_prob(jf.nan), ValueError, "whole numbers"),
        (lambda: Categorical([1, 1]).log_prob(0.5), ValueError, "whole numbers"),
        (lambda: Categorical(jf.ones((2, 4))).log_prob([0, 1, 2]), ValueError, r"\(3,\).*\(2,\)"),
        (lambda: Categorical([1, 1]).sample(3), TypeError, "sample_shape"),
        (lambda: Categorical([1, 1]).sample(rng=0), TypeError, "default_rng"),
        (lambda: Categorical([1, 1]).rsample(), NotImplementedError, "log_prob"),
        (lambda: Normal(0, [1, -1]), ValueError, "scale must be finite and positive, got -1"),
        (lambda: Normal(1j, 1), TypeError, "must be real"),
        (lambda: Normal([0, 1], [1, 2, 3]), ValueError, "broadcast"),
        (lambda: Normal(0, 1).sample((-1,)), ValueError, "negative"),
        (lambda: jf.vmap(Normal)(jf.zeros(2), jf.arange(2.0)), ValueError, "scale"),
        (lambda: kl_divergence(Categorical([1]), Categorical([1, 1])), ValueError, "1 classes"),
        (lambda: kl_divergence(Categorical([1]), Normal(0, 1)), NotImplementedError, "and Normal"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()
