"""Pooling layers. Channels come last, and a window is pooled along one axis after the other."""

from __future__ import annotations

from jiffy import _core
from jiffy._core import arange, isnan, where
from jiffy.nn import _checks
from jiffy.nn._module import Module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, ClassVar

# A longer window is gathered and reduced, so that the number of calls stays bounded.
_MOST_SLICES = 8


class _Windows:
    """Where the windows lie along one axis, which counts from the end."""

    def __init__(self, pool: _Pool, shape: tuple[int, ...], axis: int) -> None:
        self.axis, self.length = axis, shape[axis]
        self.size, self.stride = pool.kernel_size[axis + 1], pool.stride[axis + 1]
        self.padding, self.dilation = pool.padding[axis + 1], pool.dilation[axis + 1]
        span = self.dilation * (self.size - 1) + 1
        room = self.length + 2 * self.padding - span
        self.count = (room + (self.stride - 1 if pool.ceil_mode else 0)) // self.stride + 1
        if pool.ceil_mode and (self.count - 1) * self.stride >= self.length + self.padding:
            self.count -= 1  # The last one would start in the padding.
        if self.count < 1 or self.length == 0:
            raise ValueError(
                f"{type(pool).__name__}: a window of {span} does not fit axis {axis} of shape "
                f"{shape}, with the channels last"
            )
        self.after = max((self.count - 1) * self.stride + span - self.padding - self.length, 0)

    def padded(self, x: Any, fill: Any) -> Any:
        if not self.padding and not self.after:
            return x
        widths = [(0, 0)] * x.ndim
        widths[self.axis] = (self.padding, self.after)
        return _core.pad(x, widths, constant_values=fill)

    def slices(self, x: Any) -> list[Any]:
        """The first element of each window, the second, and so on."""
        extent, rest = (self.count - 1) * self.stride + 1, (slice(None),) * (-1 - self.axis)
        starts = range(0, self.size * self.dilation, self.dilation)
        return [x[(..., slice(start, start + extent, self.stride), *rest)] for start in starts]

    def gathered(self, x: Any) -> Any:
        """The windows, whose elements lie along `axis`."""
        positions = arange(self.count)[:, None] * self.stride + arange(self.size) * self.dilation
        return _core.take(x, positions, self.axis)


class _Pool(Module):
    _rank: ClassVar[int]

    def __init__(
        self, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
    ) -> None:
        owner, rank = type(self).__name__, self._rank
        self.kernel_size = _checks.integers(owner, "kernel_size", kernel_size, rank)
        self.stride = (
            self.kernel_size if stride is None else _checks.integers(owner, "stride", stride, rank)
        )
        self.padding = _checks.integers(owner, "padding", padding, rank, 0)
        self.dilation = _checks.integers(owner, "dilation", dilation, rank)
        self.ceil_mode = bool(ceil_mode)
        if any(2 * p > k for p, k in zip(self.padding, self.kernel_size, strict=True)):
            raise ValueError(
                f"{owner}: padding must be at most half of kernel_size, "
                f"got {padding} and {kernel_size}"
            )

    def _windows(self, x: Any) -> list[_Windows]:
        """The width's come first, so that a tie goes to the first element in reading order."""
        owner = type(self).__name__
        if type(x) is _core.Ragged:
            raise TypeError(f"{owner}: cannot take a Ragged. Use vmap over its rows")
        if not self._rank < x.ndim <= self._rank + 2:
            axes = "L, C" if self._rank == 1 else "H, W, C"
            raise ValueError(f"{owner}: expected shape (N, {axes}) or ({axes}), got {x.shape}")
        return [_Windows(self, x.shape, -2 - i) for i in range(self._rank)]

    def _settings(self) -> str:
        compact = _checks.compact
        return str(compact(self.kernel_size)) + _checks.changed(
            stride=(compact(self.stride), compact(self.kernel_size)),
            padding=(compact(self.padding), 0),
            dilation=(compact(self.dilation), 1),
            ceil_mode=(self.ceil_mode, False),
        )


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, dilation, ceil_mode)

    def forward(self, x: Any) -> Any:
        x = _core.asarray(x)
        if x.dtype not in _checks.FLOATS:
            raise TypeError(f"{type(self).__name__}: expected floats, got {x.dtype}")
        for windows in self._windows(x):
            x, axis = windows.padded(x, -float("inf")), windows.axis
            # Neither way uses `max`, which would share the gradient of a tie.
            if windows.size > _MOST_SLICES:
                x = windows.gathered(x)
                x = _core.take_along_axis(x, x.argmax(axis, keepdims=True), axis).squeeze(axis)
                continue
            x, *others = windows.slices(x)
            for other in others:
                x = where((other > x) | isnan(other), other, x)
            if not others:
                x = x.copy()
        return x


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, 1, ceil_mode)
        self.count_include_pad = bool(count_include_pad)

    def forward(self, x: Any) -> Any:
        x, half = _checks.widened(type(self).__name__, x)
        divisor: Any = 1
        for windows in self._windows(x):
            x = windows.padded(x, 0)
            if windows.size > _MOST_SLICES:
                x = windows.gathered(x).sum(windows.axis)
            else:
                first, *others = windows.slices(x)
                x = sum(others, first)
            divisor = divisor * self._counts(windows, _checks.dtype_of(x))
        return x / divisor if half is None else (x / divisor).astype(half)

    def _counts(self, windows: _Windows, dtype: _core.DType) -> Any:
        """How many elements count in each window."""
        counted = windows.padding if self.count_include_pad else 0
        if windows.padding <= counted and windows.after <= counted:
            return windows.size
        starts = arange(windows.count) * windows.stride - windows.padding
        counts = (starts + windows.size).clip(None, windows.length + counted) - starts.clip(
            -counted
        )
        return counts.astype(dtype).reshape(-1, *[1] * (-1 - windows.axis))

    def _settings(self) -> str:
        others = _checks.changed(count_include_pad=(self.count_include_pad, True))
        return super()._settings() + others


class MaxPool1d(_MaxPool):
    """The largest element in each window along L, of (N, L, C) or (L, C).

    `stride` is by default the window's size. Of equal elements, the first gets the gradient.
    """

    _rank = 1


class MaxPool2d(_MaxPool):
    """`MaxPool1d` for (N, H, W, C) or (H, W, C). Each size is an integer or a pair."""

    _rank = 2


class AvgPool1d(_AvgPool):
    """The mean of each window along L, of (N, L, C) or (L, C). `stride` is by default its size."""

    _rank = 1


class AvgPool2d(_AvgPool):
    """`AvgPool1d` for (N, H, W, C) or (H, W, C). Each size is an integer or a pair."""

    _rank = 2


_checks.publish(globals())
