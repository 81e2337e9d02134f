"""Initialisers. Each fills an array in place and returns it, as PyTorch's do.

A weight's shape is (outputs, *kernel, inputs). Draws come from `rng`, or else from the generator
that `jiffy.random.seed` seeds.
"""

from __future__ import annotations

from jiffy import _core
from jiffy import linalg as _linalg
from jiffy.nn import _checks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jiffy._core import Array, Generator

__all__ = [
    "calculate_gain",
    "constant_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_GAINS = {"tanh": 5 / 3, "relu": 2**0.5, "selu": 0.75}
_GAINS |= dict.fromkeys(("linear", "conv1d", "conv2d", "sigmoid"), 1.0)


def _check(owner: str, array: Array, least_axes: int = 0) -> None:
    if not isinstance(array, _core.Array):
        raise TypeError(f"{owner}: expected a Jiffy array to fill, got {type(array).__name__}")
    if array.ndim < least_axes:
        raise ValueError(f"{owner}: expected at least {least_axes} axes, got shape {array.shape}")


def _source(
    owner: str, array: Array, rng: Generator | None, least_axes: int = 0
) -> tuple[Generator, _core.DType]:
    """The generator to draw from, and the dtype to draw in."""
    _check(owner, array, least_axes)
    _checks.float_dtype(owner, array.dtype)
    return _checks.generator(owner, rng), _core.promote_types(array.dtype, _core.float32)


def _filled(array: Array, values: _core._ArrayLike) -> Array:
    array[...] = values
    return array


def _fans(array: Array) -> tuple[int, int]:
    """How many inputs reach an output, and how many outputs an input reaches."""
    if array.size == 0:
        return 1, 1
    return array.size // array.shape[0], array.size // array.shape[-1]


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for an activation. `param` is the slope of 'leaky_relu'."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else _checks.number("calculate_gain", "param", param)
        return float((2 / (1 + slope**2)) ** 0.5)
    if nonlinearity not in _GAINS:
        known = ", ".join(sorted([*_GAINS, "leaky_relu"]))
        raise ValueError(f"calculate_gain: expected one of {known}, got {nonlinearity!r}")
    return float(_GAINS[nonlinearity])


def constant_(array: Array, val: float) -> Array:
    """Fills with one value."""
    _check("constant_", array)
    return _filled(array, val)


def zeros_(array: Array) -> Array:
    """Fills with 0."""
    _check("zeros_", array)
    return _filled(array, 0)


def ones_(array: Array) -> Array:
    """Fills with 1."""
    _check("ones_", array)
    return _filled(array, 1)


def eye_(array: Array) -> Array:
    """Fills a matrix with the identity."""
    _check("eye_", array)
    if array.ndim != 2:
        raise ValueError(f"eye_: expected a matrix, got shape {array.shape}")
    return _filled(array, _core.eye(array.shape[0], array.shape[1], dtype=array.dtype))


def uniform_(
    array: Array, a: float = 0.0, b: float = 1.0, *, rng: Generator | None = None
) -> Array:
    """Uniform from `a` to `b`."""
    rng, dtype = _source("uniform_", array, rng)
    return _filled(array, rng.uniform(a, b, array.shape, dtype=dtype))


def normal_(
    array: Array, mean: float = 0.0, std: float = 1.0, *, rng: Generator | None = None
) -> Array:
    """Normal, with this mean and standard deviation."""
    rng, dtype = _source("normal_", array, rng)
    return _filled(array, rng.normal(mean, std, array.shape, dtype=dtype))


def trunc_normal_(
    array: Array,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    *,
    rng: Generator | None = None,
) -> Array:
    """Normal, but only from `a` to `b`, which are values and not numbers of deviations."""
    rng, dtype = _source("trunc_normal_", array, rng)
    if not (std > 0 and a < b):
        raise ValueError(f"trunc_normal_: expected std > 0 and a < b, got {std=}, {a=}, {b=}")
    draws = rng.truncated_normal((a - mean) / std, (b - mean) / std, array.shape, dtype=dtype)
    return _filled(array, (draws * std + mean).clip(a, b))


def _xavier_std(owner: str, array: Array, gain: float, rng: Generator | None) -> float:
    _source(owner, array, rng, 2)
    return float(_checks.number(owner, "gain", gain, 0) * (2 / sum(_fans(array))) ** 0.5)


def xavier_uniform_(array: Array, gain: float = 1.0, *, rng: Generator | None = None) -> Array:
    """Uniform, with a deviation of `gain * sqrt(2 / (fan_in + fan_out))`. Also called Glorot's."""
    bound = 3**0.5 * _xavier_std("xavier_uniform_", array, gain, rng)
    return uniform_(array, -bound, bound, rng=rng)


def xavier_normal_(array: Array, gain: float = 1.0, *, rng: Generator | None = None) -> Array:
    """Normal, with the deviation of `xavier_uniform_`."""
    return normal_(array, 0.0, _xavier_std("xavier_normal_", array, gain, rng), rng=rng)


def _kaiming_std(owner: str, array: Array, mode: str, gain: float, rng: Generator | None) -> float:
    _source(owner, array, rng, 2)
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"{owner}: mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return float(gain * _fans(array)[mode == "fan_out"] ** -0.5)


def kaiming_uniform_(
    array: Array,
    a: float = 0.0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    *,
    rng: Generator | None = None,
) -> Array:
    """Uniform, with a deviation of `calculate_gain(nonlinearity, a) / sqrt(fan)`. Also He's."""
    gain = calculate_gain(nonlinearity, a)
    bound = 3**0.5 * _kaiming_std("kaiming_uniform_", array, mode, gain, rng)
    return uniform_(array, -bound, bound, rng=rng)


def kaiming_normal_(
    array: Array,
    a: float = 0.0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    *,
    rng: Generator | None = None,
) -> Array:
    """Normal, with the deviation of `kaiming_uniform_`."""
    gain = calculate_gain(nonlinearity, a)
    return normal_(array, 0.0, _kaiming_std("kaiming_normal_", array, mode, gain, rng), rng=rng)


def orthogonal_(array: Array, gain: float = 1.0, *, rng: Generator | None = None) -> Array:
    """`gain` times a random matrix with orthonormal rows, or columns if those are fewer.

    The axes after the first count as one.
    """
    rng, dtype = _source("orthogonal_", array, rng, 2)
    gain = _checks.number("orthogonal_", "gain", gain)
    if array.size == 0:
        return array
    rows, columns = array.shape[0], array.size // array.shape[0]
    q, r = _linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns)), dtype))
    # Without the signs of r, some matrices would be likelier than others.
    q = _core.where(r.diagonal() < 0, -q, q) * gain
    return _filled(array, (q.T if rows < columns else q).reshape(array.shape))


del annotations, TYPE_CHECKING  # Whatever has no underscore is public.
