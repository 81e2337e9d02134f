"""Whatever its arguments, a call gives a result or an ordinary exception, and leaks nothing.

To search wider, set JIFFY_BAD_ARGUMENTS to a seed, a number of rounds and, if you like, a pattern
for the subjects' names: `JIFFY_BAD_ARGUMENTS="7 100 linalg" pytest -k spoilt`.
"""

import json
import os
import textwrap
from pathlib import Path

import pytest
from subprocesses import run_python

SEED, ROUNDS, PATTERN = [*os.environ.get("JIFFY_BAD_ARGUMENTS", "0 4").split(), ""][:3]
PARTS = 4

# These refuse every call.
NEVER_VALID = {
    *("jf.Array", "jf.ndarray", "jf.DType", "jf.Generator", "jf.random.Generator"),
    *("jf.Array.__delitem__", "jf.optim.Optimizer", "jf.distributions.Categorical.rsample"),
    *(f"jf.Ragged.__{name}__" for name in ("array", "bool", "delitem", "imatmul", "rmatmul")),
}


def sweep(folder, names, rounds, preparation=""):
    """The report on the subjects that the expression `names` picks from `everything`."""
    script = f"""
        import json, re, sys
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        from bad_arguments import subjects, sweep
        exec({textwrap.dedent(preparation)!r})
        everything = list(subjects.subjects())
        print(json.dumps(sweep.sweep({str(folder)!r}, {SEED!r}, {rounds}, {names})))
    """
    # Naming a report's frames takes seconds, and the call is named anyway.
    options = {
        name: os.environ.get(name, "") + ":symbolize=0:max_allocation_size_mb=128"
        for name in ("ASAN_OPTIONS", "TSAN_OPTIONS")
    }
    return json.loads(run_python(script, OPENBLAS_NUM_THREADS="1", **options).stdout)


@pytest.mark.parametrize("part", range(PARTS))
def test_spoilt_calls_of_everything_public(tmp_path, part):
    names = f"[name for name in everything if re.search({PATTERN!r}, name)][{part}::{PARTS}]"
    report = sweep(tmp_path, names, int(ROUNDS))
    assert not report["faults"], "\n".join(report["faults"])
    unreached = set(report["unreached"]) - NEVER_VALID
    assert not unreached, "add a valid call to WRITTEN in bad_arguments/subjects.py"
    if not PATTERN:
        outcomes = report["outcomes"]
        assert sum(outcomes.values()) > 800 * int(ROUNDS)
        assert min(outcomes["result"], outcomes["exception"]) > sum(outcomes.values()) / 4


# What a planted function does with a negative number, and the words that must report it.
PLANTED = {
    "crash": ("os.abort()", "ends the process"),
    "hang": ("all(itertools.repeat(1))", "hangs"),
    "internal": ("raise RuntimeError('vector::_M_range_check')", "raises RuntimeError"),
    "system": ("raise SystemError('no exception set')", "raises SystemError"),
    "write": ("x += 1; raise ValueError", "has changed an argument"),
    "reference": ("ctypes.pythonapi.Py_IncRef(ctypes.py_object(x))", "references to a Array"),
    "object": ("kept.append(object())", "leaks"),
}


def test_the_sweep_finds_planted_faults(tmp_path):
    preparation = """
        import ctypes, itertools, os
        import jiffy as jf
        kept = []
        sweep.HANG_LIMIT = 0.1
        sweep.corruption.spoil = lambda call, chooser: call._replace(args=("floats(3)", "-1"))
    """
    preparation = textwrap.dedent(preparation) + "".join(
        f"def planted(x, n):\n    if isinstance(n, int) and n < 0: {statement}\n"
        f"jf.planted_{name} = planted\n"
        for name, (statement, _) in PLANTED.items()
    )
    report = sweep(tmp_path, "[name for name in everything if 'planted' in name]", 1, preparation)
    for name, (_, words) in PLANTED.items():
        found = [fault for fault in report["faults"] if f"planted_{name}(floats(3), -1)" in fault]
        assert any(words in fault for fault in found), (name, report["faults"])
