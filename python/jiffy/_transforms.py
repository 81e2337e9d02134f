"""Differentiation, with JAX's signatures."""

from __future__ import annotations

from jiffy import _core

TYPE_CHECKING = False  # Importing `typing` would take longer than all the rest of `import jiffy`.
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any


def _prepare(name: str, fun: object, argnums: int | Sequence[int]) -> tuple[tuple[int, ...], bool]:
    """Checks the arguments. Returns the positions, and whether there is just one, bare."""
    if not callable(fun):
        raise TypeError(f"{name}: expected a function, got {type(fun).__name__}")
    if isinstance(argnums, (tuple, list, range)):
        if all(hasattr(position, "__index__") for position in argnums):
            return tuple(argnums), False
    elif hasattr(argnums, "__index__"):
        return (argnums.__index__(),), True
    raise TypeError(f"{name}: argnums must be an int or a sequence of ints, got {argnums!r}")


def _named_after(fun: object, wrapper: Callable[..., Any]) -> Callable[..., Any]:
    name = getattr(fun, "__name__", type(fun).__name__)
    wrapper.__name__ = wrapper.__qualname__ = f"{wrapper.__name__}({name})"
    return wrapper


def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Makes a function that returns `(fun(*args), gradient)`.

    `fun` returns a 0-d float array, or with `has_aux` a pair of that and any tree. The gradient is
    by argument `argnums`, an array or a tree of arrays such as a Module, and has its structure. A
    sequence of positions gives a tuple of gradients.
    """
    positions, bare = _prepare("value_and_grad", fun, argnums)

    def value_and_grad(*args: Any, **kwargs: Any) -> Any:
        loss, aux, grads = _core._differentiate(fun, positions, has_aux, args, kwargs)
        return (loss, aux) if has_aux else loss, grads[0] if bare else grads

    return _named_after(fun, value_and_grad)


def grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Makes a function that returns the gradient of `fun`, or with `has_aux` `(gradient, aux)`.

    See `value_and_grad`. It may be applied again, for derivatives of any order.
    """
    positions, bare = _prepare("grad", fun, argnums)

    def grad(*args: Any, **kwargs: Any) -> Any:
        _, aux, grads = _core._differentiate(fun, positions, has_aux, args, kwargs)
        gradient = grads[0] if bare else grads
        return (gradient, aux) if has_aux else gradient

    return _named_after(fun, grad)


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Returns `(fun(*primals), pullback)`, and with `has_aux` the auxiliary data as a third item.

    `pullback(cotangent)` takes a tree shaped like the output, and returns a tuple with a cotangent
    for each primal. It may be called many times, even after the primals have been overwritten.
    """
    _prepare("vjp", fun, ())
    result = _core._linearize(fun, has_aux, primals)
    return result if has_aux else result[:2]
