// The terms that the steps of a loop give to a matrix by which they all multiply.
//
// With few rows in the other operand, adding each term costs more than computing it. So the
// operands are gathered, and made into one product every few steps. That product always has one
// size, with zeros for what is missing, so that a staged loop and a plain one give the same bits.
#pragma once

#include <map>

#include "transforms/cotangent.h"

namespace jiffy {

class LoopedTerms {
 public:
  /// They are by slot, and none may be a tracer.
  explicit LoopedTerms(std::vector<Cotangent>& cotangents) : cotangents_(cotangents) {}

  /// Which of a node's inputs is such a matrix, or -1.
  static int matrix_of(const Tape::Node& node);

  /// `other` is the node's other input, and `doubt` that of its cotangent.
  void add(const Tape::Node& node, const Array& other, const Array& cotangent, const Array& doubt);

  /// Must precede a staged region in a loop, and follow the pinning of the cotangents that it
  /// changes.
  void pin(const Tape::Region& region);

  /// Must precede a read of the slot's cotangent.
  void settle(const Tape::Slot& slot);

  /// Where the loop began.
  void finish();

 private:
  // The sum of `left[i].T @ right[i]` is still to be added.
  struct Batch {
    const Tape::Use* matrix;
    Array left;
    Array right;
    int64_t count = 0;
    Array counter = {};  // in its place, once only the running program knows it
  };

  Batch& batch_for(const Tape::Node& node);
  static void make_counter(Batch& batch);
  void add_product(const Batch& batch, const Array& left, const Array& right) const;
  void settle(Batch& batch) const;

  std::vector<Cotangent>& cotangents_;

  // By the matrix's slot and view, and the rows of a term. So the order is that of no run.
  std::map<std::array<int64_t, 7>, Batch> batches_;
};

}  // namespace jiffy
