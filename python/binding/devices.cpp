// Back ends that are built apart from the extension, and copies to their devices.
#include "binding/binder.h"
#include "binding/module.h"
#include "core/backend.h"
#include "ops/transfers.h"

namespace jiffy::python {

Device device_named(const char* operation, const std::string& name) {
  for (int number = 0; number < device_count(); ++number) {
    if (name == name_of(static_cast<Device>(number))) return static_cast<Device>(number);
  }
  fail<ValueError>(operation, ": there is no device '", name, "'");
}

void bind_devices(PyObject* module) {
  const Scope scope(module);
  scope.def("_add_backend(factory, /)",
            "Adds a device and returns its name. `factory` is a capsule named 'jiffy.backend' of a "
            "`Backend* (Backend* host)`.",
            [](const Typed<"Any">& factory) {
              void* function = PyCapsule_GetPointer(factory.get(), "jiffy.backend");
              if (function == nullptr) throw PythonError();
              Backend* backend = reinterpret_cast<Backend* (*)(Backend*)>(function)(&host_backend);
              return name_of(add_backend(*backend));
            });
  scope.def("_to_device(x, device, /)", "`x` if it is on the device, and otherwise a copy there.",
            [](const Array& x, const std::string& device) {
              return to_device(x, device_named("to_device", device));
            });
}

}  // namespace jiffy::python
