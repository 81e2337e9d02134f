"""Under vmap a write has the result that it has in a loop, or is refused."""

import numpy as np
import pytest

import jiffy as jf
from jiffy import nn, optim


def through_a_custom_function(count):
    def tally(row):
        count[...] += 1
        return row

    custom = jf.custom_vjp(tally)
    custom.defvjp(lambda row: (tally(row), None), lambda _, g: (g,))
    return jf.grad(custom)(1.0)


WRITES = {
    "update": lambda x: x.__iadd__(1),
    "element": lambda x: x.__setitem__(0, x[0] + 1),
    "slice": lambda x: x.__setitem__(slice(1), x[1:] + 1),
    "scatter": lambda x: x.__setitem__(jf.array([1]), 1),
    "out": lambda x: jf.exp(x, out=x),
    "optimiser": lambda x: optim.SGD([x]).step([jf.ones(2)]),
    "polyak": lambda x: optim.polyak([x], [jf.ones(2)], 0.5),
    "compiled": jf.compile(lambda x: x.__iadd__(1)),
    "scan": lambda x: jf.scan(lambda c, _: (c.__iadd__(1), None), x, length=2),
    "inner rows": lambda x: jf.vmap(lambda row: row.__iadd__(1))(x[:, None]),
    "custom_vjp": through_a_custom_function,
}
each_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


def mapped(effect, rows=None):
    def f(row):
        effect()
        return row.sum()

    return jf.vmap(f)(jf.ones((3, 2)) if rows is None else rows)


@each_write
def test_a_write_to_an_older_array_is_refused(write):
    x = jf.zeros(2)
    with pytest.raises(jf.TransformError, match="loop over the rows"):
        mapped(lambda: write(x))
    assert not x.any()


@each_write
def test_ragged_rows_write_one_by_one(write):
    x, expected = jf.zeros(2), jf.zeros(2)
    mapped(lambda: write(x), jf.Ragged.from_list([[1.0], [], [2.0, 3.0]]))
    for _ in range(3):
        write(expected)
    assert x.tolist() == expected.tolist()


@each_write
def test_the_function_may_write_to_its_own_arrays(write):
    def f(row):
        own = jf.zeros(2)
        write(own)
        return own + row

    rows = jf.arange(6.0).reshape(3, 2)
    assert jf.vmap(f)(rows).tolist() == [f(row).tolist() for row in rows]


def test_an_inner_vmap_may_not_write_to_the_outer_ones_row():
    with pytest.raises(jf.TransformError, match="loop over the rows"):
        jf.vmap(lambda row: mapped(lambda: row.__iadd__(1)))(jf.zeros((2, 2)))


def test_numpys_memory_counts_as_older():
    count = np.zeros(1)
    with pytest.raises(jf.TransformError, match="another library"):
        mapped(lambda: jf.asarray(count).__iadd__(1))


def test_batch_norm_of_what_all_rows_share():
    layer, x = nn.BatchNorm(1), jf.array([[1.0], [3.0]])
    with pytest.raises(jf.TransformError, match="loop over the rows"):
        mapped(lambda: layer(x))
    assert layer.running_mean.tolist() == [0]
    assert mapped(lambda: layer.eval()(x)).tolist() == [2, 2, 2]


def test_a_custom_function_writes_to_the_rows_and_to_what_the_caller_made():
    def f(row):
        own = jf.zeros(1)
        custom = jf.custom_vjp(lambda v: v.__iadd__(own.__iadd__(1)))
        custom.defvjp(lambda v: (v, None), lambda _, g: (g,))
        return custom(row) + own

    rows = jf.zeros((2, 1))
    assert (jf.vmap(f)(rows).tolist(), rows.tolist()) == ([[2], [2]], [[1], [1]])
