"""Exchanging a Ragged with the real pyarrow."""

import gc
import struct
import threading
import weakref

import numpy as np
import pyarrow as pa
import pytest
from subprocesses import output_of

import jiffy as jf

from_arrow = jf.Ragged.from_arrow
DTYPES = ["bool", "float16", "float32", "float64"]
DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def sample(dtype="float32", features=()):
    values = np.random.default_rng(0).integers(0, 3, (11, *features)).astype(dtype)
    return jf.Ragged.from_lengths(jf.array(values), [2, 0, 9, 0])


def address(x):
    return np.asarray(x.values).ctypes.data


def lists_over(values, offsets, kind=pa.large_list):
    """With offsets that are changed after pyarrow has checked them."""
    memory = np.zeros(len(offsets), np.int64 if kind is pa.large_list else np.int32)
    buffers = [None, pa.py_buffer(memory)]
    array = pa.Array.from_buffers(kind(values.type), len(offsets) - 1, buffers, children=[values])
    memory[:] = offsets
    return array


@pytest.mark.parametrize("features", [(), (3,), (2, 3), (0,), (2, 0)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_there_and_back(dtype, features):
    x = sample(dtype, features)
    element = pa.from_numpy_dtype(dtype)
    for size in reversed(features):
        element = pa.list_(element, size)
    for rows in (x, x[1:], x[:2], x[1:2], x[:0]):
        array = pa.array(rows)
        array.validate(full=True)
        assert array.type == pa.field(rows).type == pa.large_list(element)
        assert array.to_pylist() == rows.tolist()
        back = from_arrow(array)
        assert (back.dtype, back.shape, back.tolist()) == (x.dtype, rows.shape, rows.tolist())
        if rows.size and dtype != "bool":
            assert address(rows) == array.buffers()[-1].address == address(back)


def test_strided_values_are_copied():
    x = sample(features=(4, 3))
    for values in (x.values[::-1], x.values[:, ::2], x.values.mT):
        assert pa.array(x.with_values(values)).to_pylist() == x.with_values(values).tolist()


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32()), pa.large_list(pa.float32()), pa.list_(pa.float64())]
)
def test_a_requested_type(kind):
    x = sample()
    capsules = x.__arrow_c_array__(kind.__arrow_c_schema__())
    array = pa.Array._import_from_c_capsule(*capsules)
    array.validate(full=True)
    assert (type(array.type), array.to_pylist()) == (type(kind), x.tolist())
    assert array.buffers()[-1].address == address(x)


@pytest.mark.parametrize("dtype", ["bool", "int16", "float64"])
@pytest.mark.parametrize(
    "make",
    [
        lambda values: pa.ListArray.from_arrays([1, 2, 2, 5, 9, 10], values),
        lambda values: pa.LargeListArray.from_arrays([1, 2, 2, 5, 9, 10], values),
        lambda values: pa.FixedSizeListArray.from_arrays(values, 2),
    ],
)
def test_slices_at_every_level_skip_the_nulls_outside(make, dtype):
    numbers = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 99, 89).astype(dtype)
    elements = pa.array(numbers, mask=np.arange(89) < 20)[5:]
    triples = pa.FixedSizeListArray.from_arrays(elements, 3)[2:]
    array = make(pa.FixedSizeListArray.from_arrays(triples, 2)[1:])[1:4]
    assert from_arrow(array).tolist() == array.to_pylist()


def test_chunks():
    rows = [[1, 2], [], [3], [4, 5, 6]]
    whole = pa.array(rows)
    for chunks, is_shared in [
        ([whole], True),
        ([whole[:0], whole, whole[1:2]], True),
        ([whole[2:], whole[:0], whole[:2]], False),
        ([], False),
    ]:
        column = pa.table({"a": pa.chunked_array(chunks, whole.type)})["a"]
        x = from_arrow(column)
        assert (x.dtype, x.tolist()) == (jf.int64, column.to_pylist())
        assert (address(x) == whole.buffers()[-1].address) == is_shared
        with pytest.raises(ValueError, match="read-only"):
            x.values[...] = 0


def test_rows_that_are_all_empty_have_the_default_dtype():
    x = from_arrow(pa.array([[], []]))
    assert (x.dtype, x.tolist()) == (jf.float32, [[], []])


def test_misaligned_values_are_copied():
    memory = pa.py_buffer(b"\0" + struct.pack("3d", 1, 2, 3))[1:]
    x = from_arrow(lists_over(pa.Array.from_buffers(pa.float64(), 3, [None, memory]), [0, 1, 3]))
    assert (x.tolist(), address(x) % 8) == ([[1], [2, 3]], 0)


PAIRS = pa.list_(pa.list_(pa.int8(), 2))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (pa.array([[1], [], None]), "row 2 is null"),
        (pa.array([None, [1], None])[1:], "row 1 is null"),
        (pa.array([[1, 2], [], [None, 3]]), "row 2 holds a null"),
        (pa.array([[], [None]]), "row 1 holds a null"),
        (pa.array([[[1, 2]], [None]], PAIRS), "row 1 holds a null"),
        (pa.array([[[1, 2], [3, None]], [[5, 6]]], PAIRS), "row 0 holds a null"),
        (pa.chunked_array([[[1], [2, 3]], [[4], [None]]]), "row 3 holds a null"),
        (pa.chunked_array([[[1], [2, 3]], [[4], None]]), "row 3 is null"),
    ],
)
def test_a_null_names_its_row(array, message):
    with pytest.raises(ValueError, match=message):
        from_arrow(array)


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list])
@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([-1, 2, 3], "row 0 starts at a negative"),
        ([0, 2, 1], "decrease at row 1"),
        ([0, 2**31 - 1, 3], "row 0 ends at offset 2147483647, beyond the 3"),
        ([0, 1, 4], "row 1 ends at offset 4"),
    ],
)
def test_bad_offsets_name_their_row(kind, offsets, message):
    with pytest.raises(ValueError, match=message):
        from_arrow(lists_over(pa.array([1, 2, 3]), offsets, kind))


@pytest.mark.parametrize(
    ("array", "name"),
    [
        (pa.array([1]), "got int64"),
        (pa.array([["a"]]), "not string"),
        (pa.array([[[1]]]), "not list"),
        (pa.array([[1]], pa.list_(pa.timestamp("s"))), "not timestamp"),
        (pa.array([[1]], pa.list_view(pa.int8())), "got list_view"),
        (pa.ListArray.from_arrays([0, 1], pa.array([7]).dictionary_encode()), "not dictionary"),
        (pa.table({"a": [[1]]}), "got struct. Pass one of its columns"),
    ],
)
def test_other_types_are_named(array, name):
    with pytest.raises(TypeError, match=name):
        from_arrow(array)


def test_memory_lives_until_the_last_user_on_any_thread():
    numbers = np.arange(3.0)
    alive = weakref.ref(numbers)
    x = from_arrow(lists_over(pa.array(numbers), [0, 1, 3]))
    holder = [pa.array(x).values]
    del numbers, x
    gc.collect()
    assert alive() is not None
    assert holder[0].to_pylist() == [0, 1, 2]
    thread = threading.Thread(target=holder.clear)
    thread.start()
    thread.join()
    assert alive() is None


def test_a_refused_array_is_released():
    before = pa.total_allocated_bytes()
    for make in (pa.array, lambda rows: pa.chunked_array([rows[:1], rows])):
        with pytest.raises(ValueError, match="null"):
            from_arrow(make([[1] * 1000, None]))
    gc.collect()
    assert pa.total_allocated_bytes() <= before


def test_exit_with_both_directions_alive():
    source = """
        import numpy as np, pyarrow as pa, jiffy as jf
        ours = pa.array(jf.Ragged.from_list([[1.0], [2.0, 3.0]]))
        borrowed = pa.array(jf.Ragged(np.arange(3.0), [0, 1, 3]))
        theirs = jf.Ragged.from_arrow(borrowed)
        unused = theirs.__arrow_c_array__()
        print(ours[1][1], theirs[1][1].item())
    """
    assert output_of(source) == ["3.0", "2.0"]
