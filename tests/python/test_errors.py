"""Bad input raises what NumPy would, says what was wrong, and changes nothing."""

import pickle

import numpy as np
import pytest

import jiffy as jf

# A statement on `x` of shape (2, 3) and `i`, three int32s; its error; the parts of its message.
MISTAKES = [
    ("x + xp.ones(4)", ValueError, "add", "(2, 3)", "(4,)"),
    ("x *= xp.ones((2, 2, 3))", ValueError, "multiply", "(2, 2, 3)", "(2, 3)"),
    ("xp.where(x > 0, x, x.T)", ValueError, "where", "(2, 3)", "(3, 2)"),
    ("xp.exp(x.T, out=x)", ValueError, "exp", "(2, 3)", "(3, 2)"),
    ("xp.sum(x, 0, out=x)", ValueError, "sum", "(3,)", "(2, 3)"),
    ("x @ x", ValueError, "matmul", "(2, 3)", "3 != 2"),
    ("x @ 2", ValueError, "matmul", "()"),
    ("x @= xp.ones((3, 4))", ValueError, "matmul", "(2, 4)", "(2, 3)"),
    ("x.reshape(4, -1)", ValueError, "reshape", "(2, 3)", "(4, -1)"),
    ("x.reshape(-1, -1)", ValueError, "reshape", "(-1, -1)"),
    ("x.squeeze(0)", ValueError, "squeeze", "(2, 3)"),
    ("xp.permute_dims(x, (0,))", ValueError, "permute_dims", "(2, 3)"),
    ("xp.broadcast_to(x, (3, 3))", ValueError, "broadcast_to", "(2, 3)", "(3, 3)"),
    ("xp.concat([x, x.T])", ValueError, "concat", "(2, 3)", "(3, 2)"),
    ("xp.concat([])", ValueError, "concat"),
    ("xp.stack([x, x[0]])", ValueError, "stack", "(2, 3)", "(3,)"),
    ("xp.copyto(x, x.T)", ValueError, "copyto", "(2, 3)", "(3, 2)"),
    ("xp.take_along_axis(x, i, 1)", ValueError, "take_along_axis", "(2, 3)", "(3,)"),
    ("x[:, :0].max(1)", ValueError, "max", "(2, 0)"),
    ("x[:0].argmin()", ValueError, "argmin", "empty"),
    ("x[0] = [1, 2]", ValueError, "(2,)", "(3,)"),
    ("x[[0, 1]] = xp.ones((3, 3))", ValueError, "(3, 3)", "(2, 3)"),
    ("x[...] = [[1, 2, 3], [4, 5]]", ValueError, "ragged"),
    ("x[::0]", ValueError, "step"),
    ("del x[0]", ValueError, "del"),
    ("xp.broadcast_to(i, (2, 3))[0] = 1", ValueError, "read-only"),
    ("i **= -1", ValueError, "pow", "negative"),
    ("x[2]", IndexError, "2", "axis 0", "size 2"),
    ("x[:, -4] = 0", IndexError, "-4", "axis 1", "size 3"),
    ("x[:, [0, 1, 3]] = 9", IndexError, "3", "axis 1", "size 3"),
    ("x[[0, -(2**63)]]", IndexError, str(-(2**63))),
    ("x[0, 0, 0]", IndexError, "3 indices", "(2, 3)"),
    ("x[..., ...]", IndexError, "ellipsis"),
    ("x[[0, 1], [0, 1, 2]]", IndexError, "(2,)", "(3,)"),
    ("x[i > 0] = 0", IndexError, "mask", "(3,)", "(2,)"),
    ("x[1.0]", IndexError, "float"),
    ("x[x]", IndexError, "float32"),
    ("x[2**70]", IndexError),
    ("xp.take(x, [6])", IndexError, "6"),
    ("x.sum(2)", np.exceptions.AxisError, "sum", "axis 2", "dimension 2"),
    ("x.argmax(-3)", np.exceptions.AxisError, "argmax", "axis -3"),
    ("xp.expand_dims(x, 3)", np.exceptions.AxisError, "expand_dims", "axis 3"),
    ("xp.stack([x, x], 3)", np.exceptions.AxisError, "stack", "axis 3"),
    ("x.mean((0, -2))", ValueError, "mean", "repeated"),
    ("x.sum(1.0)", TypeError, "sum", "axis", "float"),
    ("x.sum(axes=1)", TypeError, "sum", "axes"),
    ("xp.add(x)", TypeError, "add", "x2"),
    ("xp.exp('1')", TypeError, "exp", "str"),
    ("xp.add(x, x, out=[0])", TypeError, "add", "out", "list"),
    ("x + None", TypeError, "NoneType"),
    ("~x", TypeError, "invert", "float32"),
    ("i += 0.5", TypeError, "add", "int32", "float"),
    ("i /= 2", TypeError, "divide", "int32"),
    ("xp.copyto(i, x[0])", TypeError, "copyto", "int32", "float32"),
    ("len(x.sum())", TypeError, "0-d"),
    ("hash(x)", TypeError, "unhashable"),
    ("x.astype('float99')", TypeError, "astype", "float99"),
    ("xp.zeros(2.0)", TypeError, "zeros", "float"),
    ("i += 2**31", OverflowError, "add", "2147483648", "int32"),
    ("i[:] = [7, 8, 2**31]", OverflowError, "2147483648", "int32"),
    ("xp.zeros(2, device='cuda')", ValueError, "zeros", "cuda"),
    ("xp.zeros((2, -1))", ValueError, "zeros", "(2, -1)"),
    ("xp.ones((1,) * 65)", ValueError, "ones", "64"),
    ("xp.zeros((2**40, 2**40))", ValueError, "zeros", f"({2**40}, {2**40})"),
    ("xp.empty(2**70)", ValueError, "empty", "too big"),
    ("xp.arange(1e30)", ValueError, "arange", "too big"),
    ("x.reshape(2**62 + 1, 4, -1)", ValueError, "reshape"),
    ("xp.zeros(2**58)", MemoryError, "allocate"),
    ("xp.broadcast_to(x, (2**55, 2, 3)) + 1", MemoryError, "allocate"),
]


def operands(xp):
    return {
        "xp": xp,
        "x": xp.arange(6, dtype="float32").reshape(2, 3),
        "i": xp.arange(3, dtype="int32"),
    }


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: mistake[0])
def test_a_mistake(mistake):
    statement, error, *parts = mistake
    with pytest.raises(error):
        exec(statement, operands(np))
    names = operands(jf)
    with pytest.raises(error) as caught:
        exec(statement, names)
    assert [part for part in parts if part not in str(caught.value)] == []
    assert (names["x"].tolist(), names["i"].tolist()) == ([[0, 1, 2], [3, 4, 5]], [0, 1, 2])


def test_an_axis_error_can_cross_to_another_process():
    with pytest.raises(jf.AxisError) as caught:
        jf.ones(2).sum(1)
    loaded = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(loaded, jf.AxisError)
    assert str(loaded) == str(caught.value)


@pytest.mark.parametrize("kind", [jf.Array, jf.DType, jf.random.Generator])
def test_there_are_no_half_made_objects(kind):
    for make in (kind, lambda: object.__new__(kind), lambda: type("Derived", (kind,), {})()):
        with pytest.raises(TypeError):
            make()
