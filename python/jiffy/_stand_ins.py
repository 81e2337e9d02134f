"""The class of what a transform's function gets for a helper object that refers to the model.

A stand-in has the original's very `__dict__`, so the two cannot disagree. It differs only in the
attributes that lead back to the model, which its class intercepts. See binding/trees/stand_in.h.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, MutableMapping
from types import MemberDescriptorType

from jiffy import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeAlias

    # By an attribute's name: what the original has, and what the stand-in shows for it.
    Swaps: TypeAlias = dict[str, tuple[object, object]]


def _link(stand_in: object) -> tuple[Any, Swaps]:
    return object.__getattribute__(stand_in, "_stands_for")  # type: ignore[no-any-return]


def _shown(swaps: Swaps, name: str, value: object) -> object:
    return swaps[name][1] if name in swaps and value is swaps[name][0] else value


def _stored(swaps: Swaps, name: str, value: object) -> object:
    return swaps[name][0] if name in swaps and value is swaps[name][1] else value


def _forwarded(root: Any, name: str) -> property:
    """`root` is the built-in class that stores attributes."""

    def get(self: object) -> object:
        original, swaps = _link(self)
        return _shown(swaps, name, object.__getattribute__(original, name))

    def set(self: object, value: object) -> None:
        original, swaps = _link(self)
        root.__setattr__(original, name, _stored(swaps, name, value))

    return property(get, set, lambda self: root.__delattr__(_link(self)[0], name))


class _Attributes(MutableMapping[str, object]):
    """What `vars` gives. The dict itself would lead to the original model."""

    def __init__(self, stand_in: object) -> None:
        original, self._swaps = _link(stand_in)
        self._entries: dict[str, object] = vars(original)

    def __getitem__(self, name: str) -> object:
        return _shown(self._swaps, name, self._entries[name])

    def __setitem__(self, name: str, value: object) -> None:
        self._entries[name] = _stored(self._swaps, name, value)

    def __delitem__(self, name: str) -> None:
        del self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __or__(self, other: dict[str, object]) -> dict[str, object]:
        return {**self, **other}

    def __repr__(self) -> str:
        return repr(self.copy())

    def copy(self) -> dict[str, object]:
        return {**self}


class _StandIn:
    __slots__ = ()

    def __init_subclass__(cls) -> None:
        """Keeps the helper's own hook, which may register classes, from running."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _core._detached(self).__reduce_ex__(protocol)


del _StandIn.__slots__  # A helper may read its own.


def _original(x: object) -> object:
    return _link(x)[0] if isinstance(x, _StandIn) else x


def _in_class(base: type, name: str) -> object:
    return next((vars(each)[name] for each in base.__mro__ if name in vars(each)), None)


def _is_computed(base: type, name: str) -> bool:
    """Such an attribute's own code runs on the stand-in, and finds its value through `vars`."""
    found = _in_class(base, name)
    return hasattr(type(found), "__set__") and not isinstance(found, MemberDescriptorType)


@functools.lru_cache(maxsize=128)
def class_for(base: type, *names: str) -> type:
    """A subclass that forwards these attributes. No code of `base` or its metaclass runs."""
    root = _core._ModuleBase if issubclass(base, _core._ModuleBase) else object
    entries: dict[str, object] = {
        name: _forwarded(root, name) for name in names if not _is_computed(base, name)
    }
    entries |= {name: getattr(base, name) for name in ("__module__", "__qualname__", "__doc__")}
    entries["__slots__"] = ("_stands_for",)
    if _in_class(base, "__class__") is vars(object)["__class__"]:
        entries["__class__"] = base
    if base.__dictoffset__:
        entries["__dict__"] = property(_Attributes)
    if all(_in_class(base, name) is vars(object)[name] for name in ("__eq__", "__hash__")):
        entries["__eq__"] = lambda a, b: _original(a) is _original(b) or NotImplemented
        entries["__hash__"] = lambda self: hash(_original(self))
    # These make `type(self)(...)` and `type(self).count += 1` act on the helper's own class.
    hooks: dict[str, object] = {
        "__call__": lambda _, /, *args, **kwargs: base(*args, **kwargs),
        "__setattr__": lambda _, name, value: setattr(base, name, value),
        "__instancecheck__": lambda _, x: isinstance(x, base),
        "__subclasscheck__": type.__subclasscheck__,  # An ABC's would spoil its base's cache.
    }
    metaclass = type("StandInType", (type(base),), hooks)
    made: type = type.__new__(metaclass, base.__name__, (_StandIn, base), entries)
    type.__delattr__(made, "__slots__")
    return made
