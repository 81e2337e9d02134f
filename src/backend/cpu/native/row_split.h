// Running a loop a chunk of rows at a time, with a row in each lane, and the chunks on threads.
#pragma once

#include "backend/cpu/native/lowering.h"
#include "backend/cpu/native/row_analysis.h"

namespace jiffy::cpu::native {

/// Thrown for a node that only its plan can run, which would compute all the rows.
struct CannotSplit : std::exception {};

class RowSplit {
 public:
  /// Emits code that runs the loop and returns, unless a chunk gives up. Then nothing has changed
  /// that running it again would not.
  static void lower(Lowering& to, const Node& loop, const RowAnalysis& analysis);

  /// For the buffer of a storage that a chunk has to itself.
  void adapt(Buffer& buffer, const compiler::Storage& storage) const;

  Ref rows_of(Ref whole, const View& view) const;

  /// Must precede the lowering of each node.
  void start(const Node& node) const;

  /// Whether a gather's or a scatter's input `i` picks among the rows.
  bool picks_rows(const Node& node, int i) const;

  const RowAnalysis& analysis;
  Reg first_row;

 private:
  RowSplit(Lowering& to, const RowAnalysis& analysis) : analysis(analysis), to_(to) {}

  Ref place_in_room(const Node& loop, size_t i, Stamp stamp) const;
  void lower_chunk(const Node& loop, const Refs& carry);

  Lowering& to_;
};

}  // namespace jiffy::cpu::native
