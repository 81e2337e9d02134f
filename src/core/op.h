// The op descriptor, and `apply`, through which every op passes.
//
// A public function such as `matmul` checks its arguments, works out the result's shape and dtype,
// and hands a `Call` to `apply`. That runs the op, unless an input belongs to a transform.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>

#include "core/reads.h"
#include "core/storage.h"

namespace jiffy {

class Op;
struct Batch;

/// The arrays that an op reads, borrowed from the caller.
class Inputs {
 public:
  using List = detail::SmallVector<const Array*, 6>;

  Inputs() = default;
  Inputs(const Array* const* first, int count) : first_(first), count_(count) {}
  Inputs(std::initializer_list<const Array*> arrays)
      : Inputs(arrays.begin(), static_cast<int>(arrays.size())) {}
  Inputs(const List& arrays) : Inputs(arrays.data(), arrays.size()) {}

  static List list_of(std::span<const Array> arrays) {
    List list;
    for (const Array& x : arrays) list.push_back(&x);
    return list;
  }

  int size() const { return count_; }
  const Array& operator[](int i) const { return *first_[i]; }

 private:
  const Array* const* first_ = nullptr;
  int count_ = 0;
};

/// Whatever else an op needs to know, such as its axes. Each op says what the words mean.
using Params = std::array<int64_t, 3>;

/// One checked use of an op. It borrows everything.
struct Call {
  const Op& op;
  Inputs inputs;
  DType dtype;  // of the result
  Dims shape;
  Params params = {};
};

/// The call at which a derivative is taken. Of its values, only those named by `Op::reads` are
/// there.
class Primals {
 public:
  virtual const Params& params() const = 0;
  virtual int input_count() const = 0;
  virtual Dims input_shape(int i) const = 0;
  virtual const Array& input(int i) const = 0;
  virtual const Array& output() const = 0;

  const Array& x() const { return input(0); }
  const Array& y() const { return input(1); }

  /// For a forward-mode rule that gives NaN where there is no derivative, which matters only if the
  /// function uses those elements. `jvp` applies `requirement` to false if `has_gaps` is true and a
  /// NaN reaches the tangent of a result.
  virtual void doubt(const Array& /*has_gaps*/, const Op& /*requirement*/) const {}

 protected:
  ~Primals() = default;
};

/// What a reverse-mode rule knows of a past call, and where it sends the inputs' cotangents.
class Backward : public Primals {
 public:
  virtual bool wants(int i) const = 0;

  /// Adds to an input's cotangent, after summing over any axes along which the input was broadcast
  /// and converting to its dtype. The rule must not write to `cotangent` afterwards.
  virtual void add(int i, Array cotangent) = 0;

  /// Lets `update` add in place to an array of the input's shape and dtype. A rule that touches
  /// few of an input's elements then costs only as much as it touches. The array repeats elements
  /// if the input did, so `update` must add one term at a time.
  virtual void add_in_place(int i, const std::function<void(const Array&)>& update) = 0;

  /// Which elements of the result are read by ops that lead to an output. It tells a cotangent that
  /// happens to be 0 from one that must be.
  virtual Array elements_read() const = 0;

  /// Gives `check` the same for the storage of input `i`, when the pass ends, if any of it is read.
  virtual void check_elements_read(int i, std::function<void(const Array&)> check) = 0;

 protected:
  ~Backward() = default;
};

/// An op is a constant of a subclass, and the subclass is its family.
class Op {
 public:
  constexpr explicit Op(const char* name) : name(name) {}

  /// Computes into `out`. No array is a tracer, `out` is not empty unless `runs_when_empty`, and
  /// the host's lock may be released. It calls kernels, never other ops.
  virtual void run(const Call& call, const Array& out) const = 0;

  /// Whether `run` has checks to make even when there is nothing to compute.
  virtual bool runs_when_empty() const { return false; }

  /// Roughly how many elements the call touches.
  virtual int64_t work(const Call& call, const Array& out) const;

  /// Whether the result depends differentiably on input `i`.
  virtual bool differentiable(int /*i*/) const { return false; }

  /// What `pull_back` reads to find the cotangent of input `i`.
  virtual Reads reads(int /*i*/) const { return reads_nothing; }

  /// The reverse-mode rule. It is written in public ops, so it can be transformed in turn.
  ///
  /// For an op that updates its target, `cotangent` is the target's and is writable: the rule
  /// first turns it into the cotangent of the target's old contents, and then calls `add`.
  virtual void pull_back(Backward& /*call*/, const Array& /*cotangent*/) const {}

  /// Whether it is linear in its differentiable inputs together, and so is its own forward-mode
  /// rule.
  virtual bool is_linear() const { return false; }

  /// The forward-mode rule of any other op: what the tangent of input `i` adds to the result's.
  virtual Array push_forward(const Primals& /*at*/, int /*i*/, const Array& /*tangent*/) const {
    fail<TransformError>(name, ": it has no forward-mode rule. Use vjp or grad");
  }

  /// The rule for `vmap`, in public ops or on the op itself. With no array, the rows are looped
  /// over.
  virtual Array batch(const Batch& /*batch*/) const { return {}; }

  /// The same for an op that updates its target, which is batched.
  virtual void batch_in_place(const Batch& /*batch*/, const Array& /*target*/) const {
    fail<TransformError>(name, ": it cannot write under vmap. Call it outside the function");
  }

  /// For `compile`: whether `run` also writes to input `i`, and whether some values make it throw.
  virtual bool updates_input(int /*i*/) const { return false; }
  virtual bool may_fail(DType /*result*/) const { return false; }

  const char* const name;

 protected:
  ~Op() = default;
};

/// About 30 us of the cheapest work. Below that, holding Python's lock delays another thread less
/// than getting it back, which can take a whole switch interval, would delay this one.
inline constexpr int64_t work_worth_unlocking = int64_t{1} << 18;

/// Runs a call into a fresh array.
Array apply(const Call& call);

/// Runs a call on an existing array of the call's shape and dtype.
void apply_in_place(const Call& call, const Array& target);

}  // namespace jiffy
