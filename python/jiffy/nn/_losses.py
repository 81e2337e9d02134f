"""Loss functions. Classes lie on the last axis.

A term whose target or weight is 0 adds nothing, even if its log-probability is minus infinity.
"""

from __future__ import annotations

from jiffy import _core
from jiffy._core import Ragged, asarray, expand_dims, int64, take, where
from jiffy.nn import _checks
from jiffy.nn._checks import beside, dtype_of, widened

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_INFINITY = float("inf")


def _reduced(owner: str, losses: Any, reduction: str, half: Any, count: Any = None) -> Any:
    """`count` is what a mean divides by, if not the number of losses. A count of 0 gives 0."""
    if reduction == "mean":
        result = losses.mean() if count is None else losses.sum() / where(count == 0, 1, count)
    elif reduction == "sum":
        result = losses.sum()
    elif reduction == "none":
        result = losses
    else:
        raise ValueError(f"{owner}: reduction must be 'mean', 'sum' or 'none', got {reduction!r}")
    return result if half is None else result.astype(half)


def _check_target(owner: str, pred: Any, target: Any, shape: tuple[Any, ...]) -> None:
    if target.shape != shape:
        hint = "" if shape == pred.shape else ". The classes must be on the last axis"
        raise ValueError(
            f"{owner}: expected a target of shape {shape} for predictions of shape {pred.shape}, "
            f"got {target.shape}{hint}"
        )
    if type(pred) is Ragged and not _core.array_equal(pred.offsets, target.offsets):
        raise ValueError(f"{owner}: the target's rows and the predictions' differ in length")


def _pair(owner: str, pred: Any, target: Any) -> tuple[Any, Any, Any]:
    """Both in one float dtype, and the half precision to go back to. The target may be a scalar."""
    pred, half = widened(owner, pred)
    if getattr(getattr(target, "dtype", None), "kind", "") == "c":
        raise TypeError(f"{owner}: expected a real target, got {target.dtype}")
    target = beside(pred, target)
    if target.ndim:
        _check_target(owner, pred, target, pred.shape)
    return pred, target, half


def _times(factor: Any, term: Any) -> Any:
    """The product, in which 0 times infinity is 0, in the gradient too."""
    return factor * where((factor == 0) & _core.isinf(term), 0, term)


def _weighted(owner: str, name: str, losses: Any, weight: Any) -> Any:
    if weight is None:
        return losses
    weight = beside(losses, weight)
    result = _times(weight, losses)
    if result.shape != losses.shape:
        raise ValueError(
            f"{owner}: {name} of shape {weight.shape} does not broadcast to {losses.shape}"
        )
    return result


def _class_weights(owner: str, scores: Any, weight: Any) -> Any:
    if scores.ndim == 0 or scores.shape[-1] is None or scores.shape[-1] == 0:
        raise ValueError(f"{owner}: expected classes on the last axis, got shape {scores.shape}")
    if weight is None:
        return None
    weight = beside(scores, weight)
    if weight.shape != scores.shape[-1:]:
        raise ValueError(
            f"{owner}: expected a weight for each of {scores.shape[-1]} classes, "
            f"got shape {weight.shape}"
        )
    return weight


def _labels(owner: str, scores: Any, target: Any, ignore_index: int) -> tuple[Any, Any]:
    """The labels, with 0 for those to ignore, and which those are."""
    if target.dtype is not int64:
        if target.dtype.kind not in "iub":
            raise TypeError(
                f"{owner}: a target of shape {target.shape} for predictions of shape "
                f"{scores.shape} must hold integer classes, got {target.dtype}"
            )
        target = target.astype(int64)
    _check_target(owner, scores, target, scores.shape[:-1])
    ignored = target == _checks.integer(owner, "ignore_index", ignore_index, None)
    # A negative label is put out of range, which takes no look at the values.
    return where(ignored, 0, where(target < 0, scores.shape[-1], target)), ignored


def _picked(owner: str, scores: Any, labels: Any) -> Any:
    """Each label's score."""
    if type(scores) is Ragged:
        return scores.with_values(_picked(owner, scores.values, labels.values))
    try:
        return _core.take_along_axis(scores, labels[..., None], -1)[..., 0]
    except IndexError:
        raise IndexError(
            f"{owner}: each label must be from 0 to {scores.shape[-1] - 1}, or ignore_index"
        ) from None


def _label_losses(
    owner: str, log_probs: Any, labels: Any, ignored: Any, weight: Any
) -> tuple[Any, Any]:
    """The loss for each label, and the weight of them all."""
    losses = where(ignored, 0, -_picked(owner, log_probs, labels))
    if weight is None:
        return losses, (~ignored).sum().astype(dtype_of(losses))
    weights = where(ignored, 0, take(weight, labels))
    return _times(weights, losses), weights.sum()


def _uniform_losses(log_probs: Any, weight: Any) -> Any:
    """The cross entropy with an even spread over the classes that are not masked."""
    possible = log_probs != -_INFINITY
    terms = where(possible, log_probs, 0)
    total = (terms if weight is None else terms * weight).sum(-1)
    return -total / possible.sum(-1).astype(dtype_of(total))


def cross_entropy(
    logits: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    """The negative log-probability of `target` under `softmax(logits)`, over the last axis.

    `target` holds integer classes, or probabilities in the shape of `logits`. `weight` has one
    entry for each class. A label equal to `ignore_index` adds nothing, whatever its logits, and a
    mean is over the others. Smoothing is spread over the classes whose logit is not -inf.
    """
    owner = "cross_entropy"
    logits, half = widened(owner, logits)
    weight = _class_weights(owner, logits, weight)
    smoothing = label_smoothing and _checks.number(owner, "label_smoothing", label_smoothing, 0, 1)
    given, target = target, asarray(target)
    if target.ndim == logits.ndim and target.dtype in _checks.FLOATS:
        _check_target(owner, logits, target, logits.shape)
        target, count = beside(logits, given), None
        ignored = ((target == 0) & (logits == -_INFINITY)).all(-1)
        log_probs = _core.log_softmax(where(expand_dims(ignored, -1), 0, logits))
        losses = -_times(target if weight is None else target * weight, log_probs).sum(-1)
    else:
        labels, ignored = _labels(owner, logits, target, ignore_index)
        # Padding may have every logit masked, and its NaN would reach the gradient.
        log_probs = _core.log_softmax(where(expand_dims(ignored, -1), 0, logits))
        losses, count = _label_losses(owner, log_probs, labels, ignored, weight)
    if smoothing:
        spread = where(ignored, 0, _uniform_losses(log_probs, weight))
        losses = spread if smoothing == 1 else losses * (1 - smoothing) + spread * smoothing
    return _reduced(owner, losses, reduction, half, count)


def nll_loss(
    log_probs: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Any:
    """`cross_entropy` for integer classes, from log-probabilities."""
    log_probs, half = widened("nll_loss", log_probs)
    weight = _class_weights("nll_loss", log_probs, weight)
    labels, ignored = _labels("nll_loss", log_probs, asarray(target), ignore_index)
    losses, count = _label_losses("nll_loss", log_probs, labels, ignored, weight)
    return _reduced("nll_loss", losses, reduction, half, count)


def binary_cross_entropy_with_logits(
    logits: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Any:
    """The negative log-probability of `target`, from 0 to 1, under `sigmoid(logits)`.

    `weight` scales each loss and `pos_weight` its positive term. Both broadcast.
    """
    owner = "binary_cross_entropy_with_logits"
    logits, target, half = _pair(owner, logits, target)
    likely, opposite = logits > 0, -logits
    # The two softplus terms share this. `abs` would lose the gradient at 0.
    tail = _core.log1p(_core.exp(where(likely, opposite, logits)))
    if_true = _times(target, where(likely, 0, opposite) + tail)
    if_false = _times(1 - target, where(likely, logits, 0) + tail)
    losses = _weighted(owner, "pos_weight", if_true, pos_weight) + if_false
    return _reduced(owner, _weighted(owner, "weight", losses, weight), reduction, half)


def binary_cross_entropy(
    probs: Any, target: Any, weight: Any = None, *, reduction: str = "mean"
) -> Any:
    """The same from probabilities. Each logarithm is at least -100, and NaN outside 0 to 1."""
    owner = "binary_cross_entropy"
    probs, target, half = _pair(owner, probs, target)
    never, always = probs == 0, probs == 1
    yes = where(never, -100, _core.log(where(never, 1, probs))).clip(-100)
    no = where(always, -100, _core.log1p(-where(always, 0, probs)))
    losses = (target - 1) * no - target * yes
    return _reduced(owner, _weighted(owner, "weight", losses, weight), reduction, half)


def kl_div(
    log_probs: Any, target: Any, *, reduction: str = "mean", log_target: bool = False
) -> Any:
    """`target * (log(target) - log_probs)`. With `log_target`, the target is a logarithm too.

    As in PyTorch, 'mean' is over all elements. 'batchmean' divides the sum by the length of the
    first axis, which gives the mean divergence of a batch of distributions.
    """
    if reduction not in ("mean", "batchmean", "sum", "none"):
        raise ValueError(
            f"kl_div: reduction must be 'mean', 'batchmean', 'sum' or 'none', got {reduction!r}"
        )
    log_probs, target, half = _pair("kl_div", log_probs, target)
    if log_target:
        logs, target = target, _core.exp(target)
        never = target == 0
    else:
        never = target == 0
        logs = _core.log(where(never, 1, target))
    losses = target * where(never, 0, logs - log_probs)
    if reduction == "batchmean":
        total = losses.sum() / (losses.shape[0] if losses.ndim else 1)
        return total if half is None else total.astype(half)
    return _reduced("kl_div", losses, reduction, half)


def mse_loss(pred: Any, target: Any, reduction: str = "mean") -> _core.Array:
    """The squared error. `reduction` is 'mean', 'sum' or 'none'.

    `target` must have the shape of `pred`, or be a scalar: broadcasting a column against a row here
    is nearly always a mistake. For a `Ragged` the mean is over all its elements, and 'none' gives
    a `Ragged`.
    """
    loss: _core.Array = _core._mse_loss(pred, target, reduction)
    return loss


def huber_loss(pred: Any, target: Any, delta: float = 1.0, reduction: str = "mean") -> _core.Array:
    """Half the squared error up to `delta`, and linear beyond. Otherwise like `mse_loss`."""
    loss: _core.Array = _core._huber_loss(pred, target, delta, reduction)
    return loss


def l1_loss(pred: Any, target: Any, reduction: str = "mean") -> Any:
    """The absolute error. Otherwise like `mse_loss`."""
    pred, target, half = _pair("l1_loss", pred, target)
    return _reduced("l1_loss", abs(pred - target), reduction, half)


def smooth_l1_loss(pred: Any, target: Any, reduction: str = "mean", *, beta: float = 1.0) -> Any:
    """`huber_loss` with `delta=beta`, divided by `beta`. At 0 it is `l1_loss`."""
    beta = _checks.number("smooth_l1_loss", "beta", beta, 0)
    pred, target, half = _pair("smooth_l1_loss", pred, target)
    losses = abs(error := pred - target)
    if beta:
        near = losses < beta
        losses = where(near, _core.square(where(near, error, 0)) * (0.5 / beta), losses - beta / 2)
    return _reduced("smooth_l1_loss", losses, reduction, half)


_checks.publish(globals())
