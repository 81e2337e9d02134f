"""The Python fuzz targets, on their seeds and on seeded changes to them. It needs no fuzzer."""

import importlib
import random
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["fuzz_npz", "fuzz_checkpoint"])
def test_a_short_run(name, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "fuzz")
    target, rng = importlib.import_module(name), random.Random(0)
    for module in target.INSTRUMENTED:
        importlib.import_module(module)
    seeds = [seed for seed in target.seeds() if target.check(seed)]
    assert len(seeds) >= 2
    outcomes = set()
    for _ in range(400):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            piece = rng.choice([rng.randbytes(1), rng.choice(target.WORDS)])
            start = rng.randrange(len(data))
            data[start : start + len(piece)] = piece
        outcomes.add(target.check(bytes(data)))
    assert outcomes == {False, True}
