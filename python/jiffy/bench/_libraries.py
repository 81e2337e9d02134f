"""The libraries that can be timed, and the modes that each is tried in."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Library:
    name: str
    """What `--libraries` calls it."""
    title: str
    module: str
    """What its users import."""
    adapter: str
    """The module that holds its `ADAPTER`. Only a worker imports it."""
    try_one_thread: bool = False

    @property
    def requirement(self) -> str:
        """What to give `pip install`. On Linux, MLX's package comes without a back end."""
        if self.family == "mlx" and sys.platform == "linux":
            return '"mlx[cpu]"'
        return {"tvm-ffi": "apache-tvm-ffi", "mxnet": 'mxnet "numpy<1.24"'}.get(
            self.family, self.family
        )

    @property
    def family(self) -> str:
        """The name that its eager and compiled modes share."""
        return self.name.removesuffix("-compiled").removesuffix("-eager")


# Jiffy runs as it comes: only peers get the better of two modes. NumPy has no threads but its
# BLAS's, which decides for itself when to use them.
JIFFY = Library("jiffy", "Jiffy", "jiffy", "._adapters._jiffy")
JIFFY_COMPILED = Library("jiffy-compiled", "Jiffy compiled", "jiffy", "._adapters._jiffy_compiled")
LIBRARIES = {
    library.name: library
    for library in (
        JIFFY,
        JIFFY_COMPILED,
        Library("numpy", "NumPy", "numpy", "._adapters._numpy"),
        Library("torch", "PyTorch", "torch", "._adapters._torch", try_one_thread=True),
        Library("jax", "JAX", "jax", "._adapters._jax", try_one_thread=True),
        Library("jax-eager", "JAX eager", "jax", "._adapters._jax_eager", try_one_thread=True),
        Library("mlx", "MLX", "mlx.core", "._adapters._mlx", try_one_thread=True),
        Library(
            "mlx-compiled",
            "MLX compiled",
            "mlx.core",
            "._adapters._mlx_compiled",
            try_one_thread=True,
        ),
        Library(
            "tensorflow", "TensorFlow", "tensorflow", "._adapters._tensorflow", try_one_thread=True
        ),
        Library("mxnet", "MXNet", "mxnet", "._adapters._mxnet", try_one_thread=True),
        Library("tvm-ffi", "TVM FFI", "tvm_ffi", "._adapters._tvm_ffi"),
    )
}

# These override OpenBLAS's own choice of kernels and block sizes, which slows NumPy.
_REMOVED = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")

# Idle threads spin for 200 ms in Intel's and LLVM's OpenMP, and about 100 ms in OpenBLAS, and every
# turn ends by waiting for that. These make it 10 ms (2**25 cycles). Inside a block, only a gap as
# long as that lets them sleep, and waking them adds under 1% to it.
_SHORT_SPINS = {"KMP_BLOCKTIME": "10", "OPENBLAS_THREAD_TIMEOUT": "25"}

# Most pools are sized once, at import, so each mode is a process of its own.
_THREAD_LIMITS = (
    "JIFFY_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "PJRT_NPROC",
    "TF_NUM_INTRAOP_THREADS",
)


@dataclass(frozen=True)
class Settings:
    """How a run is made, whatever it times."""

    threads: int | None = None
    """For every library. By default one for each core, and peers are tried on one thread too."""
    warmup: int = 0
    """Untimed calls, beyond those that calibration makes."""
    device: str = "cpu"
    profiler: str = "python"
    """With "native", a library's own profiler also gives the time inside its kernels."""
    interpreters: Mapping[str, str] = field(default_factory=dict)
    """By a library's family, another Python than this one."""
    isolate: bool = False
    """Whether each case gets new processes."""
    timeout: float = 60.0
    """Seconds for one block of calls, or for making and checking a case."""

    def interpreter(self, library: Library) -> str:
        return self.interpreters.get(library.family, sys.executable)


def cpu_count() -> int:
    """How many CPUs this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def core_count() -> int:
    """How many cores those CPUs belong to. A second thread on a core slows most libraries."""
    try:
        topology = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        return len({Path(topology.format(cpu)).read_text() for cpu in os.sched_getaffinity(0)})
    except (OSError, AttributeError):
        return cpu_count()


def thread_overrides() -> dict[str, str]:
    """The user's own limits, which hold unless a number of threads is asked for."""
    return {name: os.environ[name] for name in _THREAD_LIMITS if os.environ.get(name)}


def environment(*, threads: int | None = None, is_foreign: bool = False) -> dict[str, str]:
    """The environment variables of a process that is timed."""
    variables = _SHORT_SPINS | {name: x for name, x in os.environ.items() if name not in _REMOVED}
    # The child finds the modules that we would, and no others in the working directory. Another
    # interpreter has packages of its own, which ours must not hide.
    if not is_foreign:
        variables["PYTHONPATH"] = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    variables["PYTHONSAFEPATH"] = "1"
    variables.update(dict.fromkeys(_THREAD_LIMITS, str(threads or core_count())))
    return variables if threads else variables | thread_overrides()
