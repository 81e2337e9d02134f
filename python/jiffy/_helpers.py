"""NumPy's small helpers that compute nothing."""

from __future__ import annotations

import sys

from jiffy import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, ParamSpec, Self, TypeVar

    from jiffy._core import Array, _ArrayLike, _Shape

    Key = TypeVar("Key")
    Parameters = ParamSpec("Parameters")
    Result = TypeVar("Result")

_PYTHON_SCALARS = (float, int, complex, str, bytes)


def isscalar(element: object) -> bool:
    """Whether it is a number, a string, or a scalar of Jiffy's or NumPy's. A 0-d array is none."""
    if isinstance(element, _PYTHON_SCALARS):
        return True
    if isinstance(element, _core.Array):
        return _core._is_scalar(element)
    # NumPy registers its numbers with `numbers`, but not its bool. Neither is imported for this.
    numbers, numpy = sys.modules.get("numbers"), sys.modules.get("numpy")
    if numpy is not None and isinstance(element, numpy.generic):
        return True
    return numbers is not None and isinstance(element, numbers.Number)


def ndindex(*shape: _Shape) -> Iterator[tuple[int, ...]]:
    """Every index into a shape, in row-major order. Give the shape, or its extents one by one."""
    import itertools

    extents: Any = shape[0] if len(shape) == 1 and isinstance(shape[0], (tuple, list)) else shape
    ranges = [range(extent) for extent in extents]
    if any(along.stop < 0 for along in ranges):
        raise ValueError(f"ndindex: an extent of {tuple(extents)} is negative")
    return itertools.product(*ranges) if all(ranges) else iter(())


def ndenumerate(arr: _ArrayLike) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Every index into an array, in row-major order, with its element as a scalar."""
    x = _core.asarray(arr)
    return ((index, x[index]) for index in ndindex(x.shape))


class _Subscripts:
    """Gives back what is between its brackets: `s_[1:, ::2]` is a tuple of two slices."""

    __iter__ = None  # Otherwise Python would iterate by subscripting, without end.

    def __getitem__(self, key: Key) -> Key:
        return key


s_ = _Subscripts()


class errstate:
    """A `with` block or decorator that does nothing, since no floating-point error warns.

    It takes NumPy's keywords. Results are always infinities and NaN, even with "raise".
    """

    def __init__(
        self,
        *,
        call: object = None,
        all: str | None = None,
        divide: str | None = None,
        over: str | None = None,
        under: str | None = None,
        invalid: str | None = None,
    ) -> None:
        for mode in (all, divide, over, under, invalid):
            if mode not in (None, "ignore", "warn", "raise", "call", "print", "log"):
                raise ValueError(f"errstate: there is no mode {mode!r}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        return None

    def __call__(self, function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        return function


def show_config() -> None:
    """Prints the version, the platform, the kernels in use and the number of threads."""
    import platform

    print(f"Jiffy {_core.__version__}")
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    print(f"Kernels: {_core.instruction_set()}")
    print(f"Threads: {_core.get_num_threads()}")
