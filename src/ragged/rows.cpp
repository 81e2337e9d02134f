// The C++ front of vmap over ragged data.
#include <algorithm>

#include "jiffy/ragged.h"
#include "jiffy/ragged_elementwise.h"
#include "jiffy/rows.h"
#include "jiffy/transforms.h"
#include "ops/api.h"
#include "ragged/row_batch.h"

namespace jiffy {

struct detail::RowAccess {
  static Row make(Ragged all, RowBatch& batch) { return {std::move(all), batch.owner()}; }
  static const Ragged* all(const Row& x) { return std::get_if<Ragged>(&x.value_); }
  static RowBatch& batch(const Row& x) { return x.owner_->batch(); }
};

namespace {

// All the rows that `x` stands for, or null if it is a plain array.
const Ragged* rows_behind(const Row& x) { return detail::RowAccess::all(x); }

RowBatch& batch_of(const Row& x) { return detail::RowAccess::batch(x); }

// A Ragged holds the rows, and an array has one entry for each.
Row row_from(RowBatch& batch, ArrayOrRagged all) {
  if (Ragged* rows = std::get_if<Ragged>(&all)) {
    return detail::RowAccess::make(std::move(*rows), batch);
  }
  return batch.scope.add_result(std::get<Array>(std::move(all)));
}

Row view_from(RowBatch& batch, ArrayOrRagged all) {
  Row result = row_from(batch, std::move(all));
  batch.protect_existing();
  return result;
}

ArrayOrRagged stand_in(const Row& x) {
  if (rows_behind(x) == nullptr) return x.array();
  batch_of(x);
  return *rows_behind(x);
}

// `function(x, axes)` takes an Array or a Ragged.
template <class Function>
Row reduced(const char* operation, const Row& x, const Axes& axes, const Function& function) {
  if (rows_behind(x) == nullptr) return function(x.array(), axes);
  const AxisMask mask = checked_axes(operation, axes, x.ndim());
  const Ragged& all = *rows_behind(x);
  if (!contains(mask, 0))
    return row_from(batch_of(x), all.with_values(function(all.values(), axes)));
  return row_from(batch_of(x), function(all, Axes(list_axes(mask << 1))));
}

template <class Function>
Row along_one_axis(const char* operation, const Row& x, const Axes& axes,
                   const Function& function) {
  const Shape chosen = list_axes(checked_axes(operation, axes, x.ndim()));
  if (rows_behind(x) == nullptr || chosen.size() != 1) return function(x.array(), axes);
  return row_from(batch_of(x), function(*rows_behind(x), chosen[0] + 1));
}

Axes one_or_all(std::optional<int64_t> axis) { return axis ? Axes(*axis) : Axes(); }

std::optional<int64_t> axis_at(const VmapOptions::Positions& axes, size_t count, size_t i) {
  if (axes.size() != 1 && axes.size() != count) {
    fail<ValueError>("vmap: there are ", count, " arrays, but ", axes.size(), " axes for them");
  }
  return axes[axes.size() == 1 ? 0 : i];
}

using Values = std::vector<ArrayOrRagged>;

class Mapping {
 public:
  Mapping(const RowFunction& function, const VmapOptions& options, const Values& arguments)
      : function_(function), options_(options), arguments_(arguments) {
    BatchSize size(options.axis_size);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Ragged* rows = std::get_if<Ragged>(&arguments[i]);
      if (rows != nullptr && !in_axis(i))
        fail<ValueError>("vmap: capture a Ragged that all rows share");
      if (rows != nullptr) size.add_ragged(rows->row_count(), *in_axis(i));
      if (rows == nullptr && in_axis(i)) size.add(std::get<Array>(arguments[i]), *in_axis(i));
    }
    size_ = size.value();
  }

  std::optional<Values> try_batched() const {
    RowBatch batch(size_, options_.randomness, true);
    Values values;
    try {
      Rows rows;
      for (size_t i = 0; i < arguments_.size(); ++i) {
        const Array* dense = std::get_if<Array>(&arguments_[i]);
        if (dense == nullptr) rows.push_back(row_from(batch, arguments_[i]));
        if (dense != nullptr)
          rows.emplace_back(in_axis(i) ? batch.scope.add_argument(*dense, *in_axis(i)) : *dense);
      }
      const Rows results = function_(rows);
      for (const Row& result : results) {
        values.push_back(batch.result(stand_in(result),
                                      axis_at(options_.out_axes, results.size(), values.size())));
      }
    } catch (const std::exception&) {
      if (batch.must_restart(true)) return {};
      throw;
    }
    return batch.must_restart(false) ? std::nullopt : std::optional(std::move(values));
  }

  Values looped() const {
    RowLoop loop(size_, options_.randomness);
    size_t count = 0;
    loop.run(
        [&] {
          Rows rows;
          for (size_t i = 0; i < arguments_.size(); ++i) {
            rows.emplace_back(in_axis(i) ? loop.row_of(arguments_[i], *in_axis(i))
                                         : std::get<Array>(arguments_[i]));
          }
          Arrays results;
          for (const Row& result : function_(rows)) results.push_back(result.array());
          count = results.size();
          return results;
        },
        [] { return true; });
    Values values;
    for (size_t i = 0; i < count; ++i)
      values.push_back(loop.result(i, axis_at(options_.out_axes, count, i)));
    return values;
  }

 private:
  std::optional<int64_t> in_axis(size_t i) const {
    return axis_at(options_.in_axes, arguments_.size(), i);
  }

  const RowFunction& function_;
  const VmapOptions& options_;
  const Values& arguments_;
  int64_t size_ = 0;
};

}  // namespace

const Array& Row::array() const {
  if (rows_behind(*this) != nullptr) owner_->batch().abandon("it needs a row as an Array");
  return std::get<Array>(value_);
}

DType Row::dtype() const {
  return rows_behind(*this) != nullptr ? rows_behind(*this)->dtype() : array().dtype();
}
int Row::ndim() const {
  return rows_behind(*this) != nullptr ? rows_behind(*this)->ndim() - 1 : array().ndim();
}

MappedFunction vmap(RowFunction function, VmapOptions options) {
  return [function = std::move(function), options = std::move(options)](const Values& arguments) {
    const Mapping mapping(function, options, arguments);
    std::optional<Values> values = mapping.try_batched();
    return values ? std::move(*values) : mapping.looped();
  };
}

RowFunction mask(RowFunction function) {
  return [function = std::move(function)](const Rows& arguments) {
    if (arguments.size() < 2) fail<ValueError>("mask: expected a padded array and a length");
    const Array& padded = arguments[0].array();
    const Array& length = arguments[1].array();
    const int64_t room = mask_room(padded);
    Rows rows(arguments.begin() + 1, arguments.end());
    RowBatch* batch = RowBatch::find_for_mask(length, room);
    rows[0] = batch != nullptr ? view_from(*batch, batch->unpad(padded, length))
                               : Row(index(padded, {Slice{0, mask_length(length, room)}}));
    return function(rows);
  };
}

Row detail::map_elements(const char* name, OnOperands function,
                         std::initializer_list<MixedOperand<Row>> operands) {
  const Row* model = nullptr;
  for (const auto& x : operands) {
    if (x.varying != nullptr && rows_behind(*x.varying) != nullptr) model = x.varying;
  }
  Array arrays[3];
  Operand dense[3] = {false, false, false};
  int count = 0;
  for (const auto& x : operands) {
    Array& array = arrays[count];
    if (x.varying != nullptr && rows_behind(*x.varying) != nullptr) {
      batch_of(*x.varying);
      array = beside_values(name, *rows_behind(*model), *rows_behind(*x.varying));
    } else if (x.varying != nullptr || x.dense.is_array()) {
      array = x.varying != nullptr ? x.varying->array() : x.dense.array();
      if (model != nullptr) {
        const std::optional<Array> operand = batch_of(*model).as_operand(array, model->ndim());
        if (!operand) batch_of(*model).abandon("an operand broadcasts along the row");
        array = beside_values(name, *rows_behind(*model), *operand);
      }
    }
    dense[count++] = array.defined() ? Operand(array) : x.dense;
  }
  Array result = function(dense);
  if (model == nullptr) return result;
  return row_from(batch_of(*model), rows_behind(*model)->with_values(result));
}

#define JIFFY_REDUCTION(name)                                                                   \
  Row name(const Row& x, const Axes& axes, bool keepdims) {                                     \
    return reduced(#name, x, axes,                                                              \
                   [&](const auto& y, const Axes& along) { return name(y, along, keepdims); }); \
  }
JIFFY_REDUCTION(sum)
JIFFY_REDUCTION(mean)
JIFFY_REDUCTION(max)
JIFFY_REDUCTION(min)
JIFFY_REDUCTION(logsumexp)
#undef JIFFY_REDUCTION

// A position is along one axis, or counts through the whole row.
#define JIFFY_POSITION(name)                                                                 \
  Row name(const Row& x, std::optional<int64_t> axis, bool keepdims) {                       \
    return reduced(#name, x, one_or_all(axis), [&]<class X>(const X& y, const Axes& along) { \
      if constexpr (std::same_as<X, Ragged>) return name(y, along, keepdims);                \
      if constexpr (std::same_as<X, Array>) return name(y, axis, keepdims);                  \
    });                                                                                      \
  }
JIFFY_POSITION(argmax)
JIFFY_POSITION(argmin)
#undef JIFFY_POSITION

Row softmax(const Row& x, const Axes& axes) {
  return along_one_axis("softmax", x, axes,
                        [](const auto& y, const auto& along) { return softmax(y, along); });
}

Row log_softmax(const Row& x, const Axes& axes) {
  return along_one_axis("log_softmax", x, axes,
                        [](const auto& y, const auto& along) { return log_softmax(y, along); });
}

Row cumsum(const Row& x, std::optional<int64_t> axis) {
  if (rows_behind(x) == nullptr || (!axis && x.ndim() > 1)) return cumsum(x.array(), axis);
  return row_from(batch_of(x),
                  cumsum(*rows_behind(x), checked_axis("cumsum", axis.value_or(0), x.ndim()) + 1));
}

Row flip(const Row& x, const Axes& axes) {
  if (rows_behind(x) == nullptr) return flip(x.array(), axes);
  return view_from(batch_of(x),
                   flip(*rows_behind(x), list_axes(checked_axes("flip", axes, x.ndim()) << 1)));
}

Row index(const Row& x, std::initializer_list<Index> indices) {
  if (rows_behind(x) == nullptr || !are_plain_entries(*rows_behind(x), indices))
    return index(x.array(), indices);
  return view_from(batch_of(x), index_each(*rows_behind(x), indices));
}

Row take(const Array& table, const Row& indices, std::optional<int64_t> axis) {
  if (rows_behind(indices) == nullptr || (axis != 0 && table.ndim() != 1) ||
      axis.value_or(0) != 0 || batch_of(indices).scope.is_batched(table)) {
    return take(table, indices.array(), axis);
  }
  return row_from(batch_of(indices), take(table, *rows_behind(indices)));
}

Row detail::multiply_rows(const Row& x, const Row& y) {
  if (rows_behind(x) != nullptr) {
    if (auto product = batch_of(x).multiply(stand_in(x), stand_in(y))) {
      return row_from(batch_of(x), std::move(*product));
    }
  }
  return matmul(x.array(), y.array());
}

RowScanResult detail::scan_rows(const ScanStep& step, Arrays carry, const Rows& inputs,
                                ScanOptions options) {
  const auto varying =
      std::ranges::find_if(inputs, [](const Row& x) { return rows_behind(x) != nullptr; });
  if (varying == inputs.end() || options.length) {
    ScanResult result = scan(step, std::move(carry), Arrays(inputs.begin(), inputs.end()), options);
    return {std::move(result.carry), Rows(result.outputs.begin(), result.outputs.end())};
  }
  RowBatch& batch = batch_of(*varying);
  std::vector<Ragged> rows;
  for (const Row& x : inputs)
    rows.push_back(std::get<Ragged>(batch.result(stand_in(x), ragged_axis)));
  RowBatch::Scanned scanned = batch.scan(step, carry, rows, options.reverse);
  RowScanResult result{std::move(scanned.carry), {}};
  for (Ragged& output : scanned.outputs)
    result.outputs.push_back(row_from(batch, std::move(output)));
  return result;
}

}  // namespace jiffy
