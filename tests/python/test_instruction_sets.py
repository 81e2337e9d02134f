"""Each instruction set has its own kernels, chosen at load, so each needs a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import jiffy as jf

FILES = [
    "test_op_values.py",
    "test_op_gradients.py",
    "test_accuracy.py",
    "test_sorting.py",
    "test_compile_programs.py",
    "test_convolution.py",
    "test_op_native.py",
    "test_loop_programs.py::test_machine_code_gives_the_same_bits",
]


def python(instruction_set, *arguments):
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"JIFFY_ISA": instruction_set, "JIFFY_MATMUL": "own"},
        capture_output=True,
        text=True,
        check=False,
    )


def granted(instruction_set):
    """The set that a process gets when it asks for this one, and what it is told."""
    process = python(instruction_set, "-c", "import jiffy; print(jiffy.instruction_set())")
    assert process.returncode == 0, process.stderr
    return process.stdout.strip(), process.stderr


@pytest.mark.unsanitized  # There the C++ tests run on each set.
@pytest.mark.parametrize("name", ["baseline", "avx2", "avx512"])
def test_the_ops_under(name):
    if name == jf.instruction_set():
        pytest.skip(f"the rest of the suite already runs on {name}")
    if granted(name)[0] != name:
        pytest.skip(f"this processor lacks {name}")
    paths = [Path(__file__).with_name(file) for file in FILES]
    process = python(name, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *paths)
    assert process.returncode == 0, process.stdout[-8000:] + process.stderr


def test_the_baseline_is_always_granted():
    assert granted("baseline") == ("baseline", "")


def test_an_unknown_set_is_reported_and_ignored():
    chosen, message = granted("sse9")
    assert chosen == granted("")[0]
    assert "JIFFY_ISA=sse9" in message
