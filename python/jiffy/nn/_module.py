"""The base class of models."""

from __future__ import annotations

from jiffy import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from typing import Any, ClassVar, Literal, Self

    from jiffy.nn._state import Conversion, Mismatch, State


class Module(_core._ModuleBase):
    """A tree of parameters with a forward pass. Define `forward` or `__call__` in a subclass.

    Its parameters are the float Jiffy arrays among its attributes, also inside lists, tuples,
    dicts, dataclasses and other Modules, except buffers and frozen ones. One that is shared counts
    once. `grad` returns a Module of the same class that holds gradients in their place, and
    `copy.deepcopy` copies a model.
    """

    _buffer_names: frozenset[str] = frozenset()
    _fixed_names: frozenset[str] = frozenset()  # the buffers, and the frozen attributes

    # Converting PyTorch's weights takes knowing all the layers, so `jiffy.nn` sets this.
    _convert_from_torch: ClassVar[Callable[[State, Any, Any], Conversion]]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if getattr(cls, "__slots__", ()):
            raise TypeError(f"{cls.__name__}: a Module's attributes cannot be __slots__")
        for name, member in vars(cls).items():
            if type(member).__name__ == "cached_property":
                raise TypeError(
                    f"{cls.__name__}.{name}: a cached array would become a parameter of its own, "
                    "and hide those that it came from; use property"
                )

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What calling the module does."""
        raise NotImplementedError(f"{type(self).__name__} defines neither forward nor __call__")

    def named_parameters(self) -> list[tuple[str, _core.Array]]:
        """The trainable parameters with their paths, such as 'layers.0.weight'."""
        return list(_core._named_leaves(self))

    def parameters(self) -> list[_core.Array]:
        """The trainable parameters."""
        return [parameter for _, parameter in _core._named_leaves(self)]

    def modules(self) -> list[Module]:
        """This module and all those inside it, each once."""
        return list(_core._modules(self))

    def train(self, mode: bool = True) -> Self:
        """Sets `training`, which layers such as Dropout read, here and in the modules inside.

        One inside that overrides `train(mode)` is switched by that method, as in PyTorch.
        """
        if not isinstance(mode, bool):
            raise TypeError(f"train: mode must be True or False, got {mode!r}")
        _switch(self, mode, False)
        return self

    def eval(self) -> Self:
        """`train(False)`. It does not affect gradients."""
        _switch(self, False, True)
        return self

    def state_dict(self) -> dict[str, _core.Array]:
        """Every array by its path: parameters, frozen ones and buffers. They are not copies.

        A shared array appears once, under the name that `named_parameters` gives it.
        """
        from jiffy.nn._state import State

        return State(self).arrays

    def load_state_dict(
        self,
        state: Mapping[str, Any],
        strict: bool = True,
        *,
        layout: Literal["torch", "jiffy"] | None = None,
        channels: Mapping[str, int | tuple[int, int]] | None = None,
    ) -> Mismatch:
        """Copies arrays into those of `state_dict`, keeping their dtypes: all of them, or none.

        A ValueError names the entries that are missing, extra or unfit. Unless `strict`, the first
        two are allowed, and returned as `(missing_keys, unexpected_keys)`. A shared array may come
        under any of its paths, or under several with equal values. A `Sequential`'s paths may lack
        'layers.', as PyTorch's do.

        `layout='torch'` converts PyTorch's weights, whose channels come first. Without a `layout`,
        a PyTorch tensor that fits both raises. Where the model does not show which layers take a
        flattened map, `channels` must give each one's path and the map's number of channels.
        """
        from jiffy.nn._state import State

        return State(self).load(state, strict, layout, channels)

    def register_buffer(self, name: str, value: _core._ArrayLike) -> None:
        """Sets an attribute to an array that is never trained, such as a running mean."""
        setattr(self, name, _core.asarray(value))
        self._buffer_names |= {name}
        self._fixed_names |= {name}

    def freeze(self, keys: str | Iterable[str] | None = None, *, recurse: bool = True) -> Self:
        """Stops training the attributes named by `keys`, or all, here and in the modules inside."""
        for module, names in self._select(recurse, keys):
            module._fixed_names |= names
        return self

    def unfreeze(self, keys: str | Iterable[str] | None = None, *, recurse: bool = True) -> Self:
        """Undoes `freeze`. Buffers stay buffers."""
        for module, names in self._select(recurse, keys):
            module._fixed_names -= names - module._buffer_names
        return self

    def _select(
        self, recurse: bool, keys: str | Iterable[str] | None
    ) -> list[tuple[Module, set[str]]]:
        """Each module concerned, with the names of its attributes that are."""
        modules = self.modules() if recurse else [self]
        if keys is None:
            return [(module, set(vars(module))) for module in modules]
        wanted = {keys} if isinstance(keys, str) else set(keys)
        if unknown := wanted.difference(*map(vars, modules)):
            name = min(unknown)
            remedy = (
                "; for a path, call this on the Module that holds it" if "." in str(name) else ""
            )
            raise KeyError(f"{type(self).__name__} has no attribute {name!r}{remedy}")
        chosen = [(module, wanted.intersection(vars(module))) for module in modules]
        # Naming a submodule names all that is in it.
        inside = _core._modules([vars(module)[name] for module, names in chosen for name in names])
        return chosen + [(module, set(vars(module))) for module in inside]

    def __reduce__(self) -> tuple[Any, ...]:
        import copyreg

        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        from jiffy._introspection import deep_copy

        return deep_copy(self, memo)

    def __repr__(self) -> str:
        return "\n".join(self._lines(frozenset()))

    def extra_repr(self) -> str:
        """What stands between the parentheses of the repr. A subclass may define it."""
        return self._settings()

    def _settings(self) -> str:
        return ""

    def _torch_steps(self) -> dict[str, str]:
        """PyTorch's names for what it holds, where they differ, and its own."""
        return {}

    def _uses_rng(self) -> bool:
        """Whether it draws from an attribute `rng` in training mode, if it has one."""
        return True

    def _children(self) -> Iterator[tuple[str, object]]:
        for name, value in vars(self).items():
            if isinstance(_core._unwrap(value), Module):
                yield name, value
            elif isinstance(value, (list, tuple, dict)):
                entries = value.items() if isinstance(value, dict) else enumerate(value)
                yield from ((f"{name}.{k}", v) for k, v in entries if callable(v))

    def _lines(self, ancestors: frozenset[int]) -> list[str]:
        opening = f"{type(self).__name__}({self.extra_repr()}"
        if id(self) in ancestors:
            return [f"{opening}...)"]
        lines = []
        for name, entry in self._children():
            child = _core._unwrap(entry)
            if not isinstance(child, Module):
                lines.append(f"  {name}: {getattr(child, '__name__', type(child).__name__)}")
                continue
            first, *rest = child._lines(ancestors | {id(self)})
            lines += [f"  {name}: {first}", *(f"  {line}" for line in rest)]
        return [opening, *lines, ")"] if lines else [f"{opening})"]


def _switch(root: Module, mode: bool, asks_root: bool) -> None:
    modules = _core._modules(root)
    if any(type(module).train is not Module.train for module in modules):
        from jiffy.nn._train_mode import switch

        switch(modules, mode, asks_root, Module.train)
    else:
        for module in modules:
            module.training = mode
