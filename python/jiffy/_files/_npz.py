"""NumPy's .npz format: a zip archive of .npy files."""

from __future__ import annotations

import io
import os
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from jiffy import _core
from jiffy._files._streams import Input, read_fully, to_array, write_file

if TYPE_CHECKING:
    from jiffy._files._streams import Output, Writable

# An archive may unpack to this much however small it is, since masks and zeros shrink a
# thousandfold.
_FREE_EXPANSION = 2**30

# The most that each method can expand its input. zipfile unpacks the others with no bound.
_GREATEST_RATIOS = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}

_ENCRYPTED_FLAG = 1
_PIECE_BYTES = 2**20


class _Appender:
    """A file that cannot seek, so that zipfile writes each member's size after its data."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self.write = write

    def flush(self) -> None:
        pass


def save_archive(
    operation: str,
    file: Writable,
    unnamed: tuple[Any, ...],
    named: dict[str, Any],
    *,
    compress: bool,
) -> None:
    for position, value in enumerate(unnamed):
        if (name := f"arr_{position}") in named:
            raise ValueError(f"{operation}: the keyword {name} names a positional array too")
        named[name] = value
    for name in named:
        if "\0" in name:  # zipfile would cut it short.
            raise ValueError(f"{operation}: the name {name!r} holds a null character")
    arrays = {name: to_array(operation, name, value) for name, value in named.items()}

    def write_members(stream: Any) -> None:
        method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
        with zipfile.ZipFile(stream, "w", method) as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    _core._write_npy(member.write, array)

    def write(output: Output) -> None:
        if not isinstance(output, int):
            write_members(_Appender(output))
            return
        with open(output, "wb", closefd=False) as stream:
            write_members(stream)

    write_file(operation, file, ".npz", write)


class _RandomAccess:
    """A seekable input as zipfile needs it, with no short reads.

    A regular file is read without moving its descriptor, whose position forked children share.
    """

    def __init__(self, source: Input) -> None:
        self._file = source.file
        self._is_regular = source.descriptor is not None
        self._position = 0
        if not (hasattr(self._file, "seekable") and self._file.seekable()):
            self._file = io.BytesIO()  # The directory comes last, so all of it must be kept.
            while piece := source.read(_PIECE_BYTES):
                self._file.write(piece)
        self._file.seek(0, os.SEEK_END)
        self.size: int = self._file.tell()

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self.size)[whence], 0)
        return self._position

    def read(self, count: int = -1) -> bytes:
        left = self.size - self._position
        count = left if count < 0 else min(count, left)
        if count <= 0:
            return b""
        if self._is_regular:
            data = os.pread(self._file.fileno(), count, self._position)
        else:
            self._file.seek(self._position)
            data = read_fully(self._file, count)
        self._position += len(data)
        return data


@contextmanager
def _reporting_damage(label: str) -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        struct.error,
        EOFError,
        NotImplementedError,
        UnicodeDecodeError,
    ) as error:
        cause = str(error) or "it ends early"
        raise ValueError(f"{label}: the zip archive is truncated or damaged: {cause}") from None


class _Attributes:
    """`archive.f.name`."""

    def __init__(self, archive: NpzFile) -> None:
        self.__archive = archive

    def __getattr__(self, name: str) -> _core.Array:
        if name not in self.__archive:
            raise AttributeError(name)
        return self.__archive[name]

    def __dir__(self) -> list[str]:
        return list(self.__archive)


class NpzFile(Mapping[str, _core.Array]):
    """The arrays of a .npz archive by name, each read when it is asked for.

    `files` lists the names. The file stays open until `close`, or the end of a `with` block.
    """

    _archive: zipfile.ZipFile | None = None
    _owned_file: Any = None

    def __init__(self, source: Input, max_header_size: int, max_expansion: float | None) -> None:
        self._label = source.label
        self._max_header_size = max_header_size
        stream: Any = _RandomAccess(source)
        self._size = stream.size
        with _reporting_damage(self._label):
            self._archive = zipfile.ZipFile(stream)
        members = [member for member in self._archive.infolist() if member.filename[-1:] != "/"]
        unpacked = sum(member.file_size for member in members)
        if max_expansion is not None and unpacked > max(
            _FREE_EXPANSION, max_expansion * self._size
        ):
            raise ValueError(
                f"{self._label}: {self._size} bytes would expand to {unpacked}, which is over the "
                f"limit of {max_expansion} times; pass max_expansion=None if you trust the file"
            )
        by_name = {_name_of(member): member for member in members}
        self.files = list(by_name)
        self._members = {member.filename: member for member in members} | by_name
        if source.owns_file:
            self._owned_file, source.owns_file, source.descriptor = source.file, False, None

    def __getitem__(self, name: str) -> _core.Array:
        if name not in self._members:
            raise KeyError(f"{name!r} is not in the archive")
        if self._archive is None:
            raise ValueError(f"{self._label}: the archive is closed")
        member = self._members[name]
        label = f"{self._label}: member {member.filename!r}"
        self._check(member, label)
        with _reporting_damage(label), self._archive.open(member) as stream:
            array = _core._read_npy(Input(label, stream, member.file_size), self._max_header_size)
            while stream.read(_PIECE_BYTES):  # The checksum is compared at the end.
                pass
        return array

    def _check(self, member: zipfile.ZipInfo, label: str) -> None:
        """Makes sure that its size can be believed."""
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise ValueError(f"{label}: it is encrypted")
        if member.compress_type not in _GREATEST_RATIOS:
            raise ValueError(
                f"{label}: it uses zip's compression method {member.compress_type}, and only "
                "deflate is supported"
            )
        is_inside = 0 <= member.header_offset <= self._size - member.compress_size
        greatest = member.compress_size * _GREATEST_RATIOS[member.compress_type]
        if not is_inside or member.file_size > greatest:
            raise ValueError(
                f"{label}: the zip archive is truncated or damaged: it cannot hold the "
                f"{member.file_size} bytes that its directory lists"
            )

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def __repr__(self) -> str:
        return f"NpzFile(files={self.files})"

    @property
    def f(self) -> _Attributes:
        """The arrays as attributes."""
        return _Attributes(self)

    def close(self) -> None:
        """Closes the file, unless it was given as an object."""
        self._archive = None
        if self._owned_file is not None:
            self._owned_file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()


def _name_of(member: zipfile.ZipInfo) -> str:
    return member.filename[:-4] if member.filename[-4:].lower() == ".npy" else member.filename
