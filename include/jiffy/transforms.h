// Transforms of functions. They compose, in any order.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "jiffy/array.h"
#include "jiffy/creation.h"  // for stop_gradient

namespace jiffy {

using Function = std::function<Arrays(const Arrays&)>;
using UnaryFunction = std::function<Array(const Array&)>;

struct VjpResult {
  Arrays outputs;

  /// Maps a cotangent for each output to one for each primal. It may be called many times.
  Function pullback;
};

/// Evaluates `function` at `primals`, which must be floats, and records its derivative there.
VjpResult vjp(const Function& function, const Arrays& primals);

/// For a function with a 0-d float result: its value, and its gradient by each argument.
std::function<std::pair<Array, Arrays>(const Arrays&)> value_and_grad(
    std::function<Array(const Arrays&)> function);

/// The gradient alone, of a function of several arrays or of one.
Function grad(std::function<Array(const Arrays&)> function);
UnaryFunction grad(UnaryFunction function);

struct JvpResult {
  Arrays outputs;
  Arrays tangents;
};

/// Evaluates `function` at `primals`, and its derivative there in the direction of `tangents`.
JvpResult jvp(const Function& function, const Arrays& primals, const Arrays& tangents);

/// The result has the output's axes and then the argument's; a Hessian has those twice.
UnaryFunction jacobian(UnaryFunction function);
UnaryFunction hessian(UnaryFunction function);

/// A function with a reverse-mode derivative of your own.
struct CustomVjp {
  /// Returns a cotangent for each input, or no array for zero.
  using Backward = std::function<Arrays(const Arrays& residuals, const Arrays& cotangents)>;

  struct Forward {
    Arrays outputs;
    Arrays residuals;  ///< every array that `backward` needs: it must capture none
    Backward backward;
  };

  Function function;
  std::function<Forward(const Arrays&)> forward;  ///< runs instead, under `grad` and `vjp`
};
Function custom_vjp(CustomVjp definition);

/// What a random draw gives under `vmap`: each row its own numbers, all the same, or an error.
enum class Randomness { different, same, error };

struct VmapOptions {
  /// An axis for each array, or one for all. `std::nullopt` marks an array that is not batched.
  using Positions = std::vector<std::optional<int64_t>>;

  Positions in_axes = {0};
  Positions out_axes = {0};
  std::optional<int64_t> axis_size = {};  ///< needed only if no argument is batched
  Randomness randomness = Randomness::different;
};

/// Maps `function` over an axis of its arguments, running each op once for all the rows.
Function vmap(Function function, VmapOptions options = {});
UnaryFunction vmap(UnaryFunction function, VmapOptions options = {});

/// What a step of `scan` returns, and what `scan` does, with the outputs stacked.
struct ScanResult {
  Arrays carry;
  Arrays outputs;
};

struct ScanOptions {
  std::optional<int64_t> length = {};  ///< needed only if there are no inputs
  bool reverse = false;
  bool unroll = false;  ///< has `compile` record every step, as one with state of its own needs
};

// Under `compile` the functions that these loops and branches are given are run only to record
// their ops, a few times and whether or not they are taken. So they must do nothing else.

/// Calls `step(carry, x)` for each `x` along the first axis of `inputs`.
ScanResult scan(const std::function<ScanResult(const Arrays& carry, const Arrays& x)>& step,
                Arrays carry, const Arrays& inputs, ScanOptions options = {});

/// Replaces `carry` by `body(carry)` for as long as `condition(carry)` holds.
Arrays while_loop(const std::function<Array(const Arrays&)>& condition, const Function& body,
                  Arrays carry);

/// Replaces `carry` by `body(i, carry)` for each 0-d int64 `i` from `lower` to below `upper`.
Arrays fori_loop(const Operand& lower, const Operand& upper,
                 const std::function<Arrays(const Array& i, const Arrays&)>& body, Arrays carry);

/// `if_true(operands)` or `if_false(operands)`, as new arrays.
Arrays cond(const Operand& condition, const Function& if_true, const Function& if_false,
            const Arrays& operands = {});

/// `branches[index](operands)`, as new arrays. An index out of range names the nearest branch.
Arrays switch_case(const Operand& index, const std::vector<Function>& branches,
                   const Arrays& operands = {});

/// A function with the same results and derivatives, for which `grad` keeps only what it reads, and
/// computes the rest again in the backward pass. `function` itself runs once, but any loop in it
/// may be recorded, as under `compile`.
Function checkpoint(Function function);

struct CompileOptions {
  /// Whether a function that stays eager throws TransformError, and does not just warn once.
  bool strict = false;

  /// The place that either names.
  const char* file = __builtin_FILE();
  int line = __builtin_LINE();
};

/// A function that records its ops when its arguments' shapes recur, and then replays them.
/// Captured arrays and generators are held by reference, and a variable that held one may be
/// assigned anew. Any other state that it reads must stay the same, since C++ cannot show a change.
class Compiled {
 public:
  explicit Compiled(Function function, CompileOptions options = {});

  Arrays operator()(const Arrays& arguments) const;

  /// The recorded programs and what runs them, or why the function stays eager.
  std::string explain(bool with_llvm = false) const;

 private:
  struct State;
  class Call;
  std::shared_ptr<State> state_;
};

inline Compiled compile(Function function, CompileOptions options = {}) {
  return Compiled(std::move(function), options);
}

}  // namespace jiffy
