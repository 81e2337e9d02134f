// Reshaping arrays, reordering and broadcasting their axes, and asking for their shapes.
#include "binding/binder.h"
#include "binding/module.h"
#include "core/shape.h"
#include "core/storage.h"
#include "jiffy/jiffy.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/reduction/axes.h"

namespace jiffy::python {
namespace {

using arranging::check_least_ndim;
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

void bind_broadcasting(const Scope& scope) {
  scope.def(
      "broadcast_arrays(*arrays)",
      "Read-only views of the arrays in the shape that they all broadcast to. An array of that "
      "shape stays as it is.",
      [](const Each<Array>& arrays) -> Typed<"tuple[Array, ...]"> {
        const std::vector<Array> views = broadcast_arrays(arrays.items);
        return {make_tuple(std::ssize(views), [&](Py_ssize_t i) { return wrap_array(views[i]); })};
      });
  scope.def("broadcast_shapes(*shapes)", "The shape that arrays of these shapes broadcast to.",
            [](const Each<Shape>& shapes) {
              Shape result;
              for (const Shape& shape : shapes.items) {
                checked_element_count("broadcast_shapes", shape, bool_);
                result = broadcast_shapes(result, shape);
              }
              return result;
            });
}

Typed<"Any"> one_or_tuple(const Each<Array>& arrays, Array (*function)(const Array&)) {
  const auto result = [&](Py_ssize_t i) { return wrap(function(arrays.items[i])); };
  return {arrays.items.size() == 1 ? result(0) : make_tuple(arrays.items.size(), result)};
}

void bind_shorthands(const Scope& scope) {
  scope.def("atleast_1d(*arrays)",
            "A view of an array with shape () as (1,), or a tuple of them for several arrays.",
            [](const Each<Array>& arrays) { return one_or_tuple(arrays, atleast_1d); });
  scope.def("atleast_2d(*arrays)",
            "A view of an array with shape () as (1, 1) and (n,) as (1, n), or a tuple of them for "
            "several arrays.",
            [](const Each<Array>& arrays) { return one_or_tuple(arrays, atleast_2d); });
  scope.def("atleast_3d(*arrays)",
            "A view of an array with shape () as (1, 1, 1), (n,) as (1, n, 1) and (m, n) as "
            "(m, n, 1), or a tuple of them for several arrays.",
            [](const Each<Array>& arrays) { return one_or_tuple(arrays, atleast_3d); });
  scope.def("flipud(x, /)", "A view in reverse order along axis 0.", [](const Array& x) {
    check_least_ndim("flipud", x, 1);
    return flip(x, 0);
  });
  scope.def("fliplr(x, /)", "A view in reverse order along axis 1.", [](const Array& x) {
    check_least_ndim("fliplr", x, 2);
    return flip(x, 1);
  });
  scope.def(
      "rot90(x, /, k=1, axes=None)",
      "A view after `k` quarter turns from the first of two axes towards the second. They are "
      "(0, 1) by default, which turns a matrix anticlockwise.",
      [](const Array& x, int64_t turns, std::optional<Dims> axes) {
        if (!axes) return rot90(x, turns);
        if (axes->size() != 2) fail<ValueError>("rot90: needs two axes, got ", *axes);
        return rot90(x, turns, (*axes)[0], (*axes)[1]);
      });
}

void bind_measures(const Scope& scope) {
  scope.def("shape(x, /)", "The shape of anything that asarray takes.",
            [](const Array& x) { return Shape(x.shape()); });
  scope.def("ndim(x, /)", "The number of axes of anything that asarray takes.",
            [](const Array& x) { return int64_t{x.ndim()}; });
  scope.def("size(x, /, axis=None)",
            "The number of elements along these axes, or all, of anything that asarray takes.",
            [](const Array& x, const Axes& axes) {
              return reduced_count(x.shape(), checked_axes("size", axes, x.ndim()));
            });
}

}  // namespace

void bind_views(PyObject* module) {
  const Scope scope(module);
  const Scope methods(&array_type);
  bind_reshaping(scope, methods);
  bind_reordering(scope, methods);
  bind_broadcasting(scope);
  bind_shorthands(scope);
  bind_measures(scope);
}

}  // namespace jiffy::python
