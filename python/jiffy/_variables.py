"""Finding the variables that a recorded function could read, so that rebinding one is noticed."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Iterable
from functools import partial
from types import FrameType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from jiffy import _core
from jiffy._closures import field_names, redirect

# (holder, name, value), or (holder, name) if it must stay unset. The holder is a dict, a cell, or
# for a slot the object itself.
Variable = tuple[Any, ...]

_MAX_OBJECTS = 2000  # whose attributes are searched
_MAX_ITEMS = 64  # in a container whose items are searched
_LIBRARIES = ("jiffy", "numpy")  # whose globals and classes do not change
_IMMUTABLE_TYPE = 1 << 8  # in a class's flags


def _is_library(module_name: object) -> bool:
    return str(module_name).partition(".")[0] in _LIBRARIES


def _watch_locals(frames: list[FrameType]) -> list[weakref.ref[Any]]:
    """The frames' functions and local objects. Only the collector leads from a frame to those."""
    held = {id(value): value for value in gc.get_referents(*frames)}
    return [
        weakref.ref(value)
        for value in held.values()
        if type(value).__weakrefoffset__ and not isinstance(value, _core.Array)
    ]


def _cells_of(function: FunctionType) -> list[Variable]:
    cells = zip(function.__closure__ or (), function.__code__.co_freevars, strict=True)
    return [(cell, name, value) for cell, name in cells for value in gc.get_referents(cell)]


def _named_in(namespace: dict[str, Any], names: Iterable[str]) -> list[Variable]:
    return [(namespace, name, namespace[name]) for name in names if name in namespace]


def _class_attributes(cls: type, names: set[str]) -> list[Variable]:
    found = []
    for base in cls.__mro__:
        if not base.__flags__ & _IMMUTABLE_TYPE and not _is_library(base.__module__):
            namespace = gc.get_referents(vars(base))[0]  # the dict behind the proxy
            found += _named_in(namespace, names.intersection(namespace))
    return found


def _attributes_of(value: Any, names: set[str]) -> list[Variable]:
    if isinstance(value, type):
        return _class_attributes(value, names)
    has_dict = type(value).__dictoffset__ or isinstance(value, ModuleType)
    namespace = object.__getattribute__(value, "__dict__") if has_dict else {}
    if isinstance(value, ModuleType) and _is_library(namespace.get("__name__")):
        return []
    found = _named_in(namespace, names.intersection(namespace))
    for variable in _class_attributes(type(value), names):
        _, name, member = variable
        if isinstance(member, MemberDescriptorType) and hasattr(value, name):
            found.append((value, name, getattr(value, name)))
        elif name not in namespace:
            found += [variable, (namespace, name)] if has_dict else [variable]
    return found


def _attributes(roots: list[Any], names: set[str]) -> list[Variable]:
    """The attributes by those names of these objects, of those attributes' values, and so on."""
    found: list[Variable] = []
    seen: set[int] = set()
    while roots and len(seen) < _MAX_OBJECTS:
        value = roots.pop()
        if isinstance(value, MethodType):
            roots.append(value.__self__)
        elif isinstance(value, partial):
            roots += [value.func, *value.args, *value.keywords.values()]
        elif not isinstance(value, FunctionType) and id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, (list, tuple, dict)) and len(value) <= _MAX_ITEMS:
                roots += value.values() if isinstance(value, dict) else value
            variables = _attributes_of(value, names)
            roots += [held for variable in variables for held in variable[2:]]
            if isinstance(value, _core._ModuleBase):  # It reports its own changes from now on.
                _core._watch_module(value)
                variables = [variable for variable in variables if variable[0] is not vars(value)]
            found += variables
    return found


def _source_of_values(value: Any, is_called: bool) -> str:
    """What to call an object that yields new values unseen, if it is one."""
    if isinstance(value, ModuleType):
        return "the clock" if is_called and value.__name__ == "time" else ""
    homes = {base.__module__ for base in type(value).__mro__}
    if "_random" in homes:
        return "Python's random" if is_called else ""
    if any(str(home).startswith("numpy.random") for home in homes):
        return "a NumPy generator"
    return "a NumPy array's methods" if is_called and type(value).__name__ == "ndarray" else ""


def find(events: list[Any], roots: tuple[Any, ...]) -> tuple[tuple[Variable, ...], str]:
    """The globals, cells and attributes that a finished call names, and any source of new values.

    `events` has the frames entered and the owners of the built-ins called. It is emptied.
    """
    frames = [event for event in events if isinstance(event, FrameType)]
    owners = {id(event): event for event in events if not isinstance(event, FrameType)}
    sources = [_source_of_values(owner, True) for owner in owners.values()]
    events.clear()
    owners.clear()
    codes = {(frame.f_code, id(frame.f_globals)): frame.f_globals for frame in frames}
    entered = {code for code, _ in codes}
    watched = _watch_locals(frames)
    # What the call made for itself dies here, and with it arrays that would otherwise look leaked.
    # A recursive closure is a cycle, but a young one.
    frames.clear()
    gc.collect(1)
    survivors = [value for reference in watched if (value := reference()) is not None]

    found: list[Variable] = []
    for value in survivors:
        if isinstance(value, FunctionType) and value.__code__ in entered:
            found += _cells_of(value)
    for (code, _), namespace in codes.items():
        if not _is_library(namespace.get("__name__")):
            found += _named_in(namespace, code.co_names)
            # NumPy's generators are compiled, and their calls raise no event.
            if "random" in code.co_names and any(
                getattr(value, "__name__", "") in ("numpy", "numpy.random")
                for _, _, value in _named_in(namespace, code.co_names)
                if isinstance(value, ModuleType)
            ):
                sources.append("numpy.random")
    names = {name for code in entered for name in code.co_names}
    names.update(text for code in entered for text in code.co_consts if isinstance(text, str))
    found += _attributes([*roots, *survivors, *(variable[2] for variable in found)], names)
    sources += [_source_of_values(value, False) for variable in found for value in variable[2:]]
    unique = {(id(variable[0]), variable[1]): variable for variable in found}
    return tuple(unique.values()), max(sources, default="")


def copy_back(copy: Any, original: Any, originals: dict[int, Any]) -> None:
    """Gives a list, dict or dataclass its copy's contents, with `originals` for other copies."""
    if isinstance(original, list):
        original[:] = redirect([*copy], originals)
    elif isinstance(original, dict):
        contents = redirect({**copy}, originals)
        original.clear()
        original.update(contents)
    else:
        for name in {*field_names(copy.__class__), *getattr(copy, "__dict__", ())}:
            object.__setattr__(original, name, redirect(getattr(copy, name), originals))
