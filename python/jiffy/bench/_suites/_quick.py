"""What `jiffy bench` runs unless it is told: a few cases of each kind."""

from __future__ import annotations

import dataclasses

from . import Case, Suite, load

_LIBRARIES = ("jiffy", "jiffy-compiled", "numpy", "torch", "jax", "mlx")

# By suite, how the names of the chosen cases begin.
_CHOSEN = {
    "overhead": ("a + b", "m.sum", "p.argmax", "m[i]", "a[1:5]"),
    "dqn": ("update, H 64", "act, H 64"),
    "kernels": ("exp 1024", "softmax 32", "matmul 128x128"),
}


def _shortened(suite: Suite) -> Suite:
    def cases() -> list[Case]:
        if suite.plan:
            chosen = [each for each in suite.plan() if each.name.startswith(_CHOSEN[suite.name])]
            return [dataclasses.replace(each.make(), demand=None) for each in chosen]
        return [case for case in suite.cases() if case.name.startswith(_CHOSEN[suite.name])]

    return dataclasses.replace(
        suite,
        cases=cases,
        plan=None,
        libraries=tuple(name for name in suite.libraries if name in _LIBRARIES),
        block_seconds=min(suite.block_seconds, 0.02),
        fixed_costs=False,
        notes=(*suite.notes, f"These are samples: --suite {suite.name} has every case."),
    )


def suites() -> list[Suite]:
    return [_shortened(load(name)) for name in _CHOSEN]
