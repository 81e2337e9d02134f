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
        return float(self._states.shared.option(name))

    def set(self: Optimizer, value: _Number) -> None:
        self._set_option(name, value)

    return property(get, set, doc=doc)


class Optimizer:
    """The base of the optimisers, whose algorithms and defaults are PyTorch's.

    `model` is a Module or any tree of Jiffy arrays. `lr` is a number, or a schedule: a function of
    the number of steps taken, as a 0-d array. The numbers given to the constructor are also
    attributes, which may be set between steps.

    Each parameter has its own moments and count of steps, from the first step that trains it, and
    a half-precision one has a float32 copy that takes the updates.
    """

    _optimizer_method: ClassVar[str]  # see Method in src/ops/training/optimizer_state.h
    _settings: ClassVar[tuple[str, ...]]  # the constructor's arguments after lr

    def __init__(
        self, model: Any, lr: _Number | Rate, *options: float, centered: bool = False
    ) -> None:
        from jiffy._optimizer_state import ParameterStates

        if not hasattr(self, "_optimizer_method"):
            raise TypeError("Optimizer is only a base class; use SGD, RMSprop, Adam or AdamW")
        if isinstance(_core._unwrap(model), _core._ModuleBase):
            model = _core._unwrap(model)
        method = self._optimizer_method
        shared = _core._pack_options(method, bool(centered), 0, *options)
        _core._named_parameters(method, model, False)  # It checks them.
        if not (leaves := _core._named_parameters(method, model, True)):
            raise ValueError(f"{type(self).__name__}: the model has no parameters")
        self._model = model
        self._states = ParameterStates(shared.beside(leaves[0][2]), model)
        self._schedule: Rate | None = None
        self.lr = lr

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | self._states.pickled()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The model may still be empty, if it holds this optimiser."""
        from jiffy._optimizer_state import ParameterStates

        state = dict(state)
        states = ParameterStates.unpickled(self._optimizer_method, state)
        vars(self).update(state, _states=states)

    def step(self, grads: Any) -> None:
        """Updates the model in place, from gradients in a tree of the same structure.

        A parameter that the loss did not use is left alone, and so is its state.
        """
        if self._schedule is not None:
            self._set_option("lr", self._schedule(self._states.steps.copy()))
        if not self._try_step(grads):
            self._states.prepare_step()
            if not self._try_step(grads):
                raise ValueError(
                    f"{type(self).__name__}.step: the model gives other arrays each time it is "
                    "read, so an update would be lost. Keep its parameters in plain attributes"
                )

    @property
    def steps(self) -> int:
        """How many steps it has taken."""
        return int(self._states.steps)

    @property
    def lr(self) -> float:
        """The learning rate of the next step. Set it to a number, a 0-d array or a schedule."""
        return float(self.learning_rate)

    @lr.setter
    def lr(self, value: _Number | Rate) -> None:
        if callable(value):
            self._schedule = value
        else:
            self._set_option("lr", value)
            self._schedule = None

    @property
    def learning_rate(self) -> _core.Array:
        """`lr` as a new 0-d float64 array, which a compiled function can read and stay compiled."""
        if self._schedule is None:
            return self._states.shared.option("lr")[()]
        return _core.array(self._schedule(self._states.steps.copy()), _core.float64)

    @learning_rate.setter
    def learning_rate(self, value: _Number | Rate) -> None:
        self.lr = value

    def state_dict(self) -> dict[str, _core.Array]:
        """The step count, the options and each updated parameter's state by name, not copied."""
        return self._states.arrays()

    def load_state_dict(self, state: Mapping[str, _core._ArrayLike]) -> None:
        """Copies in what `state_dict` gave, or raises and changes nothing.

        A parameter that has no entries there starts afresh. A schedule stays.
        """
        from jiffy._run_state import Slots

        operation = f"{type(self).__name__}.load_state_dict"
        Slots(operation, self).restore({name: _core.array(x) for name, x in state.items()})

    def __repr__(self) -> str:
        shown = [f"lr={self._schedule or self.lr!r}"]
        shown += (f"{name}={getattr(self, name)!r}" for name in self._settings)
        return f"{type(self).__name__}({', '.join(shown)})"

    def _try_step(self, grads: Any) -> bool:
        """Does nothing if the model's parameters are not those of a recent step."""
        states = self._states
        return states.shared.take_step(self._model, grads, states.plans)

    def _checked(self, name: str, value: _Number) -> _Number:
        """Reads no array, so that a compiled step may set an option."""
        if isinstance(value, _core.Array):
            return value
        self._states.shared.check_option(name, value)
        return float(value)

    def _set_option(self, name: str, value: _Number) -> None:
        states = self._states
        states.go_on_with(states.shared.set_option(name, self._checked(name, value)))


class SGD(Optimizer):
    """Stochastic gradient descent, with momentum if that is not 0."""

    _optimizer_method = "SGD"
    _settings = ("momentum", "dampening", "weight_decay", "nesterov")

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

    momentum: float = _option("momentum", "How much of the velocity each step keeps.")
    dampening: float = _option("dampening", "The velocity gains 1 - dampening times the gradient.")
    weight_decay: float = _option("weight_decay", "How much of a parameter joins its gradient.")

    @property
    def nesterov(self) -> bool:
        """Whether a step looks ahead along the velocity."""
        return bool(self._states.shared.option("nesterov"))


class RMSprop(Optimizer):
    """Divides gradients by their running root mean square, or if `centered` their deviation."""

    _optimizer_method = "RMSprop"
    _settings = ("alpha", "eps", "weight_decay", "momentum", "centered")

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
        super().__init__(model, lr, alpha, eps, weight_decay, momentum, centered=centered)

    alpha: float = _option("alpha", "How much of the running averages each step keeps.")
    eps: float = _option("eps", "What is added to the denominator.")
    weight_decay: float = _option("weight_decay", "How much of a parameter joins its gradient.")
    momentum: float = _option("momentum", "How much of the velocity each step keeps.")

    @property
    def centered(self) -> bool:
        """Whether the gradients' running mean is taken out of the denominator."""
        return self._states.shared.is_centered


class Adam(Optimizer):
    """Adam. Its weight decay is added to the gradient."""

    _optimizer_method = "Adam"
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

    eps: float = _option("eps", "What is added to the denominator.")
    weight_decay: float = _option("weight_decay", "How strongly the parameters are drawn to 0.")

    @property
    def betas(self) -> tuple[float, float]:
        """How much of the first and of the second moment each step keeps."""
        shared = self._states.shared
        return float(shared.option("beta1")), float(shared.option("beta2"))

    @betas.setter
    def betas(self, values: tuple[float, float]) -> None:
        beta1, beta2 = values
        first, second = self._checked("beta1", beta1), self._checked("beta2", beta2)
        self._set_option("beta1", first)
        self._set_option("beta2", second)


class AdamW(Adam):
    """Adam with decoupled weight decay: a step multiplies parameters by 1 - lr * weight_decay."""

    _optimizer_method = "AdamW"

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

    It covers every float array of a Module, including frozen parameters and buffers. A
    half-precision one moves by way of a float32 copy, so that small moves add up.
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
        from jiffy._torch_name_hints import missing

        raise missing(__name__, name)


del annotations, TYPE_CHECKING  # Whatever has no underscore is public.
