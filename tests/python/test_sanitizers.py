"""A sanitized run must be able to fail: these plant faults, through ctypes, and expect a report."""

import os
import subprocess
import sys

import pytest

PRELUDE = """
import ctypes, threading
import jiffy as jf
x = jf.ones({size})
address = ctypes.addressof(ctypes.c_char.from_buffer(x))
"""


def under(kind):
    return pytest.mark.skipif(os.environ.get("JIFFY_SANITIZED") != kind, reason=f"needs {kind}")


def report_of(script, size):
    command = [sys.executable, "-c", PRELUDE.format(size=size) + script]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode != 0
    return process.stderr


@under("address")
@pytest.mark.parametrize("size", [4, 1_000_000])
def test_no_pool_hides_a_use_after_free(size):
    assert "heap-use-after-free" in report_of("del x; ctypes.string_at(address, 8)", size)


@under("thread")
@pytest.mark.threaded
def test_a_race_with_a_kernel_is_reported():
    script = """
def scribble():
    for _ in range(10_000):
        ctypes.memset(address, 0, x.nbytes)
thread = threading.Thread(target=scribble)
thread.start()
while thread.is_alive():
    jf.exp(x, out=x)
"""
    assert "data race" in report_of(script, 1_000_000)
