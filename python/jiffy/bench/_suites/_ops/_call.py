"""One call of an op, in a form that can be sent to a worker and spelt for any library."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._adapters import Adapter, Unsupported
from ._dialects import Dialect


@dataclass
class Call:
    names: list[str]
    """The op's name, and then its aliases."""
    dtype: str
    arguments: dict[str, Any]
    """By Jiffy's names for them. Arrays are NumPy's, alone or in a list."""
    passing: list[str]
    """The source of each argument in Jiffy's own call: `x`, `*arrays` or `axis=axis`."""
    added: list[str] = field(default_factory=list)
    """The arguments that the user chose, which a library may have no place for."""
    writes: str = ""
    """The argument that holds the result, if the op returns none."""
    large: dict[str, Any] = field(default_factory=dict)
    """For large tensors: the shape to which each array is tiled, and any other argument's value."""

    @property
    def name(self) -> str:
        return self.names[0]

    def arrays(self) -> dict[str, Any]:
        """Each array by a name of its own: those in the list `arrays` are `arrays_0` and so on."""
        found = {}
        for name, value in self.arguments.items():
            if isinstance(value, np.ndarray):
                found[name] = value
            elif holds_arrays(value):
                items = enumerate(value)
                found.update({f"{name}_{i}": x for i, x in items if isinstance(x, np.ndarray)})
        return found

    def gathering(self) -> list[str]:
        """Statements that put the lists back together from the names of `arrays`."""
        return [
            f"{name} = [{', '.join(_source(name, i, item) for i, item in enumerate(value))}]"
            for name, value in self.arguments.items()
            if holds_arrays(value)
        ]

    def spell(self, adapter: Adapter, dialect: Dialect) -> tuple[str, dict[str, Any]]:
        """An expression for the result, and the names that it needs apart from the arrays."""
        scope = {"xp": adapter.namespace, **dialect.names}
        for name, value in {**self.arguments, **self.large}.items():
            if name == "dtype" and isinstance(value, str):
                scope[name] = adapter.dtype(value)
            elif name not in self.arrays() and not holds_arrays(value):
                scope[name] = value
        if self.name not in dialect.spellings:
            scope["function"] = self._function(adapter, dialect)
            source = f"function({', '.join(self.passing)})"
            return f"({source}, {self.writes})[1]" if self.writes else source, scope
        spelling = dialect.spellings[self.name]
        if spelling is None:
            raise Unsupported(f"it has nothing that does what {self.name} does")
        # A spelling ends in `...` if the rest of the keywords can be passed on as they are.
        missing = [name for name in self.added if name not in words(spelling)]
        if missing and ", ...)" not in spelling:
            raise Unsupported(f"its {self.name} has no place for {missing[0]}")
        rest = "".join(f", {name}={name}" for name in missing)
        return spelling.replace(", ...)", rest + ")"), scope

    def _function(self, adapter: Adapter, dialect: Dialect) -> Any:
        for name in self.names:
            # A namesake among another library's distributions is seldom called in the same way.
            if name.startswith("random.") and not dialect.draws_as_jiffy:
                break
            try:
                return adapter.function(name)
            except Unsupported:
                continue
        raise Unsupported(f"it has no {self.name}")


def holds_arrays(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, np.ndarray) for item in value)


def _source(name: str, position: int, item: Any) -> str:
    return f"{name}_{position}" if isinstance(item, np.ndarray) else repr(item)


def words(source: str) -> set[str]:
    """The variables that source may read."""
    return set(re.findall(r"(?<![.\w])[^\W\d]\w*\b(?!=[^=])", source))


def define(parameters: list[str], body: list[str], scope: dict[str, Any]) -> Callable[..., Any]:
    """A function from source. Wrappers around the op would be timed along with it."""
    names = dict(scope)
    exec("\n    ".join([f"def call({', '.join(parameters)}):", *body]), names)
    function: Callable[..., Any] = names["call"]
    return function


def pack(value: Any) -> Any:
    """JSON would turn tuples into lists, which many functions take for something else."""
    if isinstance(value, tuple):
        return {"$tuple": [pack(item) for item in value]}
    if isinstance(value, list):
        return [pack(item) for item in value]
    if isinstance(value, dict):
        return {key: pack(item) for key, item in value.items()}
    return value


def unpack(value: Any) -> Any:
    if isinstance(value, list):
        return [unpack(item) for item in value]
    if isinstance(value, dict):
        fields = {key: unpack(item) for key, item in value.items()}
        return tuple(fields["$tuple"]) if "$tuple" in fields else fields
    return value
