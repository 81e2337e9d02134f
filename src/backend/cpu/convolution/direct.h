// A convolution or a transpose of it, in float32 or float64, with no copy of its patches.
#pragma once

#include "backend/cpu/convolution/steps.h"
#include "backend/cpu/kernels/table.h"

namespace jiffy::convolution {

class Direct {
 public:
  explicit Direct(const Problem& problem)
      : kernels_(*kernels::table.convolution[detail::ordinal(problem.dtype)]),
        packing_(problem, kernels_),
        steps_(packing_) {}
  Direct(const Direct&) = delete;
  Direct& operator=(const Direct&) = delete;

  void keep_lists() { steps_.keep(); }
  void compute(const Addresses& data) const;

 private:
  const kernels::ConvolutionKernels& kernels_;
  Packing packing_;
  Steps steps_;
};

}  // namespace jiffy::convolution
