"""How each library's users write the ops. Each module defines `dialect(adapter)`."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...._adapters import Adapter


@dataclass(frozen=True)
class Dialect:
    spellings: Mapping[str, str | None] = field(default_factory=dict)
    """Source in terms of Jiffy's parameters, wherever the adapter's function does not serve.

    None where the namesake does something else, and nothing does the same.
    """
    names: Mapping[str, Any] = field(default_factory=dict)
    """What the spellings use, apart from `xp`."""
    pull: Callable[[Callable[..., list[Any]], list[Any], list[Any]], Any] | None = None
    """From a function, its primals and cotangents, to its outputs and the primals' gradients."""
    watch: Callable[[Any], object] = lambda array: None
    """Marks an array, once and untimed, as one whose gradient is wanted."""
    no_gradient: Collection[str] = ()
    """The ops whose lack of a gradient shows in no exception that `refusals` matches."""
    refusals: str = "^NotImplementedError"
    """A pattern for the exceptions by which the library says that it does not do something."""
    draws_as_jiffy: bool = False
    reference: Mapping[str, str] = field(default_factory=dict)
    """Spellings that give the expected results, and are never timed."""


def dialect_of(adapter: Adapter) -> Dialect:
    dialect: Dialect = importlib.import_module(f"._{adapter.family}", __name__).dialect(adapter)
    return dialect


def each(names: str, spelling: str | None) -> dict[str, str | None]:
    """One spelling for several ops, with `{}` for the last part of the name."""
    return {name: spelling and spelling.format(name.rpartition(".")[2]) for name in names.split()}
