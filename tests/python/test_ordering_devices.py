"""The sets, searches and statistics that the op table leaves out, on the test devices."""

import numpy as np
import pytest
from devices import DEVICES, to
from op_table.data import assert_same_bits

import jiffy as jf

RNG = np.random.default_rng(0)
COUNTS = jf.array(RNG.integers(0, 6, 24))
REALS = jf.array(RNG.normal(size=24), dtype=jf.float64)

CALLS = {
    "unique": lambda n, x: jf.unique(n, True, True, True),
    "unique rows": lambda n, x: jf.unique(n.reshape(12, 2) % 2, True, True, True, axis=0),
    "unique of nothing": lambda n, x: jf.unique(n[:0].reshape(0, 2), True, True, True, axis=0),
    "unique's gradient": lambda n, x: jf.grad(lambda y: jf.unique(y.round() + y * 0).sum())(x),
    "intersect1d": lambda n, x: jf.intersect1d(n, n[:3] + 1, return_indices=True),
    "union1d": lambda n, x: jf.union1d(n, [9, 1]),
    "setdiff1d": lambda n, x: jf.setdiff1d(n, n[:2]),
    "setxor1d": lambda n, x: jf.setxor1d(n, n[:3] + 4),
    "isin of a number": lambda n, x: jf.isin(n, 2),
    "sorter": lambda n, x: jf.searchsorted(x, n, sorter=jf.argsort(x)),
    "bincount": lambda n, x: (jf.bincount(n), jf.bincount(n[:0], minlength=2)),
    "bincount's gradient": lambda n, x: jf.grad(lambda w: (jf.bincount(n, w) ** 2).sum())(x),
    "histogram's rule": lambda n, x: jf.histogram(x, "auto", density=True),
    "histogram's edges": lambda n, x: jf.histogram(x, [-1, 0, 2], weights=n),
    "histogram2d": lambda n, x: jf.histogram2d(n, x, [3, [-1, 0, 1]], [(0, 5), None]),
    "unwrap": lambda n, x: jf.unwrap(x * 5),
    "vander": lambda n, x: jf.vander(x, 3),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_it_gives_the_bits_of_the_cpu(call, device):
    expected = jf.tree.leaves(call(COUNTS, REALS))
    actual = jf.tree.leaves(call(*to(device, (COUNTS, REALS))))
    for got, wanted in zip(actual, expected, strict=True):
        assert got.device == device
        assert_same_bits(to("cpu", got), wanted)


@pytest.mark.parametrize("device", DEVICES)
def test_values_are_checked_there(device):
    counts, reals = to(device, (COUNTS, REALS))
    with pytest.raises(ValueError, match="bincount: the array has a negative element, -1"):
        jf.bincount(counts - 2)
    with pytest.raises(ValueError, match="digitize: the bins' edges must ascend or descend"):
        jf.digitize(counts, reals)
