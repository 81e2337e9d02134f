// The C++ front of ragged data: vmap over rows, and the overloads, which hand their calls to the
// rules.
#include <algorithm>

#include "jiffy/ragged_elementwise.h"
#include "ops/all.h"
#include "ragged/dispatch.h"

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

RaggedCall::Input input_of(const Row& x) {
  if (rows_behind(x) == nullptr) return {nullptr, x.array()};
  batch_of(x);
  return {rows_behind(x)};
}

RaggedCall::Input input_of(const Ragged& x) { return {&x}; }

ArrayOrRagged stand_in(const Row& x) {
  const RaggedCall::Input input = input_of(x);
  return input.rows != nullptr ? ArrayOrRagged(*input.rows) : input.dense;
}

// What `rule` makes of a call with `x` among its arguments. If `x` is a plain array, or the rule
// does not cover the call, it is `dense()`. That reads `x.array()`, and so may start vmap again.
template <class Rule, class Dense>
Row dispatch(const char* name, const Row& x, const Rule& rule, const Dense& dense) {
  if (rows_behind(x) == nullptr) return dense();
  RaggedCall call(name, &batch_of(x));
  RaggedCall::Outcome outcome = rule(call, *rows_behind(x));
  if (!outcome) return dense();
  Row result = row_from(*call.batch, std::move(outcome->values[0]));
  if (outcome->are_views) call.batch->protect_existing();
  return result;
}

Row along_axes(const char* name, const Row& x, const Axes& axes, bool keepdims,
               const std::function<Array(const Array&)>& dense) {
  const auto rule = [&](RaggedCall& call, const Ragged& all) {
    return call.along_axes(
        ragged_rules().at(name), all, axes, {keepdims},
        [&](const Array& values, const Axes&) { return Results{dense(values)}; });
  };
  return dispatch(name, x, rule, [&] { return dense(x.array()); });
}

Axes one_or_all(std::optional<int64_t> axis) { return axis ? Axes(*axis) : Axes(); }

// One call of an elementwise function.
template <class Varying>
struct Elements {
  Elements(detail::OnOperands function, std::initializer_list<detail::MixedOperand<Varying>> given)
      : function(function), given(given) {
    for (const auto& x : given) {
      inputs.push_back(x.varying != nullptr ? input_of(*x.varying) : RaggedCall::Input());
      if (x.dense.is_array()) inputs.back().dense = x.dense.array();
    }
  }

  // On the inputs as they are now.
  Results operator()() const {
    detail::SmallVector<Operand, 3> operands;
    for (const auto& x : given) {
      const Array& array = inputs[operands.size()].dense;
      operands.push_back(array.defined() ? Operand(array) : x.dense);
    }
    return {function(operands.data())};
  }

  detail::OnOperands function;
  std::span<const detail::MixedOperand<Varying>> given;
  RaggedCall::Operands inputs;
};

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
    rows[0] = batch != nullptr ? row_from(*batch, batch->unpad(padded, length))
                               : Row(index(padded, {Slice{0, mask_length(length, room)}}));
    if (batch != nullptr) batch->protect_existing();
    return function(rows);
  };
}

Ragged detail::map_elements(const char* name, OnOperands function,
                            std::initializer_list<MixedOperand<Ragged>> operands) {
  Elements<Ragged> dense(function, operands);
  return std::get<Ragged>(
      RaggedCall(name, nullptr).elementwise(dense.inputs, dense).value().values[0]);
}

Row detail::map_elements(const char* name, OnOperands function,
                         std::initializer_list<MixedOperand<Row>> operands) {
  Elements<Row> dense(function, operands);
  const auto* model = std::ranges::find_if(operands, [](const auto& x) {
    return x.varying != nullptr && rows_behind(*x.varying) != nullptr;
  });
  if (model == operands.end()) return dense()[0];
  const auto rule = [&](const RaggedCall& call, const Ragged&) {
    return call.elementwise(dense.inputs, dense);
  };
  return dispatch(name, *model->varying, rule, [&]() -> Array {
    batch_of(*model->varying).abandon("an operand broadcasts along the row");
  });
}

#define JIFFY_DEFINE(name, ...)                                                 \
  Row name(const Row& x, const Axes& axes, bool keepdims) {                     \
    return along_axes(#name, x, axes, keepdims,                                 \
                      [&](const Array& y) { return name(y, axes, keepdims); }); \
  }
JIFFY_TOTALS(JIFFY_DEFINE)
JIFFY_REDUCTIONS(JIFFY_DEFINE)
JIFFY_DEFINE(mean, )
JIFFY_DEFINE(logsumexp, )
#undef JIFFY_DEFINE

#define JIFFY_DEFINE(name, Definition)                                \
  Row name(const Row& x, std::optional<int64_t> axis) {               \
    return along_axes(#name, x, one_or_all(axis), false,              \
                      [&](const Array& y) { return name(y, axis); }); \
  }
JIFFY_SCANS(JIFFY_DEFINE)
#undef JIFFY_DEFINE

Row argmax(const Row& x, std::optional<int64_t> axis, bool keepdims) {
  return along_axes("argmax", x, one_or_all(axis), keepdims,
                    [&](const Array& y) { return argmax(y, axis, keepdims); });
}

Row argmin(const Row& x, std::optional<int64_t> axis, bool keepdims) {
  return along_axes("argmin", x, one_or_all(axis), keepdims,
                    [&](const Array& y) { return argmin(y, axis, keepdims); });
}

Row softmax(const Row& x, const Axes& axes) {
  return along_axes("softmax", x, axes, false, [&](const Array& y) { return softmax(y, axes); });
}

Row log_softmax(const Row& x, const Axes& axes) {
  return along_axes("log_softmax", x, axes, false,
                    [&](const Array& y) { return log_softmax(y, axes); });
}

Row flip(const Row& x, const Axes& axes) {
  return along_axes("flip", x, axes, false, [&](const Array& y) { return flip(y, axes); });
}

Row index(const Row& x, std::initializer_list<Index> indices) {
  const auto rule = [&](const RaggedCall& call, const Ragged& all) {
    return call.index(all, indices);
  };
  return dispatch("index", x, rule, [&] { return index(x.array(), indices); });
}

Row take(const Array& table, const Row& indices, std::optional<int64_t> axis) {
  const auto rule = [&](const RaggedCall& call, const Ragged& all) {
    return call.take(table, all, axis,
                     [&](const Array& y) { return Results{take(table, y, axis)}; });
  };
  return dispatch("take", indices, rule, [&] { return take(table, indices.array(), axis); });
}

Ragged matmul(const Ragged& x, const Array& y) {
  return std::get<Ragged>(
      RaggedCall("matmul", nullptr).matmul({&x}, {nullptr, y}).value().values[0]);
}

Row detail::multiply_rows(const Row& x, const Row& y) {
  const auto rule = [&](const RaggedCall& call, const Ragged& all) {
    return call.matmul({&all}, input_of(y));
  };
  return dispatch("matmul", x, rule, [&] { return matmul(x.array(), y.array()); });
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
