// A loop with a carry. It is made of ordinary ops, so every transform goes through it.
#include <algorithm>

#include "core/write_barrier.h"
#include "jiffy/transforms.h"
#include "ops/all.h"
#include "ops/creation.h"

namespace jiffy {
namespace {

int64_t length_of(const Arrays& inputs, std::optional<int64_t> length) {
  for (const Array& x : inputs) {
    if (x.ndim() == 0)
      fail<ValueError>("scan: a 0-d input has no axis to step along. Capture it instead");
    if (length && *length != x.shape()[0]) {
      fail<ValueError>("scan: the length is ", *length, ", but an input has shape ", x.shape());
    }
    length = x.shape()[0];
  }
  if (!length) fail<ValueError>("scan: there are no inputs, so give a length");
  if (*length < 0) fail<ValueError>("scan: the length is negative: ", *length);
  return *length;
}

// A weak float stands for a number, which fits any float.
bool fits(DType a, DType b) {
  return a == b || (is_inexact(a) && is_inexact(b) && is_complex(a) == is_complex(b) &&
                    (is_weak(a) || is_weak(b)));
}

// `before` may be wider than `now` by a first axis, as stacked outputs are.
void check_alike(const char* what, const Arrays& before, const Arrays& now, int extra_axes,
                 bool same_dtype) {
  if (before.size() != now.size()) {
    fail<ValueError>("scan: the ", what, " had ", before.size(), " arrays, and now has ",
                     now.size());
  }
  for (size_t i = 0; i < now.size(); ++i) {
    const Dims shape = before[i].shape().slice(extra_axes, before[i].ndim());
    if (shape == now[i].shape() && (!same_dtype || fits(before[i].dtype(), now[i].dtype())))
      continue;
    fail<TypeError>("scan: the ", what, " must keep its shapes and dtypes, but went from ", shape,
                    " ", before[i].dtype(), " to ", now[i].shape(), " ", now[i].dtype(),
                    ". Start from a carry of the final shape and dtype");
  }
}

// A first output may be a number on the host, such as the carry that the loop started from.
Arrays room_for(const ScanResult& first, const Arrays& inputs, int64_t length) {
  Device of_loop = Device::host;
  for (const Arrays* arrays : {&inputs, &first.carry}) {
    for (const Array& x : *arrays) of_loop = is_on_host(x) ? of_loop : device_of(x);
  }
  Arrays stacked;
  for (const Array& y : first.outputs) {
    stacked.push_back(empty(concatenated({length}, y.shape()), y.dtype(),
                            is_host_scalar(y) ? of_loop : device_of(y)));
  }
  return stacked;
}

}  // namespace

ScanResult scan(const std::function<ScanResult(const Arrays& carry, const Arrays& x)>& step,
                Arrays carry, const Arrays& inputs, ScanOptions options) {
  const int64_t length = length_of(inputs, options.length);
  Arrays slices(inputs.size());
  if (length == 0) {  // Only a step can tell the outputs' shapes, so take one on dummies.
    WriteBarrier write_barrier(
        "with length 0 scan runs the function once on zeros, to find its outputs' shapes, and so "
        "it may not write to an array made before. Skip the call, or put the array in the carry",
        nullptr);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Array& x = inputs[i];
      slices[i] = zeros(x.shape().slice(1, x.ndim()), x.dtype(), device_of(x));
    }
    Arrays spare = carry;
    for (Array& x : spare) x = copy(x);
    const ScanResult result = step(spare, slices);
    write_barrier.rewind();
    // The carry is promoted as by a first step, so that its dtype does not depend on the length.
    for (size_t i = 0; i < std::min(carry.size(), result.carry.size()); ++i)
      carry[i] = astype(carry[i], promote_types(carry[i].dtype(), result.carry[i].dtype()), false);
    return {std::move(carry), room_for(result, inputs, 0)};
  }
  Arrays stacked;
  bool promoted = false;
  for (int64_t taken = 0; taken < length; ++taken) {
    const int64_t position = options.reverse ? length - 1 - taken : taken;
    for (size_t i = 0; i < inputs.size(); ++i) slices[i] = index(inputs[i], {position});
    ScanResult result = step(carry, slices);
    // The first step may promote the carry, as it does one that starts as a Python number.
    check_alike("carry", carry, result.carry, 0, taken > 0);
    for (size_t i = 0; i < carry.size(); ++i) {
      Array& next = result.carry[i];
      if (is_weak(next.dtype()) && fits(carry[i].dtype(), next.dtype()))
        next = astype(next, carry[i].dtype(), false);
      promoted |= !identical(carry[i].dtype(), next.dtype());
    }
    if (taken == 0) stacked = room_for(result, inputs, length);
    carry = std::move(result.carry);
    // The first outputs may be made of the carry as it was before that.
    for (size_t i = 0; i < std::min(stacked.size(), result.outputs.size()); ++i) {
      const DType before = stacked[i].dtype();
      const DType now = result.outputs[i].dtype();
      if ((promoted && taken == 1) || (is_weak(before) && fits(before, now)))
        stacked[i] = astype(stacked[i], promote_types(before, now), false);
    }
    check_alike("output", stacked, result.outputs, 1, true);
    // Copied now, since a later step may write to them.
    for (size_t i = 0; i < stacked.size(); ++i) assign(stacked[i], {position}, result.outputs[i]);
  }
  return {std::move(carry), std::move(stacked)};
}

}  // namespace jiffy
