// A call of `matmul` as the kernel sees it.
#pragma once

#include <utility>

#include "backend/cpu/kernels/matmul.h"
#include "core/shape.h"

namespace jiffy::cpu {

struct MatmulOfCall {
  kernels::MatmulProblem problem;  // without its addresses
  bool is_batch;
};

[[gnu::always_inline]] inline MatmulOfCall matmul_problem(Dims x_shape, Dims x_strides,
                                                          bool x_is_contiguous, Dims y_shape,
                                                          Dims y_strides) {
  // A vector is a row on the left and a column on the right.
  const int x_last = x_shape.size() - 1;
  const int y_last = y_shape.size() - 1;
  MatmulOfCall result{
      {x_last == 0 ? 1 : x_shape[x_last - 1],
       y_last == 0 ? 1 : y_shape[y_last],
       x_shape[x_last],
       {nullptr, x_last == 0 ? 0 : x_strides[x_last - 1], x_strides[x_last]},
       {nullptr, y_strides[y_last == 0 ? 0 : y_last - 1], y_last == 0 ? 0 : y_strides[y_last]},
       nullptr},
      x_last > 1 || y_last > 1};
  // A batch times one matrix is one tall product.
  if (kernels::MatmulProblem& problem = result.problem;
      result.is_batch && y_last <= 1 && x_is_contiguous && problem.k != 0) {
    problem.m = element_count(x_shape) / problem.k;
    problem.a = {nullptr, problem.k, 1};
    result.is_batch = false;
  }
  return result;
}

}  // namespace jiffy::cpu
