"""The fuzz target for .npz archives. Their members' format has a target of its own."""

import io
import os
import tempfile
import zipfile
from unittest import mock

import jiffy as jf

INSTRUMENTED = ("zipfile", "jiffy._files._npz", "jiffy._files._streams", "jiffy._files._zip")
WORDS = (b"PK\1\2", b"PK\3\4", b"PK\5\6", b"PK\6\6", b"PK\6\7", b"\xff" * 4, b".npy", b"/")


class Pipe:
    """Cannot seek, and gives short reads."""

    def __init__(self, data):
        self._stream = io.BytesIO(data)

    def read(self, count):
        return self._stream.read(min(count, 500))


def saved(save, *arguments, **keywords):
    stream = io.BytesIO()
    save(stream, *arguments, **keywords)
    return stream.getvalue()


def as_other_programs_write(method):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.comment = b"a comment"
        archive.mkdir("folder")
        archive.writestr(zipfile.ZipInfo("folder/a.NPY"), saved(jf.save, [1]), method)
        archive.writestr(zipfile.ZipInfo("notes"), b"no array", method)
    return stream.getvalue()


def seeds():
    arrays = {"a": jf.arange(6).reshape(2, 3).T, "é": jf.ones(0, jf.bfloat16)}
    with mock.patch("zipfile.ZIP64_LIMIT", 10):  # in place of gigabytes
        zip64 = saved(jf.savez, **arrays)
    return [
        saved(jf.savez),
        saved(jf.savez, **arrays),
        saved(jf.savez_compressed, jf.zeros(3000), True),
        zip64,
        as_other_programs_write(zipfile.ZIP_STORED),
        as_other_programs_write(zipfile.ZIP_DEFLATED),
    ]


def attempt(action, *arguments):
    """None after a refusal. Any other exception is a fault."""
    try:
        return action(*arguments)
    except ValueError as error:
        if not str(error).startswith("load: "):
            raise
        return None


def read(file):
    """The members by name, with None for those that are refused."""
    if (archive := attempt(jf.load, file)) is None:
        return None
    with archive:
        return {name: attempt(archive.__getitem__, name) for name in archive}


def described(members):
    if members is None:
        return None
    return [
        (name, None if x is None else (x.dtype, x.shape, x.tobytes()))
        for name, x in members.items()
    ]


def check(data):
    """Returns whether any array loaded."""
    if not data.startswith(b"PK") or data[8:9] == b"{":  # It is taken for another format.
        return False
    members = read(io.BytesIO(data))
    expected = described(members)
    assert described(read(Pipe(data))) == expected
    arrays = {name: x for name, x in (members or {}).items() if x is not None}
    if not arrays:
        return False
    with tempfile.TemporaryFile() as file:
        file.write(b"before" + data)
        file.seek(-len(data), os.SEEK_END)
        assert described(read(file)) == expected
    arrays = {f"_{name}": x for name, x in arrays.items()}  # None is a parameter's name.
    assert described(read(io.BytesIO(saved(jf.savez, **arrays)))) == described(arrays)
    return True
