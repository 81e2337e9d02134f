"""The least that a call into a library costs, beside an interface built for nothing else."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from .._adapters import Adapter, Statement
from .._timing import Program
from . import Case, Suite
from ._overhead import statement_program

_CASES = {
    # It finds that the array is already what was asked for, and returns it.
    "empty call": Statement("xp.asarray(a)", result="a"),
    "copyto(b, a)": Statement("xp.copyto(b, a)", result="b"),
}


def _cases() -> list[Case]:
    a, b = np.random.default_rng(0).standard_normal((2, 8), dtype=np.float32)
    return [Case(name, {"a": a, "b": b}, {"the result": a}) for name in _CASES]


def _program(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    program = statement_program(adapter, adapter.spellings.get(case, _CASES[case]), inputs)
    # Looking a function up is a large part of so short a call, and may build it.
    lookup = re.compile(r"\bxp\.(\w+)")
    found = {name: getattr(adapter.namespace, name) for name in lookup.findall(program.statement)}
    return Program(
        lookup.sub(r"\1", program.statement),
        lambda: {**program.variables(), **found},
        program.results,
    )


SUITE = Suite(
    name="calls",
    title="Calls",
    libraries=("jiffy", "numpy", "torch", "jax", "mlx", "tensorflow", "mxnet", "tvm-ffi"),
    cases=_cases,
    program=_program,
    unit="ns",
    block_seconds=0.01,
    notes=(
        "The empty call is given one array: it is TVM's nop, or else a conversion that finds"
        " nothing to convert.",
    ),
)
