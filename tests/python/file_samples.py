"""Files built by hand, and awkward file objects."""

import io
import json
import zipfile


def npy_bytes(header, data=b"", version=1):
    """`header` is its text, or what to change in that of two float32s."""
    if isinstance(header, dict):
        header = repr({"descr": "<f4", "fortran_order": False, "shape": (2,)} | header)
    text = header.encode() + b"\n"
    length = len(text).to_bytes(2 if version == 1 else 4, "little")
    return b"\x93NUMPY" + bytes([version, 0]) + length + text + data


def safetensors_bytes(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(begin, end, **changes):
    """A vector of bytes, in a safetensors header."""
    return {"dtype": "U8", "shape": [end - begin], "data_offsets": [begin, end]} | changes


def archive_of(data, method=zipfile.ZIP_DEFLATED, **claims):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.writestr("a.npy", data)
        for field, value in claims.items():
            setattr(archive.getinfo("a.npy"), field, value)
    return stream.getvalue()


def saved(save, *arguments, **keywords):
    stream = io.BytesIO()
    save(stream, *arguments, **keywords)
    return stream.getvalue()


class Trickle(io.RawIOBase):
    """Moves at most `step` bytes a call, and cannot seek, like a socket."""

    def __init__(self, data=b"", step=7):
        self.stream = io.BytesIO(data)
        self.step = step

    def read(self, count):
        return self.stream.read(min(count, self.step))

    def write(self, data):
        return self.stream.write(data[: self.step])


class SeekableTrickle(Trickle):
    def seekable(self):
        return True

    def seek(self, offset, whence=0):
        return self.stream.seek(offset, whence)
