// Choosing how arrays are shown.
#pragma once

#include <cstdint>
#include <string>

#include "jiffy/array.h"

namespace jiffy {

/// NumPy's print options, with its defaults.
struct PrintOptions {
  enum class FloatMode : uint8_t { maxprec, maxprec_equal, fixed, unique };
  static constexpr int64_t max_precision = 100;

  int64_t precision = 8;     ///< The most digits after the point.
  int64_t threshold = 1000;  ///< A larger array shows only its edges.
  int64_t edge_items = 3;
  int64_t line_width = 75;
  bool suppress = false;  ///< Small numbers do not call for exponents.
  char sign = '-';        ///< '+' or ' ' stands before a positive number.
  FloatMode float_mode = FloatMode::maxprec;

  /// Throws if any is out of range.
  void check() const;
};

std::string to_string(const Array& x, const PrintOptions& options);
std::string repr(const Array& x, const PrintOptions& options);

/// The brackets and elements alone, indented to follow `prefix` characters.
std::string elements_text(const Array& x, const PrintOptions& options, const std::string& separator,
                          size_t prefix = 0, size_t suffix = 0);

}  // namespace jiffy
