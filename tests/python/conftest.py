"""Fixtures that several test files share."""

import gc
import os
import platform
import sys

import numpy as np
import pytest

import jiffy as jf

pytest.register_assert_rewrite("op_table")


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    for item in items:
        threads = item.callspec.params.get("threads") if hasattr(item, "callspec") else None
        if "set_num_threads" in getattr(item, "fixturenames", ()) and threads != 1:
            item.add_marker(pytest.mark.threaded)
        if item.get_closest_marker("unsanitized") and "JIFFY_SANITIZED" in os.environ:
            item.add_marker(pytest.mark.skip("marked unsanitized"))


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would visit each of the tests' own objects.


@pytest.fixture
def quiet_numpy():
    """Silences the oracle, which warns of overflow and NaN where Jiffy does not."""
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def set_num_threads():
    """`jf.set_num_threads`, undone after the test."""
    before = jf.get_num_threads()
    yield jf.set_num_threads
    jf.set_num_threads(before)


@pytest.fixture(autouse=True)
def seeded_default_generator():
    """So that what a test draws, as a new layer does, is the same whichever tests ran before."""
    jf.random.seed(0)


@pytest.fixture
def compiling(monkeypatch):
    """For a test that counts on replays, whatever JIFFY_COMPILE says outside."""
    monkeypatch.delenv("JIFFY_COMPILE", raising=False)


@pytest.fixture
def native(compiling, monkeypatch):
    """Has the functions that a test compiles turned into machine code before they first replay."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("machine code needs Linux on x86-64")
    monkeypatch.setenv("JIFFY_NATIVE", "now")


@pytest.fixture
def explain(capsys):
    """What a compiled function's `explain` prints."""

    def text_of(compiled):
        capsys.readouterr()
        compiled.explain()
        return capsys.readouterr().out

    return text_of


@pytest.fixture
def warm(explain):
    """Compiles a function, and calls it until it has been replayed."""

    def compile_and_replay(function, *args):
        compiled = jf.compile(function)
        for _ in range(4):
            compiled(*args)
        assert "replayed 1 time" in explain(compiled)
        return compiled

    return compile_and_replay
