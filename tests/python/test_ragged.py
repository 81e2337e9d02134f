"""The Ragged type, and the ordinary functions on it."""

import copy
import functools
import math
import pickle

import numpy as np
import pytest
from compiled_calls import may_stay_eager
from op_table.subjects.basics import REDUCTIONS
from ragged_samples import LENGTHS, assert_rows_equal, dense, looped_names, ragged

import jiffy as jf
from jiffy import Ragged, nn

each_batch = pytest.mark.parametrize("lengths", LENGTHS.values(), ids=LENGTHS)
ROWS = [[5.0, 7.0], [], [2.0], []]


@pytest.fixture
def small():
    return Ragged.from_list(ROWS)


class TestMaking:
    def test_the_constructors_agree(self, small):
        padded = [[5, 7, math.nan], [9, 9, 9], [2, 9, 9], [9, 9, 9]]
        for made in (
            Ragged([5.0, 7, 2], [0, 2, 2, 3, 3]),
            Ragged(values=np.float32([9, 5, 7, 2, 9]), offsets=np.uint8([1, 3, 3, 4, 4])),
            Ragged.from_lengths([5.0, 7, 2], (2, 0, 1, 0)),
            Ragged.from_padded(padded, [2, 0, 1, 0]),
            Ragged.from_padded(jf.array(padded).T.copy().T, np.int32([2, 0, 1, 0])),
            Ragged.from_list(iter(ROWS)),
        ):
            assert made.tolist() == (made * 0 + small).tolist() == ROWS
            assert made.offsets.tolist() == [0, 2, 2, 3, 3]
            assert made.lengths.tolist() == [2, 0, 1, 0]
            assert (made.shape, made.ndim, made.size, made.dtype) == ((4, None), 2, 3, jf.float32)

    def test_an_empty_list_takes_after_the_other_rows(self):
        made = Ragged.from_list([[], [[1, 2]], ()])
        assert (made.shape, made.dtype) == ((3, None, 2), jf.int64)
        assert Ragged.from_list([[0.1], np.zeros(1)]).tolist() == [[0.1], [0.0]]
        assert Ragged.from_list([], dtype=jf.int8).dtype == jf.int8

    def test_it_shares_its_values_and_keeps_its_offsets_to_itself(self):
        values, offsets = jf.zeros(3), jf.array([0, 1, 3])
        made = Ragged(values, offsets)
        values[2], offsets[1] = 4, 99
        assert made.tolist() == [[0], [0, 4]]
        with pytest.raises(ValueError, match="read-only"):
            made.offsets[1] = 99

    @pytest.mark.parametrize(
        ("make", "message"),
        [
            (lambda: Ragged(jf.zeros(5), [0, 3, 2, 5]), "decrease at row 1"),
            (lambda: Ragged(jf.zeros(5), [0, 3, 6]), "row 1 ends at offset 6"),
            (lambda: Ragged(jf.zeros(5), [-1, 3]), "row 0 starts at a negative"),
            (lambda: Ragged(jf.zeros(5), np.uint64([0, 2**63])), "row 0"),
            (lambda: Ragged(jf.zeros(5), [7]), "row 0"),
            (lambda: Ragged(jf.zeros(5), []), "one more offset"),
            (lambda: Ragged(1.0, [0]), "need an axis"),
            (lambda: Ragged.from_lengths(jf.zeros(5), [2, -1, 4]), "row 1 has a negative"),
            (lambda: Ragged.from_lengths(jf.zeros(5), [2, 0, 4]), "row 2 ends at offset 6"),
            (lambda: Ragged.from_lengths(jf.zeros(5), [2, 2**63 - 1]), "row 1"),
            (lambda: Ragged.from_lengths(jf.zeros(5), [2, 2]), "only 4 of the 5"),
            (lambda: Ragged.from_padded(jf.zeros((2, 3)), [3, 4]), "row 1 has length 4"),
            (lambda: Ragged.from_padded(jf.zeros((2, 3)), [3]), "row 1 has no partner"),
            (lambda: Ragged.from_list([[[1]], [[1, 2]]]), r"row 1 has shape \(1, 2\)"),
            (lambda: Ragged.from_list([[1], 2]), "row 1 is a single number"),
            (lambda: Ragged.from_list(ROWS).to_padded(length=1), "row 0 has length 2"),
            (lambda: ragged([1, 2, 3]) + ragged([1, 3, 2]), "row 1 has length 2 .* and 3"),
            (lambda: ragged([1, 2]) + ragged([1, 2, 0]), "row 2 has no partner"),
            (lambda: ragged([1, 2]) + dense(3, 1), "row 2 has no partner"),
            (lambda: ragged([2, 2]) + dense(2), "keepdims"),
            (lambda: ragged([2, 2], 2) + ragged([2, 2]), "do not line up"),
            (lambda: Ragged.from_list(ROWS).max(1), "row 1, which is empty"),
            (lambda: Ragged.from_list(ROWS).argmin(1), "row 1, which is empty"),
            (lambda: ragged([2, 2]).sum(0), "ragged one"),
        ],
    )
    def test_bad_input_names_the_row(self, make, message):
        with pytest.raises(ValueError, match=message):
            make()

    def test_what_has_no_meaning_is_refused(self, small):
        array = jf.zeros((4, 1))
        for refused in (np.asarray, jf.transpose, jf.unique, hash, lambda x: array.__iadd__(x)):
            with pytest.raises(TypeError, match="Ragged"):
                refused(small)
        with pytest.raises(TypeError, match="integers"):
            Ragged([1.0], [0.0, 1.0])
        with pytest.raises(ValueError, match="ambiguous"):
            bool(small)

    def test_padding(self, small):
        assert small.to_padded().tolist() == [[5, 7], [0, 0], [2, 0], [0, 0]]
        assert small[2:].to_padded(-1, 3).tolist() == [[2, -1, -1], [-1, -1, -1]]
        assert ragged([], 3).to_padded().shape == (0, 0, 3)

    def test_repr(self, small):
        assert repr(small[:3]) == "Ragged([[5., 7.],\n        [],\n        [2.]], dtype=float32)"
        long = repr(Ragged.from_lengths(jf.arange(10_000), [10] * 1000))
        assert long.count("\n") == 6
        assert long.endswith("9999]], shape=(1000, None), dtype=int64)")

    def test_pickles_and_copies(self, small):
        for protocol in range(2, pickle.HIGHEST_PROTOCOL + 1):
            assert pickle.loads(pickle.dumps(small, protocol)).tolist() == ROWS
        assert len(pickle.dumps(ragged([5000, 1])[1:])) < 1000
        assert pickle.loads(pickle.dumps(jf.RAGGED)) is jf.RAGGED
        for copied in (copy.copy(small), copy.deepcopy(small), small.copy()):
            copied += 1
            assert small.tolist() == ROWS


class TestIndexing:
    @pytest.mark.parametrize(
        "rows",
        [slice(1, 4), slice(None, None, -2), slice(9, None), [4, 0, -1], [], np.arange(5) > 2],
    )
    def test_rows(self, rows):
        x = ragged(LENGTHS["empty rows"], 2)
        assert_rows_equal(x[rows], [x[int(i)] for i in np.arange(5)[rows]])

    @pytest.mark.parametrize(
        "key",
        [
            np.s_[1:],
            np.s_[::-2],
            np.s_[-2:, 1],
            np.s_[0],
            np.s_[-1, ::2],
            np.s_[..., 0],
            np.s_[:, None],
        ],
    )
    def test_within_rows(self, key):
        x = ragged(LENGTHS["mixed"], 3)
        entries = key if isinstance(key, tuple) else (key,)
        assert_rows_equal(x[(slice(None), *entries)], [row[key] for row in x])

    def test_elements(self, small):
        assert small[0, 1].item() == small[jf.array(0)][-1].item() == 7
        assert small[[2, 0, 0], [0, -1, 0]].tolist() == [2, 7, 5]
        assert (small[::2].first().tolist(), small[::2].last().tolist()) == ([5, 2], [7, 2])
        assert [row.tolist() for row in reversed(small)] == ROWS[::-1]
        for bad, message in [
            (4, "row 4"),
            ([0, -5], "row -5"),
            (np.s_[:, 0], "row 1"),
            (([2], [1]), "row 2"),
        ]:
            with pytest.raises(IndexError, match=message):
                small[bad]

    def test_filtering_and_lookup(self, small):
        assert small[small < 6].tolist() == [[5], [], [2], []]
        table, ids = dense(8, 3), small.astype(jf.int32)
        for looked_up in (table[ids], jf.take(table, ids, axis=0)):
            assert_rows_equal(looked_up, [table[row] for row in ids])

    def test_writes_reach_the_values(self, small):
        small[0] += 1
        small[2:][0][0] = 3
        small[0, 1] = 9
        small[small == 6] = 1
        small *= jf.array([[1.0], [0], [2], [0]])
        assert jf.negative(small, out=small) is small
        assert small.values.tolist() == [-1, -9, -6]


W = dense(3, 2)
# Each takes a batch with `axis` 1 and `d` of shape (rows, 1, 3), or a row with 0 and (1, 3).
WHOLE_BATCH = [
    "jf.tanh(x) * 2 - x / d",
    "np.float64([1, 2, 3]) * x ** 2",
    "jf.where(x > d, x, 0.1).clip(-1, d + 9)",
    "(x @ W) @ [0.1, 0.2]",
    "x.sum(axis)",
    "x.mean((axis, -1), keepdims=True)",
    "x.max(axis, initial=0.5)",
    "x.min(-1)",
    "(x > 0).any(axis) ^ (x > -1).all(axis)",
    "jf.count_nonzero(x > 0, axis)",
    "jf.logsumexp(x, axis)",
    "x.var(axis, ddof=1)",
    "jf.softmax(x, axis) + jf.log_softmax(x, axis) + jf.softmax(x)",
    "x.cumsum(axis) + (x > 0).cumsum(axis)",
    "x.cumprod(axis)",
    "x.prod(axis)",
    "jf.flip(x, (axis, -1))",
    "jf.concat([d, x, x * 2], axis)",
    "jf.concat([x, -x], -1)",
    "jf.stack([x, -x], -1)",
    "jf.sort(x) + jf.topk(x, 1)[0] + jf.split(x, 3, -1)[1]",
    "x.astype(jf.float16).sum(axis)",
]
LOOPED = ["jf.sort(x, axis)", "jf.diff(x, axis=axis)"]


@pytest.mark.parametrize("in_vmap", [False, True])
@pytest.mark.parametrize("op", REDUCTIONS, ids=str)
def test_every_reduction_and_scan_of_the_op_table_is_batched(op, in_vmap):
    x, direction = ragged(LENGTHS["mixed"], 3), ragged(LENGTHS["mixed"], 3, seed=1)
    if "float64" not in op.dtypes:
        x = (x * 9).astype(op.dtypes[-1])
    of_row = functools.partial(op.function, axis=0)
    out_axes = jf.RAGGED if of_row(x[0]).ndim == 2 else 0
    batched = jf.vmap(of_row, 0, out_axes) if in_vmap else functools.partial(op.function, axis=1)

    def loop(x):
        return [of_row(row) for row in x]

    def gradient(function):
        return jf.grad(lambda x: sum(jf.sin(row).sum() for row in function(x)))(x)

    assert_rows_equal(batched(x), loop(x))
    assert not looped_names(lambda: batched(x))
    if op.differentiable:
        assert_rows_equal(gradient(batched), gradient(loop))
        assert_rows_equal(*(jf.jvp(f, (x,), (direction,))[1] for f in (batched, loop)))


@each_batch
@pytest.mark.parametrize("source", WHOLE_BATCH + LOOPED)
def test_a_function_and_its_gradient_equal_the_loop(source, lengths):
    function = eval(f"lambda x, d, axis: {source}")
    x, d = ragged(lengths, 3), dense(len(lengths), 1, 3)

    def loop(x, d):
        return [function(*row, 0) for row in zip(x, d, strict=True)]

    assert_rows_equal(function(x, d, 1), loop(x, d))
    assert bool(looped_names(lambda: function(x, d, 1))) == (source in LOOPED)
    assert len(function(x[:0], d[:0], 1)) == 0

    def score(rows):
        return sum(
            jf.sin(jf.nan_to_num(row.astype(jf.float64)) + i).sum() for i, row in enumerate(rows)
        )

    if "var" not in source or min(lengths) > 1:
        ours = jf.grad(lambda x, d: score(function(x, d, 1)), (0, 1))(x, d)
        theirs = jf.grad(lambda x, d: score(loop(x, d)), (0, 1))(x, d)
        for a, b in zip(ours, theirs, strict=True):
            assert_rows_equal(a, list(b))


def test_empty_rows(small):
    assert small.sum(1).tolist() == [12, 0, 2, 0]
    np.testing.assert_array_equal(small.mean(1), [6, math.nan, 2, math.nan])
    assert small.max(1, initial=3).tolist() == [7, 3, 3, 3]
    assert jf.logsumexp(small, 1)[1].item() == -math.inf


def test_across_all_rows(small):
    assert (small.sum().item(), small.argmax().item(), jf.median(small).item()) == (14, 1, 5)
    assert jf.flip(small).tolist() == [[], [2], [], [7, 5]]
    assert jf.concat([small, small[:1]]).tolist() == [*ROWS, ROWS[0]]


def test_layers_take_it():
    net, x = nn.Sequential(nn.Linear(3, 4, dtype=jf.float64), nn.ReLU()), ragged([2, 0, 3], 3)
    assert_rows_equal(net(x), [net(row) for row in x])


def test_forward_mode_and_second_derivatives():
    x, t = ragged([2, 1, 4], 2), ragged([2, 1, 4], 2, seed=1)

    def whole(values):
        r = x.with_values(values)
        return (jf.softmax(r, 1) * r.cumsum(1)).max(1).sum()

    def loop(values):
        return sum((jf.softmax(r, 0) * r.cumsum(0)).max(0).sum() for r in x.with_values(values))

    np.testing.assert_allclose(jf.hessian(whole)(x.values), jf.hessian(loop)(x.values), atol=1e-12)
    slope = jf.jvp(lambda r: whole(r.values), (x,), (t,))[1]
    np.testing.assert_allclose(slope, (jf.grad(loop)(x.values) * t.values).sum())


def test_long_rows_give_the_bits_of_the_loop_on_any_threads(set_num_threads):
    x = ragged([10, 70_001, 0, *[33] * 900], 5).astype(jf.float32)
    for threads in (1, 3):
        set_num_threads(threads)
        assert np.array_equal(x.sum(1), jf.stack([row.sum(0) for row in x]))
        assert np.array_equal(x.cumsum(1).values, jf.concat([row.cumsum(0) for row in x]))


@may_stay_eager
def test_a_compiled_function_stays_eager():
    captured = ragged([1, 2])
    by_argument = jf.compile(lambda x: x.sum(1))
    by_closure = jf.compile(lambda scale: captured.sum(1) * scale)
    for count in range(1, 8):
        captured = Ragged.from_lengths(jf.ones(7), [count, 7 - count])
        assert (
            by_argument(captured).tolist() == by_closure(jf.ones(())).tolist() == [count, 7 - count]
        )


def test_another_operands_operator_may_return_anything(small):
    class Number(float):
        def __add__(self, other):
            return self.result if isinstance(other, jf.Array) else NotImplemented

    for result in ["text", None, (1, 2), [small.values, "text"]]:
        Number.result = result
        with pytest.raises(TypeError, match="asarray first"):
            Number(1) + small
    with pytest.raises(TypeError, match="makes a MaskedArray"):
        np.ma.array([1.0]) + small


def test_only_one_ellipsis(small):
    for count in (2, 10_000):
        with pytest.raises(IndexError, match="only one ellipsis"):
            small[(...,) * count + (0, 0)]


def test_stop_gradient_takes_a_list_of_raggeds(small):
    def loss(x):
        stopped, _ = jf.stop_gradient([x, small])
        return (x * stopped).sum()

    assert jf.grad(loss)(small).tolist() == ROWS


@pytest.mark.parametrize("axes", [range(2, 4), np.array([2, 3]), range(0)], ids=repr)
def test_axes_may_be_any_sequence(axes):
    x = Ragged.from_lengths(jf.arange(24).reshape(3, 2, 4), [1, 2])
    assert x.sum(axes).tolist() == x.sum(tuple(axes)).tolist()
