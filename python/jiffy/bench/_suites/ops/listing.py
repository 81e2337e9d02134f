"""Jiffy's list of ops, read from Jiffy itself, and binding inputs to an op by its signature."""

from __future__ import annotations

import difflib
import functools
import importlib
import inspect
import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

import numpy as np

from ..._wording import joined
from .. import UsageError
from ..digests import rounded
from .inputs import ANY, COMPLEX, DEFAULTS, DTYPE, FLOATS, MASK, WRITES, Operand, Shape
from .programs import Call, flattened

_NOT_OPS = ("Types", "Dtypes", "Exchange and files", "Printing", "Transforms", "Runtime")
# What opperf, NumPy and PyTorch call the first and second operands.
_OPERANDS = dict.fromkeys(("data", "lhs", "a", "A", "x", "x1", "input"), 0)
_OPERANDS |= dict.fromkeys(("rhs", "b", "B", "y", "x2", "other"), 1)
# A function without types has only its parameters' names to tell a tuple from a shape.
_NOT_ARRAYS = {"axis", "axes", "dim", "dims", "shape", "size", "stride", "padding", "dilation"}


@dataclass(frozen=True)
class Op:
    name: str
    """Its path below `jiffy`."""
    function: Any
    category: str = ""
    """Empty for a user's function."""
    aliases: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    """Of the parameters, as the stubs give them."""

    @functools.cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        try:
            return inspect.signature(self.function).parameters
        except (TypeError, ValueError):  # Some built-in functions have none.
            return {"arguments": Parameter("arguments", Parameter.VAR_KEYWORD)}

    @property
    def required(self) -> list[str]:
        plain = [x for x in self.parameters.values() if not x.kind.name.startswith("VAR_")]
        return [each.name for each in plain if each.default is Parameter.empty]

    @property
    def is_covered(self) -> bool:
        return bool(self.category) and self.name in DEFAULTS

    @property
    def defaults(self) -> dict[str, Any]:
        """The table's inputs, and `ANY` for the required parameters that it leaves out."""
        return dict.fromkeys(self.required, ANY) | DEFAULTS[self.name] if self.is_covered else {}

    def filled(self, size: Shape) -> dict[str, Any]:
        """The default inputs at a size."""
        return {name: x(size) if callable(x) else x for name, x in self.defaults.items()}

    def exists_in(self, dtype: str, replaced: Collection[str] = ()) -> bool:
        """Whether the default inputs can be had in a dtype."""
        inputs = {name: value for name, value in self.defaults.items() if name not in replaced}
        operands = flattened(inputs, Operand).values()
        drawn = self.category == "Random" and "dtype" in inputs
        if drawn or COMPLEX in operands or self.name == "complex":
            return dtype in ("float32", "float64")
        return dtype in FLOATS or not any(each.fractional for each in operands)

    def renamed(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """A user's inputs under the op's own names for them."""
        names, found = list(self.parameters), {}
        open_ended = any(each.kind is Parameter.VAR_KEYWORD for each in self.parameters.values())
        for name, value in inputs.items():
            if name not in names and not open_ended:
                if not self.category or _OPERANDS.get(name, len(names)) >= len(names):
                    own = joined(names)
                    raise UsageError(f"{self.name} has no parameter {name!r}: it has {own}")
                name = names[_OPERANDS[name]]
            if name in found:
                raise UsageError(f"{self.name} is given its parameter {name!r} twice")
            found[name] = value
        return found

    def interpreted(self, inputs: Mapping[str, Any], dtype: str) -> dict[str, Any]:
        """A user's inputs, with each shape as an `Operand`, and a list of numbers as an array."""
        return {name: self._interpret(name, x, dtype) for name, x in self.renamed(inputs).items()}

    def _interpret(self, name: str, value: Any, dtype: str) -> Any:
        default, parameter = self.defaults.get(name), self.parameters.get(name)
        several = isinstance(default, list) and isinstance(default[-1], Operand)
        if several or (parameter is not None and parameter.kind is Parameter.VAR_POSITIONAL):
            if not isinstance(value, (list, tuple)) or _is_shape(value):
                raise UsageError(f"{self.name} takes a list of shapes or arrays for {name}")
            model = default[-1] if isinstance(default, list) else ANY
            return [self._array(name, item, model, dtype) for item in value]
        if isinstance(default, Operand):
            return self._array(name, value, default, dtype)
        takes_array = name not in _NOT_ARRAYS
        if kind := dict(zip(self.parameters, self.types, strict=False)).get(name):
            takes_array = kind.startswith(("_ArrayLike", "Array")) and "dict" not in kind
        if _is_array(value) or (takes_array and name not in ("repeats", "q", "bins", "obj")):
            return self._array(name, value, MASK if name == "where" else ANY, dtype)
        if name == "dtype" and self.category and value is not None:
            return str(importlib.import_module("jiffy").dtype(value).name)
        return value

    def _array(self, name: str, value: Any, model: Operand, dtype: str) -> Any:
        if _is_shape(value):
            if any(extent < 0 for extent in value):
                raise UsageError(f"{self.name}: the shape {value} for {name} has a negative extent")
            return model.shaped(tuple(map(int, value)))
        if isinstance(value, list) and not self.category and any(map(_is_array, value)):
            return [self._array(name, item, model, dtype) for item in value]
        if isinstance(value, list):
            if (array := np.asarray(value)).dtype.kind not in "biufc":
                raise UsageError(f"{self.name}: the list for {name} must hold numbers")
            real = model.make((2, 2), "float32", 0).dtype.kind == "f" and array.dtype.kind != "c"
            return rounded(array, dtype) if real else array
        if _is_array(value):
            short = "bfloat16" in str(getattr(value, "dtype", ""))
            array = np.asarray(value.astype("float32") if short else value)
            return rounded(array, dtype) if array.dtype.kind == "f" and dtype in FLOATS else array
        return value

    def bind(self, inputs: Mapping[str, Any], size: Shape, dtype: str) -> Call:
        """Makes the arrays, and passes by position whatever is required or has to be."""

        def make(value: Any) -> Any:
            if isinstance(value, Operand):
                return value.make(size, dtype, next(seeds))
            if isinstance(value, list):
                return [make(item) for item in value]
            return dtype if value is DTYPE else value

        if missing := [name for name in self.required if name not in inputs]:
            raise UsageError(f"{self.name} needs an input for its parameter {missing[0]!r}")
        seeds, passing, by_position = itertools.count(), {}, True
        for name, each in self.parameters.items():
            if name not in inputs or each.kind is each.VAR_KEYWORD:
                by_position = False
            elif each.kind is each.VAR_POSITIONAL:
                passing[name] = f"*{name}"
            else:
                is_needed = name in self.required and each.kind is not each.KEYWORD_ONLY
                by_position &= is_needed or each.kind is each.POSITIONAL_ONLY
                passing[name] = name if by_position else f"{name}={name}"
        for name in inputs:
            if not (isinstance(name, str) and name.isidentifier()):
                raise UsageError(f"{name!r} cannot be the name of a parameter")
            passing.setdefault(name, f"{name}={name}")
        arguments = {name: make(inputs[name]) for name in passing}
        writes = WRITES.get(self.name, "") if self.category else ""
        usual = joined(x for x in passing if x in self.defaults and x not in ("size", "dtype"))
        source = joined(passing.values())
        return Call(self.name, self.aliases, dtype, arguments, source, usual, writes)


def _is_shape(value: Any) -> bool:
    return isinstance(value, tuple) and all(
        isinstance(each, (int, np.integer)) and not isinstance(each, bool) for each in value
    )


def _is_array(value: Any) -> bool:
    return not isinstance(value, (type, np.generic)) and hasattr(value, "__array__")


@functools.cache
def listed() -> list[Op]:
    """In the order of the reference manual. A worker, which has no Jiffy, never calls this."""
    jf, found = importlib.import_module("jiffy"), []
    for position, (name, value) in enumerate(vars(jf._core).items()):
        if inspect.isbuiltin(value) and not name.startswith("_"):
            category = next(title for title, end in jf._core._sections if position < end)
            found.append((category, name, value))
    for category, path in {"Linear algebra": "linalg", "Random": "random", "Losses": "nn"}.items():
        module = getattr(jf, path)
        found += [(category, f"{path}.{name}", getattr(module, name)) for name in module.__all__]
    scopes = {"": "", "jiffy.linalg": "linalg.", "jiffy.random.Generator": "random."}
    types = {
        scopes[scope] + signature.partition("(")[0]: tuple(kinds[scope.endswith("Generator") :])
        for scope, _, signature, _, kinds in jf._core._definitions()
        if scope in scopes
    }
    # Aliases are separate functions, with one signature and one docstring.
    groups: dict[tuple[Any, ...], dict[str, Any]] = {}
    for category, name, value in found:
        if category not in _NOT_OPS and inspect.isroutine(value):
            groups.setdefault((category, inspect.signature(value), value.__doc__), {})[name] = value
    ops = []
    for (category, *_), functions in groups.items():
        name, *aliases = sorted(functions, key=lambda name: name not in DEFAULTS)
        ops.append(Op(name, functions[name], category, tuple(aliases), types.get(name, ())))
    categories = [op.category for op in ops]
    return sorted(ops, key=lambda op: (categories.index(op.category), op.name))


def _plain(name: str) -> str:
    return " ".join(name.lower().replace("-", " ").split()).removeprefix("jiffy.")


def _paths() -> dict[str, Op]:
    return {path: op for op in listed() for path in (op.name, *op.aliases)}


def _categories() -> dict[str, str]:
    shorter = {"sorting": "Sorting and sets", "linalg": "Linear algebra"}
    return {op.category.lower(): op.category for op in listed()} | shorter


def category_of(name: str) -> str | None:
    return _categories().get(_plain(name).replace("_", " "))


def find(name: str, categories: Collection[str] = ()) -> Op:
    """By its name, an alias, or either without its module. An error suggests the categories too."""
    known = {path.rpartition(".")[2]: op for path, op in _paths().items()}
    # opperf's names have an underscore for the dot.
    known |= {path.replace(".", "_"): op for path, op in _paths().items()} | _paths()
    if _plain(name) in known:
        return known[_plain(name)]
    close = difflib.get_close_matches(_plain(name), [*known, *categories], 4)
    guess = f" Did you mean {' or '.join(close)}?" if close else ""
    where = categories and f"The categories are {joined(categories)}"
    where = where or "The reference manual lists them"
    raise UsageError(f"there is no op called {name!r}.{guess} {where}.")


def identify(function: Any, name: str) -> Op:
    """The op that a function is, if it is one of Jiffy's, and otherwise a new one."""
    jf, paths = importlib.import_module("jiffy"), _paths()
    same = (x for x in paths if functools.reduce(getattr, x.split("."), jf) is function)
    return paths.get(next(same, "")) or Op(name, function)


def covered(op: Op, name: str = "") -> Op:
    if not op.is_covered:
        advice = "give it some with run_performance_test"
        raise UsageError(f"{name or op.name} has no default inputs: {advice}")
    return op


def select(names: Collection[str]) -> list[Op]:
    """The ops with these names, or in these categories. A category's name wins."""
    categories = {category_of(name) for name in names}
    named = [covered(find(name, _categories())) for name in names if not category_of(name)]
    return [op for op in listed() if op in named or (op.category in categories and op.is_covered)]
