// conv1d and conv2d.
#include "jiffy/convolution.h"

#include "core/element_types.h"
#include "jiffy/creation.h"
#include "jiffy/views.h"
#include "primitives/convolution.h"

namespace jiffy {
namespace convolution {
namespace {

constexpr int64_t largest_setting = INT32_MAX;

primitives::ConvolutionParams params_of(Sliding down, Sliding across) {
  const auto both = [&](int64_t Sliding::*setting) {
    return std::array{static_cast<int32_t>(down.*setting), static_cast<int32_t>(across.*setting)};
  };
  return {both(&Sliding::stride), both(&Sliding::padding), both(&Sliding::dilation)};
}

void check_setting(const char* operation, const char* what, int64_t value, int64_t lowest) {
  if (value < lowest || value > largest_setting) {
    fail<ValueError>(operation, ": the ", what, " must be from ", lowest, " to ", largest_setting,
                     ", got ", value);
  }
}

// `x` and `w` have `axes` spatial axes. A line is an image of height 1.
Array convolve(const char* operation, int axes, const Array& x, const Array& w, Sliding down,
               Sliding across, int64_t groups) {
  const auto refuse = [&](const auto&... reason) {
    fail<ValueError>(operation, ": cannot convolve shape ", x.shape(), " with weights of shape ",
                     w.shape(), ": ", reason...);
  };
  if (x.ndim() != axes + 2 || w.ndim() != axes + 2) refuse("both need ", axes + 2, " axes");
  check_setting(operation, "number of groups", groups, 1);
  const int64_t channels = w.shape().back();
  if (x.shape().back() % groups != 0 || x.shape().back() / groups != channels) {
    refuse(x.shape().back(), " channels are not ", groups, " x ", channels);
  }
  if (w.shape()[0] % groups != 0) refuse(w.shape()[0], " outputs do not make ", groups, " groups");

  const auto positions = [&](int axis, Sliding sliding) -> int64_t {
    check_setting(operation, "stride", sliding.stride, 1);
    check_setting(operation, "padding", sliding.padding, 0);
    check_setting(operation, "dilation", sliding.dilation, 1);
    if (w.shape()[axis] == 0) refuse("the window is empty");
    const __int128 padded = __int128{x.shape()[axis]} + 2 * sliding.padding;
    const __int128 window = __int128{w.shape()[axis] - 1} * sliding.dilation + 1;
    if (padded > INT64_MAX) refuse("the padded input is too big");
    if (window > padded) refuse("the window is longer than the padded input along axis ", axis);
    return static_cast<int64_t>(padded - window) / sliding.stride + 1;
  };
  const int64_t height = axes == 2 ? positions(1, down) : 1;
  const int64_t width = positions(axes, across);
  const int64_t images = x.shape()[0];
  const int64_t outputs = w.shape()[0] / groups;
  const Shape shape =
      axes == 2 ? Shape{images, height, width, w.shape()[0]} : Shape{images, width, w.shape()[0]};
  const DType dtype = promote_types(x.dtype(), w.dtype());
  const DType wide = computed_as(dtype);
  checked_element_count(operation, shape, wide);

  const auto height_of = [&](const Array& a) { return axes == 2 ? a.shape()[1] : 1; };
  const Array grouped_x =
      reshape(astype(x, wide, false), {images, height_of(x), x.shape()[axes], groups, channels});
  const Array grouped_w =
      reshape(astype(w, wide, false), {groups, outputs, height_of(w), w.shape()[axes], channels});
  const Array result = primitives::convolution_p[output].bind(
      {&grouped_x, &grouped_w}, grouped_x.dtype(), {images, height, width, groups, outputs},
      params_of(down, across));
  return astype(reshape(result, shape), dtype, false);
}

}  // namespace
}  // namespace convolution

Array conv1d(const Array& x, const Array& w, int64_t stride, int64_t padding, int64_t dilation,
             int64_t groups) {
  return convolution::convolve("conv1d", 1, x, w, {}, {stride, padding, dilation}, groups);
}

Array conv2d(const Array& x, const Array& w, Dims stride, Dims padding, Dims dilation,
             int64_t groups) {
  for (const Dims setting : {stride, padding, dilation}) {
    if (setting.size() != 1 && setting.size() != 2) {
      fail<ValueError>("conv2d: a stride, padding or dilation is one number or two, got ", setting);
    }
  }
  return convolution::convolve("conv2d", 2, x, w, {stride[0], padding[0], dilation[0]},
                               {stride.back(), padding.back(), dilation.back()}, groups);
}

}  // namespace jiffy
