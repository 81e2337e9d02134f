"""Convolution layers. Channels come last."""

from __future__ import annotations

from jiffy import _core, random
from jiffy._core import Ragged, asarray, concat
from jiffy._transforms import vmap
from jiffy.nn import _checks
from jiffy.nn._module import Module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, ClassVar

_PAD_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class _Convolution(Module):
    _rank: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int] | str = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        dtype: _core._DTypeLike = _core.float32,
        rng: random.Generator | None = None,
    ) -> None:
        owner, rank = type(self).__name__, self._rank
        self.in_channels = _checks.integer(owner, "in_channels", in_channels)
        self.out_channels = _checks.integer(owner, "out_channels", out_channels)
        self.kernel_size = _checks.integers(owner, "kernel_size", kernel_size, rank)
        self.stride = _checks.integers(owner, "stride", stride, rank)
        self.dilation = _checks.integers(owner, "dilation", dilation, rank)
        self.groups = _checks.integer(owner, "groups", groups)
        if self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"{owner}: groups must divide in_channels and out_channels, "
                f"got {groups}, {in_channels} and {out_channels}"
            )
        self.padding: tuple[int, ...] | str
        if not isinstance(padding, str):
            self.padding = _checks.integers(owner, "padding", padding, rank, 0)
        elif padding not in ("same", "valid"):
            raise ValueError(f"{owner}: padding must be 'same', 'valid' or sizes, got {padding!r}")
        elif padding == "same" and max(self.stride) > 1:
            raise ValueError(f"{owner}: padding='same' needs a stride of 1, got {stride}")
        else:
            self.padding = padding
        if padding_mode not in _PAD_MODES:
            known = ", ".join(map(repr, _PAD_MODES))
            raise ValueError(f"{owner}: padding_mode must be one of {known}, got {padding_mode!r}")
        self.padding_mode = padding_mode
        _checks.float_dtype(owner, dtype)
        uniform = _checks.generator(owner, rng).uniform
        shape = (self.out_channels, *self.kernel_size, self.in_channels // self.groups)
        bound = (shape[-1] * shape[1] * (shape[2] if rank == 2 else 1)) ** -0.5
        self.weight = uniform(-bound, bound, shape).astype(dtype, copy=False)
        self.bias = uniform(-bound, bound, shape[0]).astype(dtype, copy=False) if bias else None

    def _margins(self) -> list[tuple[int, int]]:
        """The padding before and after each spatial axis."""
        if not isinstance(self.padding, str):
            return [(size, size) for size in self.padding]
        if self.padding == "valid":
            return [(0, 0)] * self._rank
        totals = [d * (k - 1) for k, d in zip(self.kernel_size, self.dilation, strict=True)]
        return [(total // 2, total - total // 2) for total in totals]

    def _input(self, x: Any) -> Any:
        x = asarray(x)
        if not self._rank < x.ndim <= self._rank + 2 or x.shape[-1] != self.in_channels:
            axes = f"{'L' if self._rank == 1 else 'H, W'}, {self.in_channels}"
            raise ValueError(
                f"{type(self).__name__}: expected shape (N, {axes}) or ({axes}), with the "
                f"channels last, got {x.shape}"
            )
        return x

    def _batch(self, x: Any) -> Any:
        padding = self.padding
        if isinstance(padding, str) or self.padding_mode != "zeros":
            margins = self._margins()
            if self.padding_mode == "zeros" and all(a == b for a, b in margins):
                padding = tuple(size for size, _ in margins)
            else:
                x = _core.pad(x, [(0, 0), *margins, (0, 0)], _PAD_MODES[self.padding_mode])
                padding = (0, 0)
        y = self._convolved(x, padding)
        return y if self.bias is None else y + self.bias

    def _convolved(self, x: Any, padding: Any) -> Any:
        raise NotImplementedError

    def _settings(self) -> str:
        compact = _checks.compact
        others = _checks.changed(
            kernel_size=(compact(self.kernel_size), None),
            stride=(compact(self.stride), 1),
            padding=(compact(self.padding), 0),
            dilation=(compact(self.dilation), 1),
            groups=(self.groups, 1),
            bias=(self.bias is not None, True),
            padding_mode=(self.padding_mode, "zeros"),
        )
        dtype = _checks.dtype_setting(self.weight)
        return f"{self.in_channels}, {self.out_channels}{others}{dtype}"


class Conv1d(_Convolution):
    """`jiffy.conv1d` and a bias, on (N, L, C), (L, C) or a Ragged. `weight` is (O, K, C / groups).

    Each row of a Ragged is padded by itself. A row or a lone sequence that is shorter than the
    window gives an empty one. `padding` may be 'same' or 'valid', and `padding_mode` 'zeros',
    'reflect', 'replicate' or 'circular'. The initialisation is PyTorch's.
    """

    _rank = 1

    def forward(self, x: Any) -> Any:
        x = self._input(x)
        if type(x) is Ragged:
            return vmap(self._sequence, out_axes=_core.RAGGED)(x)
        return self._batch(x) if x.ndim == 3 else self._sequence(x)

    def _convolved(self, x: Any, padding: Any) -> Any:
        return _core.conv1d(
            x, self.weight, self.stride[0], padding[0], self.dilation[0], self.groups
        )

    def _sequence(self, x: Any) -> Any:
        """One sequence, or all of a Ragged's rows at once, by ops that stay batched on those."""
        [(before, after)], [dilation], [stride] = self._margins(), self.dilation, self.stride
        reach = dilation * (self.kernel_size[0] - 1)
        if not _checks.is_row(x) and x.shape[0] + before + after > reach:
            return self._batch(x[None])[0]
        if (before or after) and self.padding_mode != "zeros":
            x = _core.pad(x, [(before, after), (0, 0)], _PAD_MODES[self.padding_mode])
        elif before or after:
            zeros = _core.zeros((max(before, after), self.in_channels), _checks.dtype_of(x))
            x = concat([zeros[:before], x, zeros[:after]], 0)
        taps = [
            x[start : start - reach or None : stride] for start in range(0, reach + 1, dilation)
        ]
        weight = self.weight
        if self.groups == 1:
            y = concat(taps, -1) @ weight.reshape(self.out_channels, -1).T
        elif self.groups == self.in_channels == self.out_channels:
            y = taps[0] * weight[:, 0, 0]
            for k in range(1, len(taps)):
                y = y + taps[k] * weight[:, k, 0]
        else:
            groups = zip(*[_core.split(tap, self.groups, -1) for tap in taps], strict=True)
            matrices = _core.split(weight.reshape(self.out_channels, -1), self.groups)
            y = concat([concat(g, -1) @ m.T for g, m in zip(groups, matrices, strict=True)], -1)
        return y if self.bias is None else y + self.bias


class Conv2d(_Convolution):
    """`jiffy.conv2d` and a bias, on (N, H, W, C) or (H, W, C). `weight` is (O, KH, KW, C / groups).

    Each size is an integer or a pair. Padding and initialisation are as for `Conv1d`.
    """

    _rank = 2

    def forward(self, x: Any) -> Any:
        if type(x) is Ragged:
            raise TypeError("Conv2d: cannot take a Ragged. Use vmap over its rows")
        x = self._input(x)
        return self._batch(x) if x.ndim == 4 else self._batch(x[None])[0]

    def _convolved(self, x: Any, padding: Any) -> Any:
        stride: Any = self.stride
        dilation: Any = self.dilation
        return _core.conv2d(x, self.weight, stride, padding, dilation, self.groups)


_checks.publish(globals())
