// convolve and correlate: dot products of one vector with windows that slide along another.
#include <cstring>

#include "backend/cpu/kernels/table.h"
#include "backend/cpu/strided.h"
#include "core/element.h"
#include "core/op.h"
#include "jiffy/arranging.h"
#include "jiffy/creation.h"
#include "jiffy/manipulation.h"
#include "jiffy/products.h"
#include "ops/operands.h"

namespace jiffy {
namespace {

Array sliding_dots(const Array& signal, const Array& weights, int64_t shift, int64_t count);

// Element i is the sum of `signal[i + shift + j] * weights[j]`, over the j for which both exist.
// Padding with zeros instead would turn an infinite weight into NaN where it meets nothing. The
// inputs have the result's dtype, and the parameters are the shift and the result's length.
class SlidingDotsOp final : public Op {
 public:
  constexpr SlidingDotsOp() : Op("correlate") {}

  int64_t work(const Call& call, const Array& out) const override {
    const int64_t terms = std::min(call.inputs[0].size(), call.inputs[1].size());
    return std::min(out.size(), work_worth_unlocking) * std::min(terms, work_worth_unlocking);
  }

  void run(const Call& call, const Array& out) const override {
    Array spares[2];
    const Array& signal = dense(call.inputs[0], out.dtype(), spares[0]);
    const Array& weights = dense(call.inputs[1], out.dtype(), spares[1]);
    const int64_t shift = call.params[0];
    const int64_t itemsize = out.itemsize();
    const kernels::MatmulKernel kernel = kernels::table.matmul[detail::ordinal(out.dtype())];
    // To the kernel, windows with the same weights are the overlapping rows of a matrix.
    const auto multiply_windows = [&](int64_t i, int64_t count) {
      const int64_t first = std::max<int64_t>(0, -(i + shift));
      const int64_t last = std::min(weights.size(), signal.size() - (i + shift));
      std::byte* to = bytes_of(out) + i * itemsize;
      if (first >= last) return void(std::memset(to, 0, count * itemsize));
      kernel({count,
              1,
              last - first,
              {bytes_of(signal) + (i + shift + first) * itemsize, 1, 1},
              {bytes_of(weights) + first * itemsize, 1, 1},
              to});
    };
    const int64_t begin = std::clamp<int64_t>(-shift, 0, out.size());
    const int64_t end = std::clamp(signal.size() - weights.size() - shift + 1, begin, out.size());
    if (begin < end) multiply_windows(begin, end - begin);
    const int64_t grain = std::max<int64_t>(1, 8 * cheap_grain / weights.size());
    parallel_ranges(out.size() - (end - begin), grain, [&](int64_t i, int64_t last) {
      for (; i < last; ++i) multiply_windows(i < begin ? i : i + (end - begin), 1);
    });
  }

  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int i) const override { return i == 0 ? reads_y : reads_x; }

  void pull_back(Backward& call, const Array& cotangent) const override {
    const int64_t shift = call.params()[0];
    const int64_t width = call.input_shape(1)[0];
    if (call.wants(0)) {
      call.add(0,
               sliding_dots(cotangent, flip(call.y()), 1 - width - shift, call.input_shape(0)[0]));
    }
    if (call.wants(1)) call.add(1, sliding_dots(call.x(), cotangent, shift, width));
  }

  Array push_forward(const Primals& at, int i, const Array& tangent) const override {
    return sliding_dots(i == 0 ? tangent : at.x(), i == 0 ? at.y() : tangent, at.params()[0],
                        at.params()[1]);
  }
};

constexpr SlidingDotsOp sliding_dots_op;

Array sliding_dots(const Array& signal, const Array& weights, int64_t shift, int64_t count) {
  const DType dtype = promote_types(signal.dtype(), weights.dtype());
  const Array x = astype(signal, computed_as(dtype), false);
  const Array y = astype(weights, computed_as(dtype), false);
  return astype(apply({sliding_dots_op, {&x, &y}, x.dtype(), {count}, {shift, count}}), dtype,
                false);
}

Array checked_vector(const char* operation, const Array& x) {
  if (x.ndim() > 1 || x.size() == 0) {
    fail<ValueError>(operation, ": needs vectors that are not empty, got shape ", x.shape());
  }
  return atleast_1d(x);
}

// Where `same` cannot be centred, `leans_late` drops the odd element at the start.
Array convolution(const Array& x, const Array& y, Overlap overlap, bool leans_late) {
  if (x.size() < y.size()) return convolution(y, x, overlap, leans_late);
  const int64_t reach = y.size() - 1;
  if (overlap == Overlap::valid) return sliding_dots(x, flip(y), 0, x.size() - reach);
  if (overlap == Overlap::same) {
    return sliding_dots(x, flip(y), -((reach + (leans_late ? 0 : 1)) / 2), x.size());
  }
  if (x.size() > INT64_MAX - reach) fail<ValueError>("convolve: the result is too big");
  return sliding_dots(x, flip(y), -reach, x.size() + reach);
}

}  // namespace

Array convolve(const Array& x, const Array& y, Overlap overlap) {
  return convolution(checked_vector("convolve", x), checked_vector("convolve", y), overlap, false);
}

Array correlate(const Array& x, const Array& y, Overlap overlap) {
  const Array pattern = checked_vector("correlate", y);
  return convolution(checked_vector("correlate", x), flip(conjugated(pattern)), overlap,
                     x.size() < y.size());
}

}  // namespace jiffy
