"""Python's side of the safetensors format, for plain files and for checkpoints."""

from __future__ import annotations

from jiffy import _core
from jiffy._files._opening import open_input
from jiffy._files._streams import to_array, write_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from jiffy._files._streams import Format, Input, MapMode, Output, Readable, Writable


def _named_items(operation: str, given: Any) -> tuple[tuple[str, Any], ...]:
    expected = f"{operation}: expected a mapping, or pairs, with strings for names"
    if hasattr(given, "shape") or isinstance(given, str) or not hasattr(given, "__iter__"):
        raise TypeError(f"{expected}, got {type(given).__name__}")
    items = tuple(given.items() if hasattr(given, "items") else given)
    for item in items:
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise TypeError(f"{expected}, got an item of type {type(item).__name__}")
        if not isinstance(item[0], str):
            raise TypeError(f"{expected}, got the name {item[0]!r}")
    return tuple(map(tuple, items))


def save(operation: str, file: Writable, arrays: Any, metadata: Mapping[str, str] | None) -> None:
    def write(output: Output) -> None:
        named = tuple(
            (name, to_array(operation, name, x)) for name, x in _named_items(operation, arrays)
        )
        notes = _named_items(operation, metadata or {})
        for key, value in notes:
            if not isinstance(value, str):
                raise TypeError(f"{operation}: metadata must be strings, but {key!r} is {value!r}")
        _core._write_safetensors(output, named, notes)

    write_file(operation, file, "", write)


def load(
    operation: str, file: Readable, mmap_mode: MapMode | None = None
) -> tuple[dict[str, _core.Array], dict[str, str]]:
    with open_input(operation, file, mmap_mode) as source:
        kind = source.find_format()
        return read_shards(operation, source) if kind == "json" else read(source, kind)


def read_shards(operation: str, index: Input) -> tuple[dict[str, _core.Array], dict[str, str]]:
    from jiffy._files import _shards

    return _shards.load(operation, index, lambda shard: read(shard, shard.find_format()))


def read(source: Input, kind: Format) -> tuple[dict[str, _core.Array], dict[str, str]]:
    if kind == "safetensors":
        return _core._read_safetensors(source, source.owns_file)
    if kind == "npz":
        from jiffy._files._npz import open_archive

        open_archive(source, 100)  # It raises for the zip files of other programs.
    raise ValueError(f"{source.label}: this is a .{kind} file; use load")
