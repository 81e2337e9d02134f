// Limiting gradients.
#include "core/transform.h"
#include "ops/all.h"
#include "ops/creation.h"
#include "ops/training/unused_gradients.h"

namespace jiffy::optim {
namespace {

void check_gradient(const char* operation, const Array& gradient) {
  if (!is_floating(gradient.dtype())) {
    fail<TypeError>(operation, ": gradients must be floats, got ", gradient.dtype());
  }
}

// An unused gradient stays zero, even beside others whose norm is NaN.
template <class Clip>
Array clip_one(const Array& gradient, const Clip& clipped) {
  if (!is_marked(gradient)) return clipped();
  const UnusedSources source({&gradient, 1});
  return source.pass_to(where(usage_of(gradient), clipped(), 0));
}

}  // namespace

ClippedGradients clip_grad_norm(std::span<const Array> gradients, double max_norm) {
  if (!(max_norm >= 0)) {
    fail<ValueError>("clip_grad_norm: max_norm must be at least 0, got ", max_norm);
  }
  // In float64, since the exploding gradients that need clipping overflow when squared in float32.
  Array squares = zeros({}, float64, gradients.empty() ? Device::host : device_of(gradients[0]));
  Arrays norms;  // of those that have no wider dtype
  DType dtype = float32;
  for (const Array& gradient : gradients) {
    check_gradient("clip_grad_norm", gradient);
    dtype = promote_types(dtype, strong_dtype_of(gradient.dtype()));
    const Array flat = reshape(astype(gradient, float64, false), {-1});
    if (gradient.dtype() == float64) {
      norms.push_back(linalg::vector_norm(flat));
    } else {
      squares = squares + matmul(flat, flat);
    }
  }
  norms.push_back(sqrt(squares));
  const Array norm = norms.size() == 1 ? norms[0] : linalg::vector_norm(stack(norms));
  const Array scale = astype(minimum(max_norm / (norm + 1e-6), 1), dtype);
  ClippedGradients clipped{{}, astype(norm, dtype)};
  clipped.gradients.reserve(gradients.size());
  for (const Array& gradient : gradients) {
    clipped.gradients.push_back(
        clip_one(gradient, [&] { return astype(gradient * scale, gradient.dtype(), false); }));
  }
  return clipped;
}

std::vector<Array> clip_grad_value(std::span<const Array> gradients, double clip_value) {
  if (!(clip_value >= 0)) {
    fail<ValueError>("clip_grad_value: clip_value must be at least 0, got ", clip_value);
  }
  std::vector<Array> clipped;
  clipped.reserve(gradients.size());
  for (const Array& gradient : gradients) {
    check_gradient("clip_grad_value", gradient);
    clipped.push_back(clip_one(gradient, [&] { return clip(gradient, -clip_value, clip_value); }));
  }
  return clipped;
}

}  // namespace jiffy::optim
