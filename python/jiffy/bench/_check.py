"""Comparing a library's results with the expected ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._results import MISMATCH, Failure

# Wide enough for float32 sums taken in any order, and narrow enough to notice a DQN update that
# leaves out the weight decay, its smallest term.
_RELATIVE = 1e-5
_ABSOLUTE = 5e-6


def check(
    results: dict[str, Any], expected: dict[str, Any], tolerance: tuple[float, float] | None = None
) -> None:
    """Raise a `Failure` that names the first value to differ."""
    relative, absolute = tolerance or (_RELATIVE, _ABSOLUTE)
    for name, value in expected.items():
        if name not in results:
            raise Failure(MISMATCH, f"{name} is missing")
        got, want = np.asarray(results[name]), np.asarray(value)
        if got.shape != want.shape:
            raise Failure(MISMATCH, f"{name} has shape {got.shape}, not {want.shape}")
        # Where NumPy's default makes float64, the other libraries' make float32.
        if got.dtype != want.dtype and not (got.dtype == np.float32 and want.dtype == np.float64):
            raise Failure(MISMATCH, f"{name} has dtype {got.dtype}, not {want.dtype}")
        if not np.allclose(got, want, rtol=relative, atol=absolute, equal_nan=True):
            error = np.abs(got.astype(complex) - want).max()
            raise Failure(MISMATCH, f"{name} is off by {error:.2g}")
