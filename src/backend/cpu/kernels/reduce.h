// The interface of the kernels that work along an axis.
#pragma once

#include <cstdint>

#include "primitives/reduction_kinds.h"
#include "primitives/softmax_kinds.h"

namespace jiffy::kernels {

/// Works along the middle axis of an (outer, length, inner) array whose last stride is 1.
/// All three are at least 1. A reduction writes (outer, inner). A scan writes the input's layout,
/// and may write over the input.
struct ReduceProblem {
  void* out;
  const void* in;
  int64_t outer;
  int64_t length;
  int64_t inner;
  int64_t in_outer_stride;
  int64_t in_length_stride;
  int64_t out_outer_stride;
  void* extremes = nullptr;  // If set, an arg-reduction puts its values here, laid out as `out`.
  bool are_partial = false;  // whether the input holds results, which have had their `Term`
};
using ReduceKernel = void (*)(const ReduceProblem&);

/// Columns are taken this many at a time, so that their running results stay in L1.
inline constexpr int64_t strip_width = 1024;

/// Contiguous rows narrower than this are reduced `fold` at a time, as one long row.
inline constexpr int64_t foldable_width = 32;
inline constexpr int64_t fold = 16;

/// `lanes.inner` is at most `strip_width`. logsumexp writes as a reduction, and the others as a
/// scan.
struct SoftmaxProblem {
  /// An axis that is cut in pieces takes two stages, each with an `outer` of 1.
  enum class Stage : uint8_t {
    whole,
    exponentials,  // reads `maxima`, and writes the piece's `totals`
    results,       // reads both
  };

  SoftmaxKind kind;
  ReduceProblem lanes;
  Stage stage = Stage::whole;
  const void* maxima = nullptr;
  void* totals = nullptr;
};
using SoftmaxKernel = void (*)(const SoftmaxProblem&);

}  // namespace jiffy::kernels
