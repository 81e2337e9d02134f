// vmap and mask over trees.
#include "binding/array/scalars.h"
#include "binding/binder.h"
#include "binding/exchange/numpy_and_buffers.h"
#include "binding/module.h"
#include "binding/ragged/ragged.h"
#include "binding/stack_room.h"
#include "binding/trees/argument_trees.h"
#include "binding/trees/builtin_values.h"
#include "core/interrupt.h"
#include "jiffy/indexing.h"

namespace jiffy::python {
namespace {

using Any = Typed<"Any">;
using Positions = VmapOptions::Positions;

// An axis for each leaf, from an int, None, or a tree of them that is a prefix of this one.
Positions axes_for(const Tree& tree, PyObject* prefix, const char* name) {
  Positions axes;
  for (const Ref& axis : tree.matching_leaves(prefix, name, Tree::Match::prefix)) {
    if (axis.get() == Py_None) {
      axes.emplace_back();
    } else if (is_ragged_axis(axis.get())) {
      axes.emplace_back(ragged_axis);
    } else if (PyIndex_Check(axis.get()) != 0 && !PyBool_Check(axis.get())) {
      axes.emplace_back(PyNumber_AsSsize_t(axis.get(), PyExc_ValueError));
      if (PyErr_Occurred() != nullptr) throw PythonError();
    } else {
      fail<TypeError>("vmap: ", name, " must hold integers and None, got ", type_name(axis.get()));
    }
  }
  return axes;
}

Randomness to_randomness(const std::string& name) {
  if (name == "different") return Randomness::different;
  if (name == "same") return Randomness::same;
  if (name == "error") return Randomness::error;
  fail<ValueError>("vmap: randomness must be 'different', 'same' or 'error', got '", name, "'");
}

bool asks_for_ragged(PyObject* out_axes) {
  if (PyLong_CheckExact(out_axes)) return false;
  const Tree tree("vmap", out_axes);
  return std::ranges::any_of(tree.leaves(),
                             [](const Ref& axis) { return is_ragged_axis(axis.get()); });
}

// Whether a leaf of the results is to be put together from the rows, and not passed on as it is.
bool is_collected(const Tree& outputs, size_t leaf, std::optional<int64_t> axis) {
  PyObject* object = outputs.leaves()[leaf].get();
  if (is_ragged(object) && (axis || is_traced(ragged_in(object).values()))) {
    fail<TypeError>(
        "vmap: the function returns a Ragged for each row, but only one axis can be ragged. Return "
        "its values");
  }
  return axis || is_array(object) || is_row(object) || is_length(object);
}

// A leaf that is passed on is the first row's, so a number or a string must be the same in all.
void check_same_in_row(const Ref& first, const Ref& now, int64_t row) {
  const auto plain = [](const Ref& x) {
    return is_numpy_number(x.get()) ? to_number(numpy_scalar_value(x.get())) : x;
  };
  const Ref value = plain(first);
  PyObject* object = value.get();
  const bool has_value = PyLong_CheckExact(object) || PyBool_Check(object) ||
                         PyFloat_CheckExact(object) || PyUnicode_CheckExact(object);
  if (has_value && !is_same_value(object, plain(now).get())) {
    fail<ValueError>("vmap: out_axes is None for a result that differs in row ", row,
                     ". Give it an axis");
  }
}

Ref wrap_result(PyObject* for_one_row, ArrayOrRagged result) {
  Array* dense = std::get_if<Array>(&result);
  return dense != nullptr ? wrap_like(for_one_row, std::move(*dense))
                          : wrap_either(std::move(result));
}

// One call of a mapped function. It takes the mapped arguments only, each of which has its entry in
// `in_axes`.
class Mapping {
 public:
  Mapping(PyObject* function, PyObject* arguments, PyObject* in_axes, PyObject* out_axes,
          std::optional<int64_t> axis_size, Randomness randomness)
      : function_(function),
        out_axes_(out_axes),
        randomness_(randomness),
        argument_trees_("vmap", arguments),
        is_ragged_(asks_for_ragged(out_axes)) {
    if (tuple_size(in_axes) != tuple_size(arguments))
      fail<ValueError>("vmap: expected in_axes for each argument");
    BatchSize size(axis_size);
    for (const Tree& tree : argument_trees_.trees()) {
      const Positions& axes =
          axes_.emplace_back(axes_for(tree, item(in_axes, std::ssize(axes_)).get(), "in_axes"));
      if (axes.empty() && !tree.modules().empty()) {
        fail<ValueError>(
            "vmap: a mapped Module has no trainable parameters, and buffers and frozen ones are "
            "shared by all rows. Unfreeze it, or give None in in_axes");
      }
      std::vector<ArrayOrRagged>& mapped = mapped_.emplace_back(axes.size());
      for (size_t leaf = 0; leaf < axes.size(); ++leaf) {
        if (!axes[leaf]) continue;
        if (PyObject* object = tree.leaves()[leaf].get(); is_ragged(object)) {
          size.add_ragged(mapped[leaf].emplace<Ragged>(ragged_in(object)).row_count(), *axes[leaf]);
          is_ragged_ = true;
        } else {
          size.add(mapped[leaf].emplace<Array>(tree.array(leaf)), *axes[leaf]);
        }
      }
    }
    size_ = size.value();
  }

  Ref run() const {
    {
      RowBatch batch(size_, randomness_, is_ragged_);
      try {
        Ref result = batched(batch);
        if (!batch.must_restart(false)) return result;
      } catch (const std::exception&) {
        if (!batch.must_restart(true) || !try_forget_exception()) throw;
      }
    }
    return looped();
  }

 private:
  template <class Replace>
  Ref call_with(const Replace& replace) const {
    const StandIns rows(argument_trees_, [&](size_t tree, size_t leaf) {
      const std::optional<int64_t> axis = axes_[tree][leaf];
      const Tree& own = argument_trees_.trees()[tree];
      if (!axis) return own.leaves()[leaf];
      // A row of a Ragged is an array, and a 0-d row is a scalar unless it is a parameter.
      const auto wrap_row = [&](Array row) {
        return is_ragged(own.leaves()[leaf].get()) ? wrap(std::move(row))
                                                   : own.wrap_leaf(leaf, std::move(row));
      };
      return replace(mapped_[tree][leaf], *axis, wrap_row);
    });
    Ref result = call(function_, rows.tuple());
    rows.settle_changes();
    return result;
  }

  Ref batched(RowBatch& batch) const {
    const Ref result = call_with([&](const ArrayOrRagged& argument, int64_t axis, auto wrap_row) {
      if (const Array* dense = std::get_if<Array>(&argument))
        return wrap_row(batch.scope.add_argument(*dense, axis));
      Ref row = stand_in_for(batch, argument);
      row_in(row.get()).epoch = 0;  // A write to it must reach the caller's values.
      return row;
    });
    const Tree outputs("vmap", result.get());
    const Positions positions = axes_for(outputs, out_axes_, "out_axes");
    std::vector<Ref> leaves = outputs.leaves();
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (!is_collected(outputs, i, positions[i])) continue;
      PyObject* leaf = leaves[i].get();
      batch_among({&leaf, 1});  // It checks that a stand-in is of this batch.
      const Ragged* rows = is_row(leaf) ? row_in(leaf).all() : nullptr;
      const auto dense = [&] {
        return is_length(leaf) ? batch.scope.add_result(lengths_array(leaf)) : outputs.array(i);
      };
      leaves[i] = wrap_result(
          leaf, batch.result(rows != nullptr ? ArrayOrRagged(*rows) : dense(), positions[i]));
    }
    return outputs.rebuild(leaves);
  }

  Ref looped() const {
    RowLoop loop(size_, randomness_);
    std::optional<Tree> first;
    Positions positions;
    const auto one_row = [&] {
      check_interrupt();
      Ref result;
      try {
        result = call_with([&](const ArrayOrRagged& x, int64_t axis, auto wrap_row) {
          return wrap_row(loop.row_of(x, axis));
        });
      } catch (const PythonError&) {
        if (PyErr_ExceptionMatches(PyExc_Exception) != 0) note_row_of_error(loop.row());
        throw;
      }
      if (loop.row() <= 0)
        positions = axes_for(first.emplace("vmap", result.get()), out_axes_, "out_axes");
      const std::vector<Ref> leaves =
          first->matching_leaves(result.get(), "rows' results", Tree::Match::exact);
      Arrays arrays;
      for (size_t i = 0; i < positions.size(); ++i) {
        if (is_collected(*first, i, positions[i])) {
          arrays.push_back(to_array(leaves[i].get(), {.python_float = weak_float64}));
        } else {
          check_same_in_row(first->leaves()[i], leaves[i], loop.row());
        }
      }
      return arrays;
    };
    loop.run(one_row, try_forget_exception);
    std::vector<Ref> leaves = first->leaves();
    for (size_t i = 0, collected = 0; i < leaves.size(); ++i) {
      if (is_collected(*first, i, positions[i]))
        leaves[i] = wrap_result(leaves[i].get(), loop.result(collected++, positions[i]));
    }
    return first->rebuild(leaves);
  }

  PyObject* function_;
  PyObject* out_axes_;
  Randomness randomness_;
  ArgumentTrees argument_trees_;
  std::vector<Positions> axes_;
  std::vector<std::vector<ArrayOrRagged>> mapped_;
  int64_t size_ = 0;
  bool is_ragged_;
};

// The first `length` entries of each leaf.
Ref unpad(PyObject* padded, PyObject* length) {
  const Tree tree("mask", padded);
  const auto is_varying_leaf = [](const Ref& leaf) { return is_ragged(leaf.get()); };
  if (std::ranges::any_of(tree.leaves(), is_varying_leaf))
    fail<TypeError>("mask: a Ragged has no padding. Use vmap(f) alone");
  const Arrays arrays = tree.arrays(true);
  int64_t room = INT64_MAX;
  for (const Array& x : arrays) room = std::min(room, mask_room(x));
  if (!PyLong_CheckExact(length) && !is_array_like(length) && !is_varying(length)) {
    fail<TypeError>("mask: the length must be an integer, got ", type_name(length));
  }
  std::vector<Ref> leaves;
  // A Python int is no array's value, which `compile` could not replay.
  const Array given = PyLong_CheckExact(length) ? Array() : to_array(length);
  if (RowBatch* batch = given.defined() ? RowBatch::find_for_mask(given, room) : nullptr) {
    for (const Array& x : arrays) leaves.push_back(stand_in_for(*batch, batch->unpad(x, given)));
    batch->protect_existing();
  } else {
    const int64_t count =
        given.defined()
            ? mask_length(given, room)
            : mask_length(Caster<int64_t>({"mask", nullptr, {&length, 1}, 0}).get(), room);
    for (const Array& x : arrays) leaves.push_back(wrap(index(x, {Slice{0, count}})));
  }
  return tree.rebuild(leaves);
}

}  // namespace

void bind_vmap(PyObject* module) {
  const Scope scope(module);
  scope.def("_vmap(fun, args, in_axes, out_axes, axis_size, randomness, /)",
            "One call of a mapped function.",
            [](const Callable& function, const Tuple& arguments, const Tuple& in_axes,
               const Any& out_axes, std::optional<int64_t> axis_size,
               const std::string& randomness) -> Any {
              return {Mapping(function.get(), arguments.get(), in_axes.get(), out_axes.get(),
                              axis_size, to_randomness(randomness))
                          .run()};
            });
  scope.def("_unpad(padded, length, /)", "See mask.",
            [](const Any& padded, const Any& length) -> Any {
              check_stack_room();  // Python itself goes on to call the masked function.
              return {unpad(padded.get(), length.get())};
            });
}

}  // namespace jiffy::python
