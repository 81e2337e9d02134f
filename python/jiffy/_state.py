"""Finding by name all that a run changes, and overwriting all of it or none."""

from __future__ import annotations

from jiffy import _core, nn, optim, random
from jiffy._entries import entries_of
from jiffy._entries import listed as listed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any


def _joined(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


class Slots:
    """The arrays and generators of some Modules, optimisers, generators and arrays, by path."""

    def __init__(self, operation: str, state: Any, *, with_generators: bool = True) -> None:
        self.operation = operation
        self.arrays: dict[str, _core.Array] = {}
        self.generators: dict[str, random.Generator] = {}
        self.optimizers: dict[str, optim.Optimizer] = {}
        self._with_generators = with_generators
        # Layers without dropout list the default generator too, so that their files fit layers
        # with it. But loading them must not rewind the draws of the rest of the program.
        self._uses_default = False
        self._visit("", state)

    def values(self) -> dict[str, _core.Array]:
        """A generator's value is its seed and its position."""
        places = {name: rng.__reduce__()[1] for name, rng in self.generators.items()}
        return self.arrays | {name: _core.array(x, _core.uint64) for name, x in places.items()}

    def restore(self, found: Mapping[str, _core.Array], problems: Iterable[str] = ()) -> None:
        """Raises, and changes nothing, if `found` does not fit or there are other `problems`."""
        if problems := [*problems, *self._compare(found)] or self._bad_values(found):
            lines = "".join(f"\n  {problem}" for problem in problems)
            raise ValueError(f"{self.operation}: it does not fit, so nothing was loaded:{lines}")
        _core._check_overwritable(self.operation, list(self.arrays.values()))
        for name, x in self.arrays.items():
            _core.copyto(x, found[name])
        for name, rng in self.generators.items():
            if self._uses_default or rng is not random._default:
                rng._restore(*found[name].tolist())

    def _compare(self, found: Mapping[str, _core.Array]) -> list[str]:
        ours = self.values()
        misshapen = [
            f"{name} is {found[name].dtype}{found[name].shape} and not {x.dtype}{x.shape}"
            for name, x in ours.items()
            if name in found and (found[name].shape, found[name].dtype) != (x.shape, x.dtype)
        ]
        return [
            *listed("missing", [name for name in ours if name not in found]),
            *listed("extra", [name for name in found if name not in ours]),
            *listed("misshapen", misshapen),
        ]

    def _bad_values(self, found: Mapping[str, _core.Array]) -> list[str]:
        first_names: dict[int, str] = {}
        differing = []
        for name, x in self.arrays.items():
            first = first_names.setdefault(id(x), name)
            if first != name and not _core.array_equal(found[first], found[name], equal_nan=True):
                differing.append(f"{first} and {name}")
        return [*listed("one array here, but different", differing), *self._bad_options(found)]

    def _bad_options(self, found: Mapping[str, _core.Array]) -> list[str]:
        bad = []
        for path, opt in self.optimizers.items():
            if int(found[_joined(path, "steps")]) < 0:
                bad.append(f"{_joined(path, 'steps')} is negative")
            for position, option in enumerate(opt._option_names):
                try:
                    opt._check_option(position, float(found[_joined(path, option)]))
                except ValueError as error:
                    bad.append(f"{_joined(path, option)} ({error})")
        return listed("invalid", bad)

    def _add(self, path: str, value: _core.Array | random.Generator) -> None:
        if path in self.arrays or path in self.generators:
            raise ValueError(f"{self.operation}: two entries are both named {path!r}")
        if isinstance(value, _core.Array):
            self.arrays[path] = value
        elif self._with_generators:
            self.generators[path] = value

    def _visit(self, path: str, value: Any) -> None:
        if isinstance(value, nn.Module | optim.Optimizer):
            for name, x in value.state_dict().items():
                self._add(_joined(path, name), x)
            if isinstance(value, optim.Optimizer):
                self.optimizers[path] = value
            elif self._with_generators:
                self._find_generators(path, value, set())
        elif isinstance(value, _core.Array | random.Generator):
            self._uses_default |= value is random._default
            self._add(path, value)
        elif value is random:
            self._visit(path, random._default)
        elif type(value).__name__ == "ndarray":
            self._add(path, _core.asarray(value, copy=False))
        elif (entries := entries_of(value)) is not None:
            for key, entry in entries:
                self._visit(_joined(path, key), entry)
        elif value is not None:
            is_note = self.operation.endswith("checkpoint") and isinstance(value, int | float | str)
            raise TypeError(
                f"{self.operation}: expected a Module, an optimiser, a generator or an array"
                f"{path and ' at '}{path}, got {type(value).__name__}. Only what can be "
                "overwritten in place belongs here"
                + ("; put it in the metadata" if is_note else "")
            )

    def _find_generators(self, path: str, value: Any, seen: set[int]) -> None:
        entries = entries_of(value)
        if id(value) in seen or (entries is None and not isinstance(value, random.Generator)):
            return
        seen.add(id(value))
        if entries is None:
            self._add(path, value)
        for key, entry in entries or ():
            if key == "rng" and entry is None and isinstance(value, nn.Module):
                # Such a layer, as Dropout can be, falls back on the default generator.
                self._uses_default |= value._uses_rng()
                self._find_generators(_joined(path, key), random._default, seen)
            else:
                self._uses_default |= entry is random._default
                self._find_generators(_joined(path, key), entry, seen)
