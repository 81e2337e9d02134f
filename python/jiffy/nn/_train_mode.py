"""Switching the mode of a model in which some Module has a `train` of its own."""

from __future__ import annotations

import inspect
from contextvars import ContextVar
from typing import Any

from jiffy import _core

# The ids of the Modules whose own `train` is running, and which it may lead back to.
_switching: ContextVar[frozenset[int]] = ContextVar("switching", default=frozenset())


def _has_own_switch(module: Any, plain_train: object) -> bool:
    """An agent's `train(batch)` is no such method."""
    if type(module).train is plain_train or not inspect.ismethod(module.train):
        return False
    first = next(iter(inspect.signature(module.train).parameters.values()), None)
    return first is not None and (first.name == "mode" or first.default is True)


def switch(modules: tuple[Any, ...], mode: bool, asks_root: bool, plain_train: object) -> None:
    """Leaves each Module that has its own `train(mode)`, and all inside it, to that method.

    `plain_train` is the one that they inherit otherwise.
    """
    running = _switching.get()
    covered: set[int] = set()
    for module in modules:
        if id(module) in covered:
            continue
        is_asked = asks_root or module is not modules[0]
        if not is_asked or id(module) in running or not _has_own_switch(module, plain_train):
            module.training = mode
            continue
        covered.update(map(id, _core._modules(module)))
        token = _switching.set(running | {id(module)})
        try:
            module.train(mode)
        finally:
            _switching.reset(token)
