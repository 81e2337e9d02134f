"""Arrays from Python's numbers and nested sequences, and back."""

import collections
import operator

import numpy as np
import pytest
from subprocesses import output_of

import jiffy as jf


class Meddler:
    """An element that runs `action` while it is being converted."""

    def __init__(self, action):
        self.action = action

    def __array__(self, dtype=None, copy=None):
        self.action()
        return np.array(1.0)


@pytest.mark.parametrize(
    ("source", "dtype", "expected"),
    [
        (True, "bool", True),
        (-(2**63), "int64", -(2**63)),
        (0.5, "float32", 0.5),
        ([], "float32", []),
        ([[], ()], "float32", [[], []]),
        ([True, 2], "int64", [1, 2]),
        ([[True, 2], (3, 4.5)], "float32", [[1, 2], [3, 4.5]]),
        ([range(2), collections.deque([2, 3])], "int64", [[0, 1], [2, 3]]),
        ([np.int8(1), np.uint8(200)], "int16", [1, 200]),
        ([2**24 + 1, 0.1, np.float64(0)], "float64", [2**24 + 1, 0.1, 0]),
        ([[0.1, 0.2], np.array([1.0, 2.0])[::-1]], "float64", [[0.1, 0.2], [2, 1]]),
        ([jf.ones(2, jf.float16), jf.zeros(2, jf.float16)], "float16", [[1, 1], [0, 0]]),
        ([jf.asarray(3), np.array(4), 5], "int64", [3, 4, 5]),
    ],
)
def test_the_dtype_comes_from_all_the_elements(source, dtype, expected):
    x = jf.asarray(source)
    assert (x.dtype.name, x.tolist()) == (dtype, expected)


@pytest.mark.parametrize(
    ("source", "dtype", "expected"),
    [
        ([0.1, 2**53 - 1], float, [0.1, 2**53 - 1]),
        ([2**64 - 1], jf.uint64, [2**64 - 1]),
        ([2**100], "float32", [2.0**100]),
        ([1.9, -1.9], int, [1, -1]),
        ([0.0, 1e-60, float("nan"), 256], bool, [False, True, True, True]),
        ([1 + 2**-11 + 2**-30], np.float16, [1 + 2**-10]),
        ([1e300], jf.float32, [float("inf")]),
    ],
)
def test_numbers_go_straight_to_a_given_dtype(source, dtype, expected):
    assert jf.asarray(source, dtype).tolist() == expected


@pytest.mark.parametrize(
    "source",
    [
        [[1, 2], [3]],
        [[1], [2, 3]],
        [1, [2]],
        [[1], 2],
        [[], [1.0]],
        [[1.0, 2.0], jf.ones(1)],
        [np.ones((2, 2)), np.ones((2, 3))],
        [[[1], [2]], [[3], []]],
    ],
)
def test_ragged_sequences_are_refused(source):
    with pytest.raises(ValueError, match=r"asarray: .*ragged"):
        jf.asarray(source)


@pytest.mark.parametrize("source", ["12", b"12", None, [1, None], [["1"]], {1: 2}, {1}, iter([1])])
def test_what_is_not_numbers_is_refused(source):
    with pytest.raises(TypeError, match="asarray"):
        jf.asarray(source)


@pytest.mark.parametrize(
    ("source", "dtype", "error"),
    [
        ([0, 2**63], None, OverflowError),
        ([-(2**63) - 1], None, OverflowError),
        ([10**400], float, OverflowError),
        ([1, 256], jf.uint8, OverflowError),
        ([-1], jf.uint64, OverflowError),
        ([float("inf")], int, OverflowError),
        ([float("nan")], int, ValueError),
    ],
)
def test_numbers_that_do_not_fit_are_refused(source, dtype, error):
    with pytest.raises(error):
        jf.asarray(source, dtype)


def test_nesting_is_limited_to_64_dimensions():
    nested = 1
    for _ in range(64):
        nested = [nested]
    assert jf.asarray(nested).tolist() == nested
    with pytest.raises(ValueError, match="64"):
        jf.asarray([nested])


@pytest.mark.parametrize("position", [0, 1])
def test_a_list_that_holds_itself_is_refused(position):
    loop = [[1, 2], [3, 4]]
    loop[position] = loop
    with pytest.raises(ValueError, match="asarray"):
        jf.asarray(loop)


@pytest.mark.parametrize("position", [0, 1, 50])
def test_a_list_emptied_while_it_is_read_is_refused(position):
    row = [float(i) for i in range(100)]
    rows = [row, list(row)]
    row[position] = Meddler(lambda: (row.clear(), rows.clear()))
    with pytest.raises(ValueError, match="ragged"):
        jf.asarray(rows)


def test_a_list_of_arrays_is_joined_as_it_was_given():
    parts = [jf.zeros(()), None, jf.full((), 2.0)]
    parts[1] = Meddler(parts.clear)
    assert jf.stack(parts).tolist() == [0, 1, 2]


def test_an_error_in_an_element_comes_through():
    with pytest.raises(ZeroDivisionError):
        jf.asarray([1.0, Meddler(lambda: 1 / 0)])


def test_huge_and_endless_sequences_are_refused():
    script = """
        import jiffy as jf
        class Endless:
            def __getitem__(self, position):
                return 1
        def nest(depth):
            return [nest(depth - 1)] * 1024 if depth else 1.0
        for source in (nest(6), nest(7), range(2**62), Endless()):
            try:
                jf.asarray(source)
            except Exception as error:
                print(type(error).__name__)
    """
    assert output_of(script) == ["MemoryError", "ValueError", "MemoryError", "TypeError"]


def test_a_long_list_whose_last_element_widens_it():
    numbers = [*range(100_000), 0.5]
    assert jf.asarray(numbers).tolist() == numbers


def test_copy_says_whether_memory_is_shared():
    x = jf.zeros(2)
    results = [jf.asarray(x), jf.array(x, copy=False), jf.array(x), jf.asarray(x, copy=True)]
    x += 1
    assert [y[0].item() for y in results] == [1, 1, 0, 0]
    for source, dtype in ((x, jf.float64), ([1.0], None), (1.0, None)):
        with pytest.raises(ValueError, match="without a copy"):
            jf.asarray(source, dtype, copy=False)


def test_arrays_as_python_numbers():
    numbers = [jf.ones((), dtype).item() for dtype in (jf.bool, jf.uint64, jf.bfloat16)]
    assert list(map(type, numbers)) == [bool, int, float]
    assert (int(jf.asarray(-2.9)), float(jf.asarray(3)), bool(jf.asarray([0.0]))) == (-2, 3, False)
    assert "abc"[jf.asarray(1)] == "b"
    for convert in (int, float, operator.index):
        with pytest.raises(TypeError, match=r"\(2,\)"):
            convert(jf.arange(2))
    for convert in (bool, jf.Array.item):
        with pytest.raises(ValueError, match=r"\(2,\)"):
            convert(jf.arange(2))
    with pytest.raises(TypeError, match="float32"):
        operator.index(jf.asarray(1.0))


@pytest.mark.parametrize("base", [list, tuple])
def test_a_subclass_is_read_by_its_items_and_not_its_iterator(base):
    class Misleading(base):
        def __iter__(self):
            return iter([1])

    assert jf.asarray(Misleading([np.arange(2)])).tolist() == [[0, 1]]
