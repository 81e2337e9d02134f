"""Paths and file objects, in the forms that the readers and writers in C++ take."""

from __future__ import annotations

import errno
import io
import os
import stat

from jiffy import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Literal, Protocol, Self, TypeAlias

    class Reader(Protocol):
        def read(self, count: int, /) -> bytes | None: ...

    class Writer(Protocol):
        def write(self, data: bytes, /) -> object: ...

    Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
    Readable: TypeAlias = Path | Reader
    Writable: TypeAlias = Path | Writer
    MapMode: TypeAlias = Literal["r", "c", "r+"]
    Format: TypeAlias = Literal["npy", "npz", "safetensors", "json"]
    Output: TypeAlias = int | Callable[[bytes], object]

# Enough to tell the formats apart, and less than the shortest file of any of them.
_SIGNATURE_BYTES = 9

_PIECE_BYTES = 2**24  # A file's `read` allocates all that it is asked for.


class EndOfFile(EOFError, ValueError):
    """No array is left. It ends a loop over a stream as in NumPy, and an empty file is damaged."""


def path_of(operation: str, file: object, method: str) -> str | None:
    """None for a binary file object, which must have `method`."""
    if isinstance(file, io.TextIOBase):
        raise TypeError(f"{operation}: the file must be open in binary mode")
    # Some path types have `read` and `write` too.
    if isinstance(file, str | bytes | os.PathLike):
        return os.fsdecode(file)
    if not hasattr(file, method):
        raise TypeError(f"{operation}: expected a path or a file object, got {type(file).__name__}")
    return None


def regular_descriptor(file: Any) -> int | None:
    """The descriptor of a plain, regular file. A gzip file has one too, but with other bytes."""
    raw = (
        file.raw
        if type(file) in (io.BufferedReader, io.BufferedWriter, io.BufferedRandom)
        else file
    )
    if type(raw) is io.FileIO and stat.S_ISREG(os.fstat(raw.fileno()).st_mode):
        return raw.fileno()
    return None


class Input:
    """Bytes to load. C++ reads `descriptor` from `position` if there is one, or calls `read`."""

    def __init__(self, label: str, file: Any, size: int | None = None) -> None:
        self.label = label  # starts each error message
        self.file = file
        self.size = size  # how many bytes `read` has to give, if that is known
        self.owns_file = False
        self.mmap_mode: MapMode | None = None
        self.descriptor: int | None = None
        self.position = 0
        self._read_ahead = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.owns_file:
            self.file.close()
        elif self.descriptor is not None:
            self.file.seek(self.position)

    def read(self, count: int) -> bytes:
        """Up to `count` bytes, and none only at the end."""
        if self._read_ahead:
            data, self._read_ahead = self._read_ahead[:count], self._read_ahead[count:]
            return data
        if self.descriptor is None:
            return read_some(self.file, count)
        data = os.pread(self.descriptor, count, self.position)
        self.position += len(data)
        return data

    def tell(self) -> int:
        """The place of the next byte, in a file that can seek."""
        if self.descriptor is not None:
            return self.position
        return int(self.file.tell()) - len(self._read_ahead)

    def find_format(self) -> Format:
        if self.descriptor is not None:
            start = os.pread(self.descriptor, _SIGNATURE_BYTES, self.position)
        else:
            start = self._read_ahead = read_fully(self.file, _SIGNATURE_BYTES)
        if start.startswith(b"\x93NUMPY"):
            return "npy"
        if start[8:] == b"{":  # first, since a header's length can look like a zip signature
            return "safetensors"
        if start.startswith((b"PK\3\4", b"PK\5\6")):
            return "npz"
        if not start:
            raise EndOfFile(f"{self.label}: the file is empty, or has no data left")
        if _starts_json_object(start):
            return "json"
        likeness = _core._likeness(start)
        if len(start) < _SIGNATURE_BYTES and not likeness:
            raise ValueError(f"{self.label}: the file is truncated: it has {len(start)} bytes")
        raise ValueError(
            f"{self.label}: not a .npy, .npz or safetensors file: it starts with {start!r}"
            + likeness
        )


def _starts_json_object(start: bytes) -> bool:
    import json

    text = start.decode(json.detect_encoding(start), "ignore")
    return text.lstrip().startswith("{") and "\0" not in text and len(start) == _SIGNATURE_BYTES


def open_file(operation: str, file: Any, mmap_mode: MapMode | None) -> Input:
    path = path_of(operation, file, "read")
    if path is not None:
        file = io.FileIO(path, "r+" if mmap_mode == "r+" else "r")
    name = getattr(file, "name", None)
    source = Input(f"{operation}: {name!r}" if name and isinstance(name, str) else operation, file)
    source.owns_file = path is not None
    source.mmap_mode = mmap_mode
    source.descriptor = regular_descriptor(file)
    if source.descriptor is not None:
        file.flush()
        source.position = file.tell()
    elif mmap_mode is not None:
        with source:
            raise ValueError(f"{source.label}: only a regular file can be mapped")
    elif type(file) is io.BytesIO:  # Others may have to read everything to find their end.
        start = file.tell()
        source.size = max(file.seek(0, os.SEEK_END) - start, 0)
        file.seek(start)
    return source


def read_some(file: Any, count: int) -> bytes:
    data = file.read(count)
    if data is None:
        raise BlockingIOError(errno.EAGAIN, "load: the file is non-blocking, and has no data ready")
    if isinstance(data, str):
        raise TypeError("load: the file must be open in binary mode")
    return bytes(data)


def read_fully(file: Any, count: int) -> bytes:
    """Fewer than `count` bytes only at the end."""
    pieces = []
    while count > 0 and (piece := read_some(file, min(count, _PIECE_BYTES))):
        pieces.append(piece)
        count -= len(piece)
    return b"".join(pieces)


def write_fully(file: Any, data: bytes) -> int:
    size = len(data)
    while data:
        count = file.write(data)
        if (count is None or count is True) and not isinstance(file, io.RawIOBase):
            break  # A simple writer takes everything, and returns no count.
        if not count:
            raise BlockingIOError(errno.EAGAIN, "save: the file takes no more data")
        if count < 0:
            raise OSError(f"save: the file's `write` returned {count}")
        data = data[count:]
    return size


def to_array(operation: str, name: str, value: Any) -> _core.Array:
    try:
        return _core._as_saved(value)
    except TypeError as error:
        advice = "; to save several, use savez(file, **arrays)" if isinstance(value, dict) else ""
        raise TypeError(f"{operation}: cannot save {name!r}: {error}{advice}") from None


def write_file(operation: str, file: Any, suffix: str, write: Callable[[Output], object]) -> None:
    """Calls `write` with a new regular file's descriptor, or else a function that takes bytes."""
    path = path_of(operation, file, "write")
    if path is None:
        write(lambda data: write_fully(file, data))
        return
    if not path.lower().endswith(suffix) and not _core._is_written_in_place(path):
        path += suffix
    try:
        if _core._is_written_in_place(path):
            with io.FileIO(path, "w") as stream:
                write(lambda data: write_fully(stream, data))
        else:
            _core._replace_file(path, write)
    except OSError as error:
        if error.errno is not None and error.filename is None:  # as after a write to a full disk
            error.filename = path
        raise
