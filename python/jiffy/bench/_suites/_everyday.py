"""NumPy's everyday functions on tiny arrays. None should be slower in Jiffy."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._adapters import Adapter, Statement, _numpy
from .._timing import Program
from . import Case, Suite
from ._overhead import statement_program

_EXPRESSIONS = [
    *("a - 1", "a / b", "a // b", "a % b"),
    *("a**2", "b**a", "-a", "abs(a)"),
    *("a == b", "i // 2", "i & 1", "~k"),
    *("xp.sqrt(b)", "xp.log(b)", "xp.tanh(a)", "xp.sin(a)"),
    *("xp.arcsinh(a)", "xp.hypot(a, b)", "xp.sign(a)", "xp.floor(a)"),
    *("xp.round(a, 2)", "xp.clip(a, 0, 1)", "xp.isnan(a)", "xp.isclose(a, b)"),
    *("xp.allclose(a, b)", "xp.array_equal(a, b)", "xp.nan_to_num(a)"),
    *("z * z", "abs(z)", "xp.exp(z)", "xp.conj(z)"),
    *("z @ z",),
    *("a.mean()", "a.std()", "a.max()", "a.prod()"),
    *("k.any()", "a.cumsum()", "a.cumprod()", "xp.count_nonzero(k)"),
    *("xp.median(a)", "xp.quantile(a, 0.25)", "xp.nanmean(a)", "xp.average(a, weights=b)"),
    *("xp.bincount(i)", "xp.histogram(a, 4)[0]", "xp.diff(a)", "xp.cov(m)"),
    *("xp.interp(a, s, b)",),
    *("xp.sort(a)", "xp.argsort(a)", "xp.unique(i)", "xp.searchsorted(s, a)"),
    *("xp.isin(i, i)", "xp.nonzero(k)[0]", "xp.argwhere(k)"),
    *("a[3]", "m[1, 2]", "m[1]", "m[:, 1]"),
    *("m[1:, :2]", "a[None]", "m[..., 0]", "a[k]"),
    *("m[i, i]", "m[:, i]", "xp.take(a, i)", "xp.take_along_axis(a, i, 0)"),
    *("list(a)[0]", "a.tolist()[0]"),
    *("m.T", "m.ravel()", "m.flatten()", "a.copy()"),
    *("a.astype(xp.int32)", "xp.squeeze(m)", "xp.expand_dims(a, 0)", "xp.swapaxes(m, 0, 1)"),
    *("xp.moveaxis(m, 0, 1)", "xp.flip(a)", "xp.broadcast_to(a, (2, 8))"),
    *("xp.stack([a, b])", "xp.hstack([a, b])", "xp.vstack([a, b])", "xp.split(a, 2)[0]"),
    *("xp.append(a, b)", "xp.roll(a, 1)", "xp.tile(a, 2)", "xp.repeat(a, 2)"),
    *("xp.pad(a, 1)", "xp.meshgrid(a, b)[0]", "xp.tril(m)", "xp.diag(a)"),
    *("xp.diagonal(m)", "xp.trace(m)"),
    *("xp.ones(8)", "xp.full(8, 2.0)", "xp.zeros_like(a)", "xp.arange(8)"),
    *("xp.linspace(0, 1, 8)", "xp.eye(3)", "xp.array([[1, 2], [3, 4]])", "xp.asarray(a)"),
    *("xp.array([a, b])",),
    *("xp.dot(a, b)", "xp.outer(a, b)", "xp.vecdot(m, a)", "xp.tensordot(m, m)"),
    *("xp.einsum('ij,j->i', m, a)", "xp.cross(v, v[::-1])", "xp.kron(v, v)", "xp.convolve(a, v)"),
    *("xp.linalg.norm(a)", "xp.linalg.solve(p, v)", "xp.linalg.inv(p)", "xp.linalg.det(p)"),
    *(
        "xp.linalg.cholesky(p)",
        "xp.linalg.eigh(p)[0]",
        "abs(xp.linalg.qr(p)[1])",
        "xp.linalg.svd(p)[1]",
    ),
    *("xp.linalg.pinv(p)", "xp.linalg.lstsq(p, v)[0]", "xp.linalg.matrix_power(p, 3)"),
]
_WRITES = ["a[3] = 1.0", "a[2:4] = 1.0", "a[k] = 0.0", "a[i] = v[0]", "a *= 1.0", "a.fill(0)"]


def _cases() -> list[Case]:
    random = np.random.default_rng(0)
    a, b, *rows = random.standard_normal((10, 8), dtype=np.float32)
    m = np.array(rows)
    inputs: dict[str, Any] = {"a": a, "b": abs(b), "m": m, "s": np.sort(a), "k": a > 0}
    inputs |= {"v": b[:3], "p": m[:3] @ m[:3].T, "z": a + 1j * b, "i": np.array([5, 0, 7, 2])}
    return [
        Case(name, inputs, _program(_numpy.ADAPTER, name, inputs).results())
        for name in _EXPRESSIONS + _WRITES
    ]


def _program(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    return statement_program(adapter, Statement(case, "a") if case in _WRITES else case, inputs)


SUITE = Suite(
    name="everyday",
    title="Everyday functions",
    libraries=("jiffy", "numpy"),
    cases=_cases,
    program=_program,
    unit="ns",
    block_seconds=0.004,
    summarise=True,
)
