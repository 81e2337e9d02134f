"""NumPy, SciPy, PyTorch and Jiffy each bring a BLAS, and the first one loaded must not serve all.

tools/check_install.py also runs this file by itself, beside a wheel and without PyTorch.
"""

import importlib.util
import itertools
import subprocess
import sys

import pytest

SCRIPT = """
import importlib, sys
rows = [[float((i * j) % 7 + 200 * (i == j)) for j in range(120)] for i in range(120)]

def invert(name):
    linalg = importlib.import_module(name + ".linalg")
    arrays = sys.modules["numpy" if name == "scipy" else name]
    a = arrays.asarray(rows, dtype=arrays.float64)
    error = abs(a @ linalg.inv(a) - arrays.eye(120, dtype=arrays.float64)).max()
    assert float(error) < 1e-12, (name, error)

for name in sys.argv[1:] * 2:  # Each works as it loads, and again with all the others loaded.
    invert(name)
import numpy
assert numpy.float32(2.0**-126) / 4 > 0, "subnormals were switched off"
"""

# The other two import NumPy, so Jiffy can follow it and precede them, but not the reverse.
LIBRARIES = ["jiffy", "scipy", *(["torch"] if importlib.util.find_spec("torch") else [])]
ORDERS = [*itertools.permutations(LIBRARIES), ("numpy", *LIBRARIES)]


@pytest.mark.parametrize("order", ORDERS, ids="-".join)
def test_each_does_linear_algebra(order):
    process = subprocess.run([sys.executable, "-c", SCRIPT, *order], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
