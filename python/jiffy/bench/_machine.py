"""What a run records of where and how it was made."""

from __future__ import annotations

import contextlib
import datetime
import platform
from pathlib import Path
from typing import Any

from ._libraries import Settings, core_count, cpu_count, thread_overrides


def _cpu_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def describe_machine() -> dict[str, Any]:
    return {
        "cpu": _cpu_name(),
        "cpus": cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
    }


def describe_settings(settings: Settings) -> dict[str, Any]:
    overrides = {} if settings.threads else thread_overrides()
    return {
        "threads": settings.threads or core_count(),
        "warmup": settings.warmup,
        "device": settings.device,
        "profiler": settings.profiler,
        "isolate": settings.isolate,
        **({"environment": overrides} if overrides else {}),
    }
