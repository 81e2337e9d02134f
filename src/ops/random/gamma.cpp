// The gamma distribution, and those that are made from it.
//
// A draw's derivative by its shape is the one that keeps its quantile fixed (Figurnov, Mohamed and
// Mnih, "Implicit Reparameterization Gradients").
#include <cmath>

#include "core/batch.h"
#include "core/op.h"
#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/random.h"
#include "jiffy/reductions.h"
#include "ops/random/parameters.h"
#include "ops/random/ticketed.h"
#include "ops/random/variates.h"

namespace jiffy::random {
namespace {

// The derivative of a draw by its shape, from the two. Its parameter says that the draw is a
// logarithm.
class GammaSlopeOp final : public Op {
 public:
  constexpr GammaSlopeOp() : Op("gamma_slope") {}

  int64_t work(const Call& /*call*/, const Array& out) const override {
    return std::min(out.size(), work_worth_unlocking) * 256;
  }

  void run(const Call& call, const Array& out) const override {
    const Parameter<double> shapes(call.inputs[0], out.shape());
    const Parameter<double> draws(call.inputs[1], out.shape());
    parallel_ranges(out.size(), samples_per_task / 8, [&](int64_t i, int64_t end) {
      for (; i < end; ++i) {
        const double draw = draws[i];
        elements_of<double>(out)[i] = call.params[0] != 0
                                          ? gamma_slope(shapes[i], std::exp(draw), draw)
                                          : gamma_slope(shapes[i], draw, std::log(draw)) * draw;
      }
    });
  }

  Array batch(const Batch& batch) const override {
    const int ndim = batch.row.shape.size();
    const Array inputs[] = {batch.aligned(0, ndim), batch.aligned(1, ndim)};
    return batch.apply(inputs, batch.row.params);
  }

  bool differentiable(int /*i*/) const override { return true; }
  void pull_back(Backward& /*call*/, const Array& /*cotangent*/) const override { refuse(); }
  Array push_forward(const Primals& /*at*/, int /*i*/, const Array& /*tangent*/) const override {
    refuse();
  }

 private:
  [[noreturn]] static void refuse() {
    fail<TransformError>(
        "gamma: a draw of gamma, beta, chisquare, standard_t or dirichlet has no second derivative "
        "by its shape. Pass stop_gradient of that parameter");
  }
};

constexpr GammaSlopeOp gamma_slope_op;

struct LogGamma : Gamma {
  using Gamma::Gamma;
  double operator()(Bits& bits) const { return logarithm(bits); }
};

template <class Variate>
class GammaOp final : public VariateOp<Variate, double> {
 public:
  using VariateOp<Variate, double>::VariateOp;

  bool differentiable(int i) const override { return i == 1; }
  Reads reads(int /*i*/) const override { return reads_y | reads_output; }

  void pull_back(Backward& call, const Array& cotangent) const override {
    call.add(1, push_forward(call, 1, cotangent));
  }

  Array push_forward(const Primals& at, int /*i*/, const Array& tangent) const override {
    const Array& draws = at.output();
    const Params params = {std::is_same_v<Variate, LogGamma>};
    return tangent * apply({gamma_slope_op, {&at.y(), &draws}, float64, draws.shape(), params});
  }
};

constexpr GammaOp<Gamma> gamma_op("standard_gamma");
constexpr GammaOp<LogGamma> log_gamma_op("log_standard_gamma");

}  // namespace

Array Generator::standard_gamma(const Operand& a, Dims shape, std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({a}));
  constexpr auto name = "standard_gamma";
  const Shape size = draw_shape(name, {a}, shape);
  check_float(name, dtype);
  check(name, "the shape", a, not_negative);
  return gamma_op(state_, size, dtype, as_array(name, a));
}

Array Generator::gamma(const Operand& a, const Operand& scale, Dims shape,
                       std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({a, scale}));
  const Shape size = draw_shape("gamma", {a, scale}, shape);
  check_float("gamma", dtype);
  check("gamma", "the shape", a, not_negative);
  check("gamma", "the scale", scale, not_negative);
  const Array standard = gamma_op(state_, size, dtype, as_array("gamma", a));
  const bool is_exact = scale.is_array() && is_weak(scale.dtype());  // so round only the product
  return astype(is_exact ? standard * as_array("gamma", scale) : standard * scale, dtype, false);
}

Array Generator::chisquare(const Operand& freedom, Dims shape, std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({freedom}));
  const Shape size = draw_shape("chisquare", {freedom}, shape);
  check_float("chisquare", dtype);
  check("chisquare", "df", freedom, positive_number);
  return gamma_op(state_, size, dtype, as_array("chisquare", freedom) / 2) * 2;
}

// These divide by gamma variates, which for a small shape underflow, so they use logarithms.

Array Generator::standard_t(const Operand& freedom, Dims shape, std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({freedom}));
  const Shape size = draw_shape("standard_t", {freedom}, shape);
  check_float("standard_t", dtype);
  check("standard_t", "df", freedom, positive_number);
  const Array a = as_array("standard_t", freedom) / 2;
  const Array scale = exp((log(a) - log_gamma_op(state_, size, float64, a)) * 0.5);
  return astype(standard_normal(size, dtype) * scale, dtype, false);
}

Array Generator::beta(const Operand& a, const Operand& b, Dims shape,
                      std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({a, b}));
  const Shape size = draw_shape("beta", {a, b}, shape);
  check_float("beta", dtype);
  check("beta", "a", a, positive_number);
  check("beta", "b", b, positive_number);
  const Array first = log_gamma_op(state_, size, float64, as_array("beta", a));
  const Array second = log_gamma_op(state_, size, float64, as_array("beta", b));
  return sigmoid(astype(first - second, dtype, false));
}

Array Generator::dirichlet(const Array& alpha, Dims shape, std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({alpha}));
  constexpr auto name = "dirichlet";
  const Shape batch = fitted_shape(name, {batch_of_vectors(name, "alpha", alpha)}, shape);
  const Shape size = concatenated(batch, {alpha.shape().back()});
  checked_element_count(name, size, float64);
  check_float(name, dtype);
  check(name, "alpha", alpha, not_negative);
  check(name, "the largest alpha", max(alpha, -1), positive_number);
  return astype(softmax(log_gamma_op(state_, size, float64, as_array(name, alpha))), dtype, false);
}

}  // namespace jiffy::random
