"""How much memory there is, and how much some work takes."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
from pathlib import Path


def _status(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    if found is None:
        raise OSError(f"the kernel does not report {field}")
    return int(found[1]) * 1024


def available_bytes() -> int:
    """What can be allocated without swapping, or passing a container's limit."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    with contextlib.suppress(OSError, IndexError):
        kibibytes = Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]
        limits.append(int(kibibytes) * 1024)
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


class PeakMemory:
    """How far resident memory rises from when it is made. Only Linux can tell."""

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
