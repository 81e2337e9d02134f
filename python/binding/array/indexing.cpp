// Subscripts, iteration, and the indexing functions.
#include <algorithm>

#include "binding/exchange/masks_and_units.h"
#include "binding/exchange/numpy_and_buffers.h"
#include "binding/functions/argument_kinds.h"
#include "binding/module.h"
#include "binding/ragged/ragged.h"
#include "core/shape.h"
#include "core/thread_state.h"
#include "jiffy/jiffy.h"
#include "ops/transfers.h"

namespace jiffy::python {
namespace {

int64_t to_position(PyObject* object) {
  const Py_ssize_t position = PyNumber_AsSsize_t(object, PyExc_IndexError);
  if (position == -1 && PyErr_Occurred() != nullptr) throw PythonError();
  return position;
}

int64_t to_any_bound(PyObject* object) {
  if (is_numpy_array(object)) {
    refuse_lost_meaning(object);
    note_read("a slice");
  }
  const Py_ssize_t bound = PyNumber_AsSsize_t(object, nullptr);  // clipped if huge
  if (bound == -1 && PyErr_Occurred() != nullptr) throw PythonError();
  return bound;
}

[[gnu::always_inline]] inline std::optional<int64_t> to_bound(PyObject* object) {
  if (object == Py_None) return {};
  if (!PyLong_CheckExact(object)) return to_any_bound(object);
  int overflow = 0;
  const int64_t bound = PyLong_AsLongAndOverflow(object, &overflow);
  return overflow == 0 ? bound : overflow * INT64_MAX;
}

// An empty list has no dtype of its own, and indexes as integers.
Array to_indices(PyObject* object) {
  const Array indices = to_array(object);
  const bool has_own_dtype = is_array(object) || is_numpy_array(object);
  return indices.size() == 0 && !has_own_dtype ? astype(indices, int64) : indices;
}

Index to_index(PyObject* object) {
  if (PySlice_Check(object)) {
    const auto& slice = *reinterpret_cast<PySliceObject*>(object);
    return Slice{to_bound(slice.start), to_bound(slice.stop), to_bound(slice.step).value_or(1)};
  }
  if (PyLong_CheckExact(object)) {
    int overflow = 0;
    const int64_t position = PyLong_AsLongAndOverflow(object, &overflow);
    return overflow == 0 ? position : to_position(object);
  }
  if (is_array(object)) return array_in(object);
  if (object == Py_None) return newaxis;
  if (object == Py_Ellipsis) return ellipsis;
  if (Scalar scalar; to_scalar(object, scalar)) {
    if (scalar.dtype() == bool_) return array(scalar);
    if (is_integer(scalar.dtype())) return to_position(object);
  } else if (is_array_like(object)) {
    return to_indices(object);
  } else if (PyIndex_Check(object) != 0) {
    return to_position(object);
  }
  fail<IndexError>("index: expected integers, slices, ..., None, or integer or bool arrays, got ",
                   type_name(object));
}

Array in_range(const Array& indices, int64_t extent, IndexMode mode) {
  if (mode == IndexMode::raise || !is_integer(indices.dtype()) || extent == 0) return indices;
  const Array wide = indices.dtype() == uint64 ? indices : astype(indices, int64, false);
  return mode == IndexMode::wrap ? wide % extent : clip(wide, 0, extent - 1);
}

// Calls `body` with the entries between the brackets.
template <class Body>
auto with_entries(PyObject* key, const Body& body) {
  if (!PyTuple_Check(key)) {
    const Index entry = to_index(key);
    return body(std::span(&entry, 1));
  }
  if (PyTuple_GET_SIZE(key) == 2) {  // the usual case, made in place
    const Index pair[] = {to_index(PyTuple_GET_ITEM(key, 0)), to_index(PyTuple_GET_ITEM(key, 1))};
    return body(std::span<const Index>(pair));
  }
  detail::SmallVector<Index, 4> entries;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(key); ++i) {
    entries.push_back(to_index(PyTuple_GET_ITEM(key, i)));
  }
  return body(std::span<const Index>(entries));
}

PyObject* get_item(PyObject* self, PyObject* key) {
  return guarded([&] {
    if (ragged_objects != 0 && mentions_varying(key)) return index_ragged(self, key);
    return with_entries(key, [&](auto entries) {
      Array picked = index(array_in(self), entries);
      if (picked.ndim() != 0 && !is_scalar(self)) [[likely]]
        return wrap_array(std::move(picked));
      const bool is_copy = !is_scalar(self) && &storage_of(picked) != &storage_of(array_in(self));
      Ref result = is_copy ? wrap(std::move(picked)) : wrap_derived(self, std::move(picked));
      const auto is_ellipsis = [](const Index& x) { return std::holds_alternative<Ellipsis>(x); };
      if (std::ranges::any_of(entries, is_ellipsis)) role_of(result.get()) = Role::array;
      return result;
    });
  });
}

int set_item(PyObject* self, PyObject* key, PyObject* value) {
  return guarded([&] {
    if (value == nullptr) fail<ValueError>("del: an array's elements cannot be deleted");
    refuse_write_to_scalar("assignment", self);
    const Array& x = array_in(self);
    with_entries(key, [&](auto entries) {
      if (is_array(value)) return assign(x, entries, array_in(value));
      if (Scalar scalar; to_scalar(value, scalar)) return assign(x, entries, scalar);
      // Numbers in a list go straight to the array's dtype.
      const Array given = is_numpy_array(value) ? to_array(value) : to_array(value, {x.dtype()});
      assign(x, entries, to_device(given, device_of(x)));
    });
    return 0;
  });
}

Py_ssize_t length(PyObject* self) {
  return guarded([&]() -> Py_ssize_t {
    const Array& x = array_in(self);
    if (x.ndim() == 0) fail<TypeError>("len: a 0-d array has no length, and cannot be iterated");
    return x.shape()[0];
  });
}

PyObject* get_row(PyObject* self, Py_ssize_t position) {
  const Array& x = array_in(self);
  if (x.ndim() > 0 && (position < 0 || position >= x.shape()[0])) {
    // Every iteration ends here, and a C++ exception would cost microseconds.
    PyErr_SetString(PyExc_IndexError, "index: out of bounds for axis 0");
    return nullptr;
  }
  return guarded([&] { return wrap(index(x, {int64_t{position}})); });
}

int has_element(PyObject* self, PyObject* value) {
  return guarded([&] {
    const Ref matches = Ref::steal(PyObject_RichCompare(self, value, Py_EQ));
    return matches.get() != Py_False && any(to_array(matches.get())).item<bool>() ? 1 : 0;
  });
}

}  // namespace

std::vector<Index> to_entries(PyObject* key) {
  return with_entries(
      key, [](auto entries) { return std::vector<Index>(entries.begin(), entries.end()); });
}

void set_indexing_slots(PyTypeObject& type) {
  static PyMappingMethods mapping{length, get_item, set_item};
  static PySequenceMethods sequence;
  sequence.sq_length = length;
  sequence.sq_item = get_row;
  sequence.sq_contains = has_element;
  type.tp_as_mapping = &mapping;
  type.tp_as_sequence = &sequence;
  type.tp_iter = [](PyObject* self) { return length(self) < 0 ? nullptr : PySeqIter_New(self); };
}

void bind_indexing(PyObject* module) {
  const Scope scope(module);
  using Indices = Typed<"_ArrayLike">;
  scope.def_with_method(
      "take(x, indices, /, axis=None, out=None, mode=None)",
      "The entries at `indices` along an axis, or of the flattened array. Mode 'wrap' or 'clip' "
      "brings an index into range.",
      [](const Array& x, const Indices& given, std::optional<int64_t> axis, Out out,
         const std::optional<std::string>& mode) {
        Array indices = to_indices(given.get());
        if (mode) {
          const int64_t extent = axis ? x.shape()[checked_axis("take", *axis, x.ndim())] : x.size();
          indices = in_range(indices, extent, index_mode("take", *mode));
        }
        return result_in("take", take(x, indices, axis), out);
      });
  scope.def("take_along_axis(x, indices, /, axis=-1)",
            "For each position of the other axes, the entries at `indices` along `axis`.",
            [](const Array& x, const Array& indices, std::optional<int64_t> axis) {
              return take_along_axis(axis ? x : reshape(x, {-1}), indices, axis.value_or(0));
            });
  scope.def("scatter_add(x, indices, values, /, axis=0)",
            "A copy of x with `values` added at `indices` along `axis`: the transpose of take.",
            [](const Array& x, const Indices& indices, const Operand& values, int64_t axis) {
              return scatter_add(x, to_indices(indices.get()), values, axis);
            });
  scope.def_with_method("nonzero(x, /)", "The coordinates of the nonzero elements, for each axis.",
                        [](const Array& x) { return nonzero(x); });
  scope.def("flatnonzero(x, /)", "The positions of the nonzero elements in the flattened array.",
            [](const Array& x) { return flatnonzero(x); });
  scope.def("argwhere(x, /)", "The coordinates of the nonzero elements, a row for each.",
            [](const Array& x) { return argwhere(x); });
}

}  // namespace jiffy::python
