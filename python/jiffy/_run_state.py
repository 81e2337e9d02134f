"""Finding by name all that a run changes, and overwriting all of it or none."""

from __future__ import annotations

from jiffy import _core, nn, random
from jiffy._container_entries import entries_of
from jiffy._container_entries import listed as listed
from jiffy._optimizer_state import is_optimizer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Mapping
    from typing import Any

    from jiffy._optimizer_state import AnyOptimizer


# The end of the name of the float32 copy that `polyak` keeps of a half-precision array.
_MASTER = "master_copy"


def _joined(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def _fits(entry: _core.Array, x: _core.Array) -> bool:
    """A weak array takes the precision of any float it meets, and may have been saved so."""
    is_same_kind = x.weak_type and entry.dtype.kind == x.dtype.kind
    return entry.shape == x.shape and (entry.dtype == x.dtype or is_same_kind)


def _inside(path: str, names: Iterable[str]) -> dict[str, str]:
    """Those under `path`, by the rest of their names."""
    prefix = _joined(path, "")
    return {name.removeprefix(prefix): name for name in names if name.startswith(prefix)}


class Slots:
    """The arrays and generators of some Modules, optimisers, generators and arrays, by path.

    Some arrays are made only by training, so `expect` must be told which are coming.
    """

    def __init__(self, operation: str, state: Any, *, with_generators: bool = True) -> None:
        self.operation = operation
        self.arrays: dict[str, _core.Array] = {}
        self.generators: dict[str, random.Generator] = {}
        self.optimizers: dict[str, AnyOptimizer] = {}
        self.modules: dict[str, nn.Module] = {}  # the outermost
        self._with_generators = with_generators
        self._names_default = False
        # Layers without dropout list the default generator too, so that their files fit layers
        # with it.
        self._draws_from_default = False
        self._held_optimizers: dict[str, AnyOptimizer] = {}  # as attributes of Modules
        self._visit("", state)

    def add_held_optimizers(self, names: Collection[str] | None = None) -> None:
        """Adds the optimisers inside Modules that have no name yet, or those that `names` has."""
        for path, opt in self._held_optimizers.items():
            is_named = any(opt is other for other in self.optimizers.values())
            if not is_named if names is None else _joined(path, "steps") in names:
                self._visit(path, opt)

    def masters(self) -> dict[str, _core.Array]:
        found = {_joined(name, _MASTER): _core._master_of(x) for name, x in self.arrays.items()}
        return {name: x for name, x in found.items() if x is not None}

    def values(self) -> dict[str, _core.Array]:
        """A generator's value is its seed and its position."""
        places = {name: rng.__reduce__()[1] for name, rng in self.generators.items()}
        return self.arrays | {name: _core.array(x, _core.uint64) for name, x in places.items()}

    def optional_names(self) -> list[str]:
        """All that the optimisers could keep for their parameters."""
        return [
            _joined(path, name)
            for path, opt in self.optimizers.items()
            for name in opt._states.possible_names()
        ]

    def expect(self, names: Collection[str]) -> Callable[[], None]:
        """Makes `arrays` those to overwrite from a state with these names.

        Call the result once they are overwritten. Until then the program's state is unchanged.
        """
        stale = [x for name, x in self.masters().items() if name not in names]
        for name, x in list(self.arrays.items()):
            if _joined(name, _MASTER) in names and x.dtype in (_core.float16, _core.bfloat16):
                self.arrays.setdefault(_joined(name, _MASTER), _core._make_master(x))
        for name in self.optional_names():
            self.arrays.pop(name, None)
        finishes = []
        for path, opt in self.optimizers.items():
            targets, finish_optimizer = opt._states.prepare_load(_inside(path, names))
            self.arrays |= {_joined(path, name): x for name, x in targets.items()}
            finishes.append(finish_optimizer)
        _core._make_parameters(self.arrays)

        def finish() -> None:
            for x in stale:
                x.fill(0)
            for finish_optimizer in finishes:
                finish_optimizer()

        return finish

    def restore(self, found: Mapping[str, _core.Array], problems: Iterable[str] = ()) -> None:
        """Raises, and changes nothing, if `found` does not fit or there are other `problems`."""
        found = self._migrated(found)
        finish = self.expect(found)
        if problems := [*problems, *self._compare(found)] or self._bad_values(found):
            lines = "".join(f"\n  {problem}" for problem in problems)
            raise ValueError(f"{self.operation}: it does not fit, so nothing was loaded:{lines}")
        _core._check_overwritable(self.operation, list(self.arrays.values()))
        for name, x in self.arrays.items():
            _core.copyto(x, _core._to_device(found[name], x.device))
        finish()
        # Loading a model alone, such as an opponent, must not repeat the whole program's draws.
        resumes = self._names_default or (self._draws_from_default and bool(self.optimizers))
        for name, rng in self.generators.items():
            if resumes or rng is not random._default:
                rng._restore(*found[name].tolist())

    def _migrated(self, stored: Mapping[str, _core.Array]) -> dict[str, _core.Array]:
        """Gives the optimisers' entries of format 1 the names and the counts of format 2."""
        found = dict(stored)
        for path, opt in self.optimizers.items():
            for old, new in opt._states.current_names(_inside(path, found)).items():
                found[_joined(path, new)] = found.pop(_joined(path, old))
            own = {rest: found[name] for rest, name in _inside(path, found).items()}
            found |= {_joined(path, k): x for k, x in opt._states.missing_counts(own).items()}
        return found

    def _compare(self, found: Mapping[str, _core.Array]) -> list[str]:
        ours = self.values()
        misshapen = [
            f"{name} is {found[name].dtype}{found[name].shape} and not {x.dtype}{x.shape}"
            for name, x in ours.items()
            if name in found and not _fits(found[name], x)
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
            for rest, name in _inside(path, self.arrays).items():
                if (rest == "steps" or opt._states.is_count(rest)) and int(found[name]) < 0:
                    bad.append(f"{name} is negative")
            for option in opt._states.shared.option_names:
                try:
                    opt._states.shared.check_option(option, float(found[_joined(path, option)]))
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
        value = _core._unwrap(value)
        if isinstance(value, nn.Module) or is_optimizer(value):
            for name, x in value.state_dict().items():
                self._add(_joined(path, name), x)
            if isinstance(value, nn.Module):
                self.modules[path] = value
                self._search(path, value, set())
            else:
                self.optimizers[path] = value
        elif isinstance(value, _core.Array | random.Generator):
            self._names_default |= value is random._default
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

    def _search(self, path: str, value: Any, seen: set[int]) -> None:
        """Finds what a Module holds beside its arrays."""
        value = _core._unwrap(value)
        entries = entries_of(value)
        is_state = isinstance(value, random.Generator) or is_optimizer(value)
        if id(value) in seen or (entries is None and not is_state):
            return
        seen.add(id(value))
        if is_optimizer(value):
            self._held_optimizers[path] = value
        elif is_state and self._with_generators:
            self._add(path, value)
        for key, entry in entries or ():
            if key == "rng" and entry is None and isinstance(value, nn.Module):
                # Such a layer, as Dropout can be, falls back on the default generator.
                self._draws_from_default |= value._uses_rng()
                self._search(_joined(path, key), random._default, seen)
            else:
                self._draws_from_default |= entry is random._default
                self._search(_joined(path, key), entry, seen)
