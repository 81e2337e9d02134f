"""Trees: nested tuples, lists, dicts, named tuples, dataclasses and Modules.

Anything else is a leaf, and None is empty. A dict's leaves come in the order of its sorted keys, as
in JAX. A Module's leaves are its trainable parameters.
"""

from __future__ import annotations

from jiffy import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

__all__ = ["flatten", "leaves", "map", "structure", "unflatten"]


def map(f: Callable[..., Any], tree: Any, *rest: Any) -> Any:
    """A tree like `tree`, with `f` of each leaf and of its counterparts in `rest`."""
    return _core._map(f, tree, rest)


def leaves(tree: Any) -> list[Any]:
    """The leaves, in order."""
    return list(_core._leaves(tree))


def flatten(tree: Any) -> tuple[list[Any], _core._TreeDef]:
    """The leaves, and the structure that `unflatten` takes."""
    found, treedef = _core._flatten(tree)
    return list(found), treedef


def structure(tree: Any) -> _core._TreeDef:
    """The structure alone. Two are equal if their trees differ only in their leaves."""
    return _core._flatten(tree)[1]


def unflatten(treedef: _core._TreeDef, leaves: Iterable[Any]) -> Any:
    """The tree of that structure with these leaves."""
    return _core._unflatten(treedef, tuple(leaves))


del annotations, TYPE_CHECKING  # Whatever has no underscore is public.
