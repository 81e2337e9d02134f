// Doing again, on scaled elements, the lanes of a norm that left the range of the floats.
#include "primitives/norm_repair.h"

#include <bit>
#include <cmath>
#include <limits>

#include "backend/cpu/along_axis.h"
#include "backend/cpu/plan_table.h"
#include "core/element_types.h"
#include "core/promotion.h"

namespace jiffy::cpu {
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
    Array result = allocate("vector_norm", computed_as(floating(x.dtype())), {count});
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

struct NormRepairPlan {
  using For = primitives::NormRepair;

  static void run(const CallOf<For>& call, const Array& out) {
    copy_elements(out, call.inputs[1]);
    if (call.inputs[0].size() == 0) return;
    out.dtype() == float32 ? redo_lanes<float>(call, out) : redo_lanes<double>(call, out);
  }

  template <class T>
  static void redo_lanes(const CallOf<For>& call, const Array& out) {
    using Limits = std::numeric_limits<T>;
    const Array& x = call.inputs[0];
    const auto [axes, order] = call.params;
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

struct NormGradientRepairPlan {
  using For = primitives::NormGradientRepair;

  static void run(const CallOf<For>& call, const Array& out) {
    out.dtype() == float32 ? run_as<float>(call, out) : run_as<double>(call, out);
  }

  static int64_t work(const CallOf<For>& call, const Array& /*out*/) {
    return call.inputs[1].size();
  }

  template <class T>
  static void run_as(const CallOf<For>& call, const Array& out) {
    Array spares[2];
    const auto* g = reinterpret_cast<T*>(bytes_of(dense(call.inputs[1], out.dtype(), spares[0])));
    const auto* norms =
        reinterpret_cast<T*>(bytes_of(dense(call.inputs[2], out.dtype(), spares[1])));
    LaneFinder lanes(call.inputs[0], call.params.axes);
    const LaneFinder results(out, call.params.axes);
    for (int64_t i = 0, count = call.inputs[1].size(); i < count; ++i) {
      if (std::isnormal(g[i] / norms[i]) || g[i] == 0 || !std::isfinite(norms[i])) continue;
      for (double& x : lanes.read(i)) x = x / norms[i] * g[i];
      copy_elements(results.at(i), lanes.buffer());
    }
  }
};

}  // namespace

void add_norm_repair_plans(PlanTable& table) {
  table.add<NormRepairPlan>();
  table.add<NormGradientRepairPlan>();
}

}  // namespace jiffy::cpu
