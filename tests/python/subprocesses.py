"""Runs a script in a fresh interpreter, for what concerns a whole process or could crash one."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import jiffy


def run_python(script, **variables):
    """Returns the finished process, which must have exited with status 0."""
    limits = ("JIFFY_NUM_THREADS", "OMP_NUM_THREADS")
    environment = {k: v for k, v in os.environ.items() if k not in limits}
    search_path = [str(Path(jiffy.__file__).parent.parent), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    process = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(script)],
        env=environment | variables,
        capture_output=True,
        text=True,
        timeout=300,  # only so that a deadlock fails
    )
    assert process.returncode == 0, f"{process.stdout[-2000:]}\n{process.stderr[-4000:]}"
    return process


def output_of(script, **variables):
    """The words that the script printed."""
    return run_python(script, **variables).stdout.split()
