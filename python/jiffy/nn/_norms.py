"""Normalisation layers. Half precision is normalised in float32."""

from __future__ import annotations

from jiffy import _core
from jiffy._core import Ragged, float32, float64, square, stop_gradient
from jiffy.linalg import vector_norm
from jiffy.nn import _checks
from jiffy.nn._checks import widened
from jiffy.nn._module import Module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


def _scale(norm: Any, count: int, eps: float) -> Any:
    """`(norm**2 / count + eps) ** -0.5`, without the square, which could overflow."""
    return count**0.5 / _core.hypot(norm, (count * eps) ** 0.5)


class _FeatureNorm(Module):
    """A norm over the last axes."""

    def __init__(self, shape: int | Sequence[int], affine: bool, dtype: _core._DTypeLike) -> None:
        owner = type(self).__name__
        count = max(len(shape), 1) if isinstance(shape, (tuple, list)) else 1
        self.normalized_shape = _checks.integers(owner, "normalized_shape", shape, count)
        self._axes = -1 if count == 1 else tuple(range(-count, 0))
        _checks.float_dtype(owner, dtype)
        self.weight = _core.ones(self.normalized_shape, dtype) if affine else None

    def _input(self, x: Any) -> tuple[Any, _core.DType | None]:
        x, half = widened(type(self).__name__, x)
        wanted = self.normalized_shape
        if x.shape[-len(wanted) :] != wanted:
            raise ValueError(
                f"{type(self).__name__}: expected a shape that ends in {wanted}, got {x.shape}"
            )
        return x, half

    def _normalised(self, x: Any, eps: float) -> Any:
        count = 1
        for extent in self.normalized_shape:
            count *= extent
        y = x * _scale(vector_norm(x, axis=self._axes, keepdims=True), count, eps)
        return y if self.weight is None else y * self.weight

    def _described(self, **settings: tuple[Any, Any]) -> str:
        shape = self.normalized_shape
        others = _checks.changed(**settings, elementwise_affine=(self.weight is not None, True))
        return f"{shape if shape[1:] else shape[0]}{others}{_checks.dtype_setting(self.weight)}"


class LayerNorm(_FeatureNorm):
    """`(x - mean) / sqrt(var + eps) * weight + bias` over the last axes, of `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: _core._DTypeLike = float32,
    ) -> None:
        super().__init__(normalized_shape, elementwise_affine, dtype)
        self.eps = _checks.number("LayerNorm", "eps", eps, 0)
        has_bias = elementwise_affine and bias
        self.bias = _core.zeros(self.normalized_shape, dtype) if has_bias else None

    def forward(self, x: Any) -> Any:
        x, half = self._input(x)
        y = self._normalised(x - x.mean(self._axes, keepdims=True), self.eps)
        if self.bias is not None:
            y = y + self.bias
        return y if half is None else y.astype(half)

    def _settings(self) -> str:
        has_bias = self.bias is not None
        return self._described(eps=(self.eps, 1e-5), bias=(has_bias, self.weight is not None))


class RMSNorm(_FeatureNorm):
    """`x / sqrt(mean(x**2) + eps) * weight` over the last axes, of `normalized_shape`.

    `eps` is by default the machine epsilon of float32, or of float64 for such input.
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        *,
        dtype: _core._DTypeLike = float32,
    ) -> None:
        super().__init__(normalized_shape, elementwise_affine, dtype)
        self.eps = None if eps is None else _checks.number("RMSNorm", "eps", eps, 0)

    def forward(self, x: Any) -> Any:
        x, half = self._input(x)
        eps = self.eps
        if eps is None:
            eps = 2.0**-52 if _checks.dtype_of(x) is float64 else 2.0**-23
        y = self._normalised(x, eps)
        return y if half is None else y.astype(half)

    def _settings(self) -> str:
        return self._described(eps=(self.eps, None))


class BatchNorm(Module):
    """Normalises each channel, on the last axis, over all the other axes.

    In training mode it uses the batch's statistics, and moves `running_mean` and `running_var` the
    fraction `momentum` towards them, or keeps their plain average if that is None. In eval mode it
    uses the running ones.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: _core._DTypeLike = float32,
    ) -> None:
        self.num_features = count = _checks.integer("BatchNorm", "num_features", num_features)
        self.eps = _checks.number("BatchNorm", "eps", eps, 0)
        self.momentum = (
            None if momentum is None else _checks.number("BatchNorm", "momentum", momentum, 0, 1)
        )
        self.track_running_stats = bool(track_running_stats)
        _checks.float_dtype("BatchNorm", dtype)
        self.weight = _core.ones(count, dtype) if affine else None
        self.bias = _core.zeros(count, dtype) if affine else None
        if track_running_stats:
            # In half precision, small moves would round to nothing.
            wide = _core.promote_types(dtype, float32)
            self.register_buffer("running_mean", _core.zeros(count, wide))
            self.register_buffer("running_var", _core.ones(count, wide))
            self.register_buffer("num_batches_tracked", _core.zeros((), _core.int64))

    running_mean: _core.Array
    running_var: _core.Array
    num_batches_tracked: _core.Array

    def forward(self, x: Any) -> Any:
        x, half = widened("BatchNorm", x)
        if x.ndim < 1 or x.shape[-1] != self.num_features:
            raise ValueError(
                f"BatchNorm: expected {self.num_features} channels on the last axis, "
                f"got shape {x.shape}"
            )
        y = x.with_values(self._normalised(x.values)) if type(x) is Ragged else self._normalised(x)
        return y if half is None else y.astype(half)

    def _normalised(self, x: Any) -> Any:
        if self.track_running_stats and not self.training:
            x, scale = x - self.running_mean, (self.running_var + self.eps) ** -0.5
        else:
            count = x.size // self.num_features
            if count < 2:
                raise ValueError(
                    "BatchNorm: a batch's statistics need more than one value for each channel, "
                    f"got shape {x.shape}. For a single example, call eval()"
                )
            axes = tuple(range(x.ndim - 1))
            mean = x.mean(axes)
            x = x - mean
            norm = vector_norm(x, axis=axes)
            scale = _scale(norm, count, self.eps)
            if self.track_running_stats:
                self._track(stop_gradient(mean), square(stop_gradient(norm) * (count - 1) ** -0.5))
        return x * scale if self.weight is None else x * (scale * self.weight) + self.bias

    def _track(self, mean: _core.Array, var: _core.Array) -> None:
        rate: Any = self.momentum
        if rate is None:
            rate = 1 / (self.num_batches_tracked + 1).astype(self.running_mean.dtype)
        self.running_mean += (mean - self.running_mean) * rate
        self.running_var += (var - self.running_var) * rate
        self.num_batches_tracked += 1

    def reset_running_stats(self) -> None:
        """Forgets the batches seen so far."""
        if self.track_running_stats:
            self.running_mean.fill(0)
            self.running_var.fill(1)
            self.num_batches_tracked.fill(0)

    def _settings(self) -> str:
        others = _checks.changed(
            eps=(self.eps, 1e-5),
            momentum=(self.momentum, 0.1),
            affine=(self.weight is not None, True),
            track_running_stats=(self.track_running_stats, True),
        )
        return f"{self.num_features}{others}{_checks.dtype_setting(self.weight)}"


_checks.publish(globals())
