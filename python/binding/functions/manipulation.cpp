// Views, and joining arrays.
#include "binding/functions/arranging.h"
#include "binding/subjects.h"
#include "core/storage.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {
namespace {

using Order = Typed<"Literal['C', 'F'] | None">;

bool is_fortran(const Order& order) {
  if (order.get() == Py_None) return false;
  const std::string letter = text_of(order.get());
  if (letter != "C" && letter != "F")
    fail<ValueError>("the order of the elements must be 'C' or 'F', got ", letter);
  return letter == "F";
}

Array reshape_in(const Order& order, const Array& x, Dims shape, std::optional<bool> copy) {
  if (!is_fortran(order)) return reshape(x, shape, copy);
  Shape reversed = shape;
  std::ranges::reverse(reversed);
  return transpose(reshape(transpose(x), reversed, copy));
}

Array raveled(const Array& x) {
  return x.is_contiguous() ? make_reshaped_view(x, {x.size()}) : reshape(x, {-1}, true);
}

void bind_reshaping(const Scope& scope, const Scope& methods) {
  constexpr auto reshape_doc = "A view of this shape if possible, or a copy. One extent may be -1.";
  const auto reshaped = [](const Array& x, Dims shape, const Order& order,
                           std::optional<bool> copy) { return reshape_in(order, x, shape, copy); };
  scope.def("reshape(x, /, shape, order=None, *, copy=None)", reshape_doc, reshaped);
  methods.def("reshape(self, /, *shape, order=None, copy=None)", reshape_doc, reshaped);
  scope.def_with_method("ravel(x, /, order=None)",
                        "The elements as a vector: a view if x is contiguous.",
                        [](const Array& x, const Order& order) {
                          return is_fortran(order) ? raveled(transpose(x)) : raveled(x);
                        });
  methods.def("flatten(self, /, order=None)", "The elements as a new vector.",
              [](const Array& x, const Order& order) { return reshape_in(order, x, {-1}, true); });
  scope.def("expand_dims(x, /, axis=0)", "A view with new axes of length 1 at these positions.",
            [](const Array& x, Dims axes) { return expand_dims(x, Shape(axes)); });
  scope.def_with_method("squeeze(x, /, axis=None)", "A view without axes of length 1.",
                        [](const Array& x, const Axes& axes) { return squeeze(x, axes); });
  scope.def("broadcast_to(x, /, shape)", "A read-only view of x, repeated to this shape.",
            [](const Array& x, Dims shape) { return broadcast_to(x, shape); });
}

void bind_reordering(const Scope& scope, const Scope& methods) {
  constexpr auto transpose_doc = "A view with the axes in this order, or reversed by default.";
  scope.def("transpose(x, /, axes=None)", transpose_doc,
            [](const Array& x, std::optional<Dims> axes) {
              return axes ? permute_dims(x, *axes) : transpose(x);
            });
  methods.def("transpose(self, /, *axes)", transpose_doc,
              [](const Array& x, std::optional<Dims> axes) {
                return axes && !axes->empty() ? permute_dims(x, *axes) : transpose(x);
              });
  scope.def("permute_dims(x, /, axes)", "A view with the axes in this order.",
            [](const Array& x, Dims axes) { return permute_dims(x, axes); });
  constexpr auto swap_doc = "A view with the last two axes swapped.";
  const auto swapped = [](const Array& x) { return matrix_transpose(x); };
  scope.def("matrix_transpose(x, /)", swap_doc, swapped);
  methods.property("mT", swap_doc, swapped);
  methods.property("T", "A view with the axes reversed.",
                   [](const Array& x) { return transpose(x); });
  scope.def_with_method("swapaxes(x, /, axis1, axis2)", "A view with two axes swapped.",
                        [](const Array& x, int64_t a, int64_t b) { return swapaxes(x, a, b); });
  scope.def("moveaxis(x, /, source, destination)", "A view with some axes in new positions.",
            [](const Array& x, Dims from, Dims to) { return moveaxis(x, from, to); });
  scope.def("flip(x, /, axis=None)", "A view in reverse order along these axes.",
            [](const Array& x, const Axes& axes) { return flip(x, axes); });
}

}  // namespace

void bind_manipulation(PyObject* module) {
  const Scope scope(module);
  const Scope methods(&array_type);
  bind_reshaping(scope, methods);
  bind_reordering(scope, methods);
  scope.def("concat(arrays, /, axis=0, out=None, *, dtype=None)",
            "Joins arrays along an existing axis, or flattened if axis is None.",
            [](std::span<const Array> arrays, std::optional<int64_t> axis, Out out,
               std::optional<DType> dtype) {
              return result_in("concat",
                               dtype ? concat(converted_arrays("concat", arrays, *dtype), axis)
                                     : concat(arrays, axis),
                               out);
            },
            {"concatenate"});
  scope.def("stack(arrays, /, axis=0, out=None, *, dtype=None)",
            "Joins arrays of one shape along a new axis.",
            [](std::span<const Array> arrays, int64_t axis, Out out, std::optional<DType> dtype) {
              return result_in("stack",
                               dtype ? stack(converted_arrays("stack", arrays, *dtype), axis)
                                     : stack(arrays, axis),
                               out);
            });
}

}  // namespace jiffy::python
