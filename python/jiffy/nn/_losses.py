"""Loss functions."""

from __future__ import annotations

from jiffy import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def mse_loss(
    pred: Any,
    target: Any,
    reduction: str = "mean",
) -> _core.Array:
    """The squared error. `reduction` is 'mean', 'sum' or 'none'.

    `target` must have the shape of `pred`, or be a scalar: broadcasting a column against a row here
    is nearly always a mistake. For a `Ragged` the mean is over all its elements, and 'none' gives
    a `Ragged`.
    """
    loss: _core.Array = _core._mse_loss(pred, target, reduction)
    return loss


def huber_loss(
    pred: Any,
    target: Any,
    delta: float = 1.0,
    reduction: str = "mean",
) -> _core.Array:
    """Half the squared error up to `delta`, and linear beyond. Otherwise like `mse_loss`."""
    loss: _core.Array = _core._huber_loss(pred, target, delta, reduction)
    return loss
