"""TVM's foreign function interface. It has no ops: it shows what a call into C++ need cost."""

import functools
import importlib
import types
from typing import Any

import numpy as np

from . import Adapter, Statement, Unsupported

ffi: Any = importlib.import_module("tvm_ffi")

_COPY = """
#include <cstring>

void copyto(tvm::ffi::TensorView target, tvm::ffi::TensorView source) {
  if (target.numel() != source.numel() || target.dtype() != source.dtype() ||
      !target.IsContiguous() || !source.IsContiguous()) {
    TVM_FFI_THROW(ValueError) << "copyto: the tensors must be alike, and contiguous";
  }
  std::memmove(target.data_ptr(), source.data_ptr(), source.numel() * source.dtype().bits / 8);
}
"""


def _holding_the_lock(function: Any) -> Any:
    """By default each call releases Python's lock, which costs more than such short calls do."""
    function.release_gil = False
    return function


class _Namespace(types.ModuleType):
    """Each function is made when it is first used, so that one can fail without the other."""

    @functools.cached_property
    def nop(self) -> Any:
        if ffi.get_global_func("testing.nop", allow_missing=True) is None:
            # Importing `tvm_ffi.testing` would load this too, but needs pytest.
            ffi.libinfo.load_lib_module("apache-tvm-ffi", "tvm_ffi_testing")
        return _holding_the_lock(ffi.get_global_func("testing.nop"))

    @functools.cached_property
    def copyto(self) -> Any:
        try:
            self.module = ffi.cpp.load_inline("jiffy_copy", cpp_sources=_COPY, functions="copyto")
        except (OSError, RuntimeError) as error:
            raise Unsupported(f"its copy is built with ninja and a C++ compiler: {error}") from None
        return _holding_the_lock(self.module.copyto)


ADAPTER = Adapter(
    ffi.__version__,
    family="tvm-ffi",
    namespace=_Namespace("tvm_ffi"),
    array=lambda value: ffi.from_dlpack(np.array(value)),
    to_numpy=np.from_dlpack,
    spellings={"empty call": Statement("xp.nop(a)", result="a")},
)
