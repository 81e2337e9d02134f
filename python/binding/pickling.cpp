// Pickling and copying arrays.
#include <cstring>

#include "binder.h"
#include "core/storage.h"
#include "jiffy/jiffy.h"
#include "subjects.h"

namespace jiffy::python {

// Stored pickles name `_unpickle_array` and pass these three arguments. Both stay as they are.
void bind_pickling(PyObject* module) {
  const Scope type(&array_type);
  type.def("__copy__(self, /)", "A copy.", [](const Array& x) { return copy(x); });
  type.def("__deepcopy__(self, memo, /)", "A copy.",
           [](const Array& x, const Typed<"object">&) { return copy(x); });
  type.def(
      "__reduce__(self, /)", "Pickles the elements of this view alone.",
      [](const Array& x) -> Typed<"tuple[Any, ...]"> {
        return {pack(import_attribute("jiffy._core", "_unpickle_array"),
                     pack(to_python(name_of(x.dtype())), to_python(x.shape()), to_bytes(x)))};
      });
  Scope(module).def(
      "_unpickle_array(dtype, shape, data, /)", "Rebuilds a pickled array.",
      [](DType dtype, Dims shape, const Typed<"bytes">& data) {
        const int64_t size = checked_element_count("pickle", shape, dtype) * itemsize_of(dtype);
        if (!PyBytes_Check(data.get()) || PyBytes_GET_SIZE(data.get()) != size) {
          fail<ValueError>("pickle: expected ", size, " bytes for shape ", shape, " of ", dtype);
        }
        Array result = empty(shape, dtype);
        std::memcpy(bytes_of(result), PyBytes_AS_STRING(data.get()), size);
        return result;
      });
}

}  // namespace jiffy::python
