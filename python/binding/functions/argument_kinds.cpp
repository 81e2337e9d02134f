#include "binding/functions/argument_kinds.h"
#include "binding/exchange/numpy_and_buffers.h"
#include "core/element_access.h"
#include "core/promotion.h"
#include "core/transform.h"
#include "jiffy/creation.h"
#include "ops/transfers.h"

namespace jiffy::python {
namespace {

// Whether it is made of numbers alone, which no later write to an array can change.
bool is_literal(PyObject* object, int depth) {
  if (PyLong_Check(object) || PyRange_Check(object)) return true;
  if (!PyList_Check(object) && !PyTuple_Check(object)) return is_numpy_scalar(object);
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); ++i) {
    if (depth == 0 || !is_literal(PySequence_Fast_GET_ITEM(object, i), depth - 1)) return false;
  }
  return true;
}

}  // namespace

Integers::Integers(const char* operation, PyObject* object) {
  if (PyLong_CheckExact(object)) {
    int overflow = 0;
    const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    lone_ = overflow == 0 ? value : overflow * INT64_MAX;
    return;
  }
  const bool is_private = is_literal(object, 2);
  const Array x = is_private ? to_array(object) : concrete(operation, to_array(object));
  if (is_inexact(x.dtype()) && x.size() > 0) {
    fail<TypeError>(operation, ": expected integers, got dtype ", x.dtype());
  }
  check_integer_count(operation, x.size());
  copy_ = to_device(astype(x, int64, !is_private), Device::host);
  are_bools_ = x.dtype() == bool_;
  if (x.dtype() != uint64) return;
  for (int64_t& value : std::span(elements_of<int64_t>(copy_), x.size())) {
    if (value < 0) value = INT64_MAX;  // It has wrapped, and must stay out of range.
  }
}

Dims Integers::values() const {
  if (!copy_.defined()) return {&lone_, &lone_ + 1};
  return {elements_of<int64_t>(copy_), elements_of<int64_t>(copy_) + copy_.size()};
}

Dims Integers::list(const char* operation) const {
  if (shape().size() > 1) {
    fail<ValueError>(operation, ": expected an integer or a vector of them, got shape ", shape());
  }
  return values();
}

void check_integer_count(const char* operation, int64_t count) {
  if (constexpr int64_t limit = int64_t{1} << 30; count > limit) {
    fail<ValueError>(operation, ": ", count, " positions or counts exceed the limit of ", limit);
  }
}

Array as_indices(const Array& x) { return x.size() == 0 ? astype(x, int64, false) : x; }

Array writable_array(const char* operation, PyObject* object) {
  refuse_write_to_scalar(operation, object);
  if (is_array(object)) return array_in(object);
  if (!is_numpy_array(object)) {
    fail<TypeError>(operation, ": it writes in place, so it needs an array, not ",
                    type_name(object));
  }
  return to_array(object, {.copy = false});
}

std::vector<Array> converted_arrays(const char* operation, std::span<const Array> arrays,
                                    DType dtype) {
  std::vector<Array> results;
  results.reserve(arrays.size());
  for (const Array& x : arrays) {
    check_same_kind(operation, x.dtype(), dtype);
    results.push_back(astype(x, dtype, false));
  }
  return results;
}

IndexMode index_mode(const char* operation, std::string_view name) {
  return static_cast<IndexMode>(choice_among(operation, "mode", name, {"raise", "wrap", "clip"}));
}

int choice_among(const char* operation, const char* parameter, std::string_view given,
                 std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find(names, given);
  if (found != names.end()) return static_cast<int>(found - names.begin());
  std::string listed;
  for (const std::string_view name : names)
    listed += join({listed.empty() ? "'" : ", '", name, "'"});
  fail<ValueError>(operation, ": ", parameter, " must be one of ", listed, ", got '", given, "'");
}

}  // namespace jiffy::python
