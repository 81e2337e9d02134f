"""Loss functions."""

from __future__ import annotations

from jiffy import _core


def mse_loss(
    pred: _core._ArrayLike, target: _core._ArrayLike, reduction: str = "mean"
) -> _core.Array:
    """The squared error. `reduction` is 'mean', 'sum' or 'none'.

    `target` must have the shape of `pred`, or be a scalar: broadcasting a column against a row here
    is nearly always a mistake.
    """
    return _core._mse_loss(pred, target, reduction)


def huber_loss(
    pred: _core._ArrayLike, target: _core._ArrayLike, delta: float = 1.0, reduction: str = "mean"
) -> _core.Array:
    """Half the squared error up to `delta`, and linear beyond. Otherwise like `mse_loss`."""
    return _core._huber_loss(pred, target, delta, reduction)
