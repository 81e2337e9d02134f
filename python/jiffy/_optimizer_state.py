"""Which state belongs to which of a model's parameters, as the model changes, and its names."""

from __future__ import annotations

from jiffy import _core
from jiffy._entries import entries_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Container, Iterable, Mapping
    from typing import Any, TypeAlias

    # See Part in src/ops/training/optimizers.h.
    State: TypeAlias = tuple[_core.Array | None, ...]

    # A path, the parameter, the Module whose attribute it is if any, and the state. Pickles hold
    # these. One from before parameters had counts knows only the path.
    Entry: TypeAlias = tuple[str, Any, Any, State]

_VELOCITY, _COUNT, _MASTER = 2, 3, 4
_EMPTY: State = (None,) * 5
_MOST_PLANS = 16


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


def entries_from_trees(trees: list[Any], steps: _core.Array) -> list[Entry]:
    """Migrates the pickles that hold each kind of moment as a tree like the model, or None."""
    by_path: dict[str, list[Any]] = {}
    for part, tree in enumerate(trees):
        models_own = wrapped_paths(tree)
        for path, _, x in _core._named_parameters(0, tree, False):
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

    def __init__(self, method: int, model: Any, centered: bool, momentum: bool) -> None:
        self.method = method
        self.model = model
        self.centered = centered
        self.momentum = momentum  # now, or at any time before
        self.entries: list[Entry] = []
        # What a step needs is each trainable parameter with its state. There is one such plan for
        # each recent choice of frozen parts, so that going back to one changes nothing here.
        self.plans: tuple[tuple[tuple[Any, State], ...], ...] = ()
        self._names = _core._part_names(method)
        self._removed: dict[int, tuple[object, State]] = {}  # by id, while the parameter lives

    def gain_momentum(self) -> None:
        if not self.momentum:
            self.momentum, self.plans = True, ()

    def prepare_step(self) -> None:
        """Gives each trainable parameter the state that it lacks."""
        trainable = [leaf for _, leaf, _ in _core._named_parameters(self.method, self.model, False)]
        self._keep([entry for entry, _ in self._match({id(leaf) for leaf in trainable})])
        states = {id(leaf): state for _, leaf, _, state in self.entries}
        plan = tuple((leaf, states.get(id(leaf), _EMPTY)) for leaf in trainable)
        self.plans = (plan, *self.plans[: _MOST_PLANS - 1])

    def arrays(self) -> dict[str, _core.Array]:
        """By name, for the parameters that have been updated."""
        entries = [entry for entry, _ in self._match()]
        self._keep(entries)
        named: dict[str, _core.Array] = {}
        for path, _, _, state in entries:
            if not any(x is not None and x.any() for x in state[_COUNT:]):
                continue
            for name, x in zip(self._names, state, strict=True):
                if x is not None and named.setdefault(_joined(name, path), x) is not x:
                    raise ValueError(f"state_dict: two parameters have the path {path!r}")
        return named

    def possible_names(self) -> list[str]:
        leaves = _core._named_parameters(self.method, self.model, True)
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
        for path, _, _ in _core._named_parameters(self.method, self.model, True):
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
        momentum = self.momentum or any(
            _joined(self._names[_VELOCITY], entry[0]) in given for entry, _ in matched
        )
        for (path, leaf, owner, state), parameter in matched:
            names = [_joined(name, path) for name in self._names]
            wanted = {part for part, name in enumerate(names) if name in given}
            if wanted:
                state = _core._fitted_state(self.method, self.centered, momentum, parameter, state)
            if wanted - {_MASTER}:  # Moments come together, but a velocity can start later.
                wanted |= {0, 1, _COUNT, *([_VELOCITY] if state[1] is None else [])}
            for part, x in enumerate(state):
                if x is not None and part in wanted:
                    targets[names[part]] = x
                elif x is not None:
                    others.append(x)
            if _MASTER in wanted and state[_MASTER] is None:  # The model has been widened since.
                targets[names[_MASTER]] = _core.zeros(parameter.shape, _core.float32)
            entries.append((path, leaf, owner, state))

        def finish() -> None:
            if momentum:
                self.gain_momentum()
            self._keep(entries)
            self._removed.clear()
            for x in others:
                x.fill(0)

        return targets, finish

    def _current_paths(self, paths: Iterable[str]) -> dict[str, str]:
        """For those that are a parameter's second name: its first."""
        leaves = _core._named_parameters(self.method, self.model, True)
        first = {id(leaf): path for path, leaf, _ in leaves}
        found = {path: id(_array_at(self.model, path)) for path in {*paths} - {*first.values()}}
        return {path: first[key] for path, key in found.items() if key in first}

    def _match(self, needy: Container[int] = ()) -> list[tuple[Entry, _core.Array]]:
        """An entry for each float array that the model has now. It changes nothing."""
        leaves = _core._named_parameters(self.method, self.model, True)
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
                state = _core._fitted_state(
                    self.method, self.centered, self.momentum, parameter, state
                )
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
