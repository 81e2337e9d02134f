"""Linear algebra, with the names of the Array API standard."""

from __future__ import annotations

from jiffy import _core

__all__ = ["vector_norm"]


def vector_norm(
    x: _core._ArrayLike,
    /,
    *,
    axis: _core._Shape | None = None,
    keepdims: bool = False,
    ord: float = 2,
) -> _core.Array:
    """The norm of order `ord` over these axes, or all. Its gradient at the origin is 0."""
    return _core._vector_norm(x, axis, keepdims, ord)
