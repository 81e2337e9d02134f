// Repeating and rolling.
#include "binding/functions/argument_kinds.h"
#include "binding/module.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {

void bind_repeat_and_roll(PyObject* module) {
  const Scope scope(module);
  scope.def_with_method(
      "repeat(x, /, repeats, axis=None)",
      "Each entry along an axis, or of the flattened array, `repeats` times in a row: one count "
      "for all entries, or one for each.",
      [](const Array& x, const IntegersLike& counts, std::optional<int64_t> axis) {
        return repeat(x, Integers("repeat", counts.get()).list("repeat"), axis);
      });
  scope.def("tile(x, /, reps)",
            "The whole of x, repeated `reps` times along each axis. The shorter of x's shape and "
            "`reps` gets leading ones.",
            [](const Array& x, Dims counts) { return tile(x, counts); });
  scope.def("resize(x, /, new_shape)",
            "A copy of any size, filled with x's elements in row-major order, which start again "
            "when they run out. Zeros if there are none.",
            [](const Array& x, Dims shape) { return resize(x, shape); });
  scope.def(
      "roll(x, /, shift, axis=None)",
      "A copy with the entries moved `shift` places along each axis; those that fall off the "
      "end come back at the start. With no axis, the elements move in row-major order.",
      [](const Array& x, Dims shifts, std::optional<Dims> axes) { return roll(x, shifts, axes); });
}

}  // namespace jiffy::python
