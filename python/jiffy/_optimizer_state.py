"""Which state belongs to which of a model's parameters, as the model changes, and its names.

The state itself is made, updated and loaded by src/ops/training/optimizer_state.h.
"""

from __future__ import annotations

from jiffy import _core
from jiffy._container_entries import entries_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Container, Iterable, Mapping
    from typing import Any, Protocol, TypeAlias, TypeGuard

    # By `_OptimizerState.part_names`.
    State: TypeAlias = tuple[_core.Array | None, ...]

    # A path, the parameter, the Module whose attribute it is if any, and the state. Pickles hold
    # these. One from before parameters had counts knows only the path.
    Entry: TypeAlias = tuple[str, Any, Any, State]

    class AnyOptimizer(Protocol):
        _states: ParameterStates

        def state_dict(self) -> dict[str, _core.Array]: ...


_COUNT = 3  # The parts before it are the moments, which are all that format 1 has.
_EMPTY: State = (None,) * 5
_MOST_PLANS = 16


def is_optimizer(value: object) -> TypeGuard[AnyOptimizer]:
    return hasattr(type(value), "_optimizer_method")


def _joined(name: str, path: str) -> str:
    return f"{name}.{path}" if path else name


def _count_from_steps(moments: list[Any], steps: _core.Array) -> _core.Array:
    """Format 1 had one count for all. Moments of zero show a parameter that took no part in it."""
    has_moved = any(x is not None and x.any() for x in moments)
    return steps.copy() if has_moved else _core.zeros((), _core.int64)


def wrapped_paths(tree: Any) -> dict[str, Any]:
    """The Modules and arrays inside compiled or mapped layers, which format 1 did not reach."""
    outside = {id(x) for _, x in _core._first_paths(tree, wrapped=False)}
    return {path: x for path, x in _core._first_paths(tree) if id(x) not in outside}


def _array_at(value: Any, path: str) -> Any:
    """What a path leads to through any wrappers and aliases, or None if that is no array."""
    if not path:
        return value if isinstance(value, _core.Array) else None
    value = _core._unwrap(value)
    entries = entries_of(value)
    if entries is None:
        entries = [(0, value.__self__)] if hasattr(value, "__func__") else []
    for key, entry in entries:
        if f"{path}.".startswith(f"{key}."):
            found = _array_at(entry, path[len(f"{key}.") :])
            if found is not None:
                return found
    return None


def _entries_from_trees(trees: list[Any], steps: _core.Array) -> list[Entry]:
    """Migrates the pickles that hold each kind of moment as a tree like the model, or None."""
    by_path: dict[str, list[Any]] = {}
    for part, tree in enumerate(trees):
        models_own = wrapped_paths(tree)
        for path, _, x in _core._named_parameters("SGD", tree, False):
            if path not in models_own:
                by_path.setdefault(path, [None] * len(trees))[part] = x
    return [
        (path, None, None, (*moments, _count_from_steps(moments, steps), None))
        for path, moments in by_path.items()
    ]


class ParameterStates:
    """State follows a parameter wherever it moves in the model.

    A new array that is assigned in a parameter's place takes over its state, as after
    `layer.weight = jf.clip(layer.weight, -1, 1)`. The parameters of a new layer start afresh.
    """

    def __init__(self, shared: _core._OptimizerState, model: Any) -> None:
        self.shared = shared
        self.steps = shared.steps
        self.model = model
        self.entries: list[Entry] = []
        # What a step needs is each trainable parameter with its state. There is one such plan for
        # each recent choice of frozen parts, so that going back to one changes nothing here.
        self.plans: tuple[tuple[tuple[Any, State], ...], ...] = ()
        self._names = shared.part_names
        self._removed: dict[int, tuple[object, State]] = {}  # by id, while the parameter lives

    def pickled(self) -> dict[str, Any]:
        """What stands for this among a pickled optimiser's attributes."""
        shared = self.shared
        states = (shared.is_centered, shared.has_momentum, self.entries)
        return {"_options": shared.options, "_states": states, "_steps": self.steps}

    @classmethod
    def unpickled(cls, method: str, attributes: dict[str, Any]) -> ParameterStates:
        """Takes that out of them again."""
        options, steps = attributes.pop("_options"), attributes.pop("_steps")
        if "_states" in attributes:
            centered, momentum, entries = attributes.pop("_states")
        else:
            names = ("_first_moments", "_second_moments", "_velocities")
            trees = [attributes.pop(name, None) for name in names]
            centered, momentum = trees[0] is not None, trees[2] is not None
            entries = _entries_from_trees(trees, steps)
        shared = _core._unpickle_optimizer_state(method, centered, momentum, options, steps)
        states = cls(shared, attributes["_model"])
        states.entries += entries
        return states

    def go_on_with(self, shared: _core._OptimizerState) -> None:
        """If it is another, the parameters need other parts."""
        if shared is not self.shared:
            self.shared, self.plans = shared, ()

    def prepare_step(self) -> None:
        """Gives each trainable parameter the state that it lacks."""
        trainable = [leaf for _, leaf, _ in self._parameters(with_fixed=False)]
        self._keep([entry for entry, _ in self._match({id(leaf) for leaf in trainable})])
        states = {id(leaf): state for _, leaf, _, state in self.entries}
        plan = tuple((leaf, states.get(id(leaf), _EMPTY)) for leaf in trainable)
        self.plans = (plan, *self.plans[: _MOST_PLANS - 1])

    def arrays(self) -> dict[str, _core.Array]:
        """By name: the steps, the options, and the state of each parameter that has an update."""
        entries = [entry for entry, _ in self._match()]
        self._keep(entries)
        named = {"steps": self.steps}
        named |= {name: self.shared.option(name) for name in self.shared.option_names}
        for path, _, _, state in entries:
            if not self.shared.has_started(state):
                continue
            for name, x in zip(self._names, state, strict=True):
                if x is not None and named.setdefault(_joined(name, path), x) is not x:
                    raise ValueError(f"state_dict: two parameters have the path {path!r}")
        return named

    def possible_names(self) -> list[str]:
        leaves = self._parameters()
        return [_joined(name, path) for path, _, _ in leaves for name in self._names]

    def current_names(self, names: Collection[str]) -> dict[str, str]:
        """New names for the moments that format 1 kept under a compiled alias of their layer."""
        if any(map(self.is_count, names)):
            return {}
        parts = {name: name.partition(".") for name in names}
        moved = self._current_paths(path for _, _, path in parts.values())
        renamed = {
            name: _joined(part, moved[path])
            for name, (part, _, path) in parts.items()
            if path in moved
        }
        return {old: new for old, new in renamed.items() if new not in names}

    def missing_counts(self, found: Mapping[str, _core.Array]) -> dict[str, _core.Array]:
        """What a state of format 1 lacks, or nothing for a later one."""
        counts = {}
        for path, _, _ in self._parameters():
            names = [_joined(name, path) for name in self._names]
            if names[_COUNT] in found or "steps" not in found:
                return {}
            if moments := [found[name] for name in names[:_COUNT] if name in found]:
                counts[names[_COUNT]] = _count_from_steps(moments, found["steps"])
        return counts

    def is_count(self, name: str) -> bool:
        return name.partition(".")[0] == self._names[_COUNT]

    def prepare_load(
        self, given: Container[str]
    ) -> tuple[dict[str, _core.Array], Callable[[], None]]:
        """The arrays to overwrite from a state with the `given` names, and what to call then.

        Until that call, nothing has changed. It resets all that was not given.
        """
        entries: list[Entry] = []
        targets: dict[str, _core.Array] = {}
        others: list[_core.Array] = []
        matched = self._match()
        names = [[_joined(part, entry[0]) for part in self._names] for entry, _ in matched]
        stored = [tuple(name in given for name in row) for row in names]
        shared = self.shared.start_load(
            tuple(any(row[part] for row in stored) for part in range(len(self._names)))
        )
        for i, ((path, leaf, owner, state), parameter) in enumerate(matched):
            state, wanted = shared.prepare_load(parameter, state, stored[i])
            for name, x, target in zip(names[i], state, wanted, strict=True):
                if target is not None:
                    targets[name] = target
                elif x is not None:
                    others.append(x)
            entries.append((path, leaf, owner, state))

        def finish() -> None:
            self.go_on_with(shared.finish_load())
            self._keep(entries)
            self._removed.clear()
            for x in others:
                x.fill(0)

        return targets, finish

    def _parameters(self, with_fixed: bool = True) -> tuple[tuple[str, Any, _core.Array], ...]:
        return _core._named_parameters(self.shared.method, self.model, with_fixed)

    def _current_paths(self, paths: Iterable[str]) -> dict[str, str]:
        """For those that are a parameter's second name: its first."""
        leaves = self._parameters()
        first = {id(leaf): path for path, leaf, _ in leaves}
        found = {path: id(_array_at(self.model, path)) for path in {*paths} - {*first.values()}}
        return {path: first[key] for path, key in found.items() if key in first}

    def _match(self, needy: Container[int] = ()) -> list[tuple[Entry, _core.Array]]:
        """An entry for each float array that the model has now. It changes nothing."""
        leaves = self._parameters()
        modules = _core._modules(self.model)
        owners = {id(x): module for module in modules for x in vars(module).values()}
        present = {id(leaf) for _, leaf, _ in leaves}
        known = {key: state for key, (_, state) in self._removed.copy().items()}
        known |= {id(leaf): state for _, leaf, _, state in self.entries}
        vacated = {entry[0]: entry for entry in self.entries if id(entry[1]) not in present}
        if migrated := [path for path, leaf, _, _ in self.entries if leaf is None]:
            vacated |= {new: vacated[old] for old, new in self._current_paths(migrated).items()}
        matched = []
        for path, leaf, parameter in leaves:
            owner, state = owners.get(id(leaf)), known.get(id(leaf))
            if state is None:
                _, old, old_owner, state = vacated.get(path, (path, None, None, _EMPTY))
                if old is not None and old_owner is not owner:
                    state = _EMPTY
            if state is not _EMPTY or id(leaf) in needy:
                state = self.shared.fitted(parameter, state)
            matched.append(((path, leaf, owner, state), parameter))
        return matched

    def _keep(self, entries: list[Entry]) -> None:
        entries = [entry for entry in entries if any(x is not None for x in entry[3])]
        before, after = (
            [(e[0], *map(id, e[1:])) for e in side] for side in (self.entries, entries)
        )
        if before == after:
            return
        self.plans = ()
        paths_and_owners = {(path, id(owner)) for path, _, owner, _ in entries}
        present = {id(entry[1]) for entry in entries}
        for path, leaf, owner, state in self.entries:
            is_gone = id(leaf) not in present and (path, id(owner)) not in paths_and_owners
            if is_gone and isinstance(leaf, _core.Array):
                self._set_aside(leaf, state)
        for key in present:
            self._removed.pop(key, None)
        self.entries[:] = entries

    def _set_aside(self, parameter: _core.Array, state: State) -> None:
        """A layer may come back, as when a model swaps its heads."""
        import weakref

        removed, key = self._removed, id(parameter)
        removed[key] = weakref.ref(parameter, lambda _: removed.pop(key, None)), state
