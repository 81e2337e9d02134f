"""Zip archives on our inputs and outputs, with the checks and limits that zipfile lacks."""

from __future__ import annotations

import bisect
import io
import os
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

from jiffy._files._streams import Input, read_fully

if TYPE_CHECKING:
    from jiffy._files._streams import Output

# An archive may unpack to this much however small it is, since masks and zeros shrink a
# thousandfold.
_FREE_EXPANSION = 2**30

# About four million members. zipfile reads a directory whole, and makes an object of each entry.
_MAX_DIRECTORY_BYTES = 2**28

_TRUST = "pass max_expansion=None if you trust the file"

# The most that each method can expand its input. zipfile unpacks the others with no bound.
_GREATEST_RATIOS = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}

# The last record: its signature, and among other fields the number of members.
_END_RECORD = struct.Struct("<4s6xH10x")
_MAX_COUNT = 0xFFFF  # It stands for any greater count.
_ENCRYPTED_FLAG = 1
_PIECE_BYTES = 2**20

MAX_NAME_BYTES = 0xFFFF


class _Appender:
    """A file that cannot seek, so that zipfile writes each member's size after its data."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self.write = write

    def flush(self) -> None:
        pass


@contextmanager
def create(output: Output, *, compress: bool) -> Iterator[zipfile.ZipFile]:
    """A new archive, which is left visibly unfinished if the block raises."""
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    if isinstance(output, int):  # a draft, which is removed after an error
        with open(output, "wb", closefd=False) as file, zipfile.ZipFile(file, "w", method) as made:
            yield made
        return
    stream: Any = _Appender(output)
    with zipfile.ZipFile(stream, "w", method) as made:
        try:
            yield made
        except BaseException:
            stream.write = len  # A directory would pass off the members so far as the whole.
            raise


class _RandomAccess:
    """A seekable input as zipfile needs it, with no short reads, and none over `most` bytes.

    A regular file is read without moving its descriptor, whose position forked children share.
    """

    def __init__(self, source: Input, most: int | None) -> None:
        self._label = source.label
        self._file = source.file
        self._is_regular = source.descriptor is not None
        self._most = most
        self._position = 0
        if hasattr(self._file, "seekable") and self._file.seekable():
            self.start = source.tell()
        else:
            self.start = 0
            self._file = io.BytesIO()  # The directory comes last, so all of it must be kept.
            while piece := source.read(_PIECE_BYTES):
                self._file.write(piece)
        self._file.seek(0, os.SEEK_END)
        self.end: int = self._file.tell()

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self.end)[whence], 0)
        return self._position

    def read(self, count: int = -1) -> bytes:
        left = self.end - self._position
        count = left if count < 0 else min(count, left)
        if count <= 0:
            return b""
        if self._most is not None and count > self._most:  # All else is read in pieces.
            raise ValueError(
                f"{self._label}: the archive's directory of {count} bytes is over the limit of "
                f"{self._most}; {_TRUST}"
            )
        if self._is_regular:
            data = os.pread(self._file.fileno(), count, self._position)
        else:
            self._file.seek(self._position)
            data = read_fully(self._file, count)
        self._position += len(data)
        return data


def _refuse(label: str, cause: str) -> NoReturn:
    raise ValueError(f"{label}: the zip archive is truncated or damaged: {cause}") from None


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
        _refuse(label, str(error) or "it ends early")


class Reader:
    """The archive that runs from an input's position to its end. `members` leaves out folders."""

    def __init__(self, source: Input, max_expansion: float | None) -> None:
        self._label = source.label
        stream: Any = _RandomAccess(source, None if max_expansion is None else _MAX_DIRECTORY_BYTES)
        with _reporting_damage(self._label):
            self._archive = zipfile.ZipFile(stream)
        entries = self._archive.infolist()
        self._offsets = sorted(entry.header_offset for entry in entries)
        self._end: int = stream.end
        self._check_complete(stream)
        self.members = [each for each in entries if each.file_size or each.filename[-1:] != "/"]
        size, unpacked = stream.end - stream.start, sum(each.file_size for each in self.members)
        if max_expansion is not None and unpacked > max(_FREE_EXPANSION, max_expansion * size):
            raise ValueError(
                f"{self._label}: {size} bytes would expand to {unpacked}, which is over the "
                f"limit of {max_expansion} times; {_TRUST}"
            )

    @contextmanager
    def open(self, member: zipfile.ZipInfo) -> Iterator[Input]:
        """Its bytes, whose checksum is compared as the block ends."""
        label = f"{self._label}: member {member.filename!r}"
        self._check_member(member, label)
        with _reporting_damage(label), self._archive.open(member) as stream:
            yield Input(label, stream, member.file_size)
            while stream.read(_PIECE_BYTES):
                pass

    def _check_complete(self, stream: _RandomAccess) -> None:
        """zipfile takes the last directory in a file, and as much of it as makes sense."""
        last_record = stream.seek(-_END_RECORD.size - len(self._archive.comment), os.SEEK_END)
        if (self._offsets[0] if self._offsets else last_record) != stream.start:
            _refuse(self._label, "its directory omits its start. Does another archive follow it?")
        with _reporting_damage(self._label):
            signature, count = _END_RECORD.unpack(stream.read(_END_RECORD.size))
        found = len(self._offsets)
        # Padding may follow the record, and some writers let the count wrap round.
        if signature == b"PK\5\6" and count not in (found & _MAX_COUNT, _MAX_COUNT):
            _refuse(self._label, f"its directory lists {found} of {count} members")

    def _check_member(self, member: zipfile.ZipInfo, label: str) -> None:
        """Makes sure that its size can be believed, and that it fits before the next member."""
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise ValueError(f"{label}: it is encrypted")
        if member.compress_type not in _GREATEST_RATIOS:
            raise ValueError(
                f"{label}: it uses zip's compression method {member.compress_type}, and only "
                "deflate is supported"
            )
        end = member.header_offset + member.compress_size
        greatest = member.compress_size * _GREATEST_RATIOS[member.compress_type]
        if end > self._end or member.file_size > greatest:
            _refuse(label, f"it cannot hold the {member.file_size} bytes that its directory lists")
        following = bisect.bisect_left(self._offsets, member.header_offset) + 1
        if following < len(self._offsets) and end > self._offsets[following]:
            _refuse(label, "it overlaps another member")
