"""Weak float64: float results that no float array went into."""

import copy
import math
import pickle

import numpy as np
import pytest
from op_table.data import assert_matches, case, to_jiffy, to_numpy
from op_table.dtypes import FLOATS, WEAK
from op_table.ops import OPS

import jiffy as jf

pytestmark = pytest.mark.usefixtures("quiet_numpy")

STAMPS = np.array([1_700_000_000_123, 1_700_000_000_987, 1_700_000_003_001])


def weak(values):
    return to_jiffy(np.array(values, float), WEAK)


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, t: t / 1000,
        lambda xp, t: t * 0.001,
        lambda xp, t: t + [0.5] * 3,
        lambda xp, t: t.mean(),
        lambda xp, t: xp.median(t),
        lambda xp, t: xp.quantile(t, [0.3]),
        lambda xp, t: xp.average(t, weights=[0.5, 0.25, 0.25]),
        lambda xp, t: xp.interp(0.5, [0, 1, 2], t),
        lambda xp, t: xp.trapezoid(t),
        lambda xp, t: xp.histogram(t, 2)[1],
        lambda xp, t: xp.bincount([0, 0, 1], t),
        lambda xp, t: xp.linalg.norm(t),
        lambda xp, t: xp.linalg.solve(2 * xp.eye(3, dtype=int), t),
        lambda xp, t: xp.where(t > t[0], 0.1, 0.2),
        lambda xp, t: xp.array([t.mean(), 0.1]),
        lambda xp, t: xp.array([[0.1], [t.mean()]]),
        lambda xp, t: xp.full(2, t.mean()),
        lambda xp, t: xp.mean((t / 1000).tolist()),
        lambda xp, t: xp.sqrt(2),
        lambda xp, t: xp.nan_to_num([0.1, np.nan]),
        lambda xp, t: xp.log(1e-60),
        lambda xp, t: xp.exp(100.0),
        lambda xp, t: xp.add(0.1, 1),
    ],
)
def test_64_bits_are_kept(call):
    assert_matches(call(jf, jf.array(STAMPS)), call(np, STAMPS), WEAK, ulps=4)


def results_of(op, sample, arrays):
    result = sample.call(op.function, arrays)
    return list(result) if isinstance(result, tuple | list) else [result]


def mixed_samples(op):
    """The calls that have several float64 arrays, and the places of those."""
    for sample in op.samples("float64") if "float64" in op.dtypes else []:
        places = [i for i, data in enumerate(sample.arrays) if data.dtype == "float64"]
        if len(places) > 1 and "dtype" not in sample.kwargs:
            yield sample, places


# Each result of these belongs to one operand.
SEPARATE = {"broadcast_arrays", "meshgrid", "histogram", "histogram2d"}
SEPARATE |= {"atleast_1d", "atleast_2d", "atleast_3d"}
# In these the first operand alone gives the dtype.
LED = {"pad", "insert", "full_like", "quantile", "percentile", "nanquantile", "nanpercentile"}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    "op", [op for op in OPS if op.name not in SEPARATE and any(mixed_samples(op))], ids=str
)
def test_it_takes_the_dtype_of_any_float_array(op, dtype):
    for sample, places in mixed_samples(op):
        alike = [data.jiffy() for data in sample.arrays]
        for i in places:
            alike[i] = alike[i].astype(dtype)
        expected = results_of(op, sample, alike)
        for i in places[op.name in LED :]:
            mixed = [*alike[:i], weak(to_numpy(alike[i])), *alike[i + 1 :]]
            for got, want in zip(results_of(op, sample, mixed), expected, strict=True):
                with case(sample, i):
                    assert (got.dtype, got.weak_type) == (want.dtype, want.weak_type)
                    assert_matches(got, to_numpy(want), ulps=64, scale=8, signed_zeros=False)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_weak_scalar_is_as_good_as_a_number(dtype):
    x, root = jf.linspace(1, 2, 5, dtype=dtype), jf.sqrt(2)
    for function in (jf.multiply, jf.subtract, jf.atan2, jf.maximum, jf.less):
        for values in (x, x[::2], x[0]):
            for got, want in (
                (function(values, root), function(values, math.sqrt(2))),
                (function(root, values), function(math.sqrt(2), values)),
            ):
                assert (got.dtype, got.weak_type) == (want.dtype, False)
                assert got.tolist() == want.tolist()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_it_is_rounded_to_be_compared_or_sought(dtype):
    x, tenths = jf.array([0.1, 0.3], dtype), jf.array([1, 3]) / 10
    assert (x == tenths).all()
    assert (tenths[0] >= x[0]) & (tenths[0] <= x[0])
    for a, b in ((x, tenths), (tenths, x)):
        assert jf.isin(a, b).all()
        assert jf.searchsorted(a, b).tolist() == [0, 1]
        assert jf.searchsorted(a, b, side="right").tolist() == [1, 2]
        assert jf.digitize(a, b).tolist() == [1, 2]
        assert jf.histogram(a, b)[0].tolist() == [2]
        assert jf.intersect1d(a, b).tolist() == x.tolist()
        assert jf.intersect1d(a, b, return_indices=True)[2].tolist() == [0, 1]
        assert jf.setdiff1d(a, b).size == jf.setxor1d(a, b).size == 0


def test_the_complex_counterpart():
    turn = jf.exp(jf.arange(2) * 0.1j)
    assert (turn.dtype, turn.weak_type) == (jf.complex128, True)
    assert turn[1].item() == pytest.approx(np.exp(0.1j), rel=1e-15)
    for part in (turn.real, turn.imag, abs(turn), jf.angle(turn)):
        assert (part.dtype, part.weak_type) == (jf.float64, True)
    assert jf.linalg.eigvals([[0, 1], [-1, 0]]).weak_type
    for other, common in [
        ("float16", "complex64"),
        ("float32", "complex64"),
        ("complex64", "complex64"),
        ("float64", "complex128"),
        ("complex128", "complex128"),
    ]:
        for result in (turn * jf.ones(2, other), jf.ones(2, other) @ turn):
            assert (result.dtype, result.weak_type) == (common, False)
    assert (turn.real * jf.ones(2, "complex64")).dtype == jf.complex64


@pytest.mark.parametrize(
    "keep",
    [
        lambda x: x.T[::2],
        lambda x: x[[1, 0]],
        lambda x: x[x > 0],
        lambda x: x[0, 1],
        lambda x: x.view(),
        lambda x: jf.full_like(x, 0.1),
        lambda x: jf.Ragged.from_list(list(x)).values,
        jf.array,
        jf.asarray,
        jf.zeros_like,
        jf.ones_like,
        jf.empty_like,
        copy.copy,
        copy.deepcopy,
        *(lambda x, p=p: pickle.loads(pickle.dumps(x, p)) for p in (2, 5)),
    ],
)
def test_what_keeps_it(keep):
    for x in (jf.eye(2, dtype=int) / 3, jf.eye(2, dtype=int) / 3 + 0j):
        result = keep(x)
        assert (result.dtype, result.weak_type) == (x.dtype, True)


@pytest.mark.parametrize(
    "end",
    [
        lambda x: x.astype(x.dtype),
        lambda x: x.astype(float, copy=False),
        lambda x: x.view(float),
        lambda x: x.sum(dtype=float),
        lambda x: x.mean(dtype=float),
        lambda x: x.var(dtype=float),
        lambda x: x.cumsum(dtype=float),
        lambda x: jf.asarray(x, float),
        lambda x: jf.array([x], float),
        lambda x: jf.zeros_like(x, float),
        lambda x: jf.concat([x, x], dtype=float),
        lambda x: jf.einsum("i,i", x, x, dtype=float),
        lambda x: jf.asarray(np.asarray(x)),
    ],
)
def test_what_ends_it(end):
    result = end(jf.arange(3) / 3)
    assert (result.dtype, result.weak_type) == (jf.float64, False)


def test_it_can_be_made_strong_without_a_copy():
    x = jf.arange(3) / 3
    strong = jf.asarray(x, jf.float64, copy=False)
    strong[0] = 7
    assert (x[0].item(), x.weak_type, strong.weak_type) == (7, True, False)


def test_it_is_float64_to_others(tmp_path):
    x = jf.array(STAMPS) / 1000
    assert x.dtype is jf.float64
    assert np.asarray(x).dtype == np.from_dlpack(x).dtype == np.float64
    assert not jf.can_cast(x, jf.float32)
    assert jf.result_type(x, jf.float32) is jf.float32
    jf.save(tmp_path / "x.npy", x)
    assert_matches(jf.load(tmp_path / "x.npy"), STAMPS / 1000)


def test_an_update_in_place_does_not_round_it():
    seconds = jf.array(STAMPS) / 1000
    seconds += jf.full(3, 0.5)
    assert_matches(seconds, STAMPS / 1000 + 0.5, WEAK)


def test_a_pickle_that_does_not_mention_weakness():
    x = pickle.loads(
        b"\x80\x02cjiffy._core\n_unpickle_array\nq\x00X\x07\x00\x00\x00fl"
        b"oat64q\x01K\x01\x85q\x02c_codecs\nencode\nq\x03X\x0f\x00\x00\x00\xc2\x9a\xc2\x99\xc2"
        b"\x99\xc2\x99\xc2\x99\xc2\x99\xc2\xb9?q\x04X\x06\x00\x00\x00latin1q\x05\x86q\x06Rq\x07\x87q\x08Rq\t."
    )
    assert (x.tolist(), x.dtype, x.weak_type) == ([0.1], jf.float64, False)
    with pytest.raises(ValueError, match="int64 cannot be weak"):
        jf._core._unpickle_array("int64", (1,), bytes(8), True)


def test_ragged_rows():
    rows = jf.Ragged.from_lengths(STAMPS, [2, 1])
    means = [STAMPS[:2].mean(), STAMPS[2]]
    assert_matches(rows.mean(axis=1), means, WEAK)
    assert_matches(jf.vmap(jf.mean)(rows), means, WEAK)
    assert_matches((rows / 1000).values, STAMPS / 1000, WEAK)
    assert_matches((rows * [[0.1], [0.2]]).values, STAMPS * [0.1, 0.1, 0.2], WEAK)
    assert jf.softmax(rows, 1).values.weak_type
    assert (rows / 1000 * jf.ones((2, 1))).dtype == jf.float32


TIMES = 1_700_000_000 + jf.arange(100)


@pytest.mark.parametrize("times", [TIMES, TIMES.astype("uint64"), np.asarray(TIMES)])
def test_64_bit_integers_make_ranges_and_draws_weak(times):
    start = times[0]
    for result, offsets in (
        (jf.linspace(start, times[4], 3), [0, 2, 4]),
        (jf.linspace(times[:1], times[4:5], 3)[:, 0], [0, 2, 4]),
        (jf.geomspace(start, times[4], 3), [0, 2, 4]),
        (jf.arange(start, times[-1], 25.0), [0, 25, 50, 75]),
        (jf.array([times[1], 0.5])[:1], [1]),
        (jf.array([[0.5], times[1:2]])[1], [1]),
        (jf.Ragged.from_list([[0.5], times[1:3]])[1], [1, 2]),
    ):
        assert result.weak_type
        assert (result - start).tolist() == pytest.approx(offsets, abs=1e-4)
    draws = jf.random.default_rng(0).uniform(start, times[50], 200)
    assert draws.weak_type
    assert 20 < (draws - start).mean() < 30


def test_plain_integers_and_float_arrays_keep_ranges_and_draws_float32():
    rng = jf.random.default_rng(0)
    for result in (
        jf.linspace([0, 1], [2, 3], 3),
        jf.logspace([0, 1], 3, 3),
        jf.array([1, 0.5]),
        jf.array([TIMES[0], 0.5, jf.ones(())]),
        rng.uniform([0, 1], 2),
        rng.normal(TIMES[0], jf.ones(2)),
        rng.standard_gamma([1, 2]),
        rng.dirichlet(range(1, 3)),
        rng.multivariate_normal([0, 0], [[1, 0], [0, 1]]),
    ):
        assert result.dtype == jf.float32
