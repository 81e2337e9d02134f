// What a primitive is: a name, a shape rule and the rules of the transforms.
//
// It says what is computed, and a back end (`core/backend.h`) says how. src/primitives/ has them
// all.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "core/call.h"
#include "core/derivative_reads.h"

namespace jiffy {

struct Batch;

/// Which entry of `primitives/catalogue.h` a primitive is.
enum class PrimitiveKind : uint8_t;

struct ArrayType {
  DType dtype;
  Shape shape;
};

/// The call at which a derivative is taken. Of its values, only those named by `Primitive::reads`
/// are there.
class Primals {
 public:
  virtual const Params& params() const = 0;
  virtual int input_count() const = 0;
  virtual Dims input_shape(int i) const = 0;
  virtual const Array& input(int i) const = 0;
  virtual const Array& result(int j) const = 0;

  const Array& x() const { return input(0); }
  const Array& y() const { return input(1); }
  const Array& output() const { return result(0); }

  /// For a forward-mode rule that gives NaN where there is no derivative, which matters only if the
  /// function uses those elements. `jvp` applies `requirement` to false if `has_gaps` is true and a
  /// NaN reaches the tangent of a result.
  virtual void doubt(const Array& /*has_gaps*/, const Primitive& /*requirement*/) const {}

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

  /// Which elements of result `j` are read by ops that lead to an output. It tells a cotangent that
  /// happens to be 0 from one that must be.
  virtual Array elements_read(int j) const = 0;

  /// Gives `check` the same for the storage of input `i`, when the pass ends, if any of it is read.
  virtual void check_elements_read(int i, std::function<void(const Array&)> check) = 0;

 protected:
  ~Backward() = default;
};

/// A primitive is a constant of a subclass, and the subclass is its family. The rules of the
/// transforms are written in ops, so that they can be transformed in turn.
class Primitive {
 public:
  constexpr Primitive(PrimitiveKind kind, const char* name) : name(name), kind(kind) {}

  /// The shape rule: the type of result `j`, from the inputs' types and the parameters. What they
  /// leave open, such as the shape of a draw, is the call's.
  virtual ArrayType infer(const Call& call, int j) const = 0;

  /// The parameters as the IR prints them.
  virtual std::string describe(const Params& params) const = 0;

  // Effects.

  /// Whether it also writes to input `i`.
  virtual bool updates_input(int /*i*/) const { return false; }

  /// Whether it does more than its arrays show, as a message between ranks does.
  virtual bool has_hidden_effects() const { return false; }

  /// Whether some values make it throw.
  virtual bool may_fail(DType /*result*/) const { return false; }

  /// Whether it has checks or updates to make even when its results are empty.
  virtual bool runs_when_empty() const { return false; }

  /// Whether it copies one contiguous input to `Call::device`.
  virtual bool is_transfer() const { return false; }

  // Derivatives.

  /// Whether a result depends differentiably on input `i`.
  virtual bool differentiable(int /*i*/) const { return false; }

  /// What `pull_back` reads to find the cotangent of input `i`.
  virtual Reads reads(int /*i*/) const { return reads_nothing; }

  /// The reverse-mode rule.
  ///
  /// For a write, `cotangent` is the target's and is writable: the rule first turns it into the
  /// cotangent of the target's old contents, and then calls `add`.
  virtual void pull_back(Backward& /*call*/, const Array& /*cotangent*/) const {}

  /// Whether it is linear in its differentiable inputs together, and so is its own forward-mode
  /// rule.
  virtual bool is_linear() const { return false; }

  /// The forward-mode rule of any other: what the tangent of input `i` adds to the result's.
  virtual Array push_forward(const Primals& /*at*/, int /*i*/, const Array& /*tangent*/) const {
    refuse_forward_mode();
  }

  // Batching.

  /// The rule for `vmap`. With no array, the rows are looped over.
  virtual Array batch(const Batch& /*batch*/) const { return {}; }

  /// The same for a write, whose target is batched.
  virtual void batch_in_place(const Batch& /*batch*/, const Array& /*target*/) const {
    fail<TransformError>(name, ": it cannot write under vmap. Call it outside the function");
  }

  // A primitive that goes through `apply_all` has these in place of the rules for one result.

  virtual int result_count(const Call& /*call*/) const { return 1; }

  /// Whether a float result carries a derivative.
  virtual bool has_derivative(const Params& /*params*/, int /*j*/) const { return true; }

  /// A result that nothing uses has no array as its cotangent. At least one has.
  virtual void pull_back_all(Backward& /*call*/, std::span<const Array> /*cotangents*/) const {}

  /// A term for each result, or no array for zero.
  virtual Results push_forward_all(const Primals& /*at*/, int /*i*/,
                                   const Array& /*tangent*/) const {
    refuse_forward_mode();
  }

  /// With no results, the rows are looped over.
  virtual Results batch_all(const Batch& /*batch*/) const { return {}; }

  const char* const name;
  const PrimitiveKind kind;

 protected:
  ~Primitive() = default;

 private:
  [[noreturn]] void refuse_forward_mode() const {
    fail<TransformError>(name, ": it has no forward-mode rule. Use vjp or grad");
  }
};

}  // namespace jiffy
