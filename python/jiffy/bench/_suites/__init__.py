"""The suites. Each is one module, whose `SUITE` serves both the harness and the workers."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._adapters import Adapter
from .._timing import Program

NAMES = ("overhead", "dqn", "transforms", "irregular", "sequences", "everyday", "calls", "kernels")
"""Those of `--suite all`."""
MORE_KERNELS = ("kernels-odd", "kernels-extra", "composed", "sweeps")
ALL_NAMES = (*NAMES, *MORE_KERNELS, "ops")


class UsageError(ValueError):
    """A flag that cannot be followed. The message gives the valid choices."""


@dataclass(frozen=True)
class Demand:
    """The least that one operation asks of the machine."""

    read: int
    written: int
    """Both in bytes."""
    multiply_adds: int = 0
    dtype: str = "float32"
    """Of the multiply-adds."""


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
    demand: Demand | None = None
    """If given, the machine's limit is measured beside the libraries."""


@dataclass(frozen=True)
class Planned:
    """A case whose expected results have yet to be worked out."""

    name: str
    group: str
    make: Callable[[], Case]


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
    plan: Callable[[], list[Planned]] | None = None
    """Lists the same cases, for a suite in which making those not wanted would take seconds."""


def load(name: str) -> Suite:
    """Suites import NumPy, which parsing the command line must not need."""
    suite: Suite = importlib.import_module(f"._{name.replace('-', '_')}", __package__).SUITE
    return suite
