"""Python's own values among the results of a function on ragged rows."""

import time

import numpy as np
import pytest

import jiffy as jf

ROWS = jf.Ragged.from_list([[1.0, 2.0], [], [3.0, 4.0, 5.0]])


@pytest.mark.parametrize("convert", [int, float, bool, str, np.int64])
def test_a_value_without_an_axis_must_be_the_same_in_all_rows(convert):
    mapped = jf.vmap(lambda row: convert(len(row)), out_axes=None)
    assert mapped(ROWS[[0, 0]]) == convert(2)
    with pytest.raises(ValueError, match="differs in row 1"):
        mapped(ROWS)


def test_a_length_has_just_the_attributes_of_an_int():
    def bits(row):
        assert not hasattr(row.shape[0], "dtype")
        return row.shape[0].bit_length()

    assert jf.vmap(bits)(ROWS).tolist() == [2, 0, 2]


def endless_list():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize("make", [endless_list, time.gmtime])
def test_another_operands_operator_may_return_anything(make):
    class Other:
        def __radd__(self, row):
            return make()

    mapped = jf.vmap(lambda row: row.sum() + len(row + Other()))
    assert mapped(ROWS).tolist() == [total + len(make()) for total in (3, 0, 12)]
