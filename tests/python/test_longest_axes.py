"""Empty and broadcast arrays take no memory, so an axis of theirs may be as long as int64 allows.

A sanitized build also stops at any overflow in the arithmetic on their sizes and strides.
"""

import pytest

import jiffy as jf

LONGEST = 2**63 - 1


@pytest.mark.parametrize("function", [jf.sum, jf.any, jf.argmax, jf.nonzero])
def test_the_pieces_of_a_long_axis_are_counted_without_overflow(function):
    with pytest.raises(MemoryError) as caught:
        function(jf.broadcast_to(False, (LONGEST,)))
    assert " 0 bytes" not in str(caught.value)


def test_diagonals_and_triangles_of_an_empty_matrix():
    x = jf.zeros((0, LONGEST), bool)
    for k in (-LONGEST - 1, 0, 1, LONGEST):
        assert jf.tril(x, k=k).shape == jf.triu(x, k=k).shape == x.shape
        assert jf.eye(0, LONGEST, k=k, dtype=bool).shape == x.shape
        assert jf.diagonal(x, offset=k).shape == (0,)
    jf.fill_diagonal(x, True)
    assert jf.einsum("abbc->abc", x.reshape(0, 1, 1, LONGEST)).shape == (0, 1, LONGEST)


def test_picking_along_an_axis_of_an_empty_array_lists_no_positions():
    x = jf.zeros((0, 2**40))
    none = jf.zeros((0, 1), int)
    assert jf.take_along_axis(x, none, axis=0).shape == x.shape
    jf.put_along_axis(x, none, 1.0, 0)
    with pytest.raises(IndexError, match="out of bounds"):
        jf.take_along_axis(x[:, :3], jf.zeros((1, 3), int), axis=0)
