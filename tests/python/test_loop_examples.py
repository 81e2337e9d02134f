"""examples/kalman.py and examples/adaptive_ode.py."""

import math
import re
import runpy
import sys
from pathlib import Path

import pytest

import jiffy as jf

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *options):
        monkeypatch.setattr(sys, "argv", [name, *options])
        names = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out, names

    return run


@pytest.mark.unsanitized
def test_the_kalman_filter_finds_the_noise(run):
    output, _ = run("kalman.py")
    found = re.match(r"Pushes of (\S+) and errors of (\S+),", output).groups()
    assert [float(x) for x in found] == pytest.approx([0.3, 0.5], rel=0.08)


def test_the_solver_agrees_with_the_undamped_solution_and_with_differences(run):
    output, names = run("adaptive_ode.py", "--count", "6")
    rows = [[float(word) for word in line.split()] for line in output.splitlines()[1:-1]]
    assert rows[0][1] == pytest.approx(2 * math.cos(10), abs=1e-4)
    below, above = (names["last_position"](jf.array(x, jf.float64))[0] for x in (0.999, 1.001))
    assert rows[1][2] == pytest.approx((above - below).item() / 0.002, abs=2e-3)
    assert len({row[3] for row in rows}) > 1
