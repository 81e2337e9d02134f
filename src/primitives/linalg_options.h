// The parameters of the primitives in linalg.h, apart, since kernels know no Array.
#pragma once

#include <array>
#include <cstdint>

#include "jiffy/dtype.h"

namespace jiffy::linalg {

/// A matrix with no longer side is computed in double precision, whatever its dtype.
inline constexpr int64_t small_side = 16;

/// Which elements of a square matrix are read. The others count as 0.
enum class Part : uint8_t { whole, lower, upper };

/// Which orthogonal factors or eigenvectors a decomposition gives. `full` completes them to bases.
enum class Vectors : uint8_t { none, reduced, full };

constexpr const char* name_of(Part part) {
  return part == Part::whole ? "whole" : part == Part::lower ? "lower" : "upper";
}

constexpr const char* name_of(Vectors vectors) {
  return vectors == Vectors::none ? "none" : vectors == Vectors::reduced ? "reduced" : "full";
}

struct SolveParams {
  Part part = Part::whole;
  bool unit_diagonal = false;  // A triangle's diagonal is not read, and counts as 1.
  bool nan_if_singular = false;
  static constexpr std::array names = {"part", "unit_diagonal", "nan_if_singular"};
};

struct DecompositionParams {
  Vectors vectors;
  DType precision;  // what the program's results are rounded to. Only the derivatives read it.
  static constexpr std::array names = {"vectors", "precision"};
};

}  // namespace jiffy::linalg
