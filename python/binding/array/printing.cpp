// str, repr, format and the print options.
#include "jiffy/printing.h"

#include <cmath>

#include "binding/binder.h"
#include "binding/module.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {
namespace {

constexpr const char* float_modes[] = {"maxprec", "maxprec_equal", "fixed", "unique"};

PrintOptions current;  // for the whole process; the GIL protects it

using Count = std::optional<int64_t>;
using Word = std::optional<std::string>;

PrintOptions changed(Count precision, std::optional<double> threshold, Count edge_items,
                     Count line_width, std::optional<bool> suppress, const Word& sign,
                     const Word& float_mode) {
  PrintOptions options = current;
  options.precision = precision.value_or(options.precision);
  options.edge_items = edge_items.value_or(options.edge_items);
  options.line_width = line_width.value_or(options.line_width);
  options.suppress = suppress.value_or(options.suppress);
  if (threshold) {
    if (std::isnan(*threshold)) fail<ValueError>("print options: threshold must not be nan");
    options.threshold =
        *threshold < 0x1p63 ? static_cast<int64_t>(std::max(*threshold, -1.0)) : INT64_MAX;
  }
  if (sign) options.sign = sign->size() == 1 ? sign->front() : '?';
  if (float_mode) {
    const auto* found = std::find(std::begin(float_modes), std::end(float_modes), *float_mode);
    if (found == std::end(float_modes)) {
      fail<ValueError>(
          "print options: floatmode must be 'maxprec', 'maxprec_equal', 'fixed' or 'unique', got '",
          *float_mode, "'");
    }
    options.float_mode = static_cast<PrintOptions::FloatMode>(found - float_modes);
  }
  options.check();
  return options;
}

Ref options_as_dict() {
  return Ref::steal(Py_BuildValue("{slslslslsOsCss}", "precision", current.precision, "threshold",
                                  current.threshold, "edgeitems", current.edge_items, "linewidth",
                                  current.line_width, "suppress",
                                  current.suppress ? Py_True : Py_False, "sign", current.sign,
                                  "floatmode", float_modes[static_cast<int>(current.float_mode)]));
}

}  // namespace

const PrintOptions& print_options() { return current; }

void set_printing_slots(PyTypeObject& type) {
  type.tp_repr = [](PyObject* x) {
    return guarded([&] { return to_python(repr(array_in(x), current)); });
  };
  type.tp_str = [](PyObject* x) {
    return guarded([&] { return to_python(to_string(array_in(x), current)); });
  };
}

void bind_printing(PyObject* module) {
  const Scope scope(module);
  scope.def(
      "set_printoptions(precision=None, threshold=None, edgeitems=None, linewidth=None, "
      "suppress=None, *, sign=None, floatmode=None)",
      "Changes how arrays are shown, in all threads. The options are NumPy's.",
      [](Count precision, std::optional<double> threshold, Count edge_items, Count line_width,
         std::optional<bool> suppress, const Word& sign, const Word& float_mode) {
        current = changed(precision, threshold, edge_items, line_width, suppress, sign, float_mode);
      });
  scope.def(
      "get_printoptions()", "The print options in force.",
      []() -> Typed<"dict[str, Any]"> { return {options_as_dict()}; });
  scope.def(
      "array2string(a, max_line_width=None, precision=None, suppress_small=None, separator=' ', "
      "prefix='', *, threshold=None, edgeitems=None, sign=None, floatmode=None, suffix='')",
      "The elements as text, with room on the lines for a prefix and a suffix.",
      [](const Array& x, Count line_width, Count precision, std::optional<bool> suppress,
         const std::string& separator, const std::string& prefix, std::optional<double> threshold,
         Count edge_items, const Word& sign, const Word& float_mode, const std::string& suffix) {
        return elements_text(
            x, changed(precision, threshold, edge_items, line_width, suppress, sign, float_mode),
            separator, prefix.size(), suffix.size());
      });
  Scope(&array_type)
      .def(
          "__format__(self, spec, /)", "Formats an array of one element as its number.",
          [](const Array& x, const std::string& spec) -> Typed<"str"> {
            if (spec.empty()) return {to_python(to_string(x, current))};
            if (x.size() != 1) {
              fail<TypeError>(
                  "format: only an array of one element takes a format, and this has shape ",
                  x.shape(), "; see array2string");
            }
            return {Ref::steal(PyObject_Format(to_number(x.item()).get(), to_python(spec).get()))};
          });
}

}  // namespace jiffy::python
