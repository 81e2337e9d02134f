"""Sorting and searching against NumPy, on both sides of every size at which the method changes."""

import itertools
import threading

import numpy as np
import pytest
from op_table.data import assert_matches, case, seeded, special_values, to_jiffy, to_numpy
from op_table.dtypes import DTYPES, NUMPY_DTYPES
from op_table.subjects.sorting import argpartition, argsort

import jiffy as jf

pytestmark = pytest.mark.usefixtures("quiet_numpy")

NAN, INF = np.nan, np.inf

# Registers take 4, 8 and 16 elements and a network up to 2048, with better pivots from 4096.
# Threads share a row of over 16384, whose positions also need wider words. Pieces hold 32768.
SHORT = [*range(1, 19), 128, 129, 512, 513, 1023, 1024, 1031, 2048, 2049, 4097]
LONG = [16384, 16385, 70001]


def patterns(rng, dtype, length):
    """Rows that lead the sort down each of its paths."""
    bits = rng.integers(0, 256, length * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    normal = (rng.standard_normal(length) * 50).astype(dtype)
    # Neighbours share all their leading bits, and an outlier stretches the range.
    close = np.ones(length, dtype).view(f"u{bits.itemsize}")
    close = (close + rng.integers(0, 99, length).astype(close.dtype)).view(dtype)
    close[:1] = special_values(dtype).astype(dtype)[-2]
    yield from (bits, normal, close, np.sort(normal), np.sort(normal)[::-1])
    yield np.concatenate([np.sort(normal[::2]), np.sort(normal[1::2])[::-1]])
    yield np.full(length, normal[0])
    yield (rng.integers(-3, 4, length) * 16).astype(dtype)  # Their low bits are all 0.
    yield rng.choice(special_values(dtype), length)
    yield rng.choice(special_values(dtype)[:3], length)


def assert_picked(actual, values, positions):
    """The very elements, down to the signs of zeros and the payloads of NaNs."""
    assert actual.tobytes() == np.take_along_axis(values, positions, -1).tobytes()


def descending_positions(values):
    """NaN goes last in this direction too."""
    order = argsort(values, descending=True)
    is_nan = np.take_along_axis(values != values, order, -1)
    return np.take_along_axis(order, argsort(is_nan), -1)


def check_sorts(values):
    x = jf.array(values)
    for descending, order in [(False, argsort(values)), (True, descending_positions(values))]:
        assert_matches(jf.argsort(x, descending=descending), order)
        assert_picked(jf.sort(x, descending=descending), values, order)


def check_selections(values, counts):
    x, order = jf.array(values), argsort(values, descending=True)
    # They compare where NaN does not.
    ranks = np.unique(values, return_inverse=True)[1].reshape(values.shape)
    for k in counts - {0}:
        with case(k):
            largest, positions = jf.topk(x, k)
            assert_matches(positions, order[..., :k])
            assert_picked(largest, values, order[..., :k])
            expected = argpartition(ranks, k - 1)
            assert_matches(jf.argpartition(x, k - 1), expected)
            assert_picked(jf.partition(x, k - 1), values, expected)


@pytest.mark.parametrize("dtype", [dtype for dtype in NUMPY_DTYPES if dtype != "bool"])
def test_sorts_of_short_rows(dtype):
    rng = seeded(dtype)
    for length in SHORT:
        for number, values in enumerate(patterns(rng, dtype, length)):
            with case(length, number):
                check_sorts(values)


@pytest.mark.parametrize("dtype", ["int16", "uint64", "float32", "float64"])
def test_sorts_of_long_rows(dtype, set_num_threads):
    rng, threads = seeded(dtype), itertools.cycle([1, 2, 3])
    for length in LONG:
        for number, values in enumerate(patterns(rng, dtype, length)):
            set_num_threads(next(threads))
            with case(length, number):
                order = argsort(values)
                assert_matches(jf.argsort(values), order)
                assert_picked(jf.sort(values), values, order)


@pytest.mark.parametrize("dtype", ["uint32", "int64"])
def test_every_shape_of_network(dtype):
    """One row is padded or merged from parts. Many go side by side, in groups that may overlap."""
    rng, limits = seeded(dtype), np.iinfo(dtype)
    pool = rng.integers(limits.min, limits.max, 4000, dtype, endpoint=True)
    pool[::7] = rng.choice(np.array([limits.min, limits.max], dtype), len(pool[::7]))
    for shape in [*((n,) for n in range(17, 2100, 3)), *((11, n) for n in range(1, 259))]:
        values = rng.choice(pool, shape)
        assert jf.sort(values).tobytes() == np.sort(values).tobytes(), shape


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_blocks_of_rows(dtype, set_num_threads):
    rng, threads = seeded(dtype), itertools.cycle([1, 2, 3])
    for shape in [(3001, 3), (1100, 8), (403, 21), (90, 100), (37, 257), (19, 1031)]:
        set_num_threads(next(threads))
        values = rng.standard_normal(shape).astype(dtype)
        values[::3] = 1 + values[::3] * np.finfo(dtype).eps * 9  # Only their last bits differ.
        values[-1, :3] = [NAN, -0.0, 0.0]
        with case(shape):
            check_sorts(values)
            check_selections(values, {1, 3, shape[1] // 3})
            assert_matches(jf.sort(values.T, axis=0), np.sort(values, kind="stable").T)


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
def test_a_middle_axis(dtype, set_num_threads):
    rng, threads = seeded(dtype), itertools.cycle([1, 2, 3])
    for shape in [(2, 300, 101), (3, 5, 3001), (1, 1031, 64)]:
        set_num_threads(next(threads))
        values = (rng.standard_normal(shape) * 30).astype(dtype)
        x, k = jf.array(values), shape[1] - 2
        order = argsort(values.swapaxes(1, 2), descending=True).swapaxes(1, 2)[:, :k]
        with case(shape):
            assert_matches(jf.sort(x, 1), np.sort(values, 1))
            assert_matches(jf.argsort(x, 1), np.argsort(values, 1, kind="stable"))
            largest, positions = jf.topk(x, k, 1)
            assert_matches(positions, order)
            assert_matches(largest, np.take_along_axis(values, order, 1))


@pytest.mark.parametrize("size", [4, 8, 16])
def test_the_networks_sort_every_row_of_zeros_and_ones(size):
    values = (np.arange(2**size)[:, None] >> np.arange(size) & 1).astype(np.uint8)
    assert_matches(jf.sort(values), np.sort(values))
    for row in values[:: 1 if size < 16 else 61]:  # A single row stays in scalar registers.
        assert jf.sort(row).tolist() == sorted(row)


def test_nan_comes_last_and_zeros_tie():
    x = jf.array([4, NAN, -1, INF, 0])
    assert_matches(jf.sort(x), np.float32([-1, 0, 4, INF, NAN]))
    assert jf.argsort(x).tolist() == [2, 4, 0, 3, 1]
    assert_matches(jf.sort(x, descending=True), np.float32([INF, 4, 0, -1, NAN]))
    assert_matches(jf.sort(jf.array([0.0, -0.0, -1, 0.0])), np.float32([-1, 0.0, -0.0, 0.0]))


def test_bfloat16_at_its_limits():
    values = seeded().choice(special_values("bfloat16"), 300)
    x = to_jiffy(values, "bfloat16")
    assert_matches(jf.argsort(x), argsort(values))
    assert_matches(jf.sort(x), np.sort(values, kind="stable"), "bfloat16")


def test_any_byte_but_zero_is_true():
    x = jf.asarray(np.array([7, 0, 1, 0, 200], np.uint8).view(bool))
    assert jf.argsort(x).tolist() == [1, 3, 0, 2, 4]
    assert jf.sort(x).tobytes() == bytes([0, 0, 1, 1, 1])


def complex_values(rng, dtype, shape):
    values = np.empty(shape, dtype)
    values.real, values.imag = rng.choice([-INF, -1, -0.0, 0, 2, INF, NAN], (2, *values.shape))
    return values


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_numbers_go_by_real_and_then_imaginary_part(dtype):
    rng = seeded(dtype)
    for shape in [(1,), (3, 9), (300,)]:
        values = complex_values(rng, dtype, shape)
        order = argsort(values)
        assert_matches(jf.argsort(values), order)
        assert_picked(jf.sort(values), values, order)
        assert_matches(jf.argsort(values, descending=True), argsort(-values))
        assert_picked(jf.partition(values, 0)[..., :1], values, order[..., :1])
        assert_matches(jf.topk(values, 1)[1], argsort(values, descending=True)[..., :1])
    haystack, needles = np.sort(values), complex_values(rng, dtype, 99)
    for side, sought in itertools.product(["left", "right"], [needles, needles[:1], needles.real]):
        assert_matches(
            jf.searchsorted(haystack, sought, side), np.searchsorted(haystack, sought, side)
        )


def test_the_gradient_of_a_complex_sort():
    def loss(x):
        return jf.real(jf.sort(x * (1 + 1j)) * jf.array([1, 2j])).sum()

    assert jf.grad(loss)(jf.array([5.0, 3.0])).tolist() == [-2, 1]


@pytest.mark.parametrize("dtype", ["int8", "int64", "float32", "float64"])
def test_selections(dtype):
    rng = seeded(dtype)
    for length in (2, 16, 17, 32, 33, 128, 129, 256, 257, 3000):
        for number, values in enumerate(patterns(rng, dtype, length)):
            with case(length, number):
                check_selections(values, {1, 2, length // 8, length // 3, length - 1})


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_selections_from_long_rows(dtype, set_num_threads):
    rng, threads, length = seeded(dtype), itertools.cycle([1, 2, 3]), 70001
    for number, values in enumerate(patterns(rng, dtype, length)):
        set_num_threads(next(threads))
        with case(number):
            check_selections(values, {5, length // 3, length})
    values = rng.permutation(length).astype(dtype)
    for q in ([0.5, 0.6], [0.9, 0.1], np.linspace(0, 1, 33)):  # close, far apart, and many
        expected = np.quantile(values, q, method="lower")
        assert_matches(jf.quantile(values, np.array(q), method="lower"), expected)


def test_the_largest_when_they_share_a_column():
    """The best of each of 128 columns then say little about the fifth best."""
    values = seeded().random((300, 128), np.float32)
    values[:, 7] += 1
    check_selections(values.ravel(), {5})


def sampled_places(count, size):
    """Where the kernels draw a sample from."""
    state, stretch = count, count // size
    for i in range(size):
        state = (state * 1664525 + 1013904223) % 2**32
        yield i * stretch + (state * stretch >> 32)


@pytest.mark.parametrize("sign", [1, -1])
def test_selection_from_a_row_whose_sample_misleads(sign):
    values = seeded().permutation(70001)
    values[list(sampled_places(len(values), 1024))] += sign * 10**6
    assert jf.partition(values, 35000)[35000].item() == np.sort(values)[35000]


def test_a_row_that_keeps_the_pivots_poor():
    # The places that a pivot is drawn from get the least values left, again and again.
    length, lanes = 3000, 4 if jf.instruction_set().startswith("avx") else 1
    places, values = np.arange(length), np.full(length, length)
    least = itertools.count()
    for _ in range(30):
        sample = places[list(sampled_places(len(places), 16))]
        values[sample] = [min(value, next(least)) for value in values[sample]]
        odd = len(places) % lanes
        places = np.append(places[odd:].reshape(-1, lanes)[::-1], places[:odd][::-1])
        places = places[values[places] >= np.sort(values[sample])[8]]
    values[values == length] += seeded().permutation(np.sum(values == length))
    assert_matches(jf.sort(values), np.sort(values))
    assert jf.partition(values, 2000)[2000].item() == np.sort(values)[2000]


def test_kth_may_be_any_sequence():
    values = seeded().permutation(200)
    for kth in (range(100), list(range(100)), np.arange(100), jf.arange(100), (0, 99)):
        assert jf.partition(values, kth)[99].item() == 99
    assert jf.partition(values, np.int32(-1))[-1].item() == 199
    assert jf.partition(values, jf.array(3))[3].item() == 3


def test_the_methods_work_in_place_through_a_view():
    values = seeded().random((5, 6))
    x = jf.array(values)
    assert x[1:, ::-2].sort(0) is None
    values[1:, ::-2].sort(0)
    assert_matches(x, values)
    assert x.partition(2) is None
    assert_matches(x[:, 2], np.sort(values)[:, 2])
    with pytest.raises(ValueError, match="read-only"):
        jf.broadcast_to(x, (2, 5, 6)).sort()


def test_the_gradient_of_a_sort_in_place():
    def loss(x):
        y = x * 1
        y.sort()
        return (y * jf.array([1, 10, 100])).sum()

    assert jf.grad(loss)(jf.array([3.0, 1, 2])).tolist() == [100, 1, 10]


def test_every_kind_is_stable():
    x = jf.arange(40) % 2
    for keywords in [{"kind": kind} for kind in ("quicksort", "heapsort", "stable", None)]:
        assert jf.argsort(x, **keywords).tolist() == [*range(0, 40, 2), *range(1, 40, 2)]
    assert jf.argsort(x, stable=False)[:2].tolist() == [0, 2]


def test_0d_arrays_are_treated_as_numpy_does():
    assert jf.argsort(jf.array(3)).tolist() == [0]
    with pytest.raises(jf.AxisError):
        jf.sort(jf.array(3))


def test_lexsort_of_an_array_and_of_mixed_dtypes():
    rng = seeded()
    keys = rng.integers(0, 4, (3, 500))
    assert_matches(jf.lexsort(jf.array(keys)), np.lexsort(keys))
    mixed = (rng.choice([NAN, 0.0, -0.0, 1], 500), keys[0].astype(bool), keys[1] + 2**62)
    assert_matches(jf.lexsort(mixed), np.lexsort(mixed))


def exact_places(haystack, needles, side):
    """Python compares an int with a float exactly."""

    def keys(values):
        return [(True, 0) if v != v else (False, v) for v in to_numpy(values).tolist()]

    elements = keys(haystack)
    if side == "left":
        return [sum(element < needle for element in elements) for needle in keys(needles)]
    return [sum(element <= needle for element in elements) for needle in keys(needles)]


def awkward_values(dtype):
    values = special_values(dtype)
    if dtype[-2:] in ("32", "64"):
        limits = [2**24, 2**31, 2**53, 2**63] if dtype.endswith("64") else [2**24, 2**30]
        close = [limit + step for limit in limits for step in (-1, 0, 1)]
        values = np.append(values, np.array(close, np.uint64).astype(dtype))
    return to_jiffy(values, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_searches_compare_any_two_dtypes_exactly(dtype):
    haystack = jf.sort(awkward_values(dtype))
    for other, side in itertools.product(DTYPES, ["left", "right"]):
        needles = awkward_values(other)
        expected = exact_places(haystack, needles, side)
        with case(other, side):
            assert jf.searchsorted(haystack, needles, side).tolist() == expected
            assert [
                jf.searchsorted(haystack, needle, side).item() for needle in needles
            ] == expected
            members = set(to_numpy(haystack).tolist())
            is_member = [needle in members for needle in to_numpy(needles).tolist()]
            assert jf.isin(needles, haystack).tolist() == is_member


def test_scalar_needles():
    small = jf.array([0, 200, 255], jf.uint8)
    needles = [-1, 200, 199.5, 200.5, 300, 2**64, -(2**70), NAN, True]
    assert [small.searchsorted(v).item() for v in needles] == [0, 1, 1, 2, 3, 3, 0, 3, 1]
    assert jf.searchsorted(jf.array([2**53, 2**53 + 1]), 2**53 + 1).item() == 1
    assert jf.searchsorted(jf.array([2**24, 2**24 + 1]), 2**24 + 0.5).item() == 1
    # A Python float adopts the dtype of a float array, as it does in a comparison.
    assert jf.searchsorted(jf.array([0.1, 0.2]), 0.1, "right").item() == 1


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_searches_around_the_thresholds(dtype):
    """A few needles probe, and the rest go in lanes of 8, tiles of 512 and tasks of 4096."""
    rng = seeded(dtype)
    for length, count in itertools.product([1, 2, 7, 1000], [1, 2, 8, 9, 512, 513, 4097]):
        values = rng.integers(0, 300, length).astype(dtype)
        needles = rng.integers(-5, 305, count).astype(dtype)
        order, ordered = np.argsort(values), np.sort(values)
        for side in ("left", "right"):
            expected = np.searchsorted(ordered, needles, side)
            with case(length, count, side):
                assert_matches(jf.searchsorted(ordered, needles, side), expected)
                assert_matches(jf.searchsorted(ordered.repeat(2)[::2], needles, side), expected)
                assert_matches(jf.searchsorted(values, needles, side, order), expected)
                for bins in (ordered, ordered[::-1]):
                    right = side == "right"
                    assert_matches(
                        jf.digitize(needles, bins, right), np.digitize(needles, bins, right)
                    )


def test_a_sorter_under_vmap():
    rows = seeded().random((3, 7))
    search = jf.vmap(lambda row: jf.searchsorted(row, 0.5, sorter=jf.argsort(row)))
    assert_matches(search(jf.array(rows)), (rows < 0.5).sum(1))


def test_writes_from_another_thread_keep_positions_in_range():
    rng = seeded()
    versions = rng.choice([NAN, -0.0, 1, 2, 1e30], (2, 40000))
    shared, sorter = versions[0].copy(), np.arange(40000)
    done = threading.Event()

    def scribble():
        for version in itertools.cycle(versions):
            if done.is_set():
                return
            shared[:] = version

    writer = threading.Thread(target=scribble)
    writer.start()
    try:
        x = jf.asarray(shared)
        for _ in range(5):
            for positions in (jf.argsort(x), jf.argpartition(x, 999)):
                assert_matches(jf.sort(positions), sorter)
            assert jf.topk(x, 99)[1].max() < x.size
            assert jf.searchsorted(x, x).max() <= x.size
            assert jf.sort(x).shape == x.shape
    finally:
        done.set()
        writer.join()


def test_a_sorter_leaves_a_list_in_the_precision_of_the_array():
    x = jf.asarray([0.1])
    assert jf.searchsorted(x, [0.1], "right").tolist() == [1]
    assert jf.searchsorted(x, [0.1], "right", jf.asarray([0])).tolist() == [1]
