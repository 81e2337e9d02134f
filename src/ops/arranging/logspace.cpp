// Samples that are evenly spaced on a logarithmic scale.
#include <algorithm>

#include "core/promotion.h"
#include "jiffy/elementwise.h"
#include "jiffy/grids.h"
#include "jiffy/indexing.h"
#include "jiffy/views.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/creation.h"
#include "primitives/require.h"

namespace jiffy {

using namespace arranging;

namespace {

constexpr auto zero_complaint = "a geometric sequence cannot start or end at zero";
constexpr primitives::Requirement<> has_no_zero("geomspace", zero_complaint);

// Samples are worked out in double precision, along a new first axis.
class Spacing {
 public:
  Spacing(const char* operation, std::initializer_list<Operand> arguments, int64_t count,
          const SpacingOptions& options)
      : count_(count), endpoint_(options.endpoint), device_(device_among(arguments)) {
    if (count < 0) fail<ValueError>(operation, ": the number of samples is negative: ", count);
    DType common = result_type(arguments.begin()[0], arguments.begin()[1]);
    for (const Operand& argument : arguments) {  // A real number as the base has no say.
      if (argument.is_array() || is_complex(argument.dtype()))
        common = promote_types(common, argument.dtype());
    }
    dtype_ = options.dtype.value_or(is_weak(floating(common)) ? generated_like(common, arguments)
                                                              : common);
    wide_ = promote_types(promote_types(common, dtype_), float64);
    Shape shape;
    for (const Operand& argument : arguments) {
      if (broadcast_with(shape, argument.shape())) continue;
      fail<ValueError>(operation, ": cannot broadcast shapes ", shape, " and ", argument.shape());
    }
    checked_element_count(operation, concatenated({count}, shape), wide_);
    ndim_ = shape.size() + 1;
    axis_ = checked_axis(operation, options.axis, ndim_);
  }

  Array widened(const Operand& x) const { return full(x.shape(), x, wide_); }

  Array evenly(const Array& start, const Array& stop) const {
    const Array step = (stop - start) / std::max<int64_t>(endpoint_ ? count_ - 1 : count_, 1);
    return with_ends(along_axis(arange(0, count_, 1, float64, device_), 0, ndim_) * step + start,
                     start, stop);
  }

  Array with_ends(Array samples, const Array& start, const Array& stop) const {
    if (count_ > 0) assign(samples, {0}, start);
    if (count_ > 1 && endpoint_) assign(samples, {-1}, stop);
    return samples;
  }

  Array finished(const Array& samples) const {
    return astype(moveaxis(samples, {0}, {axis_}), dtype_, axis_ != 0);
  }

 private:
  static DType generated_like(DType common, std::initializer_list<Operand> arguments) {
    const DType real = generated_dtype(arguments);
    if (!is_complex(common)) return real;
    return real == float32 ? complex64 : promote_types(real, weak_complex128);
  }

  int64_t count_;
  bool endpoint_;
  Device device_;
  DType dtype_;
  DType wide_;
  int ndim_;
  int axis_;
};

}  // namespace

Array logspace(const Operand& start, const Operand& stop, int64_t count, const Operand& base,
               const SpacingOptions& options) {
  const Spacing spacing("logspace", {start, stop, base}, count, options);
  return spacing.finished(
      pow(spacing.widened(base), spacing.evenly(spacing.widened(start), spacing.widened(stop))));
}

Array geomspace(const Operand& start, const Operand& stop, int64_t count,
                const SpacingOptions& options) {
  for (const Operand* end : {&start, &stop}) {
    if (end->is_array()) {
      has_no_zero(end->array() != 0);
    } else if (!end->scalar().as<bool>()) {
      fail<ValueError>("geomspace: ", zero_complaint);
    }
  }
  const Spacing spacing("geomspace", {start, stop}, count, options);
  const Array first = spacing.widened(start);
  const Array last = spacing.widened(stop);
  // Turning the start onto the positive axis keeps a negative sequence real.
  const Array direction = first / abs(first);
  const Array exponents = spacing.evenly(log10(first / direction), log10(last / direction));
  return spacing.finished(spacing.with_ends(pow(10, exponents) * direction, first, last));
}

}  // namespace jiffy
