"""NumPy's .npz format: a zip archive of .npy files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from jiffy import _core
from jiffy._files import _zip
from jiffy._files._streams import to_array, write_file

if TYPE_CHECKING:
    from jiffy._files._streams import Input, Output, Writable

_SUFFIX = ".npy"

# The zip files of other programs, by a member that each has.
_OTHER_ARCHIVES = {
    "data.pkl": "a PyTorch file (.pt or .pth), which holds a pickle, and Jiffy never unpickles a "
    "file; convert it with safetensors.torch.save_file(torch.load(path), new_path)",
    "model.weights.h5": "a Keras file, whose weights are in HDF5",
}


def _check_name(operation: str, name: str) -> None:
    if "\0" in name:  # zipfile would cut it short.
        raise ValueError(f"{operation}: the name {name!r} holds a null character")
    try:
        size = len(name.encode())
    except UnicodeEncodeError:
        raise ValueError(f"{operation}: the name {name!r} cannot be stored as UTF-8") from None
    if size > (most := _zip.MAX_NAME_BYTES - len(_SUFFIX)):
        raise ValueError(f"{operation}: a name of {size} bytes is over the limit of {most}")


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
        _check_name(operation, name)
    arrays = {name: to_array(operation, name, value) for name, value in named.items()}

    def write(output: Output) -> None:
        with _zip.create(output, compress=compress) as archive:
            for name, array in arrays.items():
                with archive.open(name + _SUFFIX, "w", force_zip64=True) as member:
                    _core._write_npy(member.write, array)

    write_file(operation, file, ".npz", write)


def open_archive(source: Input, max_expansion: float | None) -> _zip.Reader:
    archive = _zip.Reader(source, max_expansion)
    if any(member.filename.endswith(_SUFFIX) for member in archive.members):
        return archive
    for member in archive.members:
        if description := _OTHER_ARCHIVES.get(member.filename.rpartition("/")[2]):
            raise ValueError(f"{source.label}: this is {description}")
    return archive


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

    _archive: _zip.Reader | None = None
    _owned_file: Any = None

    def __init__(self, source: Input, max_header_size: int, max_expansion: float | None) -> None:
        self._label = source.label
        self._max_header_size = max_header_size
        self._archive = open_archive(source, max_expansion)
        members = self._archive.members
        by_name = {_without_suffix(member.filename): member for member in members}
        self.files = list(by_name)
        self._members = {member.filename: member for member in members} | by_name
        if source.owns_file:
            self._owned_file, source.owns_file, source.descriptor = source.file, False, None

    def __getitem__(self, name: str) -> _core.Array:
        if name not in self._members:
            raise KeyError(f"{name!r} is not in the archive")
        if self._archive is None:
            raise ValueError(f"{self._label}: the archive is closed")
        with self._archive.open(self._members[name]) as source:
            return _core._read_npy(source, self._max_header_size)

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


def _without_suffix(name: str) -> str:
    return name[: -len(_SUFFIX)] if name[-len(_SUFFIX) :].lower() == _SUFFIX else name
