// What the functions on ragged data share with each other and with the Python front.
#pragma once

#include "jiffy/rows.h"
#include "ragged/segments.h"

namespace jiffy {

inline Bounds bounds_of(const Ragged& x) { return bounds_of(x.offsets()); }

/// Like "(3, None, 8)".
std::string shape_text(const Ragged& x);

/// A private int64 copy, on the host, of a vector of integers, which the message calls `what`.
Array read_integers(const char* operation, const char* what, const Array& x);

/// The lengths, checked for a padded batch of `rows` by `room`.
Array read_lengths(const char* operation, const Array& lengths, int64_t rows, int64_t room);

/// A dense array of at least two dimensions, as rows of one length.
Ragged uniform_rows(const Array& x);

bool have_same_rows(const Ragged& a, const Ragged& b);

/// Throws, naming the first row that differs.
void check_same_rows(const char* operation, const Ragged& a, const Ragged& b);

/// The entries of `values` at `positions`, which are on the host.
Array take_entries(const Array& values, const Array& positions);

/// The first `lengths[row]` entries of `table` in each row. They are all within it.
Ragged prefixes(const Array& table, Bounds lengths);

/// Any reduction, over axes that include the ragged one, and any scan.
Array reduce_ragged(const primitives::Reduction& op, const Ragged& x, const Axes& axes,
                    bool keepdims, const std::optional<Operand>& initial = {});
Ragged scan_ragged(const primitives::Reduction& op, const Ragged& x, int64_t axis);

}  // namespace jiffy
