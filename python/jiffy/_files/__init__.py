"""Saving and loading arrays. The modules that do the work are imported on first use."""

from __future__ import annotations

from jiffy import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any, Literal, overload

    from jiffy._core import Array, _ArrayLike
    from jiffy._files._streams import MapMode, Output, Readable, Writable

__all__ = [
    "load",
    "load_checkpoint",
    "load_safetensors",
    "save",
    "save_checkpoint",
    "save_safetensors",
    "savez",
    "savez_compressed",
]


def save(file: Writable, arr: _ArrayLike, allow_pickle: bool = False) -> None:
    """Writes an array in NumPy's .npy format, to a path or a binary file object.

    A path gets the suffix ".npy" if it lacks it, and its file is replaced in one step. Nothing is
    ever pickled, whatever `allow_pickle` says. Python's floats are stored as float64.
    """
    from jiffy._files._streams import to_array, write_file

    def write(output: Output) -> None:
        _core._write_npy(output, to_array("save", "arr", arr))

    write_file("save", file, ".npy", write)


def savez(
    file: Writable, *args: _ArrayLike, allow_pickle: bool = False, **kwds: _ArrayLike
) -> None:
    """Writes arrays to a .npz archive, under their keywords, or as "arr_0", "arr_1" and so on."""
    from jiffy._files._npz import save_archive

    save_archive("savez", file, args, kwds, compress=False)


def savez_compressed(
    file: Writable, *args: _ArrayLike, allow_pickle: bool = False, **kwds: _ArrayLike
) -> None:
    """Like `savez`, with each array compressed."""
    from jiffy._files._npz import save_archive

    save_archive("savez_compressed", file, args, kwds, compress=True)


def save_safetensors(
    file: Writable,
    arrays: Mapping[str, _ArrayLike] | Iterable[tuple[str, _ArrayLike]],
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Writes named arrays, and any metadata, in the safetensors format. No suffix is added."""
    from jiffy._files import _safetensors

    _safetensors.save("save_safetensors", file, arrays, metadata)


def load(
    file: Readable,
    mmap_mode: MapMode | None = None,
    allow_pickle: bool = False,
    fix_imports: bool = True,
    encoding: str = "ASCII",
    *,
    max_header_size: int = 10_000,
    max_expansion: float | None = 100,
) -> Any:
    """Reads a path or a binary file object, and tells its format from its content.

    A .npy file gives an array, a .npz archive a mapping that reads each array when asked for it,
    and what `load_safetensors` reads a dict.
    Nothing is ever unpickled, so `allow_pickle`, `fix_imports` and `encoding` are ignored.

    With `mmap_mode` the arrays of a .npy or safetensors file are the file's own pages: read-only
    ("r"), copied when written ("c"), or written through ("r+").

    `max_header_size` limits a .npy header, in bytes. An archive that unpacks to over 1 GiB may
    expand to `max_expansion` times its own size; None lifts the limit.
    """
    from jiffy._files._opening import open_input

    if max_expansion is not None and not (
        hasattr(max_expansion, "__float__") and max_expansion > 0
    ):
        raise ValueError(f"load: max_expansion must be above 0, or None, got {max_expansion!r}")
    with open_input("load", file, mmap_mode) as source:
        kind = source.find_format()
        if kind == "npy":
            return _core._read_npy(source, max_header_size)
        if kind == "safetensors":
            return _core._read_safetensors(source, source.owns_file)[0]
        if kind == "json":
            from jiffy._files import _safetensors

            return _safetensors.read_shards("load", source)[0]
        from jiffy._files._npz import NpzFile

        return NpzFile(source, max_header_size, max_expansion)


if TYPE_CHECKING:

    @overload
    def load_safetensors(
        file: Readable, mmap_mode: MapMode | None = None, *, return_metadata: Literal[False] = False
    ) -> dict[str, Array]: ...

    @overload
    def load_safetensors(
        file: Readable, mmap_mode: MapMode | None = None, *, return_metadata: Literal[True]
    ) -> tuple[dict[str, Array], dict[str, str]]: ...


def load_safetensors(
    file: Readable, mmap_mode: MapMode | None = None, *, return_metadata: bool = False
) -> dict[str, Array] | tuple[dict[str, Array], dict[str, str]]:
    """The arrays of a safetensors file by name, and with `return_metadata` its metadata too.

    `file` may also be the JSON index of a model in shards, or a folder that holds one model. 8-bit
    floats load as float32. `mmap_mode` is as for `load`.
    """
    from jiffy._files import _safetensors

    arrays, metadata = _safetensors.load("load_safetensors", file, mmap_mode)
    return (arrays, metadata) if return_metadata else arrays


def save_checkpoint(
    file: Writable, state: dict[str, Any], metadata: Mapping[str, Any] | None = None
) -> None:
    """Writes named Modules, optimisers, generators and arrays to one safetensors file.

    `state` may nest them in lists, tuples, dicts and dataclasses. `jf.random` stands for the
    default generator. `metadata` is for small values that JSON can hold, such as the step. A path's
    file is replaced in one step, and no suffix is added.
    """
    from jiffy._files import _checkpoints

    _checkpoints.save(file, state, metadata)


def load_checkpoint(
    file: Readable, state: dict[str, Any], *, partial: bool = False
) -> dict[str, Any]:
    """Overwrites all that `state` holds from a checkpoint, in place, and returns its metadata.

    If the file does not fit, a ValueError names the missing, extra and misshapen entries, and
    nothing changes. With `partial`, the file may have top-level names that `state` lacks.
    """
    from jiffy._files import _checkpoints

    return _checkpoints.load(file, state, partial)
