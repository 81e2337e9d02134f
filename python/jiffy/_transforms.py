"""The transforms that trace a function, with JAX's signatures."""

from __future__ import annotations

from jiffy import _core
from jiffy._compile import look_for_llvm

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


class _TransformedLayer:
    """A transform of a Module. Unlike a closure, it can be copied and pickled with the Module."""

    def __init__(self, function: Callable[..., Any], recipe: tuple[Any, ...]) -> None:
        self._function = function
        self._transform, self.__wrapped__, self._options = recipe
        self.__name__ = function.__name__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _transform_again, (self._transform, self.__wrapped__, self._options)

    def __repr__(self) -> str:
        return f"<{self.__name__}>"


class _Uncompiled:
    """Takes a compiled function's place in a copy of a Module that would never replay it."""

    __wrapped__: Callable[..., Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)


def _transform_again(transform: str, layer: object, options: dict[str, Any]) -> Any:
    """Pickles name this function."""
    return globals()[transform](layer, **options)


def _finish(
    transform: str, fun: object, wrapper: Callable[..., Any], **options: Any
) -> Callable[..., Any]:
    """Names the `wrapper` that a transform has made of `fun` with these options."""
    name = getattr(fun, "__name__", type(fun).__name__)
    wrapper.__name__ = wrapper.__qualname__ = f"{transform}({name})"
    if type(fun) is type(wrapper):
        return wrapper
    layer = _core._unwrap(fun)
    if isinstance(getattr(layer, "__self__", layer), _core._ModuleBase):
        return _TransformedLayer(wrapper, (transform, fun, options))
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
        loss, aux, grads = _core._grad(fun, positions, bare, has_aux, args, kwargs)
        return (loss, aux) if has_aux else loss, grads[0] if bare else grads

    return _finish("value_and_grad", fun, value_and_grad, argnums=argnums, has_aux=has_aux)


def grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Makes a function that returns the gradient of `fun`, or with `has_aux` `(gradient, aux)`.

    See `value_and_grad`. It may be applied again, for derivatives of any order.
    """
    positions, bare = _prepare("grad", fun, argnums)

    def grad(*args: Any, **kwargs: Any) -> Any:
        _, aux, grads = _core._grad(fun, positions, bare, has_aux, args, kwargs)
        gradient = grads[0] if bare else grads
        return (gradient, aux) if has_aux else gradient

    return _finish("grad", fun, grad, argnums=argnums, has_aux=has_aux)


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Returns `(fun(*primals), pullback)`, and with `has_aux` the auxiliary data as a third item.

    `pullback(cotangent)` takes a tree shaped like the output, and returns a tuple with a cotangent
    for each primal. It may be called many times, even after the primals have been overwritten.
    """
    _prepare("vjp", fun, ())
    result = _core._vjp(fun, has_aux, primals)
    return result if has_aux else result[:2]


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Returns `fun(*primals)` and its derivative in the direction of `tangents`.

    Both are tuples with a tree for each argument. With `has_aux`, the auxiliary data comes third.
    """
    _prepare("jvp", fun, ())
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError("jvp: primals and tangents must be tuples, as in jvp(f, (x,), (dx,))")
    result = _core._jvp(fun, has_aux, tuple(primals), tuple(tangents))
    return result if has_aux else result[:2]


def jacobian(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Makes a function that returns the Jacobian of `fun`, or with `has_aux` `(jacobian, aux)`.

    It has the output's axes and then the argument's; for trees, it is a tree like the output whose
    leaves are trees like the argument. `fun` runs once. The derivatives are then taken in
    forward or reverse mode, whichever has fewer passes, a batch of them at a time.
    """
    positions, bare = _prepare("jacobian", fun, argnums)

    def jacobian(*args: Any, **kwargs: Any) -> Any:
        result = _core._jacobian(fun, positions, bare, has_aux, args, kwargs)
        return result if has_aux else result[0]

    return _finish("jacobian", fun, jacobian, argnums=argnums, has_aux=has_aux)


def hessian(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Makes a function that returns the Jacobian of the Jacobian of `fun`."""
    _prepare("hessian", fun, argnums)
    return jacobian(jacobian(fun, argnums, has_aux), argnums, has_aux)


def vmap(
    fun: Callable[..., Any],
    in_axes: Any = 0,
    out_axes: Any = 0,
    *,
    axis_size: int | None = None,
    randomness: str = "different",
) -> Callable[..., Any]:
    """Makes a function that applies `fun` to each row of its arguments, and stacks the results.

    `fun` runs once, and each of its ops on all the rows together. `in_axes` is the axis to map, or
    None for an argument that all rows share; or a tuple with one for each argument, which may be a
    tree. Keyword arguments are mapped over axis 0. `out_axes` places the rows in the results.

    An argument may be a `Ragged`. The result is then that of a loop over its rows, whatever `fun`
    does, and `RAGGED` in `out_axes` asks for a result whose length varies.

    With `randomness` 'different' each row draws its own numbers, with 'same' all get one draw, and
    with 'error' drawing raises.
    """
    _prepare("vmap", fun, ())
    if randomness not in ("different", "same", "error"):
        raise ValueError(f"vmap: randomness must be 'different', 'same' or 'error': {randomness!r}")

    def vmap(*args: Any, **kwargs: Any) -> Any:
        axes = in_axes if isinstance(in_axes, (tuple, list)) else (in_axes,) * len(args)
        if len(axes) != len(args):
            raise ValueError(f"vmap: in_axes has {len(axes)} entries for {len(args)} arguments")
        mapped = [i for i, axis in enumerate(axes) if axis is not None]

        def on_rows(keywords: dict[str, Any], *rows: Any) -> Any:
            arguments = list(args)
            for position, row in zip(mapped, rows, strict=True):
                arguments[position] = row
            return fun(*arguments, **keywords)

        trees = (kwargs, *[args[i] for i in mapped])
        prefixes = (0, *[axes[i] for i in mapped])
        return _core._vmap(on_rows, trees, prefixes, out_axes, axis_size, randomness)

    return _finish(
        "vmap",
        fun,
        vmap,
        in_axes=in_axes,
        out_axes=out_axes,
        axis_size=axis_size,
        randomness=randomness,
    )


def mask(fun: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function of `(padded, length, *args)` that means `fun(padded[:length], *args)`.

    `padded` may be any tree of arrays. Under `vmap` each row has its own length, and the work is
    done without the padding, which reaches no value and no gradient.
    """
    _prepare("mask", fun, ())

    def mask(padded: Any, length: Any, *args: Any, **kwargs: Any) -> Any:
        return fun(_core._unpad(padded, length), *args, **kwargs)

    return _finish("mask", fun, mask)


def checkpoint(fun: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function with the same results, effects and derivatives, that saves memory in `grad`.

    Only the arrays that `fun` reads are kept, and the backward pass runs its ops again. Its Python
    runs once.
    """
    _prepare("checkpoint", fun, ())
    look_for_llvm()

    def checkpoint(*args: Any, **kwargs: Any) -> Any:
        return _core._checkpoint(lambda: fun(*args, **kwargs))

    return _finish("checkpoint", fun, checkpoint)


class custom_vjp:
    """Gives a function a reverse-mode derivative of your own, which `defvjp` sets.

    The arguments at `nondiff_argnums` may be any Python objects, and get no cotangent.
    """

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        self._fixed = sorted(_prepare("custom_vjp", fun, nondiff_argnums)[0])
        self._rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None
        self.__wrapped__ = fun
        self.__name__ = getattr(fun, "__name__", type(fun).__name__)
        self.__doc__ = fun.__doc__

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Sets the rules.

        `fwd(*args)` returns `(output, residuals)`. `bwd(*nondiff_args, residuals, cotangent)`
        returns a tuple with a cotangent, or None, for each other argument.
        """
        _prepare("defvjp", fwd, ())
        _prepare("defvjp", bwd, ())
        self._rules = fwd, bwd

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else lambda *args, **kwargs: self(instance, *args, **kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._rules is None:
            raise AttributeError(f"custom_vjp: call {self.__name__}.defvjp(fwd, bwd) first")
        if kwargs or getattr(self.__wrapped__, "__defaults__", None):
            import inspect

            bound = inspect.signature(self.__wrapped__).bind(*args, **kwargs)
            bound.apply_defaults()
            if bound.kwargs:
                raise TypeError(f"custom_vjp: {min(bound.kwargs)!r} cannot be passed by position")
            args = bound.args
        fwd, bwd = self._rules
        if not self._fixed:
            return _core._custom_vjp(self.__wrapped__, fwd, bwd, args, ())
        if not 0 <= self._fixed[0] <= self._fixed[-1] < len(args):
            raise TypeError(f"custom_vjp: nondiff_argnums {self._fixed} with {len(args)} arguments")

        def with_fixed(function: Callable[..., Any]) -> Callable[..., Any]:
            def on_others(*others: Any) -> Any:
                rest = iter(others)
                merged = [x if i in self._fixed else next(rest) for i, x in enumerate(args)]
                return function(*merged)

            return on_others

        fixed = tuple(args[i] for i in self._fixed)
        return _core._custom_vjp(
            with_fixed(self.__wrapped__),
            with_fixed(fwd),
            lambda *saved: bwd(*fixed, *saved),
            tuple(x for i, x in enumerate(args) if i not in self._fixed),
            fixed,
        )
