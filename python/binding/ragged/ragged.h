// The Python objects for ragged data: Ragged itself, and the stand-ins that a function gets for one
// of its rows under vmap.
#pragma once

#include <functional>

#include "binding/binder.h"
#include "ragged/row_batch.h"

namespace jiffy::python {

/// A member of each such object, which keeps `ragged_objects` up to date.
struct Counted {
  Counted() { ++ragged_objects; }
  Counted(const Counted& /*other*/) : Counted() {}
  Counted& operator=(const Counted&) = default;
  ~Counted() { --ragged_objects; }
};

struct RaggedState {
  Ragged value;
  Counted counted = {};
};

/// An array whose shape differs between the rows.
class RowState {
 public:
  RowState(RowBatch& batch, Ragged all) : owner(batch.owner()), packed_(std::move(all)) {}
  RowState(RowBatch& batch, Arrays each) : owner(batch.owner()), pieces_(std::move(each)) {}

  /// Null if more than the first axis varies.
  const Ragged* all();

  Array of_row(int64_t row) const { return pieces_.empty() ? (*packed_)[row] : pieces_[row]; }
  const Array& any_values() const { return packed_ ? packed_->values() : pieces_[0]; }
  DType dtype() const { return any_values().dtype(); }
  int ndim() const { return packed_ ? packed_->ndim() - 1 : pieces_[0].ndim(); }

  bool is_traced() const;

  /// A tuple, with a stand-in for each extent that may vary.
  Ref shape() const;

  std::shared_ptr<detail::RowOwner> owner;
  uint64_t epoch = current_epoch;

 private:
  std::optional<Ragged> packed_;
  Arrays pieces_;
  Counted counted_;
};

/// A Python int that differs between the rows, such as an extent.
struct LengthState {
  std::shared_ptr<detail::RowOwner> owner;
  std::vector<int64_t> lengths;
  Counted counted = {};
};

inline bool is_ragged(PyObject* object) { return Py_IS_TYPE(object, Box<RaggedState>::type); }
inline bool is_row(PyObject* object) { return Py_IS_TYPE(object, Box<RowState>::type); }
inline bool is_length(PyObject* object) { return Py_IS_TYPE(object, Box<LengthState>::type); }
inline bool is_varying(PyObject* object) {
  return is_ragged(object) || is_row(object) || is_length(object);
}

/// The same for it or for anything in it: a slice's bounds, or a list's or a tuple's items.
bool mentions_varying(PyObject* object);

/// Whether it is `jiffy.RAGGED`.
bool is_ragged_axis(PyObject* object);

const Ragged& ragged_in(PyObject* object);
inline const std::vector<int64_t>& lengths_in(PyObject* object) {
  return Box<LengthState>::value_in(object).lengths;
}
inline RowState& row_in(PyObject* object) { return Box<RowState>::value_in(object); }

inline const std::shared_ptr<detail::RowOwner>& owner_of(PyObject* stand_in) {
  return is_row(stand_in) ? row_in(stand_in).owner : Box<LengthState>::value_in(stand_in).owner;
}

/// Null unless it is a Ragged, or a row of which only the first axis varies.
inline const Ragged* all_rows_in(PyObject* object) {
  return is_ragged(object) ? &ragged_in(object) : is_row(object) ? row_in(object).all() : nullptr;
}

inline bool is_batched(const RowBatch* batch, PyObject* object) {
  return batch != nullptr && is_array(object) && batch->scope.is_batched(array_in(object));
}

Ref wrap_either(ArrayOrRagged&& x);

template <>
struct Caster<Ragged> {
  static constexpr Annotation annotation{"Ragged"};
  explicit Caster(const Argument& argument) : object(argument.object()) {
    if (!is_ragged(object)) argument.refuse("a Ragged");
  }
  const Ragged& get() const { return ragged_in(object); }
  PyObject* object;
};

/// The batch of the stand-ins among `objects`, or null if there are only Raggeds.
RowBatch* batch_among(std::span<PyObject* const> objects);

/// The stand-in for a Ragged's rows, or for an array's entries.
Ref stand_in_for(RowBatch& batch, ArrayOrRagged all);

/// The numbers that a length stands for, as an int64 vector.
Array lengths_array(PyObject* length, Device device = Device::host);

/// Calls `function` once for each row, with a tuple in which each stand-in among `arguments` is
/// replaced by its value in that row. Returns a stand-in for the results.
Ref loop_over_rows(const char* name, RowBatch& batch, std::span<PyObject* const> arguments,
                   const std::function<Ref(PyObject* tuple)>& function);

/// `x[key]`, where either is varying.
Ref index_ragged(PyObject* x, PyObject* key);
void assign_ragged(PyObject* x, PyObject* key, PyObject* value);

/// The arithmetic and comparisons of all three types.
std::vector<PyType_Slot> ragged_operator_slots();

/// Whether a function or method of this name takes a Ragged.
bool takes_ragged(std::string_view name);

/// Adds "in row i" to the Python exception that is set.
void note_row_of_error(int64_t row);

void bind_row_types(PyObject* module);

}  // namespace jiffy::python
