"""Print options for a while."""

from __future__ import annotations

from jiffy import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class printoptions:
    """A `with` block in which these arguments of set_printoptions hold."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._args, self._kwargs = args, kwargs

    def __enter__(self) -> dict[str, Any]:
        self._before = _core.get_printoptions()
        _core.set_printoptions(*self._args, **self._kwargs)
        return _core.get_printoptions()

    def __exit__(self, *exception: object) -> None:
        _core.set_printoptions(**self._before)
