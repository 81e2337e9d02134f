"""The test devices of tests/device/, built and added to Jiffy on first use."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import jiffy as jf
from jiffy import _core

ROOT = Path(__file__).parents[2]
CAPSULE_NAME = b"jiffy.backend"  # A capsule borrows its name.

# "sealed" runs every primitive itself, and "bare" runs each by way of the host.
DEVICES = ["sealed", "bare"]


class Counts(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in ("calls", "plans", "uploads", "downloads", "bytes_in_use")
    )


@functools.cache
def library():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "sealed_device.so"
        source = ROOT / "tests/device/sealed_device.cpp"
        flags = ["-std=c++20", "-shared", "-fPIC", f"-I{ROOT}/include", f"-I{ROOT}/src"]
        # A sanitizer's runtime, if one is preloaded, is not for the compiler.
        subprocess.run(["env", "-u", "LD_PRELOAD", "c++", *flags, source, "-o", path], check=True)
        loaded = ctypes.CDLL(path)
    capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    new_capsule = capsule(("PyCapsule_New", ctypes.pythonapi))
    for name in DEVICES:
        assert (
            _core._add_backend(new_capsule(loaded[f"{name}_backend"], CAPSULE_NAME, None)) == name
        )
    loaded.device_counts.restype = ctypes.POINTER(Counts)
    return loaded


def counts():
    """What the two devices have done so far. It goes on counting."""
    return library().device_counts().contents


def to(device, tree):
    """The arrays of a tree, copied to a device, which may be "cpu"."""
    library()
    return jf.tree.map(
        lambda x: _core._to_device(x, device) if isinstance(x, jf.Array) else x, tree
    )
