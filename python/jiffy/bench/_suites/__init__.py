"""The suites. Each is one module, whose `SUITE` serves both the harness and the workers."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._adapters import Adapter
from .._timing import Program

NAMES = ("overhead", "dqn", "transforms", "irregular", "everyday", "calls", "kernels", "ops")


class UsageError(ValueError):
    """A flag that cannot be followed. The message gives the valid choices."""


@dataclass(frozen=True)
class Case:
    name: str
    inputs: dict[str, Any]
    """NumPy arrays, alone or in lists. Every library gets these same values."""
    expected: dict[str, Any]
    """What the program's `results` must give."""
    left_out: tuple[str, ...] = ()
    """The suite's libraries that do not run this case."""
    group: str = ""
    size: int | None = None
    operations: int = 1
    """How many operations one call makes. Times are reported for one."""
    tolerance: tuple[float, float] | None = None
    """The relative and absolute error allowed, where the default does not suit."""


@dataclass(frozen=True)
class Suite:
    name: str
    """Its module, from which a worker gets `program`."""
    title: str
    libraries: tuple[str, ...]
    cases: Callable[[], list[Case]]
    """Called in the harness."""
    program: Callable[[Adapter, str, dict[str, Any]], Program]
    """Called in a worker, with a case's name and inputs."""
    unit: str
    """ns, µs, ms, or "" for whichever suits the times."""
    block_seconds: float
    summarise: bool = False
    """Whether a mean over its cases says anything."""
    fixed_costs: bool = False
    """Whether to time `import` and the empty loop too."""
    float64: bool = False
    """Whether its arrays are float64, which JAX must be told."""
    notes: tuple[str, ...] = ()
    swept: str = ""
    """In a sweep, what a case's size counts."""


def load(name: str) -> Suite:
    """Suites import NumPy, which parsing the command line must not need."""
    suite: Suite = importlib.import_module(f"._{name}", __package__).SUITE
    return suite
