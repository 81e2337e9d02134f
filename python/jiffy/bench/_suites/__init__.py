"""The suites. Each is one `Suite`, which serves both the harness and the workers."""

from __future__ import annotations

import dataclasses
import importlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Optional

from .._adapters import Adapter
from .._program import Program
from .._wording import some

NAMES = (
    *("overhead", "dqn", "transforms", "loops", "irregular"),
    *("sequences", "everyday", "calls", "kernels"),
)
"""Those of `--suite all`."""
MORE_KERNELS = ("kernels-odd", "kernels-extra", "composed", "sweeps")
ALL_NAMES = (*NAMES, *MORE_KERNELS, "ops")

# A suite is a constant in the module of its own name, unless it is listed here.
_MODULES = dict.fromkeys(("overhead", "everyday"), "calls")
_MODULES |= dict.fromkeys((*MORE_KERNELS, "matmul-sweep"), "kernels")

# What `jiffy bench` runs unless it is told: by suite, how the names of a few cases begin.
_SAMPLES = {
    "overhead": ("a + b", "m.sum", "p.argmax", "m[i]", "a[1:5]"),
    "dqn": ("update, H 64", "act, H 64"),
    "kernels": ("exp 1024", "softmax 32", "matmul 128x128"),
}
_SAMPLED_LIBRARIES = ("jiffy", "jiffy-compiled", "numpy", "torch", "jax", "mlx")
_MOST_CHOICES_SHOWN = 12

Tolerance = Optional[tuple[float, float]]  # noqa: UP045 (a worker's Python may be 3.9)
"""The relative and absolute error allowed, where the default does not suit."""


class UsageError(ValueError):
    """A flag that cannot be followed. The message gives the valid choices."""


class Demand(NamedTuple):
    """The least that one operation asks of the machine: bytes, and multiply-adds in a dtype."""

    read: int
    written: int
    multiply_adds: int = 0
    dtype: str = "float32"


@dataclass(frozen=True)
class Case:
    name: str
    inputs: dict[str, Any]
    """NumPy arrays, alone or in lists. Every library gets these same values."""
    expected: dict[str, Any]
    """What the program's `results` must give."""
    tolerance: Tolerance = None
    left_out: tuple[str, ...] = ()
    """The suite's libraries that do not run this case."""
    group: str = ""
    size: int | None = None
    operations: int = 1
    """How many operations one call makes. Times are reported for one."""
    demand: Demand | None = None
    """If given, the machine's limit is measured beside the libraries."""

    def make(self) -> Case:
        return self


class Planned(NamedTuple):
    """A case whose expected results take long to work out, and so wait until it is chosen."""

    name: str
    group: str
    make: Callable[[], Case]


@dataclass(frozen=True)
class Suite:
    name: str
    """From which a worker loads it, to get `program`."""
    title: str
    libraries: tuple[str, ...]
    plan: Callable[[], Sequence[Case | Planned]]
    """Called in the harness."""
    program: Callable[[Adapter, str, dict[str, Any]], Program]
    """Called in a worker, with a case's name and inputs."""
    block_seconds: float
    unit: str = "µs"
    """ns, µs, ms, or "" for whichever suits the times."""
    summarise: bool = False
    """Whether a mean over its cases says anything."""
    fixed_costs: bool = False
    """Whether to time `import` and the empty loop too."""
    notes: tuple[str, ...] = ()
    swept: str = ""
    """In a sweep, what a case's size counts."""
    warm_up_seconds: float = 0.0
    """How long every library runs each case, after its first call and before the check."""

    def cases(self) -> list[Case]:
        return [each.make() for each in self.plan()]


def load(name: str) -> Any:
    """A `Suite`. Its module imports NumPy, which parsing the command line must not need."""
    module = importlib.import_module(f".{_MODULES.get(name, name)}", __name__)
    return getattr(module, name.upper().replace("-", "_"))


def samples() -> list[Suite]:
    def shortened(suite: Suite) -> Suite:
        def plan() -> list[Case]:
            chosen = [each for each in suite.plan() if each.name.startswith(_SAMPLES[suite.name])]
            return [dataclasses.replace(each.make(), demand=None) for each in chosen]

        return dataclasses.replace(
            suite,
            plan=plan,
            libraries=tuple(name for name in suite.libraries if name in _SAMPLED_LIBRARIES),
            block_seconds=min(suite.block_seconds, 0.02),
            fixed_costs=False,
            notes=(*suite.notes, f"These are samples: --suite {suite.name} has every case."),
        )

    return [shortened(load(name)) for name in _SAMPLES]


def _matches(text: str, case: Case | Planned) -> bool:
    """From the start of a word, so that "sum" leaves out cumsum, and "float16" bfloat16."""
    words = r"\s+".join(map(re.escape, text.replace("\N{MULTIPLICATION SIGN}", "x").split()))
    pattern = re.compile(rf"(?<![a-z]){words}", re.IGNORECASE)
    return any(map(str.isalnum, text)) and any(map(pattern.search, (case.name, case.group)))


def select(suites: Sequence[Suite], texts: Sequence[str]) -> list[Suite]:
    """Keeps the cases whose name or group holds one of the texts, and the suites that have any."""
    plans = [(suite, suite.plan()) for suite in suites]
    every = [case for _, plan in plans for case in plan]

    def is_found(text: str) -> bool:
        return any(_matches(text, case) for case in every)

    # Names hold commas too, so a text is a list only if it matches nothing whole.
    wanted = [part for text in texts for part in ([text] if is_found(text) else text.split(","))]
    if lost := [text for text in wanted if not is_found(text)]:
        choices = some(list(dict.fromkeys(x.group or x.name for x in every)), _MOST_CHOICES_SHOWN)
        where = f"in no case's name or group (choose from {choices})"
        raise UsageError(f"--cases {lost[0]!r} is {where}")
    return [
        dataclasses.replace(suite, plan=kept.copy)
        for suite, plan in plans
        if (kept := [case for case in plan if any(_matches(text, case) for text in wanted)])
    ]
