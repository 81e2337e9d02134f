// The rules by which a function takes a Ragged, or all the rows of a vmap at once.
#pragma once

#include <map>

#include "bound_call.h"
#include "ragged.h"

namespace jiffy::python {

struct Rule;

/// `batch` is null for a whole Ragged. No result means that the rule does not cover the call.
using Handler = Ref (*)(const Rule& rule, RowBatch* batch, BoundCall& call);

/// A segmented form. Nothing if the call asks for more than it can do.
using Segmented = std::optional<ArrayOrRagged> (*)(const Ragged& x, const Shape& axes,
                                                   const BoundCall& call);

struct Rule {
  /// What a function along the ragged axis gives for a Ragged.
  enum class Gives : uint8_t { nothing, array, ragged };

  Handler handler = nullptr;
  Gives gives = Gives::nothing;
  Segmented segmented = nullptr;
  int added_axes = 0;
  bool is_for_rows_only = false;
};

using Rules = std::map<std::string_view, Rule>;

/// The handler of the functions that have an `axis`, and their rules.
Ref along_axes(const Rule& rule, RowBatch* batch, BoundCall& call);
Rules rules_along_axes();

inline Ref result_for(RowBatch* batch, ArrayOrRagged result, bool is_view = false) {
  if (batch == nullptr) return wrap_either(std::move(result));
  Ref stand_in = stand_in_for(*batch, std::move(result));
  if (is_view) batch->protect_existing();
  return stand_in;
}

// Applies `change` to an array, or to each of a tuple or list of them.
template <class Change>
Ref map_results(PyObject* results, const Change& change) {
  if (is_array(results)) return change(results, Py_ssize_t{0});
  const Ref items = make_tuple(Py_SIZE(results), [&](Py_ssize_t i) {
    return change(PySequence_Fast_GET_ITEM(results, i), i);
  });
  if (PyList_Check(results)) return Ref::steal(PySequence_List(items.get()));
  return Ref::steal(PyTuple_Type.tp_new(Py_TYPE(results), pack(items).get(), nullptr));
}

inline Ref with_rows_of(RowBatch* batch, const Ragged& model, PyObject* results) {
  return map_results(results, [&](PyObject* result, Py_ssize_t) {
    const Array& values = array_in(result);
    return result_for(batch, model.with_values(values),
                      &storage_of(values) == &storage_of(model.values()));
  });
}

}  // namespace jiffy::python
