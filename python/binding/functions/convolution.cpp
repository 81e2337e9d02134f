// Convolutions.
#include "jiffy/convolution.h"

#include "binding/binder.h"
#include "binding/module.h"

namespace jiffy::python {
namespace {

int64_t only_setting(Dims setting) {
  if (setting.size() != 1) {
    fail<ValueError>("conv1d: a stride, padding or dilation is one number, got ", setting);
  }
  return setting[0];
}

}  // namespace

void bind_convolution(PyObject* module) {
  const Scope scope(module);
  scope.def(
      "conv1d(x, w, stride=1, padding=0, dilation=1, groups=1)",
      "Slides w (outputs, taps, channels / groups), unflipped, along x (batch, length, channels).",
      [](const Array& x, const Array& w, Dims stride, Dims padding, Dims dilation, int64_t groups) {
        return conv1d(x, w, only_setting(stride), only_setting(padding), only_setting(dilation),
                      groups);
      });
  scope.def("conv2d(x, w, stride=1, padding=0, dilation=1, groups=1)",
            "Slides w (outputs, height, width, channels / groups), unflipped, over x (batch, "
            "height, width, channels). A stride, padding or dilation may be a pair.",
            [](const Array& x, const Array& w, Dims stride, Dims padding, Dims dilation,
               int64_t groups) { return conv2d(x, w, stride, padding, dilation, groups); });
}

}  // namespace jiffy::python
