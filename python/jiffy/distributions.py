"""Probability distributions, with the interface of `torch.distributions`.

A distribution is a tree of its arrays, so it may be an argument or a result of any transform.
"""

from __future__ import annotations

from dataclasses import dataclass as _dataclass

from jiffy import _core
from jiffy import random as _random

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import NoReturn

__all__ = ["Categorical", "Normal", "kl_divergence"]

_INFINITY = float("inf")
_HALF_LOG_TWO_PI = 0.9189385332046728
_FLOATS = frozenset((_core.float32, _core.float64, _core.float16, _core.bfloat16))
_COMPLEX = (_core.complex64, _core.complex128)


def _float_for(operation: str, dtype: _core.DType) -> _core.DType:
    """The dtype to hold parameters in, which is weak unless one is a float array."""
    if dtype in _COMPLEX:
        raise TypeError(f"{operation}: the parameters must be real, got {dtype}")
    return dtype if dtype in _FLOATS else _core._result_type(1.0)


def _rows(name: str, values: _core._ArrayLike) -> _core.Array:
    """`values` as floats, with the classes along the last axis."""
    rows = _core.asarray(values)
    if isinstance(rows, _core.Ragged):
        raise TypeError("Categorical: cannot take a Ragged. Use vmap over its rows, or its values")
    if rows.ndim == 0 or rows.shape[-1] == 0:
        raise ValueError(
            f"Categorical: {name} needs at least one class on its last axis, got shape {rows.shape}"
        )
    if rows.dtype in _FLOATS:
        return rows
    dtype = _float_for("Categorical", rows.dtype)
    return rows.astype(dtype if hasattr(values, "dtype") else _core.float32)


def _generator(operation: str, rng: _core.Generator | None) -> _core.Generator:
    if rng is None:
        return _random._default
    if not isinstance(rng, _core.Generator):
        raise TypeError(f"{operation}: rng must come from jiffy.random.default_rng, got {rng!r}")
    return rng


def _size(operation: str, sample_shape: Sequence[int], batch: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return (*sample_shape, *batch)
    except TypeError:
        raise TypeError(
            f"{operation}: sample_shape must be a tuple of integers, got {sample_shape!r}"
        ) from None


@_dataclass(init=False, repr=False, eq=False)
class Categorical:
    """A choice among the classes along the last axis of `probs` or of `logits`.

    Give one of the two; neither need be normalised. A probability of 0 or a logit of `-inf` masks
    its class, which is then never drawn and puts no NaN in a value or a gradient.
    """

    logits: _core.Array
    """The normalised log-probabilities."""
    _probs: _core.Array | None  # Kept if given, since `exp` has no slope at a masked class.

    has_rsample = False

    def __init__(
        self, probs: _core._ArrayLike | None = None, logits: _core._ArrayLike | None = None
    ) -> None:
        if probs is None and logits is not None:
            logits = _rows("logits", logits)
            _core._check_logits(logits)
            self.logits = _core.log_softmax(logits, -1)
            self._probs = None
        elif logits is None and probs is not None:
            probs = _rows("probs", probs)
            totals = probs.sum(-1, keepdims=True)
            _core._check_probs(probs, totals)
            masked = probs == 0
            self.logits = _core.where(
                masked, -_INFINITY, _core.log(_core.where(masked, 1, probs)) - _core.log(totals)
            )
            self._probs = probs / totals
        else:
            raise ValueError("Categorical: give either probs or logits")

    @property
    def probs(self) -> _core.Array:
        """The probabilities, which sum to 1 along the last axis."""
        return _core.exp(self.logits) if self._probs is None else self._probs

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape of one draw."""
        return self.logits.shape[:-1]

    @property
    def mode(self) -> _core.Array:
        """The likeliest class, and the first of several."""
        return (self.logits if self._probs is None else self._probs).argmax(-1)

    def sample(
        self, sample_shape: Sequence[int] = (), *, rng: _core.Generator | None = None
    ) -> _core.Array:
        """int64 classes of shape `sample_shape + batch_shape`, from `rng` or the default one."""
        size = None
        if sample_shape != ():
            size = _size("Categorical.sample", sample_shape, self.batch_shape)
        return _generator("Categorical.sample", rng).categorical(self.logits, -1, size)

    def rsample(
        self, sample_shape: Sequence[int] = (), *, rng: _core.Generator | None = None
    ) -> NoReturn:
        """Raises, as PyTorch's does."""
        raise NotImplementedError(
            "Categorical.rsample: a class has no gradient. Use sample, and differentiate log_prob"
        )

    def log_prob(self, value: _core._ArrayLike) -> _core.Array:
        """The log-probability of the classes in `value`, which broadcasts with `batch_shape`."""
        logits = self.logits
        classes = _core._as_classes(value, logits.shape[-1])
        if logits.ndim == 1:
            return _core.take(logits, classes)
        classes = classes[..., None]
        if classes.ndim < logits.ndim:
            classes = classes[(None,) * (logits.ndim - classes.ndim)]
        elif classes.ndim > logits.ndim:
            logits = logits[(None,) * (classes.ndim - logits.ndim)]
        given, batch = classes.shape[:-1], logits.shape[:-1]
        if given != batch and any(
            a != b and 1 not in (a, b) for a, b in zip(given, batch, strict=True)
        ):
            raise ValueError(
                f"Categorical.log_prob: cannot broadcast a value of shape {_core.shape(value)} "
                f"with the batch shape {self.batch_shape}"
            )
        return _core.take_along_axis(logits, classes, -1).squeeze(-1)

    def entropy(self) -> _core.Array:
        """The entropy in nats, of shape `batch_shape`."""
        probs = self.probs
        # Not only -inf is set aside: a mask such as -3e38 would overflow in the backward pass.
        return (probs * _core.where(probs == 0, 0, -self.logits)).sum(-1)

    def __repr__(self) -> str:
        return f"Categorical(logits: {self.logits.shape})"


@_dataclass(init=False, repr=False, eq=False)
class Normal:
    """Independent normal distributions, with mean `loc` and standard deviation `scale`.

    The two are broadcast together. For a diagonal Gaussian, sum `log_prob` over the last axis.
    """

    loc: _core.Array
    scale: _core.Array

    has_rsample = True

    def __init__(self, loc: _core._ArrayLike, scale: _core._ArrayLike) -> None:
        # Numbers stay numbers until the dtype is known, so that 0.1 beside float64 is exact.
        loc, scale = _operand(loc), _operand(scale)
        dtype = _float_for("Normal", _core._result_type(loc, scale))
        loc, scale = _core.asarray(loc, dtype), _core.asarray(scale, dtype)
        _core._check_normal(loc, scale)
        self.loc, self.scale = _core.broadcast_arrays(loc, scale)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape of one draw."""
        return self.loc.shape

    @property
    def mean(self) -> _core.Array:
        """`loc`."""
        return self.loc

    @property
    def mode(self) -> _core.Array:
        """`loc`."""
        return self.loc

    @property
    def stddev(self) -> _core.Array:
        """`scale`."""
        return self.scale

    @property
    def variance(self) -> _core.Array:
        """The square of `scale`."""
        return _core.square(self.scale)

    def sample(
        self, sample_shape: Sequence[int] = (), *, rng: _core.Generator | None = None
    ) -> _core.Array:
        """Draws of shape `sample_shape + batch_shape`, from `rng` or the default generator."""
        draws: _core.Array = _core.stop_gradient(self._draw("Normal.sample", sample_shape, rng))
        return draws

    def rsample(
        self, sample_shape: Sequence[int] = (), *, rng: _core.Generator | None = None
    ) -> _core.Array:
        """The same as `sample`, but gradients reach `loc` and `scale` through the draws."""
        return self._draw("Normal.rsample", sample_shape, rng)

    def _draw(
        self, operation: str, sample_shape: Sequence[int], rng: _core.Generator | None
    ) -> _core.Array:
        size = _size(operation, sample_shape, self.loc.shape)
        dtype = _core.float32 if self.loc.weak_type else self.loc.dtype
        if dtype is _core.float32 or dtype is _core.float64:
            return self.loc + self.scale * _generator(operation, rng).standard_normal(size, dtype)
        noise = _generator(operation, rng).standard_normal(size)
        return (self.loc + self.scale * noise).astype(dtype)

    def log_prob(self, value: _core._ArrayLike) -> _core.Array:
        """The logarithm of the density at `value`, which broadcasts with `batch_shape`."""
        z = _core.subtract(value, self.loc) / self.scale
        return -0.5 * z * z - _core.log(self.scale) - _HALF_LOG_TWO_PI

    def entropy(self) -> _core.Array:
        """The entropy in nats, of shape `batch_shape`."""
        return _core.log(self.scale) + (0.5 + _HALF_LOG_TWO_PI)

    def __repr__(self) -> str:
        return f"Normal(loc: {self.loc.shape}, scale: {self.scale.shape})"


def _operand(value: _core._ArrayLike) -> _core._ArrayLike:
    if isinstance(value, (list, tuple)):
        weak: _core.Array = _core.atleast_1d(value)  # asarray would round the floats.
        return weak
    return value if isinstance(value, (_core.Array, float, int)) else _core.asarray(value)


def kl_divergence(p: Categorical | Normal, q: Categorical | Normal) -> _core.Array:
    """KL(p || q) in nats, for two distributions of one kind whose batch shapes broadcast.

    It is infinite, with a gradient of zero, where `q` masks a class that `p` does not.
    """
    if isinstance(p, Normal) and isinstance(q, Normal):
        ratio = p.scale / q.scale
        z = (p.loc - q.loc) / q.scale
        return 0.5 * (ratio * ratio - 1 + z * z) - _core.log(ratio)
    if isinstance(p, Categorical) and isinstance(q, Categorical):
        if p.logits.shape[-1] != q.logits.shape[-1]:
            raise ValueError(
                f"kl_divergence: p has {p.logits.shape[-1]} classes and q has {q.logits.shape[-1]}"
            )
        probs = p.probs
        is_possible, q_masks = probs != 0, q.logits == -_INFINITY
        total = (probs * _core.where(is_possible & ~q_masks, p.logits - q.logits, 0)).sum(-1)
        return _core.where((is_possible & q_masks).any(-1), _INFINITY, total)
    raise NotImplementedError(
        "kl_divergence: expected two Categorical or two Normal distributions, "
        f"got {type(p).__name__} and {type(q).__name__}"
    )


del annotations, TYPE_CHECKING  # Whatever has no underscore is public.
