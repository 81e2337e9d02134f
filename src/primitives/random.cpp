#include "primitives/random.h"

#include "jiffy/elementwise.h"

namespace jiffy::primitives {
namespace {

bool is_gamma(Distribution distribution) {
  return distribution == Distribution::gamma || distribution == Distribution::log_gamma;
}

[[noreturn]] void refuse_derivative_by_bounds() {
  fail<TransformError>(truncated_normal_p.name,
                       ": it has no derivative by its bounds. Pass stop_gradient of them");
}

[[noreturn]] void refuse_second_derivative() {
  fail<TransformError>(
      "gamma: a draw of gamma, beta, chisquare, standard_t or dirichlet has no second derivative "
      "by its shape. Pass stop_gradient of that parameter");
}

}  // namespace

ArrayType Advance::infer(const Call& call, int /*j*/) const {
  return {uint64, concatenated(call.shape.slice(0, call.shape.size() - 1), {Ticket::words})};
}

ArrayType Draw::infer(const Call& call, int /*j*/) const {
  if (distribution == Distribution::words) return {uint64, call.shape};
  const bool is_open = is_standard(distribution) || is_gamma(distribution) ||
                       distribution == Distribution::truncated_normal;
  return {is_open ? call.dtype : int64, call.shape};
}

std::string Draw::describe(const Params& params) const {
  const auto [row_axes, lowest, span, population, rounding] = params.as<DrawParams>();
  if (distribution == Distribution::permutation) return join({"population=", population});
  if (distribution == Distribution::multinomial) return join({"rounding=", rounding});
  std::string text = row_axes == 0 ? "" : join({"row_axes=", row_axes});
  if (distribution != Distribution::integers) return text;
  return join({text, text.empty() ? "" : ", ", "lowest=", lowest, ", span=", span});
}

bool Draw::differentiable(int i) const {
  return i > 0 && (is_gamma(distribution) || distribution == Distribution::truncated_normal);
}

Reads Draw::reads(int /*i*/) const {
  return is_gamma(distribution) ? reads_y | reads_output : reads_nothing;
}

void Draw::pull_back(Backward& call, const Array& cotangent) const {
  call.add(1, push_forward(call, 1, cotangent));
}

Array Draw::push_forward(const Primals& at, int /*i*/, const Array& tangent) const {
  if (!is_gamma(distribution)) refuse_derivative_by_bounds();
  return tangent *
         gamma_slope_p.bind({&at.y(), &at.output()}, {distribution == Distribution::log_gamma});
}

// A state is never batched. Rows that share a ticket get the same bits, whatever their parameters.
Array Draw::batch(const Batch& batch) const {
  detail::SmallVector<Array, 4> inputs = {batch.expanded(0)};
  for (int i = 1; i < batch.inputs.size(); ++i) {
    inputs.push_back(batch.aligned(i, batch.row.shape.size()));
  }
  return batch.apply(inputs, batch.row.params);
}

ArrayType Pick::infer(const Call& call, int /*j*/) const {
  const auto [replace, count] = params_of(call);
  Shape shape = call.inputs[1].shape();
  if (!replace) shape.back() = count;
  return {int64, std::move(shape)};
}

Array Pick::batch(const Batch& batch) const {
  const Array inputs[] = {
      params_of(batch).replace ? batch.aligned(0, batch.row.shape.size() + 1) : batch.expanded(0),
      batch.expanded(1)};
  return batch.apply(inputs, batch.row.params);
}

ArrayType GammaSlope::infer(const Call& call, int /*j*/) const {
  return {float64, call.inputs[1].shape()};
}

void GammaSlope::pull_back(Backward& /*call*/, const Array& /*cotangent*/) const {
  refuse_second_derivative();
}

Array GammaSlope::push_forward(const Primals& /*at*/, int /*i*/, const Array& /*tangent*/) const {
  refuse_second_derivative();
}

Array GammaSlope::batch(const Batch& batch) const {
  const Array inputs[] = {batch.aligned(0, batch.row.shape.size()), batch.expanded(1)};
  return batch.apply(inputs, batch.row.params);
}

}  // namespace jiffy::primitives
