// Finding the stand-ins among a call's arguments, and the loop that serves any function on them.
#include "binding/ragged/ragged.h"
#include "binding/trees/builtin_values.h"
#include "core/interrupt.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {
namespace {

constexpr int deepest_nesting = 2;

// The parts of a slice, list or tuple that may be stand-ins.
std::span<PyObject* const> parts_of(PyObject* object) {
  if (PySlice_Check(object)) return {&reinterpret_cast<PySliceObject*>(object)->start, 3};
  if (!PyList_CheckExact(object) && !PyTuple_CheckExact(object)) return {};
  const std::span<PyObject* const> items(PySequence_Fast_ITEMS(object),
                                         PySequence_Fast_GET_SIZE(object));
  // A long list of numbers is data. A stand-in further on still fails to convert.
  return items.size() > max_ndim && !is_array(items[0]) && !is_varying(items[0]) ? items.first(0)
                                                                                 : items;
}

template <class Predicate>
bool any_part(PyObject* object, const Predicate& predicate, int depth = 0) {
  if (predicate(object)) return true;
  return depth < deepest_nesting && std::ranges::any_of(parts_of(object), [&](PyObject* part) {
           return any_part(part, predicate, depth + 1);
         });
}

Ref value_in_row(const RowBatch& batch, PyObject* object, int64_t row, int depth) {
  if (is_row(object)) return wrap(row_in(object).of_row(row));
  if (is_length(object)) return to_python(lengths_in(object)[row]);
  if (is_array(object) && batch.scope.is_batched(array_in(object))) {
    return wrap_as(role_of(object), row_view(batch.scope.value_of(array_in(object), 0), row));
  }
  const std::span<PyObject* const> parts = parts_of(object);
  if (parts.empty() || depth == deepest_nesting) return Ref::borrow(object);
  Ref items = make_tuple(std::ssize(parts), [&](Py_ssize_t i) {
    return value_in_row(batch, parts[i], row, depth + 1);
  });
  if (PySlice_Check(object)) return call(reinterpret_cast<PyObject*>(&PySlice_Type), items.get());
  return PyList_Check(object) ? Ref::steal(PySequence_List(items.get())) : items;
}

// Makes one object of what a function returned for each row.
class Merger {
 public:
  Merger(RowBatch& batch, uint64_t start) : batch_(batch), start_(start) {}

  Ref merge(const std::vector<Ref>& results, int depth = 0) {
    PyObject* first = results[0].get();
    require(std::ranges::all_of(results,
                                [&](const Ref& x) { return Py_TYPE(x.get()) == Py_TYPE(first); }));
    if (is_array(first)) return merge_arrays(results);
    if (is_plain_sequence(first)) return merge_sequences(results, depth);
    if (std::ranges::all_of(results, [&](const Ref& x) { return is_same_value(x.get(), first); }))
      return results[0];
    require(PyLong_CheckExact(first));
    return merge_integers(results);
  }

  bool has_views = false;

 private:
  void require(bool holds) const {
    if (!holds) batch_.abandon("it reads a length or values that differ between rows");
  }

  Ref merge_integers(const std::vector<Ref>& results) const {
    std::vector<int64_t> integers;
    for (const Ref& result : results) {
      int overflow = 0;
      integers.push_back(PyLong_AsLongLongAndOverflow(result.get(), &overflow));
      require(overflow == 0);
    }
    return Box<LengthState>::make({batch_.owner(), std::move(integers)});
  }

  Ref merge_arrays(const std::vector<Ref>& results) {
    Arrays pieces;
    bool is_uniform = true;
    for (const Ref& result : results) {
      const Array& x = pieces.emplace_back(array_in(result.get()));
      require(identical(x.dtype(), pieces[0].dtype()) && x.ndim() == pieces[0].ndim() &&
              !batch_.scope.is_batched(x));
      is_uniform &= x.shape() == pieces[0].shape();
      has_views |= storage_of(x).epoch < start_ || !x.is_writable();
    }
    if (!is_uniform) return Box<RowState>::make({batch_, std::move(pieces)});
    Ref merged = stand_in_for(batch_, stack(pieces));
    role_of(merged.get()) = role_of(results[0].get());
    return merged;
  }

  Ref merge_sequences(const std::vector<Ref>& results, int depth) {
    require(depth < max_ndim);  // A list may hold itself.
    PyObject* first = results[0].get();
    require(std::ranges::all_of(results,
                                [&](const Ref& x) { return Py_SIZE(x.get()) == Py_SIZE(first); }));
    const Ref items = make_tuple(Py_SIZE(first), [&](Py_ssize_t i) {
      std::vector<Ref> column;
      column.reserve(results.size());
      for (const Ref& x : results)
        column.push_back(Ref::borrow(PySequence_Fast_GET_ITEM(x.get(), i)));
      return merge(column, depth + 1);
    });
    if (Py_SIZE(first) > 1) has_views = true;  // The parts may share memory, as those of split do.
    return sequence_like(first, items);
  }

  RowBatch& batch_;
  uint64_t start_;
};

}  // namespace

bool mentions_varying(PyObject* object) { return any_part(object, is_varying); }

RowBatch* batch_among(std::span<PyObject* const> objects) {
  RowBatch* batch = nullptr;
  bool has_ragged = false;
  for (PyObject* object : objects) {
    has_ragged |= is_ragged(object);
    if (is_ragged(object) || is_array(object) || PyLong_CheckExact(object)) continue;
    any_part(object, [&](PyObject* part) {
      if (is_row(part) || is_length(part)) batch = &owner_of(part)->batch();
      has_ragged |= is_ragged(part);
      return false;
    });
  }
  if (batch != nullptr && has_ragged) batch->abandon("it uses a row with a whole Ragged");
  return batch;
}

Ref loop_over_rows(const char* name, RowBatch& batch, std::span<PyObject* const> arguments,
                   const std::function<Ref(PyObject* tuple)>& function) {
  if (batch.size() == 0) batch.abandon("there are no rows to loop over");
  note_looped(name, batch.size());
  std::vector<Ref> results(batch.size());
  uint64_t start = 0;
  {  // An `out` array would get only the last row's result.
    const WriteBarrier write_barrier(batched_write_refusal, batched_draw_refusal);
    start = write_barrier.start();
    for (int64_t row = 0; row < batch.size(); ++row) {
      check_interrupt();
      const Ref tuple = make_tuple(std::ssize(arguments), [&](Py_ssize_t i) {
        return value_in_row(batch, arguments[i], row, 0);
      });
      results[row] = function(tuple.get());
    }
  }
  Merger merger(batch, start);
  Ref result = merger.merge(results);
  if (merger.has_views) batch.protect_existing();
  return result;
}

void note_row_of_error(int64_t row) {
  PyObject* type = nullptr;
  PyObject* error = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  const std::string note = row < 0
                               ? "This was in the row of zeros that stands in for an empty batch."
                               : join({"This was in row ", row, "."});
  Py_XDECREF(PyObject_CallMethod(error, "add_note", "s", note.c_str()));
  PyErr_Restore(type, error, traceback);
}

}  // namespace jiffy::python
