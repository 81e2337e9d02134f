"""Optimisers, schedules, and other updates of a model's parameters."""

from __future__ import annotations

from jiffy import _core
from jiffy._schedules import (
    cosine_decay,
    exponential_decay,
    join_schedules,
    linear_schedule,
    step_decay,
    warmup_schedule,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, ClassVar, TypeAlias, TypeVar

    from jiffy._schedules import Rate

    _Tree = TypeVar("_Tree")
    _Number: TypeAlias = float | _core.Array

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Optimizer",
    "RMSprop",
    "clip_grad_norm",
    "clip_grad_value",
    "cosine_decay",
    "exponential_decay",
    "join_schedules",
    "linear_schedule",
    "polyak",
    "step_decay",
    "warmup_schedule",
]


def _option(name: str, doc: str) -> Any:
    """An attribute that is kept in the optimiser's array of options."""

    def get(self: Optimizer) -> float:
        return float(self._options[self._option_names.index(name)])

    def set(self: Optimizer, value: _Number) -> None:
        self._set_options(self._option_names.index(name), value)

    return property(get, set, doc=doc)


class Optimizer:
    """The base of the optimisers, whose algorithms and defaults are PyTorch's.

    `model` is a Module or any tree of Jiffy arrays. `lr` is a number, or a schedule: a function of
    the number of steps taken, as a 0-d array. The numbers given to the constructor are also
    attributes, which may be set between steps.
    """

    _method: ClassVar[int]  # see Method in src/ops/training/optimizers.h
    _option_names: ClassVar[tuple[str, ...]]
    _moment_names: ClassVar[tuple[str, str, str]]
    _settings: ClassVar[tuple[str, ...]]  # the constructor's arguments after lr

    # Trees like the model, for the optimisers that keep them.
    _first_moments: Any = None
    _second_moments: Any = None
    _velocities: Any = None

    def __init__(self, model: Any, lr: _Number | Rate, *options: float) -> None:
        if not hasattr(self, "_method"):
            raise TypeError("Optimizer is only a base class; use SGD, RMSprop, Adam or AdamW")
        self._options = _core._pack_options(self._method, 0, *options)
        self._model = model
        self._steps = _core.zeros((), _core.int64)
        self._schedule: Rate | None = None
        self.lr = lr

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_schedule": None} | state)  # Older pickles lack it.

    def step(self, grads: Any) -> None:
        """Updates the model in place, from gradients in a tree of the same structure."""
        if self._schedule is not None:
            self._set_options(0, self._schedule(self._steps.copy()))
        _core._take_step(
            self._method,
            self._model,
            grads,
            self._first_moments,
            self._second_moments,
            self._velocities,
            self._options,
            self._steps,
        )

    @property
    def steps(self) -> int:
        """How many steps it has taken."""
        return int(self._steps)

    @property
    def lr(self) -> float:
        """The learning rate of the next step. Set it to a number, a 0-d array or a schedule."""
        return float(self.learning_rate)

    @lr.setter
    def lr(self, value: _Number | Rate) -> None:
        if callable(value):
            self._schedule = value
        else:
            self._set_options(0, value)
            self._schedule = None

    @property
    def learning_rate(self) -> _core.Array:
        """`lr` as a new 0-d float64 array, which a compiled function can read and stay compiled."""
        if self._schedule is None:
            return self._options[0]
        return _core.array(self._schedule(self._steps.copy()), _core.float64)

    @learning_rate.setter
    def learning_rate(self, value: _Number | Rate) -> None:
        self.lr = value

    def state_dict(self) -> dict[str, _core.Array]:
        """The step count, the options and the moments by name. They are not copies."""
        state = {"steps": self._steps}
        state |= {name: self._options[i, ...] for i, name in enumerate(self._option_names)}
        trees = (self._first_moments, self._second_moments, self._velocities)
        for name, tree in zip(self._moment_names, trees, strict=True):
            if isinstance(tree, _core.Array):
                state[name] = tree
            else:
                state |= {f"{name}.{path}": x for path, x in _core._named_leaves(tree)}
        return state

    def load_state_dict(self, state: Mapping[str, _core._ArrayLike]) -> None:
        """Copies in what `state_dict` gave, or raises and changes nothing. A schedule stays."""
        from jiffy._state import Slots

        operation = f"{type(self).__name__}.load_state_dict"
        Slots(operation, self).restore({name: _core.array(x) for name, x in state.items()})

    def __repr__(self) -> str:
        shown = [f"lr={self._schedule or self.lr!r}"]
        shown += (f"{name}={getattr(self, name)!r}" for name in self._settings)
        return f"{type(self).__name__}({', '.join(shown)})"

    def _new_moments(self) -> Any:
        return _core._new_moments(self._method, self._model)

    def _check_option(self, position: int, value: _Number) -> None:
        """Reads no array, so that a compiled step may set an option."""
        is_array = isinstance(value, _core.Array)
        if not is_array:
            _core._check_option(self._method, position, value)
        gains_momentum = self._option_names[position] == "momentum" and self._velocities is None
        if gains_momentum and (is_array or value != 0):
            raise ValueError(
                f"{type(self).__name__}: it was made without momentum, and keeps no velocities. "
                "Make a new optimiser"
            )

    def _set_options(self, first: int, *values: _Number) -> None:
        for position, value in enumerate(values, first):
            self._check_option(position, value)
        for position, value in enumerate(values, first):
            self._options[position] = value


class SGD(Optimizer):
    """Stochastic gradient descent, with momentum if that is not 0."""

    _method = 0
    _option_names = ("lr", "momentum", "dampening", "weight_decay", "nesterov")
    _moment_names = ("", "", "momentum_buffer")
    _settings = _option_names[1:]

    def __init__(
        self,
        model: Any,
        lr: _Number | Rate = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(model, lr, momentum, dampening, weight_decay, float(bool(nesterov)))
        velocities = self._new_moments()  # It checks the model too.
        self._velocities = velocities if momentum != 0 else None

    momentum: float = _option("momentum", "How much of the velocity each step keeps.")
    dampening: float = _option("dampening", "The velocity gains 1 - dampening times the gradient.")
    weight_decay: float = _option("weight_decay", "How much of a parameter joins its gradient.")

    @property
    def nesterov(self) -> bool:
        """Whether a step looks ahead along the velocity."""
        return bool(self._options[4])


class RMSprop(Optimizer):
    """Divides gradients by their running root mean square, or if `centered` their deviation."""

    _method = 1
    _option_names = ("lr", "alpha", "eps", "weight_decay", "momentum")
    _moment_names = ("grad_avg", "square_avg", "momentum_buffer")
    _settings = (*_option_names[1:], "centered")

    def __init__(
        self,
        model: Any,
        lr: _Number | Rate = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
    ) -> None:
        super().__init__(model, lr, alpha, eps, weight_decay, momentum)
        self._first_moments = self._new_moments() if centered else None
        self._second_moments = self._new_moments()
        self._velocities = self._new_moments() if momentum != 0 else None

    alpha: float = _option("alpha", "How much of the running averages each step keeps.")
    eps: float = _option("eps", "What is added to the denominator.")
    weight_decay: float = _option("weight_decay", "How much of a parameter joins its gradient.")
    momentum: float = _option("momentum", "How much of the velocity each step keeps.")

    @property
    def centered(self) -> bool:
        """Whether the gradients' running mean is taken out of the denominator."""
        return self._first_moments is not None


class Adam(Optimizer):
    """Adam. Its weight decay is added to the gradient."""

    _method = 2
    _option_names = ("lr", "beta1", "beta2", "eps", "weight_decay")
    _moment_names = ("exp_avg", "exp_avg_sq", "")
    _settings = ("betas", "eps", "weight_decay")

    def __init__(
        self,
        model: Any,
        lr: _Number | Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        beta1, beta2 = betas
        super().__init__(model, lr, beta1, beta2, eps, weight_decay)
        self._first_moments = self._new_moments()
        self._second_moments = self._new_moments()

    eps: float = _option("eps", "What is added to the denominator.")
    weight_decay: float = _option("weight_decay", "How strongly the parameters are drawn to 0.")

    @property
    def betas(self) -> tuple[float, float]:
        """How much of the first and of the second moment each step keeps."""
        return float(self._options[1]), float(self._options[2])

    @betas.setter
    def betas(self, values: tuple[float, float]) -> None:
        beta1, beta2 = values
        self._set_options(1, beta1, beta2)


class AdamW(Adam):
    """Adam with decoupled weight decay: a step multiplies parameters by 1 - lr * weight_decay."""

    _method = 3

    def __init__(
        self,
        model: Any,
        lr: _Number | Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(model, lr, betas, eps, weight_decay)


def polyak(target: Any, source: Any, tau: float) -> None:
    """Moves `target` the fraction `tau` of the way to `source`, in place; 1 copies it.

    It covers every float array of a Module, including frozen parameters and buffers.
    """
    _core._polyak(target, source, tau)


def clip_grad_norm(grads: _Tree, max_norm: float) -> tuple[_Tree, _core.Array]:
    """Returns new gradients whose joint 2-norm is at most `max_norm`, and the norm they had."""
    return _core._clip_grad_norm(grads, max_norm)


def clip_grad_value(grads: _Tree, clip_value: float) -> _Tree:
    """Returns new gradients, with each element limited to [-clip_value, clip_value]."""
    clipped: _Tree = _core._clip_grad_value(grads, clip_value)
    return clipped


if not TYPE_CHECKING:

    def __getattr__(name):
        from jiffy._habits import missing

        raise missing(__name__, name)


del annotations, TYPE_CHECKING  # Whatever has no underscore is public.
