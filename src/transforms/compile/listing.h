// A function's ops as data: what `compile` records, simplifies and plans.
#pragma once

#include <string>
#include <vector>

#include "core/op.h"

namespace jiffy::compiler {

/// A storage that the function used.
struct Buffer {
  enum class Kind : uint8_t {
    argument,   // another one at each call
    captured,   // older than the call, or another library's; held by reference
    constant,   // made by the function without an op, as by `zeros`
    temporary,  // the result of an op
  };

  bool is_external() const { return kind == Kind::argument || kind == Kind::captured; }
  int64_t bytes() const { return element_count(shape) * itemsize_of(dtype); }

  Kind kind;
  DType dtype;
  Shape shape;
  Array array;  // A captured storage; a constant's first value; a small temporary's last, or none.
};

/// A view of a buffer. The arguments are the first buffers, in order.
struct Place {
  int64_t size() const { return element_count(shape); }
  bool is_contiguous() const;
  bool operator==(const Place& other) const;

  int buffer;
  int64_t offset;
  Shape shape;
  Shape strides;
};

struct Instruction {
  /// Calls `visit` with each buffer that it changes, other than by making it.
  template <class Visit>
  void for_each_update(const Visit& visit) const {
    if (in_place) visit(out.buffer);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (op->updates_input(static_cast<int>(i))) visit(inputs[i].buffer);
    }
  }

  bool operator==(const Instruction& other) const {
    return op == other.op && inputs == other.inputs && out == other.out && params == other.params &&
           in_place == other.in_place && further_results == other.further_results;
  }

  const Primitive* op;
  std::vector<Place> inputs;
  Place out;
  Params params;
  bool in_place;
  bool is_backward = false;  // only a label, for the profiler
  std::vector<Place> further_results = {};
};

struct Output {
  bool operator==(const Output& other) const = default;

  Place place;
  bool is_writable;
  bool is_marked;  // as an unused gradient is
};

struct Listing {
  /// The view of `storage`, which stands for the place's buffer, that an output names.
  static Array view_of(const Array& storage, const Output& output);

  /// What first differs from another listing, or nothing if the two do the same.
  std::string difference_from(const Listing& other) const;

  std::string describe(const Place& place) const;
  std::string describe(const Instruction& instruction) const;

  std::vector<Buffer> buffers;
  std::vector<Instruction> instructions;
  std::vector<Output> outputs;
};

/// Removes work that is dead, repeated, or the same at every call.
void simplify(Listing& listing);

}  // namespace jiffy::compiler
