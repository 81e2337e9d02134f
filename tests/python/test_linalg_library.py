"""How LAPACK is loaded, and how it gets on with the rest of the process."""

import ctypes.util
import importlib.util
import sys

import pytest
from subprocesses import output_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they look into /proc")

PRELUDE = """
import os
import jiffy as jf
def is_loaded():
    return "libjiffy_openblas" in open("/proc/self/maps").read()
def thread_count():
    return len(os.listdir("/proc/self/task"))
large = jf.random.default_rng(0).normal(size=(200, 200))
"""


def run(script, **variables):
    return output_of(PRELUDE + script, **{"JIFFY_LAPACK": ""} | variables)


def test_small_matrices_do_not_load_it():
    script = """
a = jf.eye(16)
for name in ("inv", "det", "slogdet", "cholesky", "qr"):
    getattr(jf.linalg, name)(a)
jf.linalg.solve(a, a), jf.linalg.solve_triangular(a, a), jf.linalg.eigh(a[:4, :4])
print(is_loaded())
jf.linalg.inv(large)
print(is_loaded())
"""
    assert run(script) == ["False", "True"]


def test_it_starts_no_threads_and_leaves_the_affinity_alone():
    script = """
cpus = os.sched_getaffinity(0)
jf.linalg.svd(large)
print(thread_count(), os.sched_getaffinity(0) == cpus)
"""
    assert run(script, JIFFY_NUM_THREADS="1", OPENBLAS_NUM_THREADS="4") == ["1", "True"]


@pytest.mark.unsanitized  # Sanitizers forbid RTLD_DEEPBIND.
@pytest.mark.skipif(not importlib.util.find_spec("scipy_openblas32"), reason="no other copy")
@pytest.mark.parametrize("ours_first", [False, True])
def test_another_copy_of_the_same_library_keeps_its_threads(ours_first):
    script = f"""
import ctypes, hashlib
if {ours_first}:
    jf.linalg.det(large)
import scipy_openblas32
theirs = ctypes.CDLL("libscipy_openblas.so")
scipy_openblas32.dll.scipy_openblas_set_num_threads(3)
bits = jf.linalg.eigh(jf.concat([jf.concat([large, large.T])] * 2, 1)).eigenvectors.tobytes()
print(theirs.scipy_openblas_get_num_threads(), hashlib.md5(bits).hexdigest())
"""
    alone = """
import hashlib
bits = jf.linalg.eigh(jf.concat([jf.concat([large, large.T])] * 2, 1)).eigenvectors.tobytes()
print(hashlib.md5(bits).hexdigest())
"""
    assert run(script) == ["3", *run(alone)]


def test_many_callers_forks_and_an_exit_among_them():
    script = """
import threading, time, warnings
warnings.simplefilter("ignore", DeprecationWarning)
a = large[:64, :64]
def solved():
    return jf.linalg.svd(a).U.tobytes()
found = set()
def keep_solving():
    while True:
        found.add(solved())
for _ in range(4):
    threading.Thread(target=keep_solving, daemon=True).start()
expected = solved()
for _ in range(10):
    if (child := os.fork()) == 0:
        os._exit(solved() != expected)
    found.add(solved())
    assert os.waitpid(child, 0)[1] == 0
print(found == {expected})
"""
    assert run(script) == ["True"]


@pytest.mark.skipif(not ctypes.util.find_library("lapack"), reason="the system has no LAPACK")
def test_a_library_of_the_system_can_serve():
    script = """
a = large[:30, :30].astype(jf.complex128)
u, s, vh = jf.linalg.svd(a)
print((abs(jf.linalg.solve(u * s @ vh, a) - jf.eye(30)).max() < 1e-9).item(), is_loaded())
"""
    assert run(script, JIFFY_LAPACK=ctypes.util.find_library("lapack")) == ["True", "False"]


@pytest.mark.parametrize(
    ("library", "fault"), [("/no/such/library.so", "No such file"), ("libm.so.6", "has no sgetrf_")]
)
def test_a_library_that_will_not_do_is_named(library, fault):
    script = """
try:
    jf.linalg.det(large)
except RuntimeError as error:
    print(error)
"""
    message = " ".join(run(script, JIFFY_LAPACK=library))
    assert "JIFFY_LAPACK" in message and library in message and fault in message
