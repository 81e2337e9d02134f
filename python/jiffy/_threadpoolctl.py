"""Registers Jiffy's threads with threadpoolctl, if and when the program imports that."""

from __future__ import annotations

import sys

from jiffy import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_NAME = "threadpoolctl"


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # before version 3.2
        return

    class JiffyController(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "jiffy"
        filename_prefixes = ("_core.",)
        check_symbols = ("jiffy_thread_pool",)

        def get_num_threads(self) -> int:
            return _core.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            _core.set_num_threads(max(num_threads, 1))

        def get_version(self) -> str:
            return _core.__version__

    threadpoolctl.register(JiffyController)


class _RegisteringLoader:
    """Stands in for the module's own loader until the module has run."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module)


class _Finder:
    """It stays in `sys.meta_path`, which another thread may be going through."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _NAME:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                loader: Any = spec.loader and _RegisteringLoader(spec.loader)
                spec.loader = loader
                return spec
        return None


if sys.modules.get(_NAME) is not None:
    _register(sys.modules[_NAME])
else:
    sys.meta_path.insert(0, _Finder())
