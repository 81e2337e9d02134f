"""Rotary position embedding."""

from __future__ import annotations

from jiffy import _core
from jiffy._core import Ragged, arange, asarray, float64
from jiffy.nn import _checks
from jiffy.nn._module import Module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = ["RoPE"]


class RoPE(Module):
    """Rotates pair i of the first `dims` features by `scale * position / base ** (2 * i / dims)`.

    The pairs are (i, i + dims / 2), as in Llama's published weights, or with `traditional`
    (2 i, 2 i + 1). It has no parameters, and no longest length.
    """

    def __init__(
        self, dims: int, traditional: bool = False, base: float = 10000.0, scale: float = 1.0
    ) -> None:
        self.dims = _checks.integer("RoPE", "dims", dims, 2)
        if self.dims % 2:
            raise ValueError(f"RoPE: dims must be even, got {dims}")
        self.traditional = bool(traditional)
        self.base = _checks.number("RoPE", "base", base, 1)
        self.scale = _checks.number("RoPE", "scale", scale)

    def forward(self, x: Any, offset: Any = 0) -> Any:
        """`x` is (..., length, features), or a Ragged of (rows, ragged, ..., features).

        Positions count from `offset`: a number, or a vector with one for each of the first axis.
        """
        x, offset = asarray(x), asarray(offset, float64)
        is_ragged = type(x) is Ragged
        if x.ndim < 2 + is_ragged or x.shape[-1] < self.dims:
            raise ValueError(
                f"RoPE: expected sequences of at least {self.dims} features, got shape {x.shape}"
            )
        if offset.ndim > 0 and (x.ndim < 3 or offset.shape != x.shape[:1]):
            raise ValueError(f"RoPE: an offset of shape {offset.shape} does not fit {x.shape}")
        if not is_ragged:
            if offset.ndim > 0:
                offset = offset.reshape(offset.shape + (1,) * (x.ndim - 2))
            return self._rotated(x, arange(x.shape[-2]) + offset)
        count = len(x.values)
        positions = arange(count) + _core.repeat(offset - x.offsets[:-1], x.lengths)
        positions = positions.reshape((count,) + (1,) * (x.ndim - 3))
        return x.with_values(self._rotated(x.values, positions))

    def _rotated(self, x: Any, positions: Any) -> Any:
        x, half = _checks.widened("RoPE", x)
        dims, pairs = self.dims, self.dims // 2
        # In float32, an angle at position 100,000 would be off by 0.004.
        speeds = self.scale * self.base ** (arange(pairs, dtype=float64) / -pairs)
        angles = positions[..., None] * speeds
        dtype = _checks.dtype_of(x)
        cos, sin = _core.cos(angles).astype(dtype), _core.sin(angles).astype(dtype)
        if self.traditional:
            a, b = x[..., :dims:2], x[..., 1:dims:2]
        else:
            a, b = x[..., :pairs], x[..., pairs:dims]
        parts = [a * cos - b * sin, a * sin + b * cos]
        if self.traditional:
            parts = [_core.stack(parts, axis=-1).reshape((*x.shape[:-1], dims))]
        if x.shape[-1] > dims:
            parts.append(x[..., dims:])
        y = _core.concat(parts, axis=-1) if len(parts) > 1 else parts[0]
        return y if half is None else y.astype(half)

    def _settings(self) -> str:
        return str(self.dims) + _checks.changed(
            traditional=(self.traditional, False), base=(self.base, 10000), scale=(self.scale, 1)
        )


_checks.publish(globals())
