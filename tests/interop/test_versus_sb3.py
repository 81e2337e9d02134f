"""The benchmark against the real Stable-Baselines3, at a few steps."""

import importlib
from pathlib import Path

import pytest


@pytest.fixture
def benchmark_script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    script = importlib.import_module("versus_sb3")
    monkeypatch.syspath_prepend(script.HERE.parent / "examples")
    monkeypatch.setattr(script, "EPISODES", 1)
    return script


@pytest.mark.parametrize(
    ("algorithm", "steps", "work"),
    [
        ("dqn", 1020, "1,020 environment steps, 20 batches of 64; gradient steps: 20 on 4,610"),
        ("ppo", 1, "2,048 environment steps, 320 batches of 64; gradient steps: 320 on 9,155"),
        ("sac", 110, "110 environment steps, 10 batches of 256; gradient steps: 10 on 9,090"),
    ],
    ids=["dqn", "ppo", "sac"],
)
def test_both_sides_do_the_same_work(algorithm, steps, work, benchmark_script, capsys):
    assert benchmark_script.compare(algorithm, steps, 0, [1])
    assert f"Each did {work}" in capsys.readouterr().out


def test_different_work_gives_no_ratio(benchmark_script, monkeypatch, capsys):
    run = benchmark_script.run

    def longer_for_the_peer(side, algorithm, steps, seed, threads):
        return run("jiffy", algorithm, steps + (side == "sb3"), seed)

    monkeypatch.setattr(benchmark_script, "run", longer_for_the_peer)
    assert not benchmark_script.compare("dqn", 5, 0, [1])
    output = capsys.readouterr().out
    assert "The work differs" in output and "over the best" not in output
