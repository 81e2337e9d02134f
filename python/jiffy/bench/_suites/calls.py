"""The cost of one call, on arrays so small that the arithmetic is free.

Overhead has the commonest calls in every library, and Everyday many more beside NumPy, where none
should be slower in Jiffy. Calls has the least that a call can cost, beside an interface built for
nothing else. Statements are in NumPy's spelling, with `xp` for the library.
"""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._adapters import Adapter, Statement
from .._adapters.numpy import ADAPTER as NUMPY
from .._libraries import FIRST_MODES
from .._program import Program
from . import Case, Suite

# By a case's name, where that is not its source. An adapter lists the ones it spells otherwise.
_SOURCES: dict[str, str | Statement] = {
    **{x: f"xp.{x}" for x in ("exp(a)", "maximum(a, b)", "where(a > b, a, b)", "concat([a, b])")},
    "zeros((8,))": "xp.zeros((8,))",
    "asarray([1.0, ...])": "xp.asarray([1.0, 2.0, 3.0, 4.0])",
    "p.argmax().item()": Statement("index = p.argmax().item()", result="index"),
    "copyto(b, a)": Statement("xp.copyto(b, a)", result="b"),
    # It finds that the array is already what was asked for, and returns it.
    "empty call": Statement("xp.asarray(a)", result="a"),
}

_OVERHEAD = """
    a + b; a * 2.0; exp(a); maximum(a, b); where(a > b, a, b)
    a.sum(); m.sum(axis=1); p.argmax().item(); x @ w; m + a
    m[i]; a[1:5]; m.reshape((64,)); concat([a, b]); zeros((8,)); asarray([1.0, ...]); copyto(b, a)
"""

_EVERYDAY = """
    a - 1; a / b; a // b; a % b; a**2; b**a; -a; abs(a); a == b; i // 2; i & 1; ~k
    xp.sqrt(b); xp.log(b); xp.tanh(a); xp.sin(a); xp.arcsinh(a); xp.hypot(a, b); xp.sign(a)
    xp.floor(a); xp.round(a, 2); xp.clip(a, 0, 1); xp.isnan(a); xp.isclose(a, b)
    xp.allclose(a, b); xp.array_equal(a, b); xp.nan_to_num(a)
    z * z; abs(z); xp.exp(z); xp.conj(z); z @ z
    a.mean(); a.std(); a.max(); a.prod(); k.any(); a.cumsum(); a.cumprod(); xp.count_nonzero(k)
    xp.median(a); xp.quantile(a, 0.25); xp.nanmean(a); xp.average(a, weights=b); xp.bincount(i)
    xp.histogram(a, 4)[0]; xp.diff(a); xp.cov(m); xp.interp(a, s, b)
    xp.sort(a); xp.argsort(a); xp.unique(i); xp.searchsorted(s, a); xp.isin(i, i)
    xp.nonzero(k)[0]; xp.argwhere(k)
    a[3]; m[1, 2]; m[1]; m[:, 1]; m[1:, :2]; a[None]; m[..., 0]; a[k]; m[i, i]; m[:, i]
    xp.take(a, i); xp.take_along_axis(a, i, 0); list(a)[0]; a.tolist()[0]
    m.T; m.ravel(); m.flatten(); a.copy(); a.astype(xp.int32); xp.squeeze(m); xp.expand_dims(a, 0)
    xp.swapaxes(m, 0, 1); xp.moveaxis(m, 0, 1); xp.flip(a); xp.broadcast_to(a, (2, 8))
    xp.stack([a, b]); xp.hstack([a, b]); xp.vstack([a, b]); xp.split(a, 2)[0]; xp.append(a, b)
    xp.roll(a, 1); xp.tile(a, 2); xp.repeat(a, 2); xp.pad(a, 1); xp.meshgrid(a, b)[0]
    xp.tril(m); xp.diag(a); xp.diagonal(m); xp.trace(m)
    xp.ones(8); xp.full(8, 2.0); xp.zeros_like(a); xp.arange(8); xp.linspace(0, 1, 8); xp.eye(3)
    xp.array([[1, 2], [3, 4]]); xp.asarray(a); xp.array([a, b])
    xp.dot(a, b); xp.outer(a, b); xp.vecdot(m, a); xp.tensordot(m, m); xp.einsum('ij,j->i', m, a)
    xp.cross(v, v[::-1]); xp.kron(v, v); xp.convolve(a, v)
    xp.linalg.norm(a); xp.linalg.solve(p, v); xp.linalg.inv(p); xp.linalg.det(p)
    xp.linalg.cholesky(p); xp.linalg.eigh(p)[0]; abs(xp.linalg.qr(p)[1]); xp.linalg.svd(p)[1]
    xp.linalg.pinv(p); xp.linalg.lstsq(p, v)[0]; xp.linalg.matrix_power(p, 3)
"""
_WRITES = ["a[3] = 1.0", "a[2:4] = 1.0", "a[k] = 0.0", "a[i] = v[0]", "a *= 1.0", "a.fill(0)"]
_SOURCES |= {write: Statement(write, result="a") for write in _WRITES}


def _program(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    spelling = adapter.spellings.get(case, _SOURCES.get(case, case))
    if isinstance(spelling, str):
        spelling = Statement(adapter.force.format(spelling), result=spelling)

    def variables() -> dict[str, Any]:
        adapter.set_training(False)
        return {"xp": adapter.namespace, **{name: adapter.array(x) for name, x in inputs.items()}}

    def results() -> dict[str, Any]:
        exec(spelling.source, names := variables())
        value = eval(spelling.result, names)
        return {"the result": value if isinstance(value, int) else adapter.to_numpy(value)}

    return Program(spelling.source, variables, results)


def _program_without_lookups(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    """Looking a function up is a large part of so short a call, and may build it."""
    program, lookup = _program(adapter, case, inputs), re.compile(r"\bxp\.(\w+)")
    found = {name: getattr(adapter.namespace, name) for name in lookup.findall(program.statement)}
    statement = lookup.sub(r"\1", program.statement)
    return Program(statement, lambda: program.variables() | found, program.results)


def _cases(listing: str, inputs: dict[str, Any]) -> list[Case]:
    names = re.split(r"\s*[;\n]\s*", listing.strip())
    return [Case(name, inputs, _program(NUMPY, name, inputs).results()) for name in names]


def _overhead() -> list[Case]:
    random = np.random.default_rng(0)
    shapes = {"a": (8,), "b": (8,), "m": (8, 8), "x": (1, 4), "w": (4, 128)}
    inputs = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    inputs |= {"p": np.array([0.25, 0.75], np.float32), "i": np.array([5, 0, 7, 2], np.int64)}
    return _cases(_OVERHEAD, inputs)


def _everyday() -> list[Case]:
    a, b, *rows = np.random.default_rng(0).standard_normal((10, 8), np.float32)
    m = np.array(rows)
    inputs = {"a": a, "b": abs(b), "m": m, "s": np.sort(a), "k": a > 0}
    inputs |= {"v": b[:3], "p": m[:3] @ m[:3].T, "z": a + 1j * b, "i": np.array([5, 0, 7, 2])}
    return _cases(_EVERYDAY + ";".join(_WRITES), inputs)


def _calls() -> list[Case]:
    a, b = np.random.default_rng(0).standard_normal((2, 8), np.float32)
    return _cases("empty call; copyto(b, a)", {"a": a, "b": b})


_suite = partial(Suite, program=_program, block_seconds=0.01, unit="ns", summarise=True)

_ZEROS_NOTE = "zeros and asarray make each library's default dtype, which in NumPy is float64."
OVERHEAD = _suite(
    "overhead", "Overhead", FIRST_MODES, _overhead, fixed_costs=True, notes=(_ZEROS_NOTE,)
)
EVERYDAY = _suite(
    "everyday", "Everyday functions", ("jiffy", "numpy"), _everyday, block_seconds=0.004
)
_EMPTY_NOTE = (
    "The empty call is given one array: it is TVM's nop, or else a conversion that finds"
    " nothing to convert."
)
CALLS = _suite("calls", "Calls", (*FIRST_MODES, "tvm-ffi"), _calls, notes=(_EMPTY_NOTE,))
CALLS = replace(CALLS, program=_program_without_lookups, summarise=False)
