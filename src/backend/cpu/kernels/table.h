// The kernels in use, chosen when the library loads. Ops reach every kernel through this table.
// Kernels loop over raw pointers; their strides count elements.
#pragma once

#include <cstdint>

#include "backend/cpu/kernels/elementwise.h"
#include "backend/cpu/kernels/matmul.h"
#include "backend/cpu/kernels/probes.h"
#include "backend/cpu/kernels/reduce.h"
#include "jiffy/dtype.h"

namespace jiffy::kernels {

namespace order {
struct SortKernels;
}

/// Copies a matrix to one that it does not overlap, converting its elements.
struct CopyProblem {
  void* out;
  const void* in;
  int64_t rows;
  int64_t columns;
  int64_t out_row_stride;
  int64_t out_column_stride;
  int64_t in_row_stride;
  int64_t in_column_stride;
};
using CopyKernel = void (*)(const CopyProblem&);

/// Writes Philox4x32-10's four words for each of `blocks` counters, starting at
/// (low and high half of `position`, low and high half of `stream`).
using PhiloxKernel = void (*)(uint32_t* out, int64_t blocks, uint64_t key, uint64_t position,
                              uint64_t stream);

struct UpdateProblem;
using UpdateKernel = void (*)(const UpdateProblem&);

struct ConvolutionKernels;

/// An entry is null where the dtype is not supported. Only `copy` and `matmul` take half precision.
struct Table {
  template <class Kernel>
  using ByDType = Kernel[detail::dtype_count];

  ByDType<ElementwiseLoop> elementwise[static_cast<int>(ElementwiseFunction::count)];
  bool fuses_multiply_add;  // in those. It is all that the sets' results differ by.
  int vector_bytes;
  ByDType<ByDType<CopyKernel>> copy;  // [from][to]
  ByDType<ReduceKernel> reduce[static_cast<int>(ReductionKind::count)];
  ByDType<SoftmaxKernel> softmax;
  MatmulKernels matmul;
  const order::SortKernels* sort;
  ByDType<const ConvolutionKernels*> convolution;
  ByDType<UpdateKernel> update;
  PhiloxKernel philox;
  ProbeKernels probes;
};

extern constinit Table table;

inline ElementwiseLoop elementwise_loop(ElementwiseFunction op, DType dtype) {
  return table.elementwise[static_cast<int>(op)][detail::ordinal(dtype)];
}

inline CopyKernel copy_kernel(DType from, DType to) {
  return table.copy[detail::ordinal(from)][detail::ordinal(to)];
}

inline ReduceKernel reduce_kernel(ReductionKind reduction, DType dtype) {
  return table.reduce[static_cast<int>(reduction)][detail::ordinal(dtype)];
}

}  // namespace jiffy::kernels
