"""The limits on threads that other software sets."""

import pytest
from subprocesses import output_of, run_python

COUNT = "import jiffy; print(jiffy.get_num_threads())"


@pytest.mark.parametrize("text", ["3", " 3 ", "3\r", "3,2", "+3"])
def test_omp_num_threads(text):
    assert output_of(COUNT, OMP_NUM_THREADS=text) == ["3"]


def test_our_own_variable_comes_first_if_it_is_valid():
    assert output_of(COUNT, OMP_NUM_THREADS="3", JIFFY_NUM_THREADS="5") == ["5"]
    assert output_of(COUNT, OMP_NUM_THREADS="3", JIFFY_NUM_THREADS="") == ["3"]
    process = run_python(COUNT, OMP_NUM_THREADS="auto")
    assert process.stdout.split() == output_of(COUNT)
    assert "ignoring OMP_NUM_THREADS=auto" in process.stderr


@pytest.mark.parametrize("imports", ["jiffy, threadpoolctl", "threadpoolctl, jiffy"])
def test_threadpoolctl(imports):
    pytest.importorskip("threadpoolctl")
    script = f"""
        import {imports}
        with threadpoolctl.threadpool_limits(1):
            print(jiffy.get_num_threads())
        with threadpoolctl.threadpool_limits(2, user_api="jiffy"):
            print(jiffy.get_num_threads())
        (pool,) = [p for p in threadpoolctl.threadpool_info() if p["user_api"] == "jiffy"]
        print(pool["num_threads"], pool["version"] == jiffy.__version__)
        print(type(threadpoolctl.__loader__).__name__)
    """
    assert output_of(script, JIFFY_NUM_THREADS="3") == ["1", "2", "3", "True", "SourceFileLoader"]


def test_threadpoolctl_is_neither_imported_nor_needed():
    script = """
        import importlib.util, sys, jiffy
        print("threadpoolctl" in sys.modules)
        sys.path.clear()
        print(importlib.util.find_spec("threadpoolctl"))
    """
    assert output_of(script) == ["False", "None"]
