"""Activations, as functions and as layers. At a kink the gradient is PyTorch's."""

from __future__ import annotations

from jiffy import _core
from jiffy._core import asarray, erf, exp, expm1, log1p, where
from jiffy._core import relu as relu
from jiffy._core import sigmoid as sigmoid
from jiffy._core import tanh as tanh
from jiffy.nn import _checks
from jiffy.nn._checks import widened
from jiffy.nn._module import Module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar


def leaky_relu(x: Any, negative_slope: float = 0.01) -> Any:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    x = asarray(x)
    return where(x > 0, x, x * negative_slope)


def hardtanh(x: Any, min_val: float = -1.0, max_val: float = 1.0) -> Any:
    """`x` clipped to the bounds, with no gradient at them."""
    if not min_val <= max_val:
        raise ValueError(f"hardtanh: min_val {min_val} is above max_val {max_val}")
    x = asarray(x)
    return where(x <= min_val, min_val, where(x >= max_val, max_val, x))


def relu6(x: Any) -> Any:
    """`x` clipped to between 0 and 6."""
    return hardtanh(x, 0, 6)


def hardsigmoid(x: Any) -> Any:
    """`relu6(x + 3) / 6`."""
    return (hardtanh(x, -3, 3) + 3) / 6


def hardswish(x: Any) -> Any:
    """`x * hardsigmoid(x)`."""
    return hardsigmoid(x) * x


def elu(x: Any, alpha: float = 1.0) -> Any:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    x = asarray(x)
    positive = x > 0
    # An overflow in the branch not taken would reach the gradient.
    return where(positive, x, expm1(where(positive, 0, x)) * alpha)


def selu(x: Any) -> Any:
    """`elu`, with the constants that keep a mean of 0 and a variance of 1."""
    return elu(x, 1.6732632423543772) * 1.0507009873554805


def gelu(x: Any, approximate: str = "none") -> Any:
    """`x` times the normal distribution function of `x`, or with 'tanh' its usual approximation."""
    x, half = widened("gelu", x)
    if approximate == "none":
        y = (erf(x * 0.7071067811865476) + 1) * (x * 0.5)
    elif approximate == "tanh":  # (1 + tanh(u)) / 2 is sigmoid(2 u).
        y = sigmoid((x * x * 0.07135481627260025 + 1.5957691216057308) * x) * x
    else:
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', got {approximate!r}")
    return y if half is None else y.astype(half)


def silu(x: Any) -> Any:
    """`x * sigmoid(x)`, also known as swish."""
    return sigmoid(x) * x


def _softplus(x: Any) -> Any:
    """`logaddexp(x, 0)` in vectorised ops. `abs` and `relu` would lose the gradient at 0."""
    positive = x > 0
    return where(positive, x, 0) + log1p(exp(where(positive, -x, x)))


def softplus(x: Any, beta: float = 1.0, threshold: float = 20.0) -> Any:
    """`log(1 + exp(beta * x)) / beta`, and `x` itself where `beta * x` is above `threshold`."""
    x, half = widened("softplus", x)
    if beta == 0:
        raise ValueError("softplus: beta must not be 0")
    if beta == 1:
        y = where(x > threshold, x, _softplus(x))
    else:
        scaled = x * beta
        y = where(scaled > threshold, x, _softplus(scaled) / beta)
    return y if half is None else y.astype(half)


def mish(x: Any) -> Any:
    """`x * tanh(softplus(x))`."""
    x, half = widened("mish", x)
    y = tanh(_softplus(x)) * x
    return y if half is None else y.astype(half)


def softsign(x: Any) -> Any:
    """`x / (1 + abs(x))`."""
    x = asarray(x)
    return x / (abs(x) + 1)


def logsigmoid(x: Any) -> Any:
    """`log(sigmoid(x))`, which stays finite far below 0."""
    x, half = widened("logsigmoid", x)
    y = -_softplus(-x)
    return y if half is None else y.astype(half)


def glu(x: Any, dim: int = -1) -> Any:
    """The first half of `x` along an axis, times the sigmoid of the second."""
    value, gate = _core.split(x, 2, dim)
    return value * sigmoid(gate)


def softmax(x: Any, dim: int = -1) -> Any:
    """`jiffy.softmax`, with PyTorch's name for the axis."""
    return _core.softmax(x, dim)


def log_softmax(x: Any, dim: int = -1) -> Any:
    """`jiffy.log_softmax`, with PyTorch's name for the axis."""
    return _core.log_softmax(x, dim)


class _Configured(Module):
    """A layer whose repr shows the attributes that differ from `_defaults`."""

    _defaults: ClassVar[dict[str, Any]]

    def _settings(self) -> str:
        pairs = {name: (getattr(self, name), usual) for name, usual in self._defaults.items()}
        return _checks.changed(**pairs).removeprefix(", ")


class _AlongAxis(_Configured):
    _defaults: ClassVar = {"dim": -1}

    def __init__(self, dim: int = -1) -> None:
        self.dim = _checks.integer(type(self).__name__, "dim", dim, None)


class Tanh(Module):
    """`tanh` as a layer."""

    def forward(self, x: Any) -> Any:
        return tanh(x)


class Sigmoid(Module):
    """`sigmoid` as a layer."""

    def forward(self, x: Any) -> Any:
        return sigmoid(x)


class ReLU6(Module):
    """`relu6` as a layer."""

    def forward(self, x: Any) -> Any:
        return relu6(x)


class Hardsigmoid(Module):
    """`hardsigmoid` as a layer."""

    def forward(self, x: Any) -> Any:
        return hardsigmoid(x)


class Hardswish(Module):
    """`hardswish` as a layer."""

    def forward(self, x: Any) -> Any:
        return hardswish(x)


class SELU(Module):
    """`selu` as a layer."""

    def forward(self, x: Any) -> Any:
        return selu(x)


class SiLU(Module):
    """`silu` as a layer."""

    def forward(self, x: Any) -> Any:
        return silu(x)


class Mish(Module):
    """`mish` as a layer."""

    def forward(self, x: Any) -> Any:
        return mish(x)


class Softsign(Module):
    """`softsign` as a layer."""

    def forward(self, x: Any) -> Any:
        return softsign(x)


class LogSigmoid(Module):
    """`logsigmoid` as a layer."""

    def forward(self, x: Any) -> Any:
        return logsigmoid(x)


class GLU(_AlongAxis):
    """`glu` as a layer."""

    def forward(self, x: Any) -> Any:
        return glu(x, self.dim)


class Softmax(_AlongAxis):
    """`softmax` as a layer."""

    def forward(self, x: Any) -> Any:
        return softmax(x, self.dim)


class LogSoftmax(_AlongAxis):
    """`log_softmax` as a layer."""

    def forward(self, x: Any) -> Any:
        return log_softmax(x, self.dim)


class LeakyReLU(_Configured):
    """`leaky_relu` as a layer."""

    _defaults: ClassVar = {"negative_slope": 0.01}

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = _checks.number("LeakyReLU", "negative_slope", negative_slope)

    def forward(self, x: Any) -> Any:
        return leaky_relu(x, self.negative_slope)


class ELU(_Configured):
    """`elu` as a layer."""

    _defaults: ClassVar = {"alpha": 1.0}

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = _checks.number("ELU", "alpha", alpha)

    def forward(self, x: Any) -> Any:
        return elu(x, self.alpha)


class Hardtanh(_Configured):
    """`hardtanh` as a layer."""

    _defaults: ClassVar = {"min_val": -1.0, "max_val": 1.0}

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0) -> None:
        self.min_val = _checks.number("Hardtanh", "min_val", min_val)
        self.max_val = _checks.number("Hardtanh", "max_val", max_val, min_val)

    def forward(self, x: Any) -> Any:
        return hardtanh(x, self.min_val, self.max_val)


class Softplus(_Configured):
    """`softplus` as a layer."""

    _defaults: ClassVar = {"beta": 1.0, "threshold": 20.0}

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        if beta == 0:
            raise ValueError("Softplus: beta must not be 0")
        self.beta = _checks.number("Softplus", "beta", beta)
        self.threshold = _checks.number("Softplus", "threshold", threshold)

    def forward(self, x: Any) -> Any:
        return softplus(x, self.beta, self.threshold)


class GELU(_Configured):
    """`gelu` as a layer."""

    _defaults: ClassVar = {"approximate": "none"}

    def __init__(self, approximate: str = "none") -> None:
        if approximate not in ("none", "tanh"):
            raise ValueError(f"GELU: approximate must be 'none' or 'tanh', got {approximate!r}")
        self.approximate = approximate

    def forward(self, x: Any) -> Any:
        return gelu(x, self.approximate)


class PReLU(Module):
    """`leaky_relu` with a learned slope: one in all, or one for each channel on the last axis."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        *,
        dtype: _core._DTypeLike = _core.float32,
    ) -> None:
        count = _checks.integer("PReLU", "num_parameters", num_parameters)
        _checks.float_dtype("PReLU", dtype)
        self.weight = _core.full(count, _checks.number("PReLU", "init", init), dtype)

    def forward(self, x: Any) -> Any:
        x, count = asarray(x), self.weight.shape[0]
        if count > 1 and x.shape[-1:] != (count,):
            raise ValueError(f"PReLU: expected {count} channels on the last axis, got {x.shape}")
        return where(x > 0, x, x * (self.weight if count > 1 else self.weight[0]))

    def _settings(self) -> str:
        return f"{self.weight.shape[-1]}{_checks.dtype_setting(self.weight)}"


_checks.publish(globals())
