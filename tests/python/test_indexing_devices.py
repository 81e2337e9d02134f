"""Subscripts, writes, `nonzero` and printing on a second device, which the op table leaves out."""

import numpy as np
import pytest
from devices import DEVICES, counts, to
from op_table.data import assert_same_bits

import jiffy as jf

ROWS = jf.asarray([2, 0, 2, -1])
MASK = jf.asarray(np.random.default_rng(0).random((3, 4, 5)) < 0.4)

KEYS = {
    "element": (1, -2, 3),
    "row": (1,),
    "slices": (slice(None, None, -1), None, ..., slice(1, 4)),
    "list": ([2, 0, 2],),
    "numpy": (np.array([[1], [0]], np.int32),),
    "rows": (ROWS,),
    "0-d": (jf.asarray(1),),
    "two arrays": (slice(None), ROWS, ROWS),
    "separated": (ROWS, slice(1, 3), [0]),
    "mask": (MASK,),
    "leading mask": (MASK[:, :, 0],),
    "inner mask": (slice(None), MASK[0]),
    "empty mask": (MASK & False,),
    "true": (True,),
}
each_key = pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
each_device = pytest.mark.parametrize("device", DEVICES)


def cube():
    return jf.arange(60.0, dtype=jf.float64).reshape(3, 4, 5) / 7


def check(function, *arguments, device="sealed"):
    """Only the arguments are moved. What the function closes over stays on the host."""
    expected = jf.tree.leaves(function(*jf.tree.map(copied, arguments)))
    actual = jf.tree.leaves(function(*to(device, arguments)))
    assert expected
    for got, wanted in zip(actual, expected, strict=True):
        assert got.device == device
        assert_same_bits(to("cpu", got), wanted)


def copied(leaf):
    return leaf.copy() if isinstance(leaf, jf.Array) else leaf


def written(x, key, value):
    x = x.copy()
    x[key] = value
    return x


class TestSubscripts:
    @each_key
    @each_device
    def test_reading(self, key, device):
        check(lambda x: x[key], cube(), device=device)
        check(lambda x, key: (x[key], x[::-1][key]), cube(), key, device=device)

    @each_key
    @each_device
    def test_writing(self, key, device):
        values = -cube()[key]
        check(lambda x: written(x, key, 9), cube(), device=device)
        check(lambda x: written(x, key, np.asarray(values)), cube(), device=device)
        check(written, cube(), key, values, device=device)

    @each_key
    def test_derivatives(self, key):
        def loss(x, values):
            return (written(x, key, values * x[key]) ** 2).sum()

        def derivatives(*point):
            return jf.jvp(jf.grad(loss, (0, 1)), point, point)

        check(derivatives, cube(), -cube()[key])

    def test_vmap_with_indices_on_either_device(self):
        def update(x, rows):
            return written(x, rows, x[rows[::-1]]), x[rows[0]], jf.scatter_add(x, rows, 1)

        rows = ROWS[:3, None] * jf.asarray([1, -1])
        check(jf.vmap(update), cube(), rows)
        check(lambda x: jf.vmap(update)(x, rows), cube())
        check(lambda x: jf.vmap(written, (0, 0, None))(x, MASK, 9), cube())

    def test_a_list_is_written(self):
        check(lambda x: written(x, (0, 1), [5, 4, 3, 2, 1]), cube())

    def test_a_write_may_overlap_its_source(self):
        def rotated(x):
            x[[1, 2, 0]] = x
            return x

        for device in DEVICES:
            check(rotated, cube(), device=device)

    @each_device
    def test_a_bad_index_raises_and_writes_nothing(self, device):
        x = to(device, cube())
        with pytest.raises(IndexError, match="index: 4 is out of bounds for axis 1 with size 4"):
            x[:, [0, 4]] = 0
        assert_same_bits(to("cpu", x), cube())

    def test_nothing_else_moves_unasked(self):
        with pytest.raises(ValueError, match="is on cpu, but another is on sealed"):
            cube()[to("sealed", ROWS)]
        with pytest.raises(ValueError, match="is on cpu, but another is on sealed"):
            to("sealed", cube())[ROWS] = cube()[ROWS]
        with pytest.raises(ValueError, match="is on bare, but another is on sealed"):
            to("sealed", cube())[to("bare", ROWS)]


def after(write):
    def function(x, *arguments):
        write(x, *arguments)
        return x

    return function


@each_device
@pytest.mark.parametrize(
    "function",
    [
        lambda x, rows: after(jf.put)(x, rows * 40, 3, "wrap"),
        lambda x, rows: after(jf.put)(x.T, rows, x[0, 0, :3] + 1),
        lambda x, rows: after(jf.put_along_axis)(x, rows[None, :, None], 3, 2),
        lambda x, rows: after(jf.fill_diagonal)(x.reshape(20, 3), x[0, 0, :2] + 1, True),
        lambda x, rows: jf.compress(rows, x, 1),
        lambda x, rows: jf.repeat(x, abs(rows), 1),
        lambda x, rows: jf.delete(x, rows, 1),
        lambda x, rows: jf.insert(x, rows, 7, 1),
        lambda x, rows: jf.take(x, rows * 9, 1, mode="clip"),
        lambda x, rows: jf.choose(rows, [x[0].T, 1, x[1].T], mode="wrap"),
        lambda x, rows: x[jf.ix_(rows, rows > 0)],
    ],
)
def test_functions_take_indices_from_either_device(function, device):
    check(function, cube(), ROWS, device=device)
    check(lambda x: function(x, ROWS), cube(), device=device)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jf.choose((x > 1).astype(int), [0.5, 1.5]),
        lambda x: jf.block([[x[0, :1, :2]], [1, 2]]),
        lambda x: jf.tril(jf.tile(x[0, :2, :2], (64, 1, 1))),
        lambda x: jf.pad(x, 2, "linear_ramp", end_values=(1, 2)),
        lambda x: jf.full_like(x, [1, 2, 3, 4, 5]),
        lambda x: jf.append(x, [[[1] * 5] * 4], 0) * np.arange(5),
        lambda x: jf.asarray([[1, x[0, 0, 1]], x[1, 1, :2], [2, 3]]),
        lambda x: jf.linspace(x[0, 0], 9, 4),
        lambda x: jf.linspace(x[0, 0, 1], 9, 4),
        lambda x: x[:, 1:].view(jf.uint32) + 1,
    ],
)
def test_helper_arrays_are_made_beside_the_operands(function):
    check(function, cube())


class TestNonzero:
    @each_device
    @pytest.mark.parametrize("shape", [(0,), (70,), (3, 0), (4, 5, 9), (300, 250)])
    def test_values(self, shape, device):
        flags = np.random.default_rng(1).choice([0, 0, 1, 2, 128], shape).astype("uint8")
        for x in (flags.view(bool), -flags.astype("float32")):
            check(lambda x: (jf.nonzero(x), jf.flatnonzero(x.T)), jf.asarray(x), device=device)

    @pytest.mark.parametrize("length", [9, 900])
    def test_compress_counts_any_true_byte_once(self, length):
        flags = np.random.default_rng(2).choice([0, 1, 2, 128], length).astype("uint8")
        condition, x = to("sealed", (jf.asarray(flags.view(bool)), jf.arange(length)))
        assert_same_bits(to("cpu", jf.compress(condition, x)), np.flatnonzero(flags))

    def test_only_the_count_is_read_back(self):
        x, mask = to("sealed", (cube(), MASK))
        before = counts().downloads, counts().uploads
        x[mask]
        assert (counts().downloads, counts().uploads) == (before[0] + 1, before[1])


class TestPrinting:
    @pytest.mark.parametrize("edgeitems", [0, 1, 2])
    @pytest.mark.parametrize("threshold", [0, 1000])
    @pytest.mark.parametrize("key", [..., (1, 2, 3), (slice(None, None, -1), None), slice(0)])
    def test_the_text_is_the_hosts(self, key, threshold, edgeitems):
        x, there = cube()[key], to("sealed", cube())[key]
        with jf.printoptions(threshold=threshold, edgeitems=edgeitems):
            assert (str(there), repr(there)) == (str(x), repr(x))

    def test_a_summary_copies_only_what_it_shows(self):
        def huge(x):
            return jf.broadcast_to(x, (2**25, 2**25, 9))

        x = huge(to("sealed", jf.arange(9)))
        before = counts().downloads
        assert repr(x) == repr(huge(jf.arange(9)))
        assert counts().downloads == before + 1
