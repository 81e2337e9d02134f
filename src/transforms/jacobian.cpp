// Jacobians: a pullback, or its transpose, mapped over basis vectors a chunk at a time.
#include <algorithm>

#include "core/element_types.h"
#include "core/interrupt.h"
#include "jiffy/transforms.h"
#include "ops/all.h"
#include "ops/creation.h"
#include "transforms/grad.h"
#include "transforms/vmap.h"

namespace jiffy {
namespace {

// The cotangents of one chunk, unless a single row needs more: 16 MB of float32.
constexpr int64_t elements_per_chunk = int64_t{1} << 22;

// For each argument, its cotangents from `count` basis vectors of one output, starting at `first`.
Arrays pull_back_basis(const Tape& tape, size_t output, const Array& value, int64_t first,
                       int64_t count) {
  VmapScope scope(count, Randomness::same);
  scope.allow_outside_writes();  // A custom rule may keep notes, and there is no loop to match.
  const Array basis = eye(count, value.size(), first, value.dtype(), device_of(value));
  Arrays cotangents(tape.outputs.size());
  cotangents[output] = scope.add_argument(reshape(basis, concatenated({count}, value.shape())), 0);
  Arrays rows = tape.pull_back(cotangents);
  for (Array& block : rows) block = scope.value_of(block, 0);
  return rows;
}

Arrays rows_of(const Tape& tape, size_t output, const Array& value, int64_t chunk) {
  const int64_t size = value.size();
  if (size <= chunk) return pull_back_basis(tape, output, value, 0, size);
  Arrays blocks;
  WriteBarrier write_barrier(nullptr, nullptr);
  for (int64_t first = 0; first < size; first += chunk) {
    check_interrupt();
    write_barrier.rewind();  // A custom rule that draws must give every row the same numbers.
    const int64_t count = std::min(chunk, size - first);
    const Arrays parts = pull_back_basis(tape, output, value, first, count);
    for (size_t i = 0; i < parts.size(); ++i) {
      Shape shape = parts[i].shape();
      shape[0] = size;
      if (first == 0) blocks.push_back(empty(shape, parts[i].dtype(), device_of(parts[i])));
      assign(blocks[i], {Slice{first, first + count}}, parts[i]);
    }
  }
  return blocks;
}

std::vector<Arrays> by_rows(const Arrays& outputs, const Tape& tape) {
  const int64_t chunk = std::max<int64_t>(elements_per_chunk / (tape.peak_elements() + 1), 1);
  std::vector<Arrays> blocks;
  for (size_t i = 0; i < outputs.size(); ++i) {
    for (Array& block : blocks.emplace_back(rows_of(tape, i, outputs[i], chunk))) {
      block =
          reshape(block, concatenated(outputs[i].shape(), block.shape().slice(1, block.ndim())));
    }
  }
  return blocks;
}

// Forward mode, without running the function again: a pullback is linear, so its own Jacobian is
// the transpose of the function's.
std::vector<Arrays> by_columns(const Arrays& outputs, const Tape& tape) {
  DType dtype = tape.arguments[0]->dtype;
  for (const Tape::Slot* argument : tape.arguments) {
    if (itemsize_of(argument->dtype) > itemsize_of(dtype)) dtype = argument->dtype;
  }
  dtype = computed_as(dtype);
  GradScope scope("jacobian");
  Arrays cotangents;
  for (const Array& output : outputs) {
    // Any values would do, but that a rule may treat zeros, or equal values, as a special case.
    const Array irregular = cos(astype(iota(output.size(), device_of(output)), dtype)) + 2;
    cotangents.push_back(scope.add_argument(reshape(irregular, output.shape())));
  }
  Arrays pulled = tape.pull_back(cotangents);
  for (Array& cotangent : pulled) cotangent = scope.add_output(cotangent);

  std::vector<Arrays> columns = by_rows(pulled, *scope.tape());
  std::vector<Arrays> blocks(outputs.size());
  for (size_t argument = 0; argument < pulled.size(); ++argument) {
    const Array& model = pulled[argument];
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Array matrix =
          reshape(std::exchange(columns[argument][i], {}), {model.size(), outputs[i].size()});
      blocks[i].push_back(reshape(astype(matrix_transpose(matrix), model.dtype()),
                                  concatenated(outputs[i].shape(), model.shape())));
    }
  }
  return blocks;
}

// Transposing costs about one more backward pass. A custom rule need not be linear, and a complex
// argument has two directions for each element.
bool is_better_by_columns(const Arrays& outputs, const Tape& tape) {
  int64_t rows = 0;
  int64_t columns = 0;
  for (const Array& output : outputs) rows += output.size();
  for (const Tape::Slot* argument : tape.arguments) {
    if (is_complex(argument->dtype)) return false;
    columns += element_count(argument->shape);
  }
  return !tape.arguments.empty() && tape.custom_calls().empty() && rows > 2 * columns + 16;
}

}  // namespace

std::vector<Arrays> jacobians_of(const Arrays& outputs, const Tape& tape) {
  for (const Array& output : outputs) {
    if (is_floating(output.dtype())) continue;
    fail<TypeError>("jacobian: an output has dtype ", output.dtype(),
                    is_complex(output.dtype()) ? ". Return its real and imaginary parts"
                                               : ". Return it with has_aux");
  }
  return (is_better_by_columns(outputs, tape) ? by_columns : by_rows)(outputs, tape);
}

UnaryFunction jacobian(UnaryFunction function) {
  return [function = std::move(function)](const Array& x) {
    GradScope scope("jacobian");
    const Array output = scope.add_output(function(scope.add_argument(x)));
    return jacobians_of({output}, *scope.tape())[0][0];
  };
}

UnaryFunction hessian(UnaryFunction function) { return jacobian(jacobian(std::move(function))); }

}  // namespace jiffy
