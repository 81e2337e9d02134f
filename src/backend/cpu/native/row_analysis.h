// Whether a loop's rows, such as those of a vmap, can each go through all its steps by themselves.
#pragma once

#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ir.h"

namespace jiffy::cpu::native {

/// An array that the loop makes either has the rows as its first axis, or is the same for them all.
/// One from outside is only read, but for the outputs of a scan, so it may be cut in any way.
struct RowAnalysis {
  /// Nothing, if the rows depend on each other or there would be no gain.
  static std::optional<RowAnalysis> of(const compiler::Node& loop, int vector_bytes);

  int64_t rows;
  int64_t chunk;  // how many go through it together

  /// The storages that have rows, and how many elements each row takes.
  std::unordered_map<const compiler::Storage*, int64_t> row_sizes = {};

  /// The views of arrays from outside that are cut, and along which axis.
  std::unordered_map<const compiler::View*, int> cuts = {};

  /// The nodes whose results have the rows first.
  std::unordered_set<const compiler::Node*> by_rows = {};

  /// For a gather or a scatter that picks among the rows of an array that has them: by which input.
  std::unordered_map<const compiler::Node*, int> picks_rows = {};
};

/// Whether it is a reduction by which vmap learns of its active rows (transforms/row_mask.h). Any
/// rows may do that by themselves, since further steps change nothing in those that have ended.
bool is_across_rows(const compiler::Node& node);

}  // namespace jiffy::cpu::native
