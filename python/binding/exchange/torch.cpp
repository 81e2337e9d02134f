#include "binding/exchange/torch.h"

#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <string_view>
#include <unordered_map>

namespace jiffy::python {
namespace {

// `dladdr` searches a library's symbols, so each answer is kept.
bool is_in_torch(void* code) {
  static auto& answers = *new std::unordered_map<void*, bool>;
  const auto [answer, is_new] = answers.try_emplace(code);
  if (Dl_info library; is_new && dladdr(code, &library) != 0) {
    answer->second =
        std::string_view(library.dli_fname).find("libtorch_python") != std::string_view::npos;
  }
  return answer->second;
}

// Its request looks like that of `file.write` or `hashlib`, so only the C stack tells them apart.
// The frames are this function's, the buffer slot's, PyObject_GetBuffer's and its caller's, less
// any that the compiler removed. Python code that PyTorch has called is always further off.
[[gnu::always_inline]] inline bool is_asked_by_torch() {
  void* frames[5];
  const int count = backtrace(frames, std::size(frames));
  return std::any_of(frames, frames + count, is_in_torch);
}

}  // namespace

bool is_called_from_torch() {
  PyObject* globals = PyEval_GetGlobals();
  PyObject* name = globals != nullptr ? PyDict_GetItemString(globals, "__name__") : nullptr;
  return name != nullptr && text_of(name).starts_with("torch.");
}

void refuse_misreading_by_torch(const Array& x, int buffer_flags) {
  // Newer versions, unless told a dtype, first ask for the format. Then a vector comes out right.
  static const void* described = nullptr;
  const bool asks_for_bytes = (buffer_flags & PyBUF_ND) == 0;
  if (!asks_for_bytes && buffer_flags != PyBUF_RECORDS_RO) return;
  if (!find_module("torch") || !is_asked_by_torch()) return;
  const bool knows_dtype =
      std::exchange(described, asks_for_bytes ? nullptr : x.block()) == x.block();
  if (!asks_for_bytes || (knows_dtype && x.ndim() == 1)) return;
  constexpr auto remedy =
      "torch.asarray would lose this array's shape or dtype. Use torch.as_tensor(x), or for its "
      "bytes torch.frombuffer(memoryview(x))";
  check(PyErr_WarnEx(PyExc_UserWarning, remedy, 1));  // PyTorch replaces the error with its own.
  PyErr_SetString(PyExc_BufferError, remedy);
  throw PythonError();
}

Ref pinned_if_tensor(PyObject* producer) {
  static PyObject* const name = intern("untyped_storage");
  if (_PyType_Lookup(Py_TYPE(producer), name) == nullptr || !find_module("torch"))
    return Ref::borrow(producer);
  static PyObject* const pinned = import_attribute("jiffy._torch_interop", "pinned").release();
  return call_vector(pinned, &producer, 1, nullptr);
}

}  // namespace jiffy::python
