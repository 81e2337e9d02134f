"""Finding the unfinished work in a value, and waiting for it, in any array library.

No library is imported here. One that has made a value is in `sys.modules` already.
"""

import dataclasses
import enum
import gc
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True, eq=False)
class _Lazy:
    """A library whose calls may return before their work is done."""

    name: str
    wait: Callable[[list[Any]], object]
    may_be_pending: Callable[[Any], bool] | None = None
    """For a library that is lazy only on some devices: whether this array is on one."""
    in_use: Callable[[], bool] = lambda: True
    """Whether the library, once imported, could have work pending."""
    works_unasked: bool = True
    """Whether pending work goes on in the background before anything waits for it."""


_Kind = enum.Enum("_Kind", "OPAQUE EAGER_ARRAY CONTAINER GENERATOR OBJECT")
# Looking up an enum's member costs as much as the rest of a leaf's visit.
_OPAQUE, _EAGER_ARRAY, _CONTAINER, _GENERATOR, _OBJECT = _Kind


def _wait_for_jax(arrays: list[Any]) -> None:
    for array in arrays:
        try:
            array.block_until_ready()
        except RuntimeError:
            if not array.is_deleted():  # A donated array has nothing left to wait for.
                raise


def _wait_for_torch(tensors: list[Any]) -> None:
    for device, tensor in {tensor.device: tensor for tensor in tensors}.items():
        backend: Any = getattr(sys.modules["torch"], device.type, None)
        if device.type == "mps":
            backend.synchronize()
        elif hasattr(backend, "synchronize"):
            backend.synchronize(device)
        else:
            tensor.cpu()


def _torch_has_a_device() -> bool:
    torch = sys.modules["torch"]
    started = (getattr(torch, x).is_initialized() for x in ("cuda", "xpu") if x in vars(torch))
    return any(started) or bool(torch.backends.mps.is_available())


def _tensorflow_may_be_pending(tensor: Any) -> bool:
    tf = sys.modules["tensorflow"]
    is_synchronous = tf.config.experimental.get_synchronous_execution
    return bool(tf.executing_eagerly()) and (not is_synchronous() or "CPU" not in tensor.device)


def _tensorflow_is_asynchronous() -> bool:
    config = sys.modules["tensorflow"].config
    has_device = any(device.device_type != "CPU" for device in config.list_physical_devices())
    return has_device or not config.experimental.get_synchronous_execution()


def _wait_for_cupy(arrays: list[Any]) -> None:
    for device in {array.device.id: array.device for array in arrays}.values():
        device.synchronize()


# All at once: every `eval` that has work to do costs a round trip to MLX's own thread.
_MLX = _Lazy("MLX", lambda arrays: sys.modules["mlx.core"].eval(arrays), works_unasked=False)
_TORCH = _Lazy(
    "PyTorch", _wait_for_torch, lambda x: x.device.type not in ("cpu", "meta"), _torch_has_a_device
)
_TENSORFLOW = _Lazy(
    "TensorFlow",
    # Reading a tensor would wait too, but would add a copy to the host.
    lambda tensors: sys.modules["tensorflow"].test.experimental.sync_devices(),
    _tensorflow_may_be_pending,
    _tensorflow_is_asynchronous,
)
# By module and public name. The first that a value's type derives from decides.
_KNOWN_TYPES: dict[tuple[str, str], _Lazy | _Kind] = {
    ("jiffy", "Array"): _EAGER_ARRAY,
    ("numpy", "ndarray"): _EAGER_ARRAY,
    ("numpy", "generic"): _EAGER_ARRAY,
    ("mlx.core", "array"): _MLX,
    ("jax.core", "Tracer"): _OPAQUE,
    ("jax", "Array"): _Lazy("JAX", _wait_for_jax),
    ("torch", "Tensor"): _TORCH,
    ("tensorflow", "Tensor"): _TENSORFLOW,
    ("tensorflow", "Variable"): _TENSORFLOW,
    ("mxnet.ndarray", "NDArray"): _Lazy("MXNet", lambda arrays: [x.wait_to_read() for x in arrays]),
    ("cupy", "ndarray"): _Lazy("CuPy", _wait_for_cupy),
    ("logging", "Logger"): _OPAQUE,  # It leads to every other logger.
}
_SCALARS = (type(None), bool, int, float, complex, str, bytes)
# Through these, everything in the process can be reached.
_PROGRAM_PARTS = (type, types.ModuleType, types.FunctionType, types.FrameType, types.CodeType)

_MOST_REMEMBERED_TYPES = 4096  # A program can make classes without end.
_MOST_GENERATED_ITEMS = 1_000_000
_MOST_GENERATED_PENDING = 256  # A stream's items may not fit in memory together.

_registered: dict[type, _Lazy] = {}
_kinds: dict[type, _Lazy | _Kind] = {}


def register_lazy(cls: type[_T], wait: Callable[[list[_T]], object]) -> None:
    """Teaches `timeit` and `Stopwatch` to force instances of `cls` and of its subclasses.

    `wait` gets a list of all those found in a value, and returns when their work is done. It
    replaces any earlier rule for `cls`, built in or not.
    """
    if not isinstance(cls, type):
        raise TypeError(f"register_lazy: expected a class, not a {type(cls).__name__}")
    if not callable(wait):
        raise TypeError(f"register_lazy: wait must be a function, not a {type(wait).__name__}")
    _registered[cls] = _Lazy(cls.__name__, wait)
    _kinds.clear()


def lazy_libraries() -> list[str]:
    """The names of those that could have work pending in this process."""
    known = (kind for key, kind in _KNOWN_TYPES.items() if _loaded_type(*key))
    kinds = dict.fromkeys([*known, *_registered.values()])
    return [kind.name for kind in kinds if isinstance(kind, _Lazy) and kind.in_use()]


def _loaded_type(module: str, name: str) -> type | None:
    found = getattr(sys.modules.get(module), name, None)
    return found if isinstance(found, type) else None


def _classify(cls: type) -> _Lazy | _Kind:
    registered = [_registered[base] for base in cls.__mro__ if base in _registered]
    known = [kind for key, kind in _KNOWN_TYPES.items() if _loaded_type(*key) in cls.__mro__]
    if registered or known:
        return (registered or known)[0]
    if cls in _SCALARS or issubclass(cls, _PROGRAM_PARTS):
        return _OPAQUE
    if cls in (types.GeneratorType, map, filter, zip, enumerate):
        return _GENERATOR
    is_container = issubclass(cls, (tuple, list, dict)) or dataclasses.is_dataclass(cls)
    return _CONTAINER if is_container else _OBJECT


def _learn(cls: type) -> _Lazy | _Kind:
    if len(_kinds) >= _MOST_REMEMBERED_TYPES:
        _kinds.clear()
    return _kinds.setdefault(cls, _classify(cls))


class Search:
    """What a value holds. Making one waits for nothing.

    `use_up` is for a value that nobody else will see: `wait` then runs its generators to their
    ends. Otherwise they are searched as any object is, and never advanced.
    """

    __slots__ = ("_generators", "_pending", "_use_up", "has_arrays")

    def __init__(self, value: object, use_up: bool = False) -> None:
        self._use_up = use_up
        self.has_arrays = False
        self._pending: dict[_Lazy, list[Any]] = {}
        self._generators: list[Iterator[object]] = []
        self._add(value)

    @property
    def has_work(self) -> bool:
        return bool(self._pending or self._generators)

    @property
    def has_background_work(self) -> bool:
        return any(library.works_unasked for library in self._pending)

    def wait(self) -> None:
        """Returns when all the work is done."""
        count = 0
        while self._generators:
            for item in self._generators.pop():
                if (count := count + 1) > _MOST_GENERATED_ITEMS:
                    raise ValueError(
                        f"timeit: the function returned a generator that has not ended after "
                        f"{_MOST_GENERATED_ITEMS:,} items; return a list of those to be timed"
                    )
                if _kinds.get(type(item)) is not _OPAQUE:
                    self._add(item)
                if count % _MOST_GENERATED_PENDING == 0:
                    self._wait_for_arrays()
        self._wait_for_arrays()

    def _wait_for_arrays(self) -> None:
        for library, arrays in self._pending.items():
            library.wait(arrays)
        self._pending.clear()

    def _add(self, value: object) -> None:
        seen: set[int] = set()
        if objects := self._visit([value], seen, among_attributes=False):
            self._visit(gc.get_referents(*objects), seen, among_attributes=True)

    def _visit(self, level: list[Any], seen: set[int], among_attributes: bool) -> list[object]:
        """Goes through containers, level by level, and returns the objects left unopened."""
        unopened: list[object] = []
        while level:
            parents = []
            for value in level:
                kind = _kinds.get(type(value)) or _learn(type(value))
                if kind is _OPAQUE:
                    continue
                if kind is _EAGER_ARRAY:
                    self.has_arrays = True
                elif id(value) not in seen:
                    seen.add(id(value))
                    if isinstance(kind, _Lazy):
                        self.has_arrays = True
                        if kind.may_be_pending is None or kind.may_be_pending(value):
                            self._pending.setdefault(kind, []).append(value)
                    elif kind is _CONTAINER or among_attributes:
                        # A generator there is its owner's state, such as a stream of batches.
                        parents.append(value)
                    elif kind is _GENERATOR and self._use_up:
                        self._generators.append(value)
                    else:
                        unopened.append(value)
            # The collector's view covers items, attributes and slots alike, so modules, optimisers
            # and pytrees need no rules of their own, and it runs none of the user's code.
            level = gc.get_referents(*parents)
        return unopened


def force(result: object) -> None:
    """Finishes all the work in a function's result."""
    kind = _kinds.get(type(result))
    if isinstance(kind, _Lazy) and kind.may_be_pending is None:
        kind.wait([result])
    else:
        Search(result, use_up=True).wait()
