"""The libraries that can be timed, and the modes that each is tried in."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass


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
# BLAS's, which no case is large enough to wake.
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

# Most pools are sized once, at import, so each mode is a process of its own.
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "PJRT_NPROC",
)


def cpu_count() -> int:
    """How many CPUs this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def environment(*, one_thread: bool = False) -> dict[str, str]:
    """The environment variables of a process that is timed."""
    variables = {name: value for name, value in os.environ.items() if name not in _REMOVED}
    # The child finds the modules that we would, and no others in the working directory.
    variables["PYTHONPATH"] = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    variables["PYTHONSAFEPATH"] = "1"
    if one_thread:
        variables.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    return variables
