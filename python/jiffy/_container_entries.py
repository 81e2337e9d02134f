"""What the walks that name a model's arrays share."""

from __future__ import annotations

from jiffy import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

_MOST_LISTED = 20  # of each kind of problem in an error


def entries_of(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """The keys and values of a Module or a container, or None for anything else."""
    if isinstance(value, _core._ModuleBase):
        return vars(value).items()
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, list | tuple):
        return enumerate(value)
    if hasattr(type(value), "__dataclass_fields__"):
        from jiffy._introspection import field_names

        names = field_names(value.__class__)
        return [(name, getattr(value, name)) for name in names if hasattr(value, name)]
    return None


def listed(label: str, items: Sequence[object], separator: str = ", ") -> list[str]:
    """A line of an error message, unless there are no items."""
    shown = [*map(str, items[:_MOST_LISTED])]
    if len(items) > _MOST_LISTED:
        shown.append(f"and {len(items) - _MOST_LISTED} more")
    return [f"{label}: {separator.join(shown)}"] if items else []
