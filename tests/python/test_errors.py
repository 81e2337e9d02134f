"""Bad input raises what NumPy would, says what was wrong, and changes nothing."""

import inspect
import pickle
import random
import sys
from pathlib import Path

import numpy as np
import pytest
from subprocesses import output_of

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


class Unwilling:
    def refuse(self, *args, **kwargs):
        raise ArithmeticError("no")

    __index__ = __float__ = __array__ = __len__ = __getitem__ = __bool__ = __str__ = refuse


def odd_values():
    """Any size made of these is tiny or impossible."""
    loop = []
    loop.append(loop)
    huge = [2**59, 2**62, 2**63 - 1, -(2**63), 2**63, 2**64, 10**400]
    arrays = [jf.ones((2, 3), dtype) for dtype in ("bool", "uint8", "int64", "bfloat16", "float64")]
    arrays += [
        jf.ones(()),
        jf.ones(3)[::-1],
        jf.ones((3, 0)),
        jf.ones((1,) * 64),
        jf.zeros((), int),
    ]
    arrays += [jf.broadcast_to(1.0, (3, 2)), jf.arange(3), jf.full(2, -(2**63)), jf.full(3, jf.nan)]
    others = [
        *(None, ..., "", "float32", "\udc80", b"ab", 1j, object(), Unwilling(), float, jf.int8),
        *(True, 0, 1, -1, 2, 64, -65, 0.5, 1e300, -1e-300, jf.inf, jf.nan, *huge),
        *((), (0,), (1, 0), (3, -1), (2**40, 2**40), (1,) * 65, (None, ..., [0]), (Unwilling(),)),
        *([], [[]], [1, [2]], [0.5, 2], loop, {"a": jf.ones(2)}, range(3), arrays[:2], [None]),
        *(
            slice(None, None, -(2**63)),
            slice(2**70, 0.5),
            bytearray(3),
            jf.sum,
            jf.nn.Linear(3, 1, rng=jf.random.default_rng(0)),
        ),
        *(np.ones((3, 2)), np.array([None]), np.ones(2, ">f4"), np.uint64(2**64 - 1), np.str_("a")),
    ]
    return arrays, others


def public_callables():
    """Each one's name, itself, and what it must be given first, if anything."""
    rng = jf.random.default_rng(0)
    for module in (jf, jf.linalg, jf.nn, jf.optim):
        for name, value in sorted(vars(module).items()):
            if callable(value) and not name.startswith("_"):
                yield name, value, ()
    for name, value in sorted(vars(jf.random.Generator).items()):
        if callable(value) and not name.startswith("_"):
            yield name, value, (rng,)
    yield "default_rng", jf.random.default_rng, ()
    yield "step", jf.optim.AdamW(jf.ones(3)).step, ()
    yield "pullback", jf.vjp(jf.sin, jf.ones(3))[1], ()
    yield "gradient", jf.grad(lambda x, y=1: jf.sum(jf.multiply(x, y))), ()
    for name, value in sorted(vars(jf.Array).items()):
        if callable(value) and name not in ("__new__", "__getattribute__", "__array_ufunc__"):
            yield name, value, ()


def parameters_of(function):
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        return []


UNUSUAL_ERRORS = {
    "cov": [RuntimeError],  # as in NumPy
    "from_dlpack": [AttributeError],  # as the standard says
    **{name: [OSError] for name in dir(jf) if name.startswith(("load", "save"))},
}


def sweep(calls_each):
    """Returns how many calls gave a result, and how many raised."""
    ordinary = (TypeError, ValueError, LookupError, ArithmeticError, MemoryError, BufferError)
    chooser = random.Random(0)
    arrays, others = odd_values()
    unshared = [v for v in arrays + others if sys.getrefcount(v) < 8 and type(v) not in (int, str)]
    assert len(unshared) > 30
    results = errors = 0

    def choose():
        return chooser.choice(arrays if chooser.random() < 0.5 else others)

    def call_once(function, first, parameters):
        required = sum(p.default is p.empty for p in parameters) - len(first) if parameters else 1
        count = required if chooser.random() < 0.6 else chooser.randrange(5)
        names = [p.name for p in parameters if p.default is not p.empty]
        keywords = {name: choose() for name in names if chooser.random() < 0.2}
        function(*first, *(choose() for _ in range(count)), **keywords)

    for name, function, first in public_callables():
        print(name, file=sys.stderr)  # so that a crash names its cause
        parameters = parameters_of(function)
        before = list(map(sys.getrefcount, unshared))
        for _ in range(calls_each):
            try:
                call_once(function, first, parameters)
                results += 1
            except (*ordinary, jf.TransformError, *UNUSUAL_ERRORS.get(name, ())):
                errors += 1
        assert list(map(sys.getrefcount, unshared)) == before, f"{name} leaks or drops references"
        jf.set_num_threads(1)
    return results, errors


def test_every_public_function_survives_odd_arguments(tmp_path):
    script = f"""
        import os, sys
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        from test_errors import sweep
        os.chdir({str(tmp_path)!r})  # Some of the values are good names for files.
        print(*sweep(400))
    """
    results, errors = map(int, output_of(script))
    assert min(results, errors) > 10_000
