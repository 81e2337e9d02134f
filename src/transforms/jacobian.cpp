// Jacobians: a pullback, mapped over the output's basis vectors.
#include "jiffy/transforms.h"
#include "ops/api.h"
#include "transforms/grad.h"
#include "transforms/vmap.h"

namespace jiffy {

std::vector<Arrays> jacobians_of(const Arrays& outputs, const Tape& tape) {
  std::vector<Arrays> blocks;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Array& output = outputs[i];
    if (!is_floating(output.dtype())) {
      fail<TypeError>("jacobian: an output has dtype ", output.dtype(),
                      is_complex(output.dtype()) ? ". Return its real and imaginary parts"
                                                 : ". Return it with has_aux");
    }
    const int64_t size = output.size();
    VmapScope scope(size, Randomness::same);
    Arrays cotangents(outputs.size());
    cotangents[i] = scope.add_argument(
        reshape(eye(size, size, 0, output.dtype()), concatenated({size}, output.shape())), 0);
    Arrays row = tape.pull_back(cotangents);
    for (Array& block : row)
      block = reshape(scope.value_of(block, 0), concatenated(output.shape(), block.shape()));
    blocks.push_back(std::move(row));
  }
  return blocks;
}

UnaryFunction jacobian(UnaryFunction function) {
  return [function = std::move(function)](const Array& x) {
    GradScope scope("jacobian");
    const Array output = scope.add_output(function(scope.add_argument(x)));
    return jacobians_of({output}, *scope.tape())[0][0];
  };
}

// Reverse mode twice, which custom_vjp functions allow too.
UnaryFunction hessian(UnaryFunction function) { return jacobian(jacobian(std::move(function))); }

}  // namespace jiffy
