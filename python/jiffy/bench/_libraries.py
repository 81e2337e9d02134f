"""The libraries that can be timed, and the settings that their processes get."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ._machine import core_count


@dataclass(frozen=True)
class Library:
    name: str
    """What `--libraries` calls it."""
    title: str
    module: str
    """What its users import."""
    adapter: str
    """Where a worker finds its `Adapter`: see `_adapters.load`."""
    try_one_thread: bool = False

    @property
    def requirement(self) -> str:
        """What to give `pip install`. On Linux, MLX's package comes without a back end."""
        others = {"tvm-ffi": "apache-tvm-ffi", "mxnet": 'mxnet "numpy<1.24"'}
        others["numba"] = "numba scipy"  # Its `@` and `linalg` call SciPy's BLAS.
        others["mlx"] = '"mlx[cpu]"' if sys.platform == "linux" else "mlx"
        return others.get(self.family, self.family)

    @property
    def family(self) -> str:
        """The name that its eager and compiled modes share."""
        return self.name.removesuffix("-compiled").removesuffix("-eager")


# Jiffy runs as it comes: only peers get the better of two modes. NumPy has no threads but its
# BLAS's, which decides for itself when to use them.
_ALL = (
    Library("jiffy", "Jiffy", "jiffy", ".jiffy"),
    Library("jiffy-compiled", "Jiffy compiled", "jiffy", ".jiffy:COMPILED"),
    Library("numpy", "NumPy", "numpy", ".numpy"),
    Library("torch", "PyTorch", "torch", ".torch", try_one_thread=True),
    Library("jax", "JAX", "jax", ".jax", try_one_thread=True),
    Library("jax-eager", "JAX eager", "jax", ".jax:EAGER", try_one_thread=True),
    Library("mlx", "MLX", "mlx.core", ".mlx", try_one_thread=True),
    Library("mlx-compiled", "MLX compiled", "mlx.core", ".mlx:COMPILED", try_one_thread=True),
    Library("tensorflow", "TensorFlow", "tensorflow", ".tensorflow", try_one_thread=True),
    Library("mxnet", "MXNet", "mxnet", ".mxnet", try_one_thread=True),
    Library("tvm-ffi", "TVM FFI", "tvm_ffi", ".tvm_ffi"),
    Library("numba", "Numba", "numba", ".numba"),
)
LIBRARIES = {library.name: library for library in _ALL}
# The libraries that have ops.
EVERY_MODE = tuple(name for name in LIBRARIES if name not in ("tvm-ffi", "numba"))
FIRST_MODES = tuple(name for name in EVERY_MODE if name == LIBRARIES[name].family)

# These override OpenBLAS's own choice of kernels and block sizes, which slows NumPy.
_REMOVED = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")

# Idle threads spin for 200 ms in Intel's and LLVM's OpenMP, and about 100 ms in OpenBLAS, and every
# turn ends by waiting for that. These make it 10 ms (2**25 cycles). Inside a block, only a gap as
# long as that lets them sleep, and waking them adds under 1% to it.
_SHORT_SPINS = {"KMP_BLOCKTIME": "10", "OPENBLAS_THREAD_TIMEOUT": "25"}

# Most pools are sized once, at import, so each mode is a process of its own.
_THREAD_LIMITS = (
    *("JIFFY_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "PJRT_NPROC", "TF_NUM_INTRAOP_THREADS"),
)


def device_named(text: str) -> str:
    """cpu or gpu, also as MXNet prints it, `cpu(0)`, and as PyTorch does, `cuda:0`. Or empty."""
    found = re.fullmatch(r"(cpu|gpu)(\(0?\)|:0)?", text.strip().lower().replace("cuda", "gpu"))
    return found[1] if found else ""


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

    @property
    def thread_count(self) -> int:
        return self.threads or core_count()

    @property
    def overrides(self) -> dict[str, str]:
        """The user's own limits, which hold unless a number of threads is asked for."""
        names = () if self.threads else _THREAD_LIMITS
        return {name: os.environ[name] for name in names if os.environ.get(name)}

    def describe(self) -> dict[str, Any]:
        """What a run records."""
        facts = {name: getattr(self, name) for name in ("warmup", "device", "profiler", "isolate")}
        overrides = {"environment": self.overrides} if self.overrides else {}
        return {"threads": self.thread_count, **facts, **overrides}

    def environment(self, python: str = sys.executable) -> dict[str, str]:
        """The environment variables of a process that is timed."""
        variables = {name: value for name, value in os.environ.items() if name not in _REMOVED}
        # The child finds the modules that we would, and no others in the working directory.
        # Another interpreter has packages of its own, which ours must not hide.
        if python == sys.executable:
            variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        limits = dict.fromkeys(_THREAD_LIMITS, str(self.thread_count)) | self.overrides
        return {**_SHORT_SPINS, **variables, **limits, "PYTHONSAFEPATH": "1"}
