"""The machine's processors and memory."""

import contextlib
import datetime
import os
import platform
import re
from pathlib import Path
from typing import Any


def kernel_fact(file: str, name: str) -> str:
    """The value on a `name: value` line of a file under /proc, or "" if there is none."""
    with contextlib.suppress(OSError):
        if found := re.search(rf"^{name}\s*:(.*)", Path("/proc", file).read_text(), re.MULTILINE):
            return found[1].strip().removesuffix(" kB")
    return ""


def cpu_count() -> int:
    """How many CPUs this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def core_count() -> int:
    """How many cores those CPUs belong to. A second thread on a core slows most libraries."""
    try:
        topology = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        return len({Path(topology.format(cpu)).read_text() for cpu in os.sched_getaffinity(0)})
    except (OSError, AttributeError):
        return cpu_count()


def available_bytes() -> int:
    """What can be allocated without swapping, or passing a container's limit."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    if kibibytes := kernel_fact("meminfo", "MemAvailable"):
        limits.append(int(kibibytes) * 1024)
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def describe_machine() -> dict[str, Any]:
    return {
        "cpu": kernel_fact("cpuinfo", "model name") or platform.processor() or platform.machine(),
        "cpus": cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
    }
