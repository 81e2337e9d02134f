"""Opening what a loader is given: a file, or the folder of a model."""

from __future__ import annotations

import os

from jiffy._files._streams import open_file, path_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jiffy._files._streams import Input, MapMode


def open_input(operation: str, file: Any, mmap_mode: MapMode | None) -> Input:
    if mmap_mode not in (None, "r", "c", "r+"):
        raise ValueError(f"{operation}: mmap_mode must be 'r', 'c' or 'r+', got {mmap_mode!r}")
    path = path_of(operation, file, "read")
    if path is not None and os.path.isdir(path):
        from jiffy._files._shards import model_in

        path = model_in(operation, path)
    return open_file(operation, file if path is None else path, mmap_mode)
