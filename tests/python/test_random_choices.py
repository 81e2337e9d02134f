"""choice, categorical, and the ways to shuffle."""

import itertools

import numpy as np
import pytest
from test_random_distributions import COUNT, assert_counts_fit

import jiffy as jf
from jiffy.random import default_rng


def repeated(draw, count=COUNT):
    return np.asarray(jf.vmap(draw, axis_size=count)())


def assert_orders_fit(orders, p):
    """The rows are draws without replacement from these probabilities."""
    shape = (len(p),) * orders.shape[1]
    expected = np.zeros(shape)
    for order in itertools.permutations(np.flatnonzero(p), len(shape)):
        chances = np.take(p, order)
        expected[order] = np.prod(chances / (1 - np.cumsum(chances) + chances))
    assert_counts_fit(np.ravel_multi_index(orders.T, shape), expected.ravel())


class TestChoice:
    P = (0, 0.1, 0.4, 0, 0.3, 0.15, 0.05, 0)

    def test_with_replacement(self):
        rng = default_rng(0)
        assert_counts_fit(rng.choice(5, COUNT), [0.2] * 5)
        assert_counts_fit(rng.choice(jf.array(5), COUNT), [0.2] * 5)
        assert_counts_fit(rng.choice(8, (COUNT, 2), p=self.P), self.P)

    @pytest.mark.parametrize("size", [1, 2, 3])
    def test_without_replacement(self, size):
        rng = default_rng(1)
        assert_orders_fit(repeated(lambda: rng.choice(6, size, replace=False)), [1 / 6] * 6)
        assert_orders_fit(repeated(lambda: rng.choice(8, size, False, self.P)), self.P)

    def test_a_few_of_very_many(self):
        picks = np.asarray(default_rng(2).choice(2**62, 5000, replace=False))
        assert len(set(picks)) == 5000
        assert_counts_fit(picks >> 59, [1 / 8] * 8)

    def test_fewer_are_the_start_of_a_permutation(self):
        whole = default_rng(3).permutation(1000).tolist()
        assert sorted(whole) == list(range(1000))
        for size in (1, 100, 130, 500, 999):
            assert default_rng(3).choice(1000, size, replace=False).tolist() == whole[:size]

    def test_the_smallest_weight_beats_zero(self):
        picks = default_rng(4).choice(4, 2, False, np.array([0, 5e-324, 1, 0]))
        assert picks.tolist() == [2, 1]

    @pytest.mark.parametrize("dtype", [jf.bfloat16, jf.float16, jf.float32, jf.float64], ids=str)
    def test_rounded_probabilities_are_accepted(self, dtype):
        p = jf.softmax(default_rng(5).standard_normal(1000)).astype(dtype)
        assert 0 <= default_rng(5).choice(1000, p=p) < 1000

    def test_entries_along_an_axis(self):
        x = jf.arange(24.0).reshape(2, 3, 4)
        picks = default_rng(6).choice(3, (5, 2))
        assert default_rng(6).choice(x, (5, 2), axis=-2).tolist() == x[:, picks].tolist()
        assert default_rng(6).choice([7, 7]).tolist() == 7
        assert default_rng(6).choice(jf.zeros((0, 3)), 0).shape == (0, 3)

    def test_gradients_reach_the_entries(self):
        counts = jf.grad(lambda x: default_rng(7).choice(x, 50).sum())(jf.zeros(4))
        assert counts.tolist() == np.bincount(default_rng(7).choice(4, 50)).tolist()


class TestCategorical:
    LOGITS = np.array([[0, -np.inf, 1, 2, -np.inf], [-np.inf, 1003, 1000, -np.inf, 1001]])

    @pytest.mark.parametrize("dtype", [jf.float16, jf.float32, jf.float64], ids=str)
    def test_it_follows_the_softmax(self, dtype):
        logits = jf.asarray(self.LOGITS, dtype=dtype)
        shared = default_rng(8).categorical(logits.T, 0, (COUNT, 2))
        for row, p in enumerate(np.asarray(jf.softmax(self.LOGITS))):
            assert_counts_fit(shared[:, row], p)
        separate = default_rng(8).categorical(jf.broadcast_to(logits, (COUNT, 2, 5)))
        assert separate.tolist() == shared.tolist()

    @pytest.mark.parametrize("certain", range(7))
    def test_the_impossible_is_never_picked(self, certain):
        rng, p = default_rng(9), jf.eye(7)[certain]
        assert (rng.categorical(jf.log(p), size=100_000) == certain).all()
        assert (rng.choice(7, 100_000, p=p) == certain).all()
        assert (rng.multinomial(100_000, p) == 100_000 * p).all()


class TestShuffling:
    def test_all_orders_are_alike(self):
        rng = default_rng(10)
        assert_orders_fit(repeated(lambda: rng.permutation(4)), [0.25] * 4)
        columns = rng.permuted(jf.broadcast_to(jf.arange(4)[:, None], (4, COUNT)), axis=0)
        assert_orders_fit(np.asarray(columns.T), [0.25] * 4)

    @pytest.mark.parametrize("library", [jf, np], ids=["jiffy", "numpy"])
    def test_shuffle_writes_the_permutation(self, library):
        base = library.arange(60).reshape(6, 10)
        x, untouched = base[::2], base[1::2].tolist()
        expected = x[:, default_rng(11).permutation(10).tolist()].tolist()
        assert default_rng(11).permutation(x, axis=1).tolist() == expected
        assert default_rng(11).shuffle(x, axis=1) is None
        assert (x.tolist(), base[1::2].tolist()) == (expected, untouched)

    def test_a_list_keeps_its_objects(self):
        items = [object() for _ in range(9)]
        expected = [items[i] for i in default_rng(12).permutation(9).tolist()]
        default_rng(12).shuffle(items)
        assert items == expected

    def test_permuted_without_an_axis_mixes_everything(self):
        x = jf.arange(12).reshape(3, 4)
        assert default_rng(13).permuted(x, out=x) is x
        assert x.ravel().tolist() == default_rng(13).permutation(12).tolist()

    def test_nothing_to_shuffle(self):
        rng = default_rng(14)
        assert rng.permutation(0).shape == (0,)
        assert rng.permuted(jf.array(3)).tolist() == 3
        for shape, axis in itertools.product([(0, 3), (3, 0)], [None, 0, 1]):
            assert rng.permuted(jf.zeros(shape), axis=axis).shape == shape
