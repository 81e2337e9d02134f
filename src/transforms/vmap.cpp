#include "transforms/vmap.h"

#include "jiffy/transforms.h"
#include "ops/all.h"
#include "ops/training/unused_gradients.h"

namespace jiffy {

Array row_view(const Array& x, int64_t row) {
  return make_view(x, row * x.strides()[0], x.shape().slice(1, x.ndim()),
                   x.strides().slice(1, x.ndim()));
}

namespace {

constexpr auto write_refusal =
    "under vmap the function runs once for all the rows, so it cannot write to an array made "
    "before the call, or to one that shares memory with another library. Return the value, make "
    "the array an argument that is mapped, or loop over the rows";

}  // namespace

BatchSize::BatchSize(std::optional<int64_t> given) : size_(given) {
  if (given && *given < 0) fail<ValueError>("vmap: axis_size is negative: ", *given);
}

void BatchSize::add(const Array& argument, int64_t axis) {
  if (axis < -argument.ndim() || axis >= argument.ndim()) {
    fail<AxisError>(
        "vmap: cannot map axis ", axis, " of an argument of shape ", argument.shape(),
        ". For an argument that all rows share, pass it by position with None in in_axes");
  }
  const int64_t size = argument.shape()[checked_axis("vmap", axis, argument.ndim())];
  if (size_ && *size_ != size) {
    fail<ValueError>("vmap: the batch size is ", *size_, ", but axis ", axis,
                     " of an argument of shape ", argument.shape(), " has ", size,
                     ". Give None in in_axes for an argument that all rows share");
  }
  size_ = size;
}

void BatchSize::add_ragged(int64_t rows, int64_t axis) {
  if (axis != 0)
    fail<ValueError>("vmap: a Ragged is mapped over its rows, axis 0, not axis ", axis);
  if (size_ && *size_ != rows) {
    fail<ValueError>("vmap: the batch size is ", *size_, ", but a Ragged has ", rows,
                     " rows, so row ", std::min(*size_, rows), " has no partner");
  }
  size_ = rows;
}

int64_t BatchSize::value() const {
  if (!size_)
    fail<ValueError>("vmap: no argument is mapped. Map one with in_axes, or give axis_size");
  return *size_;
}

VmapScope::VmapScope(int64_t size, Randomness randomness, std::optional<uint64_t> continues)
    : batcher_(size, randomness, continues),
      write_barrier_(write_refusal, nullptr, batcher_->start()) {
  batcher_->write_barrier = &write_barrier_;
}

VmapScope::VmapScope(const VmapScope& whole, const Array& rows, int64_t size)
    : batcher_(*whole.batcher_, rows, size),
      write_barrier_(write_refusal, nullptr, batcher_->start()) {
  batcher_->write_barrier = &write_barrier_;
}

VmapScope::~VmapScope() = default;

void VmapScope::allow_outside_writes() { write_barrier_.write_refusal = nullptr; }

int64_t VmapScope::size() const { return batcher_->size; }
const Transform& VmapScope::transform() const { return *batcher_; }

Array VmapScope::add_result(Array rows) { return batcher_->trace_result(std::move(rows)); }

Array VmapScope::add_argument(const Array& argument, int64_t axis) {
  check_usable("vmap", argument);
  Array value = axis == 0 ? argument : moveaxis(argument, {axis}, {0});
  Array tracer =
      make_tracer(std::make_unique<Trace>(*batcher_, std::move(value), Trace::Role::alias), 1);
  if (is_marked(argument)) mark_unused(tracer);
  return tracer;
}

bool VmapScope::is_batched(const Array& result) const { return batcher_->owns(result); }

Array VmapScope::value_of(const Array& result, std::optional<int64_t> axis) const {
  check_usable("vmap", result);
  if (!axis) {
    if (is_batched(result))
      fail<ValueError>(
          "vmap: out_axes is None for a result that differs between rows. Give it an axis");
    return result;
  }
  checked_element_count("vmap", concatenated({batcher_->size}, result.shape()), result.dtype());
  const int position = checked_axis("vmap", *axis, result.ndim() + 1);
  const Array rows = is_batched(result) ? batcher_->unwrap(result)
                     : batcher_->is_of_whole(result)
                         ? batcher_->rows_from_whole(result)
                         : full(concatenated({batcher_->size}, result.shape()), result);
  if (is_marked(result) && &storage_of(rows) != &storage_of(result)) mark_unused(rows);
  return position == 0 ? rows : moveaxis(rows, {0}, {position});
}

Function vmap(Function function, VmapOptions options) {
  return [function = std::move(function), options = std::move(options)](const Arrays& arguments) {
    const auto axis_of = [](const VmapOptions::Positions& axes, const Arrays& arrays, size_t i) {
      if (axes.size() != 1 && axes.size() != arrays.size()) {
        fail<ValueError>("vmap: there are ", arrays.size(), " arrays, but ", axes.size(),
                         " axes for them");
      }
      return axes[axes.size() == 1 ? 0 : i];
    };
    BatchSize size(options.axis_size);
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (const auto axis = axis_of(options.in_axes, arguments, i)) size.add(arguments[i], *axis);
    }
    VmapScope scope(size.value(), options.randomness);
    Arrays rows = arguments;
    for (size_t i = 0; i < rows.size(); ++i) {
      if (const auto axis = axis_of(options.in_axes, rows, i))
        rows[i] = scope.add_argument(rows[i], *axis);
    }
    Arrays results = function(rows);
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = scope.value_of(results[i], axis_of(options.out_axes, results, i));
    return results;
  };
}

UnaryFunction vmap(UnaryFunction function, VmapOptions options) {
  const Function on_lists = [function = std::move(function)](const Arrays& x) {
    return Arrays{function(x[0])};
  };
  return [mapped = vmap(on_lists, std::move(options))](const Array& x) { return mapped({x})[0]; };
}

}  // namespace jiffy
