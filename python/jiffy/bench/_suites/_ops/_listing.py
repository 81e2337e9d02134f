"""Jiffy's list of ops, read from Jiffy itself. A worker never calls this."""

from __future__ import annotations

import difflib
import functools
import importlib
import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .. import UsageError
from ._table import DEFAULTS

_NOT_OPS = ("Types", "Dtypes", "Exchange and files", "Printing", "Transforms", "Runtime")


@dataclass(frozen=True)
class Op:
    names: tuple[str, ...]
    """Its path below `jiffy`, and then those of its aliases."""
    category: str
    function: Any
    types: dict[str, str]
    """Of the parameters, as the stubs give them."""

    @property
    def name(self) -> str:
        return self.names[0]


@functools.cache
def listed() -> list[Op]:
    """In the order of the reference manual."""
    jf: Any = importlib.import_module("jiffy")
    core = jf._core
    found: list[tuple[str, str, str, Any]] = []
    for position, (name, value) in enumerate(vars(core).items()):
        if inspect.isbuiltin(value) and not name.startswith("_"):
            category = next(title for title, end in core._sections if position < end)
            if category not in _NOT_OPS:
                found.append((category, "", name, value))
    modules = {"Linear algebra": "linalg", "Random": "random", "Losses": "nn"}
    for category, module in modules.items():
        for name in getattr(jf, module).__all__:
            value = getattr(getattr(jf, module), name)
            if inspect.isroutine(value):
                found.append((category, module + ".", name, value))

    scopes = {"": "", "jiffy.linalg": "linalg.", "jiffy.random.Generator": "random."}
    types = {
        scopes[scope] + signature.partition("(")[0]: kinds[scope.endswith("Generator") :]
        for scope, _, signature, _, kinds in core._definitions()
        if scope in scopes
    }
    # Aliases are separate functions, with one signature and one docstring.
    groups: dict[tuple[str, Any, str], dict[str, Any]] = {}
    for category, prefix, name, value in found:
        key = (category, inspect.signature(value), value.__doc__)
        groups.setdefault(key, {})[prefix + name] = value
    ops = []
    for (category, signature, _), functions in groups.items():
        names = sorted(functions, key=lambda name: name not in DEFAULTS)
        kinds = dict(zip(signature.parameters, types.get(names[0], ()), strict=False))
        ops.append(Op(tuple(names), category, functions[names[0]], kinds))
    categories = list(dict.fromkeys(op.category for op in ops))
    return sorted(ops, key=lambda op: (categories.index(op.category), op.name))


def _plain(name: str) -> str:
    return " ".join(name.lower().replace("-", " ").split()).removeprefix("jiffy.")


@functools.cache
def _by_name() -> dict[str, Op]:
    short = {name.rpartition(".")[2]: op for op in listed() for name in op.names}
    # opperf's names have an underscore for the dot.
    joined = {name.replace(".", "_"): op for op in listed() for name in op.names}
    return short | joined | {name: op for op in listed() for name in op.names}


@functools.cache
def _categories() -> dict[str, str]:
    shorter = {"sorting": "Sorting and sets", "linalg": "Linear algebra"}
    return {op.category.lower(): op.category for op in listed()} | shorter


def _unknown(name: str, known: Iterable[str], otherwise: str) -> UsageError:
    close = difflib.get_close_matches(_plain(name), known, 4)
    guess = f" Did you mean {' or '.join(close)}?" if close else ""
    return UsageError(f"there is no op called {name!r}.{guess} {otherwise}")


def find(name: str) -> Op:
    """By its name, an alias, or either without its module."""
    if _plain(name) not in _by_name():
        raise _unknown(name, _by_name(), "The reference manual lists them.")
    return _by_name()[_plain(name)]


def identify(function: Any) -> Op | None:
    """The op that a function is, if it is one of Jiffy's."""
    jf = importlib.import_module("jiffy")
    for op in listed():
        if any(functools.reduce(getattr, name.split("."), jf) is function for name in op.names):
            return op
    return None


def category_of(name: str) -> str | None:
    return _categories().get(_plain(name).replace("_", " "))


def select(names: Iterable[str]) -> list[Op]:
    """The ops with these names, or in these categories. A category's name wins."""
    chosen = set()
    for name in names:
        if category := category_of(name):
            chosen |= {
                op.name for op in listed() if op.category == category and op.name in DEFAULTS
            }
        elif _plain(name) in _by_name():
            chosen.add(_covered(find(name)).name)
        else:
            choices = f"The categories are {', '.join(_categories())}."
            raise _unknown(name, [*_by_name(), *_categories()], choices)
    return [op for op in listed() if op.name in chosen]


def _covered(op: Op) -> Op:
    if op.name not in DEFAULTS:
        raise UsageError(f"{op.name} has no default inputs: give it some with run_performance_test")
    return op
