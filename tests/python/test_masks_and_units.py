"""Arrays that are more than their elements keep their meaning, or are refused."""

import io
import operator

import numpy as np
import pytest
from scipy import sparse

import jiffy as jf
from jiffy import nn

READINGS = np.ma.masked_equal([4, -999, 1], -999)
OPERATORS = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "lshift", "eq", "lt"]


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_keep_a_mask(name):
    function, n = getattr(operator, name), np.array([1, 1, 3])
    with np.errstate(all="ignore"):
        assert function(READINGS, jf.array(n)).tolist() == function(READINGS, n).tolist()
        assert function(jf.array(n), abs(READINGS)).tolist() == function(n, abs(READINGS)).tolist()


class Wrapper:
    def __array__(self, dtype=None, copy=None):
        return READINGS


WAYS_IN = {
    "asarray": jf.asarray,
    "array": lambda m: jf.array(m, jf.float32),
    "from_dlpack": jf.from_dlpack,
    "__array__": lambda m: jf.asarray(Wrapper()),
    "function": lambda m: jf.multiply(jf.ones(3), m),
    "reduction": jf.sum,
    "list": lambda m: jf.array([m.data, m]),
    "elements": lambda m: jf.array(list(m)),
    "fromiter": lambda m: jf.fromiter(m, jf.float32),
    "stack": lambda m: jf.stack([m, m]),
    "in place": lambda m: operator.iadd(jf.ones(3), m),
    "assignment": lambda m: operator.setitem(jf.ones(3), ..., m),
    "assigned element": lambda m: operator.setitem(jf.ones(3), 0, m[1]),
    "index": lambda m: jf.ones(1000)[m],
    "bool index": lambda m: jf.ones(3)[m < 0],
    "slice": lambda m: jf.ones(3)[: m[1:2].reshape(())],
    "take": lambda m: jf.take(jf.ones(1000), m),
    "where": lambda m: jf.where(m < 0, 1, 2),
    "x @ m": lambda m: jf.eye(3) @ m,
    "m @ x": lambda m: m @ jf.eye(3),
    "layer": lambda m: nn.Linear(3, 1)(m.astype("f")),
    "draw": lambda m: jf.random.default_rng(0).normal(m),
    "Ragged": lambda m: jf.Ragged(m, [0, 3]),
    "beside a Ragged": lambda m: jf.Ragged(jf.ones((2, 3)), [0, 2]) * m,
    "beside a tracer": lambda m: jf.grad(lambda x: (x * m).sum())(jf.ones(3)),
    "grad": lambda m: jf.grad(jf.sum)(m.astype("f")),
    "jvp": lambda m: jf.jvp(jf.sum, (jf.ones(3),), (m.astype("f"),)),
    "vmap": lambda m: jf.vmap(abs)(m),
    "scan": lambda m: jf.scan(lambda c, x: (c + x, None), 0, m),
    "save": lambda m: jf.save(io.BytesIO(), m),
    "savez": lambda m: jf.savez(io.BytesIO(), m=m),
    "save_safetensors": lambda m: jf.save_safetensors(io.BytesIO(), {"m": m}),
}


@pytest.mark.parametrize("way_in", WAYS_IN.values(), ids=WAYS_IN)
def test_masked_elements_are_refused(way_in):
    with pytest.raises(TypeError, match=r"masked elements.*m\.filled"):
        way_in(READINGS)


@pytest.mark.filterwarnings("ignore:.*eager")
def test_a_compiled_function_does_not_lose_a_mask():
    total = jf.compile(lambda m: (jf.ones(3) * m).sum())
    for _ in range(5):
        assert total(np.ma.array(READINGS.data)) == -994
    assert total(READINGS) == 5


def test_a_mask_that_hides_nothing_is_no_obstacle():
    for mask in (np.ma.nomask, [False, False]):
        assert jf.asarray(np.ma.array([1, 2], mask=mask)).tolist() == [1, 2]


class Metres(np.ndarray):
    unit = 1


def test_a_unit_is_kept_or_refused():
    lengths = np.ones(2).view(Metres)
    assert type(jf.ones(2) * lengths) is type(lengths * jf.ones(2)) is Metres
    for lose in (jf.asarray, jf.sqrt, lambda q: jf.array([q]), jf.ones(2).__iadd__):
        with pytest.raises(TypeError, match="has the unit"):
            lose(lengths)


def test_a_subclass_that_means_no_more_is_an_array():
    n = np.ones(2).view(np.memmap)
    assert type(jf.ones(2) * n) is type(n * jf.ones(2)) is type(jf.asarray(n)) is jf.Array


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_is_not_multiplied_elementwise():
    x, matrix = jf.eye(2), np.matrix([[1, 2], [3, 4]])
    for operands in ((x, matrix), (matrix, x)):
        with pytest.raises(TypeError, match="Use @"):
            operator.mul(*operands)
        assert operator.matmul(*operands).tolist() == matrix.tolist()


def test_a_sparse_matrix_multiplies_but_does_not_convert():
    matrix = sparse.csr_array([[1, 2], [3, 4]])
    assert (jf.ones(2) @ matrix).tolist() == [4, 6]
    with pytest.raises(TypeError, match="toarray"):
        jf.asarray(matrix)
    with pytest.raises(TypeError, match="in place"):
        operator.imatmul(jf.eye(2), matrix)
