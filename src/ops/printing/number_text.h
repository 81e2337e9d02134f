// Numbers as text, as NumPy writes them.
#pragma once

#include <string>
#include <vector>

#include "jiffy/printing.h"

namespace jiffy {

/// One value as Python would show it.
std::string format_scalar(const Scalar& scalar);

/// The elements of an array, in one notation and one width.
std::vector<std::string> format_elements(const std::vector<Scalar>& values, DType dtype,
                                         const PrintOptions& options);

}  // namespace jiffy
