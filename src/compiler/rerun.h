// Some calls, in a form that holds none of their arrays, to be made again for a checkpoint.
#pragma once

#include "compiler/staging.h"
#include "transforms/tape.h"

namespace jiffy::compiler {

struct Rerun final : Recomputation {
  /// An array, by its position among those of one run.
  struct Variable {
    enum class Kind : uint8_t {
      result,   // of a call
      saved,    // a snapshot's value
      updated,  // a copy of that
      stack,    // a new `ByteStack`
    };

    Kind kind;
    const Snapshot* snapshot = nullptr;
    const Snapshot* outcome = nullptr;  // for a generator's state, what its call must leave in it
  };

  struct Operand {
    size_t variable;
    bool is_whole = true;
    int64_t offset = 0;
    Shape shape = {};
    Shape strides = {};
  };

  struct Result {
    size_t variable;
    DType dtype;
    Shape shape;
  };

  struct Entry {
    const Primitive* primitive;
    Params params = {};
    DType dtype = {};
    Shape shape = {};
    Device device = Device::host;
    std::vector<Operand> inputs = {};
    std::optional<Operand> target = {};
    std::vector<Result> results = {};
    std::vector<size_t> written = {};

    // For a loop or a branch: its bodies, and the variables that they capture, in order.
    std::vector<Graph> bodies = {};
    std::vector<size_t> captured = {};

    std::vector<size_t> last_used = {};
  };

  /// A copy of a body that captures other arrays, which `next` gives.
  static Graph with_captured(const Graph& body, const std::function<Array(const Array&)>& next);

  /// Keeps only the calls that `wanted` and `stacks` need.
  void prune();

  void restore(Restored& restored) const override;
  void drop(Restored& restored) const override;

  std::vector<Variable> variables;
  std::vector<Entry> entries;
  Assembly assembly;
  std::vector<Operand> wanted;                   // the assembly's plain arrays
  std::vector<std::pair<Array, size_t>> stacks;  // each of the tape's that is to be filled again
  std::shared_ptr<Staging> staging;
};

}  // namespace jiffy::compiler
