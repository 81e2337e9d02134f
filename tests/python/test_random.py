"""Generators: the stream, the distributions, and the state."""

import copy
import math
import pickle

import numpy as np
import pytest

import jiffy as jf
from jiffy.random import default_rng

# Counter, key and result: the "philox4x32 10" lines of tests/kat_vectors in Random123,
# https://github.com/DEShawResearch/random123.
KNOWN_ANSWERS = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]

DRAWS = {
    "random": lambda rng, size: rng.random(size),
    "uniform": lambda rng, size: rng.uniform(-1, 3, size),
    "standard_normal": lambda rng, size: rng.standard_normal(size),
    "normal": lambda rng, size: rng.normal(1, 2, size, dtype=jf.float64),
    "integers": lambda rng, size: rng.integers(-5, 1000, size),
}
each_draw = pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)


def philox(counter, key):
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(10):
        high0, low0 = divmod(0xD2511F53 * a, 2**32)
        high1, low1 = divmod(0xCD9E8D57 * c, 2**32)
        a, b, c, d = high1 ^ b ^ k0, low1, high0 ^ d ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return [a, b, c, d]


class TestStream:
    @pytest.mark.parametrize("line", KNOWN_ANSWERS)
    def test_the_oracle_gives_the_known_answers(self, line):
        words = [int(word, 16) for word in line.split()]
        assert philox(words[:4], words[4:6]) == words[6:]

    def test_seed_zero_starts_with_a_known_answer(self):
        assert default_rng(0).integers(0, 2**64, dtype=jf.uint64).item() == 0x9B00DBD8_BC57AC4C
        assert (default_rng(0).random(4) * 2**24).tolist() == [
            0x6627E8,
            0xE169C5,
            0xBC57AC,
            0x9B00DB,
        ]

    @pytest.mark.parametrize("seed", [1, 0x299F31D0_A4093822, 2**64 - 1])
    @pytest.mark.parametrize("position", [0, 2**32 - 70, 2**63 - 70, 2**64 - 150])
    def test_blocks_are_philox(self, seed, position):
        key = divmod(seed, 2**32)[::-1]
        blocks = [philox([*divmod(position + i, 2**32)[::-1], 0, 0], key) for i in range(150)]
        wide = jf._core._make_generator(seed, position).integers(0, 2**64, 150, jf.uint64)
        assert wide.tolist() == [c | d << 32 for _, _, c, d in blocks]
        fractions = jf._core._make_generator(seed, position).random((150, 4))
        assert fractions.tolist() == [[(word >> 8) / 2**24 for word in block] for block in blocks]

    def test_first_draws_never_change(self):
        rng = default_rng(42)
        assert rng.integers(1000, size=4).tolist() == [340, 454, 773, 379]
        assert rng.random(2, jf.float64).tolist() == [0.839045447606225, 0.23571982964005855]
        assert rng.uniform(-1, 3, 3).tolist() == pytest.approx(
            [0.2593899, 0.1738713, -0.7928646], abs=1e-06
        )
        assert rng.standard_normal(3).tolist() == pytest.approx(
            [0.0743988, 1.7243822, -0.4991259], abs=1e-05
        )
        assert rng.normal(1, 2, 2, dtype=jf.float64).tolist() == pytest.approx(
            [-0.119877035933, -1.43230378409], abs=1e-11
        )

    @each_draw
    def test_draws_continue_the_stream_whatever_the_threads(self, draw, set_num_threads):
        set_num_threads(1)
        rng = default_rng(3)
        pieces = jf.concat([draw(rng, size) for size in (4, 0, 996, 299_001)])
        set_num_threads(3)
        assert draw(default_rng(3), 300_001).tobytes() == pieces.tobytes()

    @each_draw
    def test_copies_and_pickles_go_on_from_the_same_place(self, draw):
        rng = default_rng(2**64 - 1)
        first = draw(rng, 5).tolist()
        copies = [copy.copy(rng), copy.deepcopy(rng), pickle.loads(pickle.dumps(rng))]
        second = draw(rng, 5).tolist()
        assert first != second
        assert [draw(other, 5).tolist() for other in copies] == [second] * 3

    @each_draw
    def test_the_default_generator(self, draw):
        jf.random.seed(9)
        assert draw(jf.random, 5).tolist() == draw(default_rng(np.int64(9)), 5).tolist()

    def test_unseeded_generators_differ(self):
        rng = default_rng()
        assert default_rng(rng) is rng
        assert rng.random(8).tolist() != default_rng().random(8).tolist()


class TestDistributions:
    def test_default_dtypes_and_shapes(self):
        rng = default_rng(0)
        draws = [rng.random(), rng.uniform(), rng.normal(), rng.standard_normal(), rng.integers(5)]
        assert [x.shape for x in draws] == [()] * 5
        assert [x.dtype for x in draws] == [jf.float32] * 4 + [jf.int64]

    @pytest.mark.parametrize("dtype", [jf.float32, jf.float64], ids=str)
    @pytest.mark.parametrize(
        ("method", "parameters", "cdf"),
        [
            ("random", (), lambda x: x),
            ("uniform", (-1, 3), lambda x: (x + 1) / 4),
            ("standard_normal", (), lambda x: (1 + math.erf(x / 2**0.5)) / 2),
            ("normal", (5, 2), lambda x: (1 + math.erf((x - 5) / 8**0.5)) / 2),
        ],
    )
    def test_draws_are_independent_and_fit(self, method, parameters, cdf, dtype):
        count = 50_000
        draws = getattr(default_rng(1), method)(*parameters, size=count, dtype=dtype)
        assert draws.dtype == dtype
        quantiles = np.array([cdf(x) for x in draws.tolist()])
        assert 0 <= quantiles.min() < quantiles.max() < 1
        # Kolmogorov's statistic passes 1.95 once in a thousand samples.
        assert np.abs(np.sort(quantiles) - np.arange(count) / count).max() * count**0.5 < 1.95
        for lag in (1, 2, 4, 512):
            assert abs(np.corrcoef(quantiles[lag:], quantiles[:-lag])[0, 1]) * count**0.5 < 4

    def test_the_normal_has_tails(self):
        draws = default_rng(2).standard_normal(2_000_000)
        assert jf.isfinite(draws).all()
        assert 90 < (abs(draws) > 4).sum() < 165  # 127 are expected

    @pytest.mark.parametrize(
        ("low", "high", "dtype"),
        [(-3, 4, "int64"), (0, 1, "bool"), (-128, 127, "int8"), (2**64 - 3, 2**64 - 1, "uint64")],
    )
    def test_integers_cover_their_range_evenly(self, low, high, dtype):
        size = 400 * (high - low + 1)
        draws = np.asarray(default_rng(3).integers(low, high, size, dtype, endpoint=True))
        values, counts = np.unique(draws, return_counts=True)
        assert (draws.dtype, values.tolist()) == (dtype, list(range(low, high + 1)))
        assert np.abs(counts - 400).max() < 90

    def test_integers_have_no_modulo_bias_and_exclude_the_end(self):
        draws = default_rng(4).integers(0, 3 * 2**62, 30_000, jf.uint64)
        assert (draws < 2**62).mean().item() == pytest.approx(1 / 3, abs=0.01)
        assert (default_rng(4).integers(7, 8, 100_000) == 7).all()

    def test_array_parameters_broadcast_and_carry_gradients(self):
        noise = default_rng(5).standard_normal((3, 2))
        draw = jf.grad(lambda loc, scale: default_rng(5).normal(loc, scale).sum(), (0, 1))
        by_loc, by_scale = draw(jf.zeros((3, 1)), jf.ones(2))
        assert by_loc.tolist() == [[2]] * 3
        assert by_scale.tolist() == pytest.approx(noise.sum(0).tolist())
        assert jf.floor(default_rng(5).uniform([0, 10], [1, 11], (2, 2))).tolist() == [[0, 10]] * 2

    def test_a_range_wider_than_the_dtype_is_refused(self):
        with pytest.raises(OverflowError, match="high - low is not finite"):
            default_rng(0).uniform(-3e38, 3e38, 10)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("default_rng(-1)", ValueError),
        ("default_rng(2**64)", ValueError),
        ("default_rng(1.0)", TypeError),
        ("rng.random(-1)", ValueError),
        ("rng.random((2**40, 2**40))", ValueError),
        ("rng.random(2, jf.int32)", TypeError),
        ("rng.integers(0)", ValueError),
        ("rng.integers(5, 5)", ValueError),
        ("rng.integers(0, 257, dtype=jf.uint8)", ValueError),
        ("rng.integers(0, 2**64 + 1, dtype=jf.uint64)", ValueError),
        ("rng.integers(5, dtype=jf.float32)", TypeError),
        ("rng.normal(0, -1)", ValueError),
        ("rng.normal(0, [1.0, -1.0])", ValueError),
        ("rng.normal([0, 0], 1, 3)", ValueError),
        ("rng.uniform([0, 0], [1, 1, 1])", ValueError),
        ("rng.uniform(0, jf.inf)", OverflowError),
        ("rng.uniform(0, jf.nan)", OverflowError),
    ],
)
def test_a_refused_draw_leaves_the_stream(call, error):
    rng = default_rng(0)
    with pytest.raises(error):
        eval(call)
    assert rng.random(4).tolist() == default_rng(0).random(4).tolist()
