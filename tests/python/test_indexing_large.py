"""Gathers, scatters and masks that are large enough for their fast paths and for threads."""

import numpy as np
import pytest

import jiffy as jf

DTYPES = ["int8", "float16", "float32", "float64", "complex128"]


@pytest.fixture(params=[1, 2, 3])
def random(request, set_num_threads):
    """A seeded generator, under each thread count."""
    set_num_threads(request.param)
    return np.random.default_rng(0)


def values(random, shape, dtype="float32"):
    x = (random.standard_normal(shape) * 20).astype(dtype)
    if x.dtype.kind == "f":
        x.flat[:3] = -0.0, np.nan, np.inf
    return x


def assert_same_bits(ours, theirs):
    ours = np.asarray(ours)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert ours.tobytes() == theirs.tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
def test_take(random, dtype):
    for shape, axis, picks in [
        ((5003,), 0, 40001),
        ((1031, 3), 0, 20001),
        ((1031, 131), 0, 700),
        ((67, 1031), 1, 1000),
        ((7, 301, 33), 1, 500),
    ]:
        x = values(random, shape, dtype)
        indices = random.integers(-shape[axis], shape[axis], picks)
        for array in (x, np.flip(x), np.asfortranarray(x)):
            for at in (indices, indices.astype("int32"), indices.astype("int16")[::-2]):
                assert_same_bits(jf.take(jf.asarray(array), at, axis=axis), array.take(at, axis))


@pytest.mark.parametrize("dtype", DTYPES)
def test_take_along_axis(random, dtype):
    for shape in [(3, 20011), (203, 131), (9001, 3), (1001, 2, 3), (5, 7, 601), (5, 6, 7, 81)]:
        x = np.flip(values(random, shape, dtype), 0)
        for axis, extent in enumerate(shape):
            indices = random.integers(-extent, extent, shape)
            for at in (indices, np.asfortranarray(indices, "int32"), indices[:1], indices[..., :1]):
                wanted = np.take_along_axis(x, at, axis)
                assert_same_bits(jf.take_along_axis(jf.asarray(x), jf.asarray(at), axis), wanted)


SCATTERS = [
    ((503,), 0, 70001),
    ((70001,), 0, 503),
    ((503, 3), 0, 30001),
    ((503, 37), 0, 3001),
    ((41, 1031), 0, 201),
    ((131, 97), 1, 1000),
    ((5, 41, 67), 1, 301),
]


@pytest.mark.parametrize("dtype", [*DTYPES, "bfloat16"])
@pytest.mark.parametrize("index_dtype", ["int32", "int64"])
def test_scatter_add_keeps_order_and_rounds_half_precision_once(random, dtype, index_dtype):
    wide = "float32" if dtype.endswith("float16") else dtype
    for shape, axis, picks in SCATTERS:
        indices = random.integers(-shape[axis], shape[axis], picks)
        gathered = (*shape[:axis], picks, *shape[axis + 1 :])
        x, terms = (jf.asarray(values(random, s, wide)).astype(dtype) for s in (shape, gathered))
        wanted = np.array(x.astype(wide))
        np.add.at(wanted, (slice(None),) * axis + (indices,), np.asarray(terms.astype(wide)))
        got = jf.scatter_add(x, indices.astype(index_dtype), terms, axis=axis)
        assert got.dtype == x.dtype
        np.testing.assert_array_equal(
            got.astype(wide), jf.asarray(wanted).astype(dtype).astype(wide)
        )


@pytest.mark.parametrize("shape", [(4, 2), (4, 64), (4, 3, 40)])
def test_a_half_precision_embeddings_gradient_does_not_stall(shape):
    tokens = jf.ones(6000, dtype=jf.int64)
    for view in (lambda table: table, lambda table: table[..., ::-1]):
        gradient = jf.grad(lambda table, view=view: view(table)[tokens].astype(jf.float32).sum())
        wanted = np.zeros(shape, np.float16)
        wanted[1] = 6000
        assert_same_bits(gradient(jf.zeros(shape, dtype=jf.float16)), wanted)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_last_write_wins(random, dtype):
    for shape, axis, picks in SCATTERS:
        index = (slice(None),) * axis + (random.integers(-shape[axis], shape[axis], picks),)
        for order in "CF":
            wanted = np.zeros(shape, dtype, order)
            x = jf.asarray(wanted.copy(order))
            wanted[index] = x[index] = values(random, wanted[index].shape, dtype)
            assert_same_bits(x, wanted)


@pytest.mark.parametrize("bad", [50, -51, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize("place", [0, 20000, -1])
def test_one_bad_index_among_many_raises_and_changes_nothing(random, bad, place):
    x = jf.zeros((50, 50))
    good = random.integers(50, size=(600, 50))
    indices = good.copy()
    indices.flat[place] = bad
    column = indices.reshape(-1, 1)
    for index in [(indices,), (..., indices), (good, indices), (column, good[0, :4])]:
        with pytest.raises(IndexError, match=f"{bad} is out of bounds"):
            x[index]
        with pytest.raises(IndexError, match=f"{bad} is out of bounds"):
            x[index] = 1
    with pytest.raises(IndexError, match=f"{bad} is out of bounds"):
        jf.scatter_add(x[0], indices, 1.0)
    assert not x.any()


def test_a_huge_unsigned_index_does_not_count_from_the_end():
    indices = np.full(100, 2**64 - 1, np.uint64)
    with pytest.raises(IndexError):
        jf.zeros((5, 5))[indices, indices]


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.99, 1])
def test_masks_and_nonzero(random, share):
    for shape in [
        (15,),
        (64,),
        (91,),
        (100003,),
        (1031, 97),
        (30011, 3),
        (2, 70001),
        (7, 11, 9, 101),
    ]:
        x = values(random, shape)
        mask = random.random(shape) < share
        any_bytes = (mask * random.choice([1, 2, 128, 255], shape)).astype("uint8").view(bool)
        for flags in (mask, any_bytes, np.asfortranarray(mask), np.where(mask, x, -0.0)):
            for ours, theirs in zip(jf.nonzero(jf.asarray(flags)), mask.nonzero(), strict=True):
                if flags.dtype != bool:
                    theirs = theirs[x[mask] != 0]
                assert_same_bits(ours, theirs)
        assert_same_bits(jf.asarray(x)[jf.asarray(mask)], x[mask])
