// The rules by which a function takes a Ragged, or all the rows of a vmap at once.
#pragma once

#include <map>

#include "binding/bound_call.h"
#include "binding/ragged/ragged.h"
#include "binding/trees/objects.h"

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

/// Applies `change` to an array, or to each of a tuple or list of them. It refuses anything else,
/// which another operand's own operator may have returned.
template <class Change>
Ref map_results(PyObject* results, const Change& change) {
  if (is_array(results)) return change(results, Py_ssize_t{0});
  const Ref items = is_plain_sequence(results) ? Ref::steal(PySequence_Tuple(results)) : Ref();
  if (!items ||
      !std::ranges::all_of(std::span(PySequence_Fast_ITEMS(items.get()), tuple_size(items.get())),
                           is_array)) {
    fail<TypeError>("operator: the other operand makes a ", type_name(results),
                    " of a Ragged's values. Convert it with asarray first");
  }
  return sequence_like(results, make_tuple(tuple_size(items.get()), [&](Py_ssize_t i) {
                         return change(PyTuple_GET_ITEM(items.get(), i), i);
                       }));
}

inline Ref with_rows_of(RowBatch* batch, const Ragged& model, PyObject* results) {
  return map_results(results, [&](PyObject* result, Py_ssize_t) {
    const Array& values = array_in(result);
    return result_for(batch, model.with_values(values),
                      &storage_of(values) == &storage_of(model.values()));
  });
}

}  // namespace jiffy::python
