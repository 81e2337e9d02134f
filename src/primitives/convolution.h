// Convolution and its two transposes: a family that is closed under differentiation.
#pragma once

#include "primitives/family.h"

namespace jiffy::convolution {

/// A convolution relates three arrays, and any one can be computed from the other two: the output
/// by the convolution itself, and the others by its transposes.
///
///   input    (images, height, width, groups, channels)
///   weights  (groups, outputs, height, width, channels)
///   output   (images, height, width, groups, outputs)
enum Role : uint8_t { input, weights, output };

/// How the window moves along one axis.
struct Sliding {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
};

}  // namespace jiffy::convolution

namespace jiffy::primitives {

/// Each has the height's and then the width's.
struct ConvolutionParams {
  convolution::Sliding along(int axis) const {
    return {stride[axis], padding[axis], dilation[axis]};
  }

  std::array<int32_t, 2> stride;
  std::array<int32_t, 2> padding;
  std::array<int32_t, 2> dilation;
  static constexpr std::array names = {"stride", "padding", "dilation"};
};

/// `output[n, i, j, g, o]` is the sum of `input[n, p, q, g, c] * weights[g, o, a, b, c]` over a, b
/// and c, where p is `i * stride + a * dilation - padding` and q likewise. Terms outside the input
/// are 0. A transpose sums the products of the other two arrays over the same relation.
///
/// The inputs are those two, in the order of their roles. All three have one dtype, which is not
/// half precision, and is inexact for a transpose. A transpose's height and width are the call's.
class Convolution final : public Family<PrimitiveKind::convolution, ConvolutionParams> {
 public:
  using Role = convolution::Role;

  constexpr Convolution(const char* name, Role result, Role first, Role second)
      : Family(name), result(result), roles{first, second} {}

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int i) const override { return i == 0 ? reads_y : reads_x; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;

  const Role result;
  const Role roles[2];  // of the inputs
};

/// By the role of the result.
extern constinit const Convolution convolution_p[3];

}  // namespace jiffy::primitives
