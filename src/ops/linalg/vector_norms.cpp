// The norms of vectors.
//
// The powers are first summed as they are. An op then finds the rare lanes whose sum left the range
// of the floats, and does those again on scaled elements. So ordinary input is read once, and a
// lane's bits do not depend on its neighbours.
#include "ops/linalg/vector_norms.h"

#include <bit>
#include <cmath>
#include <limits>

#include "backend/cpu/lanes.h"
#include "core/batch.h"
#include "core/op.h"
#include "core/transform.h"
#include "jiffy/manipulation.h"
#include "jiffy/reductions.h"
#include "ops/reduction/axes.h"
#include "ops/statistics/moments.h"

namespace jiffy {
namespace {

// The lanes of an array along some axes, numbered as the results of a reduction are.
class LaneFinder {
 public:
  LaneFinder(const Array& x, AxisMask axes) : x_(x), axes_(axes) {
    for (int axis = 0; axis < x.ndim(); ++axis) {
      if (!contains(axes, axis)) continue;
      shape_.push_back(x.shape()[axis]);
      strides_.push_back(x.strides()[axis]);
    }
  }

  Region at(int64_t lane) const {
    int64_t offset = 0;
    for (int axis = x_.ndim() - 1; axis >= 0; --axis) {
      if (contains(axes_, axis)) continue;
      offset += lane % x_.shape()[axis] * x_.strides()[axis];
      lane /= x_.shape()[axis];
    }
    return {bytes_of(x_) + offset * x_.itemsize(), x_.dtype(), shape_, strides_};
  }

  /// A lane's elements, or their real and imaginary parts. They last until the next call.
  std::span<double> read(int64_t lane) {
    if (!buffer_.defined()) {
      buffer_ = allocate("vector_norm", is_complex(x_.dtype()) ? complex128 : float64, shape_);
    }
    copy_elements(buffer_, at(lane));
    return {reinterpret_cast<double*>(bytes_of(buffer_)),
            static_cast<size_t>(buffer_.size() * buffer_.itemsize()) / sizeof(double)};
  }

  const Array& buffer() const { return buffer_; }

 private:
  const Array& x_;
  AxisMask axes_;
  Shape shape_;
  Shape strides_;
  Array buffer_;
};

// Tells which lanes are all zeros, which is ordinary input, faster than `LaneFinder` could read
// them. `T` is the type of their norms. It may miss some if `are_few`.
template <class T>
class ZeroLanes {
 public:
  ZeroLanes(const Array& x, AxisMask axes, int64_t count, bool are_few)
      : parts_(is_complex(x.dtype()) ? 2 : 1) {
    const std::optional<Lanes> lanes = adjacent_lanes(x, axes);
    const bool are_rows = x.is_contiguous() && lanes && lanes->inner == 1;
    if (are_rows && real_dtype_of(x.dtype()) == dtype_of<T> && (are_few || lanes->length <= 256)) {
      rows_ = x;
      parts_ *= lanes->length;
    } else if (!are_few) {
      rows_ = extreme(ReductionKind::max, x, axes, count);
      least_ = extreme(ReductionKind::min, x, axes, count);
    }
  }

  bool has(int64_t lane) const {
    return rows_.defined() && is_zero(rows_, lane) && (!least_.defined() || is_zero(least_, lane));
  }

 private:
  bool is_zero(const Array& rows, int64_t lane) const {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    const T* row = reinterpret_cast<const T*>(bytes_of(rows)) + lane * parts_;
    Bits any = 0;
#pragma omp simd reduction(| : any)
    for (int64_t i = 0; i < parts_; ++i) any |= std::bit_cast<Bits>(row[i]);
    return any << 1 == 0;  // whatever the signs
  }

  static Array extreme(ReductionKind kind, const Array& x, AxisMask axes, int64_t count) {
    Array result = allocate("vector_norm", chained_as(x.dtype()), {count});
    reduce_any_layout(kind, result.dtype(), x, axes, result);
    return result;
  }

  int64_t parts_;
  Array rows_;  // the lanes themselves, or their largest elements
  Array least_;
};

// The norm of numbers that are not NaN. They are divided by the one with the largest power, so the
// sum is between 1 and their count.
double scaled_norm(std::span<double> sizes, bool are_pairs, double order, double divisor) {
  if (are_pairs && order != 2) {
    for (size_t i = 0; 2 * i < sizes.size(); ++i)
      sizes[i] = std::hypot(sizes[2 * i], sizes[2 * i + 1]);
    sizes = sizes.first(sizes.size() / 2);
  }
  for (double& size : sizes) size = std::abs(size);
  const double scale = order > 0 ? std::ranges::max(sizes) : std::ranges::min(sizes);
  if (scale == 0 || std::isinf(scale)) return scale;
  double total = 0;
  double lost = 0;  // Kahan's compensation, in place of the kernels' cascade
  for (const double size : sizes) {
    const double ratio = size / scale;
    const double term = (order == 2 ? ratio * ratio : std::pow(ratio, order)) - lost;
    lost = (total + term - total) - term;
    total += term;
  }
  return scale * (order == 2 ? std::sqrt(total / divisor) : std::pow(total, 1 / order));
}

// Its target is `x * (g / norm)`, and its inputs are those three, which are real. Where the
// quotient left the range of the floats, it divides first. It never meets a tracer.
class DivideFirstOp final : public Op {
 public:
  constexpr DivideFirstOp() : Op("vector_norm") {}

  void run(const Call& call, const Array& out) const override {
    out.dtype() == float32 ? run_as<float>(call, out) : run_as<double>(call, out);
  }

  int64_t work(const Call& call, const Array& /*out*/) const override {
    return call.inputs[1].size();
  }

 private:
  template <class T>
  static void run_as(const Call& call, const Array& out) {
    Array spares[2];
    const auto* g = reinterpret_cast<T*>(bytes_of(dense(call.inputs[1], out.dtype(), spares[0])));
    const auto* norms =
        reinterpret_cast<T*>(bytes_of(dense(call.inputs[2], out.dtype(), spares[1])));
    LaneFinder lanes(call.inputs[0], call.params[0]);
    const LaneFinder results(out, call.params[0]);
    for (int64_t i = 0, count = call.inputs[1].size(); i < count; ++i) {
      if (std::isnormal(g[i] / norms[i]) || g[i] == 0 || !std::isfinite(norms[i])) continue;
      for (double& x : lanes.read(i)) x = x / norms[i] * g[i];
      copy_elements(results.at(i), lanes.buffer());
    }
  }
};

constexpr DivideFirstOp divide_first_op;

// Its inputs are the elements, their norms as first found, and for order 2 maybe what the sums were
// divided by. Its parameters are the mask of the axes and the bits of the order.
class NormOp final : public Op {
 public:
  constexpr NormOp() : Op("vector_norm") {}

  Array operator()(Inputs inputs, const Axes& axes, double order) const {
    const AxisMask mask = checked_axes(name, axes, inputs[0].ndim());
    return apply({*this,
                  inputs,
                  inputs[1].dtype(),
                  inputs[1].shape(),
                  {static_cast<int64_t>(mask), std::bit_cast<int64_t>(order)}});
  }

  void run(const Call& call, const Array& out) const override {
    copy_elements(out, call.inputs[1]);
    if (call.inputs[0].size() == 0) return;
    out.dtype() == float32 ? redo_lanes<float>(call, out) : redo_lanes<double>(call, out);
  }

  bool differentiable(int i) const override { return i == 0; }
  Reads reads(int /*i*/) const override { return reads_x | reads_rest | reads_output; }

  void pull_back(Backward& call, const Array& cotangent) const override {
    const Array& x = call.x();
    const Array g = with_reduced_axes(divided(cotangent, call), call, call.params()[0]);
    const Array norms = with_reduced_axes(as_divisors(call), call, call.params()[0]);
    if (order_of(call.params()) != 2 || is_complex(x.dtype()) || is_traced(x) || is_traced(g)) {
      return call.add(0, slopes(call, norms) * g);
    }
    Array result = x * (g / norms);  // one pass over the elements, where the slopes take two
    apply_in_place({divide_first_op, {&x, &g, &norms}, result.dtype(), x.shape(), call.params()},
                   result);
    call.add(0, std::move(result));
  }

  Array push_forward(const Primals& at, int /*i*/, const Array& tangent) const override {
    const Array terms =
        slopes(at, with_reduced_axes(as_divisors(at), at, at.params()[0])) * tangent;
    const Array total =
        sum(is_complex(terms.dtype()) ? real(terms) : terms, Axes(list_axes(at.params()[0])));
    return divided(reshape(total, at.output().shape()), at);
  }

  Array batch(const Batch& batch) const override {
    detail::SmallVector<Array, 3> inputs = {batch.expanded(0), batch.expanded(1)};
    if (batch.inputs.size() > 2) inputs.push_back(batch.aligned(2, batch.row.shape.size()));
    return batch.apply(inputs, {batch.row.params[0] << 1, batch.row.params[1]});
  }

 private:
  static double order_of(const Params& params) { return std::bit_cast<double>(params[1]); }

  static Array divided(const Array& x, const Primals& at) {
    return at.input_count() > 2 ? x / at.input(2) : x;
  }

  // They make the slopes 0 at the origin, and NaN if the norm itself is out of range.
  static Array as_divisors(const Primals& at) {
    const Array& norms = at.output();
    return where(norms == 0, INFINITY, norms + norms * 0);
  }

  static Array slopes(const Primals& at, const Array& norms) {
    const Array& x = at.x();
    const double order = order_of(at.params());
    if (order == 2)
      return is_complex(x.dtype()) ? complex(real(x) / norms, -imag(x) / norms) : x / norms;
    const Array directions = conjugated(sign(x));
    const Array shares = abs(x) / norms;
    if (order > 1) return directions * pow(shares, order - 1);
    const Array is_cusp = (x == 0) | isinf(norms);
    return directions * where(is_cusp, 0, pow(where(is_cusp, 1, shares), order - 1));
  }

  template <class T>
  static void redo_lanes(const Call& call, const Array& out) {
    using Limits = std::numeric_limits<T>;
    const Array& x = call.inputs[0];
    const auto axes = static_cast<AxisMask>(call.params[0]);
    const double order = order_of(call.params);
    const int64_t count = out.size();
    // In a sum above this, all the terms that underflowed lost less than one rounding.
    const double least_sum = static_cast<double>(x.size()) / count * Limits::min();
    const double edge = order == 2 ? std::sqrt(least_sum) : std::pow(least_sum, 1 / order);
    const auto low = static_cast<T>(order > 0 ? edge : Limits::min());
    const auto high = static_cast<T>(std::min<double>(order > 0 ? INFINITY : edge, Limits::max()));
    const auto is_suspect = [=](T norm) { return (norm < low) | (norm > high); };
    const std::span norms(reinterpret_cast<T*>(bytes_of(out)), count);
    int64_t suspects = 0;
#pragma omp simd reduction(+ : suspects)
    for (int64_t i = 0; i < count; ++i) suspects += is_suspect(norms[i]) ? 1 : 0;
    if (suspects == 0) return;

    // To read one lane costs what reducing a dozen does.
    const ZeroLanes<T> zeros(x, axes, count, suspects <= count / 16);
    Array divisors;
    if (call.inputs.size() > 2) {
      divisors = allocate("vector_norm", float64, out.shape());
      copy_elements(divisors, call.inputs[2]);
    }
    LaneFinder lanes(x, axes);
    for (int64_t i = 0; i < count; ++i) {
      if (!is_suspect(norms[i]) || zeros.has(i)) continue;
      const double divisor =
          divisors.defined() ? reinterpret_cast<const double*>(bytes_of(divisors))[i] : 1;
      norms[i] = static_cast<T>(scaled_norm(lanes.read(i), is_complex(x.dtype()), order, divisor));
    }
  }
};

constexpr NormOp norm_op;

// The first estimate's derivative is never used, but `jvp` would compute it.
Array without_tangent(const Array& x) {
  return is_traced(x) && trace_of(x)->tangent.defined() ? stop_gradient(x) : x;
}

}  // namespace

Array sum_of_squared_sizes(const Array& x, const Axes& axes, bool keepdims) {
  if (is_complex(x.dtype())) return sum(squared_size(x), axes, keepdims);
  return sum_of_squares_as(chained_as(x.dtype()), x, axes, keepdims);
}

Array root_mean_square(const Array& x, const Axes& axes, bool keepdims, const Operand& divisor) {
  const Array squares = sum_of_squared_sizes(without_tangent(x), axes, keepdims);
  const Array count = full(divisor.shape(), divisor, squares.dtype());
  const Array first = sqrt(squares / count);
  return norm_op({&x, &first, &count}, axes, 2);
}

Array wide_norm(const Array& x, const Axes& axes, bool keepdims, double order) {
  const bool is_empty = count_along("vector_norm", x, axes) == 0;
  if (order == 2) {
    const Array first = sqrt(sum_of_squared_sizes(without_tangent(x), axes, keepdims));
    return norm_op({&x, &first}, axes, 2);
  }
  const Array wide = widened(x);
  if (order == 0) return sum(wide != 0, axes, keepdims);
  if (order == 1 || (order == INFINITY && is_empty)) return sum(abs(wide), axes, keepdims);
  if (order == INFINITY) return max(abs(wide), axes, keepdims);
  if (order == -INFINITY) return min(abs(wide), axes, keepdims);
  const Array first = pow(sum(pow(abs(without_tangent(wide)), order), axes, keepdims), 1 / order);
  return norm_op({&wide, &first}, axes, order);
}

}  // namespace jiffy
