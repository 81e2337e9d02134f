"""Optimisers, and other updates of a model's parameters."""

from __future__ import annotations

from jiffy import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    _Tree = TypeVar("_Tree")

__all__ = ["AdamW", "clip_grad_norm", "polyak"]


class AdamW:
    """Adam with decoupled weight decay, with PyTorch's defaults and results.

    `model` is a Module or any tree of Jiffy arrays. `lr`, `betas`, `eps` and `weight_decay` are
    also attributes, which may be set between steps.
    """

    def __init__(
        self,
        model: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        beta1, beta2 = betas
        self._options = _core._adamw_options(lr, beta1, beta2, eps, weight_decay)
        self._model = model
        self._first_moments = _core._adamw_moments(model)
        self._second_moments = _core._adamw_moments(model)
        self._steps = _core.zeros((), _core.int64)

    def step(self, grads: Any) -> None:
        """Updates the model in place, from gradients in a tree of the same structure."""
        _core._adamw_step(
            self._model,
            grads,
            self._first_moments,
            self._second_moments,
            self._options,
            self._steps,
        )

    def _set_options(self, first: int, *values: float | _core.Array) -> None:
        """Reads no array, so that a compiled step may follow a schedule."""
        numbers = [0.0] * 5
        for position, value in enumerate(values, first):
            numbers[position] = 0.0 if isinstance(value, _core.Array) else value
        _core._adamw_options(*numbers)
        for position, value in enumerate(values, first):
            self._options[position] = value

    @property
    def lr(self) -> float:
        """The learning rate."""
        return float(self._options[0])

    @lr.setter
    def lr(self, value: float) -> None:
        self._set_options(0, value)

    @property
    def betas(self) -> tuple[float, float]:
        """How much of the first and of the second moment each step keeps."""
        return float(self._options[1]), float(self._options[2])

    @betas.setter
    def betas(self, values: tuple[float, float]) -> None:
        beta1, beta2 = values
        self._set_options(1, beta1, beta2)

    @property
    def eps(self) -> float:
        """What is added to the denominator."""
        return float(self._options[3])

    @eps.setter
    def eps(self, value: float) -> None:
        self._set_options(3, value)

    @property
    def weight_decay(self) -> float:
        """Each step multiplies the parameters by 1 - lr * weight_decay."""
        return float(self._options[4])

    @weight_decay.setter
    def weight_decay(self, value: float) -> None:
        self._set_options(4, value)


def polyak(target: Any, source: Any, tau: float) -> None:
    """Moves `target` the fraction `tau` of the way to `source`, in place; 1 copies it.

    It covers every float array of a Module, including frozen parameters and buffers.
    """
    _core._polyak(target, source, tau)


def clip_grad_norm(grads: _Tree, max_norm: float) -> tuple[_Tree, _core.Array]:
    """Returns new gradients whose joint 2-norm is at most `max_norm`, and the norm they had."""
    return _core._clip_grad_norm(grads, max_norm)


def __dir__() -> list[str]:
    """Leaves out what the module imports for its own use."""
    return [name for name in globals() if name in __all__ or name.startswith("__")]
