// How any function takes ragged data: a rule for each family of functions, and each one's family.
//
// A rule serves whole Raggeds and the rows of a vmap alike. The C++ overloads and the Python binder
// only convert their arguments, call the rule, and deal with a call that it does not cover.
#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "primitives/reduction.h"
#include "ragged/row_batch.h"

namespace jiffy {

/// What a call asks for beside its axes.
struct AxisOptions {
  bool keepdims = false;
  std::optional<Operand> initial = {};
  double correction = 0;
  bool has_others = false;  // which only the dense function knows
};

struct RaggedRule {
  /// Each has the method of `RaggedCall` with its name.
  enum class Family : uint8_t {
    elementwise,
    along_axes,
    take,
    take_along_axis,
    matmul,
    join,
    loss,
    // These need a row's length, and so take no whole Ragged.
    reshape,
    arange,
    fill,
  };

  /// What a function makes of a Ragged when it works along the ragged axis.
  enum class Gives : uint8_t { nothing, array, ragged };

  /// The function on all the rows at once. Nothing if the call asks for more than that can do.
  using Segmented = std::optional<ArrayOrRagged> (*)(const RaggedRule& rule, const Ragged& x,
                                                     const Shape& axes, const AxisOptions& options);

  bool takes_whole() const { return family < Family::reshape; }

  Family family;
  Gives gives = Gives::nothing;
  Segmented segmented = nullptr;
  const primitives::Reduction* reduction = nullptr;
  int added_axes = 0;
  bool is_view = false;  // whether the dense function returns one
};

/// By the functions' names in Python. Under vmap any other function is called once for each row.
const std::map<std::string_view, RaggedRule>& ragged_rules();

/// A call with ragged arguments. Under a `batch` each Ragged stands for one of its rows, and axes
/// are a row's. The rules are given the function for dense arrays, to call on what they choose.
class RaggedCall {
 public:
  struct Returned {
    /// Under a batch, an array has an entry for each row.
    detail::SmallVector<ArrayOrRagged, 1> values;
    /// Whether a loop would have made views. Once the values have their stand-ins, the front must
    /// then call `RowBatch::protect_existing`.
    bool are_views = false;
  };

  /// Nothing if the rule does not cover the call.
  using Outcome = std::optional<Returned>;

  /// A borrowed Ragged, or else an array.
  struct Input {
    const Ragged* rows = nullptr;
    Array dense = {};
    bool is_replaced = false;  // by `elementwise`
  };

  using Operands = detail::SmallVector<Input, 4>;
  using OnAxes = std::function<Results(const Array& x, const Axes& axes)>;
  using OnLoss = std::function<Results(const Array& x, const Array& target, std::string_view how)>;

  RaggedCall(const char* name, RowBatch* batch) : name(name), batch(batch) {}

  /// `dense()` is called once each operand's `dense` is what stands for it beside the values. For a
  /// number that is, and stays, an undefined array.
  template <class Dense>
  Outcome elementwise(Operands& operands, const Dense& dense) const {
    const Ragged* model = align(operands);
    return model != nullptr ? in_rows_of(*model, dense()) : Outcome();
  }

  Outcome along_axes(const RaggedRule& rule, const Ragged& x, const Axes& axes,
                     const AxisOptions& options, const OnAxes& dense);

  /// An embedding lookup. `dense` takes the indices. Without an axis, `table` may be undefined.
  Outcome take(const Array& table, const Ragged& indices, std::optional<int64_t> axis,
               const std::function<Results(const Array&)>& dense) const;

  Outcome take_along_axis(const Ragged& x, const Ragged& indices, int64_t axis) const;
  Outcome matmul(const Input& x, const Input& y) const;
  Outcome join(const RaggedRule& rule, const Operands& parts, int64_t axis) const;

  /// A whole Ragged's loss is over all its elements, and under a batch each row has its own. With
  /// no `target`, `dense` gets an undefined one.
  Outcome loss(const Ragged& x, const Ragged* target, std::string_view how,
               const OnLoss& dense) const;

  /// To (length, features...), or without `lengths` to (-1, features...).
  Outcome reshape(const Ragged& x, std::optional<Bounds> lengths, Dims features) const;

  /// `dense` counts up to the length that it is given.
  Outcome arange(Bounds lengths, const std::function<Array(int64_t)>& dense) const;

  /// An array that is the same all along the row. `dense` makes it with a length of 1.
  Outcome fill(const RaggedRule& rule, Bounds lengths, const std::function<Array()>& dense) const;

  // Subscripts, which selection.cpp defines.

  Outcome index(const Ragged& x, std::span<const Index> entries) const;

  /// `x[picks, rest...]`, as in `x[x > 0]`, `nodes[sources]` and `logits[arange(length), labels]`.
  Outcome pick(const Input& x, const Ragged& picks,
               std::span<const std::variant<Index, Ragged>> rest = {}) const;

  /// `table[:length]`, as for positional encodings.
  Outcome prefix(const Array& table, Bounds lengths) const;

  const char* const name;
  RowBatch* const batch;

  /// While `along_axes` loops, the row that it is at, or -1 for a dummy. It is for errors to name.
  std::optional<int64_t> looped_row;

 private:
  static Outcome returning(ArrayOrRagged&& value, bool is_view = false) {
    Outcome outcome(std::in_place);
    outcome->values.push_back(std::move(value));
    outcome->are_views = is_view;
    return outcome;
  }

  static Outcome in_rows_of(const Ragged& model, Results&& results);

  /// Returns one of the Raggeds, or null if the operands cannot be aligned.
  const Ragged* align(Operands& operands) const;

  /// How many of a Ragged's axes the caller does not see.
  int hidden_axes() const { return batch != nullptr ? 1 : 0; }

  bool is_batched(const Array& x) const { return batch != nullptr && batch->scope.is_batched(x); }

  Outcome each_row(const RaggedRule& rule, const Ragged& x, const Axes& axes, const OnAxes& dense);
};

}  // namespace jiffy
