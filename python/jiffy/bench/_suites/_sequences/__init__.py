"""The loss and gradients of two models, on batches of sequences whose lengths differ."""

from __future__ import annotations

import functools
import importlib
import math
import time
from typing import Any

import numpy as np

from ..._adapters import Adapter, Unsupported
from ..._timing import Program
from .. import Case, Planned, Suite
from . import _reference
from ._batches import Batch, Mode

_FEATURES = 32
_HIDDEN = 64
_ROWS = 64
_BATCHES = 8
_LIBRARIES = ("jiffy", "torch", "jax")

# The lengths of one batch, as runs of (rows, length).
_SCALING = {
    "scaling: 1,000 rows of 20": [(1000, 20)],
    "scaling: a row of 10,000 and 1,000 of 10": [(500, 10), (1, 10_000), (500, 10)],
    "scaling: 10,000 rows of 20": [(10_000, 20)],
}
_TRIALS = 5  # Of each of a library's modes.


def batches_of(inputs: dict[str, Any]) -> list[Batch]:
    return [
        Batch(np.resize(np.roll(inputs["values"], number), (lengths.sum(), _FEATURES)), lengths)
        for number, lengths in enumerate(inputs["lengths"])
    ]


def _model_of(case: str) -> str:
    return "pool" if case in _SCALING else case


def _named(results: list[list[Any]]) -> dict[str, Any]:
    names = ("the loss", "the gradient by w", "the gradient by u", "the gradient by v")
    return {
        f"{name} in batch {number}": value
        for number, values in enumerate(results)
        for name, value in zip(names, values, strict=False)
    }


def _case(name: str) -> Case:
    random = np.random.default_rng(0)
    model = _model_of(name)
    if name in _SCALING:
        rows, each = zip(*_SCALING[name], strict=True)
        lengths = [np.repeat(each, rows)]
    else:
        drawn = random.lognormal(3.0, 0.7, (_BATCHES, _ROWS))
        lengths = list(drawn.round().clip(1, 200).astype(np.int64))
    shapes = [(_FEATURES, _HIDDEN), (_HIDDEN, _HIDDEN), (_HIDDEN,)][: 2 if model == "rnn" else 3]
    inputs = {
        "weights": [random.normal(0, x[0] ** -0.5, x).astype(np.float32) for x in shapes],
        "lengths": lengths,
        # A prime count, so that an element is repeated only far away.
        "values": random.standard_normal(100_003, dtype=np.float32),
    }
    batches = batches_of(inputs)
    reference = getattr(_reference, model)
    return Case(
        name,
        inputs,
        _named([reference(inputs["weights"], batch) for batch in batches]),
        left_out=() if all(batch.can_be_padded for batch in batches) else ("jax",),
        operations=len(batches),
        tolerance=(1e-4, 2e-5),
    )


def _plan() -> list[Planned]:
    return [Planned(x, "", functools.partial(_case, x)) for x in ("rnn", "pool", *_SCALING)]


def modes_of(adapter: Adapter, case: str, inputs: dict[str, Any]) -> list[Mode]:
    """Each way in which the library can run the case."""
    if adapter.family not in _LIBRARIES:
        raise Unsupported("no sequence models are written for it")
    adapter.set_training(True)
    module = importlib.import_module(f"._{adapter.family}", __package__)
    weights = [adapter.array(each) for each in inputs["weights"]]
    batches = batches_of(inputs)
    modes: list[Mode] = module.modes(_model_of(case), weights, batches, case in _SCALING)
    return modes


def results_of(adapter: Adapter, mode: Mode) -> dict[str, Any]:
    results = (mode.step(*arguments) for arguments in mode.batches)
    return _named([[*map(adapter.to_numpy, (loss, *grads))] for loss, grads in results])


def _seconds(mode: Mode) -> float:
    start = time.perf_counter()
    for arguments in mode.batches:
        mode.step(*arguments)
    return time.perf_counter() - start


def _program(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    modes = modes_of(adapter, case, inputs)
    first_calls = [_seconds(mode) for mode in modes]
    best = [math.inf] * len(modes)
    for _ in range(_TRIALS if len(modes) > 1 else 0):
        best = [min(seconds, _seconds(mode)) for seconds, mode in zip(best, modes, strict=True)]
    chosen = best.index(min(best))
    mode = modes[chosen]
    return Program(
        "for arguments in batches: step(*arguments)",
        lambda: {"step": mode.step, "batches": mode.batches},
        lambda: results_of(adapter, mode),
        first_call=first_calls[chosen],
    )


SUITE = Suite(
    name="sequences",
    title="Sequences",
    libraries=_LIBRARIES,
    cases=lambda: [each.make() for each in _plan()],
    plan=_plan,
    program=_program,
    unit="µs",
    block_seconds=0.1,
    notes=(
        "Times are for one batch. PyTorch takes the fastest of its packed and padded forms, and "
        "JAX is jitted on batches padded to a multiple of 32.",
        "The scaling cases run pool. A dash marks a batch that is too uneven to pad.",
    ),
)
