"""What the op table cannot say of the functions that arrange arrays: views, writes and modes."""

import numpy as np
import pytest
from compiled_calls import may_stay_eager
from op_table.data import WRITABLE_LAYOUTS, Data, assert_matches, case, seeded

import jiffy as jf

HUGE = 2**62


def assert_close(actual, expected):
    actual = np.asarray(actual)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, 1e-12, 1e-12)


def random_pad(rng, mode, ndim):
    """Widths and keywords, each in one of the forms that NumPy takes."""

    def pairs(low, high):
        return rng.integers(low, high, [(), (2,), (1, 2), (ndim, 1), (ndim, 2)][rng.integers(5)])

    options = {
        "constant": lambda: {"constant_values": pairs(0, 9).tolist()},
        "linear_ramp": lambda: {"end_values": pairs(0, 9).tolist()},
        "reflect": lambda: {"reflect_type": "odd"},
        "symmetric": lambda: {"reflect_type": "odd"},
        "edge": dict,
        "wrap": dict,
    }.get(mode, lambda: {"stat_length": pairs(1, 6).tolist()})
    return pairs(0, rng.choice([3, 14])).tolist(), options() if rng.random() < 0.6 else {}


STATISTICS = ["maximum", "minimum", "mean", "median"]
PAD_MODES = ["constant", "edge", "wrap", "reflect", "symmetric", "linear_ramp", *STATISTICS]


@pytest.mark.parametrize("mode", PAD_MODES)
def test_random_pads_are_numpys(mode):
    rng = seeded("pad", mode)
    for turn in range(150):
        shape = tuple(rng.integers(1, 5, rng.integers(1, 4)))
        values = rng.normal(size=shape) * 20
        # NumPy rounds a ramp of integers in two ways, so only one axis is compared.
        if turn % 3 == 1 and (mode != "linear_ramp" or len(shape) == 1):
            values = values.astype(np.int32)
        elif turn % 3 == 2 and mode != "median":
            values = values + 1j * rng.normal(size=shape)
        widths, options = random_pad(rng, mode, len(shape))
        with case(values, widths, options):
            expected = np.pad(values, widths, mode, **options)
            assert_close(jf.pad(values, widths, mode, **options), expected)


@pytest.mark.parametrize("mode", PAD_MODES)
def test_each_pad_has_its_derivative(mode):
    rng = seeded("pad gradient", mode)
    x, direction = rng.normal(size=(2, 3, 4))
    options = {"reflect_type": "odd"} if mode == "reflect" else {}

    def padded(xp, x):
        return xp.pad(x, ((2, 7), (5, 1)), mode, **options)

    slope = (padded(np, x + 1e-6 * direction) - padded(np, x - 1e-6 * direction)) / 2e-6
    weights = rng.normal(size=slope.shape)
    gradient = jf.grad(lambda x: (padded(jf, x) * weights).sum())(jf.array(x))
    assert np.vdot(gradient, direction) == pytest.approx(np.vdot(weights, slope), rel=1e-6)
    rows = jf.vmap(lambda x: padded(jf, x))(jf.array([x, direction]))
    assert_close(rows, np.stack([padded(np, x), padded(np, direction)]))


def test_pad_takes_widths_by_axis_and_leaves_empty_borders():
    x = np.arange(6.0).reshape(2, 3)
    assert_matches(jf.pad(x, {-1: (1, 2)}), np.pad(x, ((0, 0), (1, 2))))
    assert_matches(jf.pad(x, {0: 2, 1: 1}, "edge"), np.pad(x, ((2, 2), (1, 1)), "edge"))
    assert_matches(jf.pad(x, jf.array([1, 2]), "empty")[1:-2, 1:-2], x)


def test_random_inserts_and_deletes_are_numpys():
    rng = seeded("insert")
    for _ in range(200):
        x = rng.normal(size=(rng.integers(1, 9), rng.choice([1, 3, 200])))
        positions = rng.integers(-len(x), len(x), rng.integers(0, 7))
        values = rng.normal(size=(len(positions), 1))
        mask = rng.random(len(x)) < 0.5
        with case(x.shape, positions, mask):
            assert_matches(jf.insert(x, positions, values, 0), np.insert(x, positions, values, 0))
            assert_matches(jf.insert(x, mask, 7, 0), np.insert(x, np.flatnonzero(mask), 7, 0))
            for where in (positions, mask):
                assert_matches(jf.delete(x.T, jf.array(where), 1), np.delete(x.T, where, 1))


WRITES = {
    "put": lambda xp, x, v: xp.put(x, [0, -1, 7, 7], v[:3]),
    "put wrapped": lambda xp, x, v: x.put([[-31, 17], [2, 44]], v, "wrap"),
    "put clipped": lambda xp, x, v: xp.put(x, [-3, 99], v[0], mode="clip"),
    "put nothing": lambda xp, x, v: (xp.put(x, [], v), xp.put(x, [1], v[:0])),
    "put itself": lambda xp, x, v: xp.put(x, [1, 2, 0], x[0].copy() if xp is np else x[0]),
    "along rows": lambda xp, x, v: xp.put_along_axis(x, xp.array([[2, -3]] * 5), v[:2], 1),
    "along columns": lambda xp, x, v: xp.put_along_axis(x, xp.array([[4, 0, 1]]), v[0], 0),
    "diagonal": lambda xp, x, v: xp.fill_diagonal(x, v[:2]),
    "wide diagonal": lambda xp, x, v: xp.fill_diagonal(x.T, v, True),
    "wrapped diagonal": lambda xp, x, v: xp.fill_diagonal(x, v[:3], wrap=True),
    "number": lambda xp, x, v: xp.fill_diagonal(x, 0),
}


@pytest.mark.parametrize("name", WRITES)
def test_writes_reach_any_view_and_every_transform(name):
    write = WRITES[name]
    x, v = np.arange(15.0).reshape(5, 3), -np.arange(1.0, 6)

    def written(xp, x, v):
        y = x.copy()
        write(xp, y, v)
        return y

    expected = written(np, x, v)
    for layout in WRITABLE_LAYOUTS:
        target = Data(x, "float64", layout)
        base = target.jiffy_base()
        write(jf, target.view(base), jf.array(v))
        assert_matches(base, Data(expected, "float64", layout).base())

    def function(x, v):
        return written(jf, x.T.copy().T, v)

    arguments = jf.array(x), jf.array(v)
    # It is linear, and the gradient of a linear function gives back its value.
    assert_matches(jf.jvp(function, arguments, arguments)[1], expected)
    by_x, by_v = jf.vjp(function, *arguments)[1](jf.array(x + 1))
    assert np.vdot(by_x, x) + np.vdot(by_v, v) == np.vdot(expected, x + 1)
    rows = jf.vmap(function, (None, 0))(arguments[0], jf.array([v, 2 * v]))
    assert_matches(rows, np.stack([expected, written(np, x, 2 * v)]))
    compiled = jf.compile(function)
    for scale in range(5):
        assert_matches(compiled(arguments[0], arguments[1] * scale), written(np, x, v * scale))


def test_writes_to_a_flat_view_to_a_cube_and_to_numpy():
    x = jf.zeros((2, 3), jf.int32)
    jf.put_along_axis(x.T, jf.array([1, -2]), jf.array([5, 6]), None)
    assert x.tolist() == [[0, 0, 6], [5, 0, 0]]
    cube = np.zeros((2, 2, 2))
    jf.fill_diagonal(cube, [1, 2])
    assert cube.ravel().tolist() == [1, 0, 0, 0, 0, 0, 0, 2]


@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
def test_a_bad_write_changes_nothing(layout):
    x = Data(np.ones((2, 3)), "float64", layout).jiffy()
    for error, write in [
        (IndexError, lambda: x.put([0, 6], 5)),
        (IndexError, lambda: x.put([0, -7], 5)),
        (IndexError, lambda: x.put(jf.array([0, 2**64 - 1], jf.uint64), 5)),
        (IndexError, lambda: x[:0].put([0], 5, "wrap")),
        (TypeError, lambda: x.put([0.5], 5)),
        (ValueError, lambda: x.put([0], 5, "ignore")),
        (TypeError, lambda: jf.put([1, 2], [0], 5)),
        (ValueError, lambda: jf.broadcast_to(x, (2, 2, 3)).put([0], 5)),
        (IndexError, lambda: jf.put_along_axis(x, [[0], [3]], 5, 1)),
        (ValueError, lambda: jf.put_along_axis(x, [0], 5, 1)),
        (ValueError, lambda: jf.fill_diagonal(x[0], 5)),
        (ValueError, lambda: jf.fill_diagonal(x[None], 5)),
        (ValueError, lambda: x.diagonal().put([0], 5)),
    ]:
        with pytest.raises(error):
            write()
        assert (x == 1).all()


def test_views_share_memory_and_copies_do_not():
    x = jf.arange(4.0).reshape(2, 2)
    views = [x.diagonal(), jf.diag(x), jf.rot90(x, 4), jf.atleast_3d(x), *jf.unstack(x)]
    views += [*jf.hsplit(x, 2), jf.broadcast_arrays(x, x[None])[0], *jf.meshgrid(x, copy=False)]
    copies = [jf.tile(x, 1), x.repeat(1), jf.roll(x, 0), jf.pad(x, 0), jf.delete(x, [], 0)]
    copies += [jf.tril(x, 5), jf.vstack([x]), *jf.meshgrid(x), *jf.unstack(x[0])]
    assert all(np.shares_memory(np.asarray(x), np.asarray(y)) for y in views)
    assert not any(np.shares_memory(np.asarray(x), np.asarray(y)) for y in copies)
    assert isinstance(jf.split(x, 2), list)
    assert all(isinstance(y, tuple) for y in (jf.unstack(x), jf.meshgrid(), jf.broadcast_arrays()))


def test_compress():
    x = np.arange(12).reshape(3, 4)
    for condition, axis in [
        ([0, 1], 0),
        ([True, False, 2.5, True], -1),
        ([1, 0, 1], None),
        ([], 1),
    ]:
        expected = np.compress(condition, x, axis)
        assert_matches(jf.compress(condition, x, axis), expected)
        assert_matches(jf.array(x).compress(condition, axis=axis), expected)
    with pytest.raises(IndexError):
        jf.compress([0, 0, 0, 1], x, 0)
    with pytest.raises(ValueError, match="vector"):
        jf.compress([[1]], x)
    assert jf.grad(lambda x: x.compress([1, 0, 1]).sum())(jf.ones(4)).tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "int64", "complex128"])
def test_uneven_repeats_of_entries_of_every_size(dtype):
    rng = seeded("repeat", dtype)
    for shape, axis in [((90,), 0), ((900, 50), 1), ((40, 3), 0), ((2, 40, 2), 1)]:
        x = rng.integers(0, 99, shape).astype(dtype)
        counts = rng.integers(0, 7, shape[axis]).astype(np.uint8)
        assert np.array_equal(jf.repeat(x, counts, axis), np.repeat(x, counts, axis))
        # These bools are bytes other than 0 and 1.
        assert np.array_equal(jf.compress(counts.view(bool), x, axis), np.compress(counts, x, axis))


def test_open_meshes_and_sparse_indices():
    x = np.arange(24).reshape(2, 3, 4)
    for picks in [([1, 0], [2], [3, 3, 0]), ([True, False], [], [1])]:
        assert_matches(jf.array(x)[jf.ix_(*picks)], x[np.ix_(*picks)])
    with pytest.raises(ValueError, match="ix_"):
        jf.ix_([[0]])
    for pair in zip(jf.indices((2, 3), sparse=True), np.indices((2, 3), sparse=True), strict=True):
        assert_matches(*pair)


def test_shapes_of_anything():
    assert (jf.shape([[1, 2]]), jf.ndim(3.0), jf.size(np.ones((2, 3)))) == ((1, 2), 0, 6)
    assert (jf.size(jf.ones((2, 3, 4)), -1), jf.size(jf.ones((2, 3, 4)), (0, 1))) == (4, 6)
    assert (jf.broadcast_shapes(), jf.broadcast_shapes((2, 1), 3, ())) == ((), (2, 3))
    for shapes in [((2,), (3,)), ((-1,),)]:
        with pytest.raises(ValueError, match="broadcast"):
            jf.broadcast_shapes(*shapes)


def test_numbers_adopt_the_dtype_of_the_arrays():
    x = jf.ones(2, jf.float16)
    results = [jf.append(x, 0.5), jf.diff(x, prepend=0.5), jf.select([x > 0] * 2, [0.5, x], 2)]
    assert [y.dtype for y in results] == [jf.float16] * 3
    assert jf.append(jf.arange(2), 0.5).tolist() == [0, 1, 0.5]
    assert jf.insert(jf.arange(2), 1, 7.9).tolist() == [0, 7, 1]
    assert jf.pad(jf.ones(1, jf.float64), 1, constant_values=(0.1, 0.2)).tolist() == [0.1, 1, 0.2]
    assert jf.hstack([x, x], dtype=jf.float64).dtype == jf.float64
    with pytest.raises(TypeError):
        jf.vstack([x], dtype=jf.int32)


def test_spacings_hit_round_numbers_and_their_ends():
    assert jf.logspace(0, 3, 4).tolist() == jf.geomspace(1, 1000, 4).tolist() == [1, 10, 100, 1000]
    assert jf.logspace(0, 9, 10, dtype=jf.int64).tolist() == [10**i for i in range(10)]
    assert jf.logspace(0, 3, 3, False, 2).tolist() == [1, 2, 4]
    assert jf.logspace(0, 2, 3, base=2j).tolist() == pytest.approx([1, 2j, -4])
    assert jf.geomspace(0.1, 0.7, dtype=float)[::49].tolist() == [0.1, 0.7]
    for start, stop in [(-1000.0, -1.0), (1j, 1000j), (-1 + 0j, 1 + 0j)]:
        expected = np.geomspace(start, stop, 5)
        assert_close(jf.geomspace(start, stop, 5, dtype=expected.dtype), expected)
    assert_close(
        jf.logspace(1, 2, 3, base=np.array([2.0, 3]), dtype=float),
        np.logspace(1, 2, 3, base=[2, 3]),
    )


@may_stay_eager
def test_counts_in_an_array_are_read_at_every_call():
    compiled = jf.compile(lambda x, counts: jf.repeat(x, counts))
    for counts in [[1, 2]] * 5 + [[2, 1]]:
        assert (
            compiled(jf.arange(2), jf.array(counts)).tolist() == np.repeat([0, 1], counts).tolist()
        )
    with pytest.raises(jf.TransformError, match="repeat"):
        jf.vmap(jf.repeat)(jf.ones((2, 2)), jf.ones((2, 2), jf.int64))


def test_a_replay_still_checks_coordinates():
    compiled = jf.compile(lambda i: jf.unravel_index(i, (2, 3)))
    for i in range(6):
        assert [x.item() for x in compiled(jf.array(i))] == [i // 3, i % 3]
    with pytest.raises(ValueError, match="unravel_index: 6"):
        compiled(jf.array(6))


def test_vast_empty_results_cost_nothing():
    empty = jf.zeros((0, 2), jf.int8)
    assert jf.repeat(empty, [2**40, 1], 1).shape == (0, 2**40 + 1)
    assert jf.tile(empty, (HUGE, 2**40)).shape == (0, 2**41)
    assert jf.pad(empty, ((0, 0), (2**40, 0)), "reflect").shape == (0, 2**40 + 2)
    assert jf.diff(jf.ones(3), HUGE).shape == (0,)
    assert jf.indices((0, 2**40)).shape == (2, 0, 2**40)
    assert [x.tolist() for x in jf.tril_indices(2**40, 1 - 2**40, 9)] == [[2**40 - 1], [0]]
    assert jf.tile(jf.ones((1,) * 64), (2,) + (1,) * 63).size == 2
    assert jf.roll(jf.arange(3), (2**63 - 1, 2**63 - 1)).tolist() == [1, 2, 0]
