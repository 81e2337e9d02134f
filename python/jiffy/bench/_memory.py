"""How far some work raises a process's resident memory. Only Linux can tell."""

from __future__ import annotations

import contextlib
import ctypes
import re
from pathlib import Path


def _status(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    if found is None:
        raise OSError(f"the kernel does not report {field}")
    return int(found[1]) * 1024


class PeakMemory:
    """Measures from when it is made."""

    def __init__(self) -> None:
        # Freed memory that the C library still holds could be used again without showing.
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
        self._baseline: int | None = None
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
            self._baseline = _status("VmHWM")

    def rise(self) -> int | None:
        return None if self._baseline is None else max(0, _status("VmHWM") - self._baseline)
