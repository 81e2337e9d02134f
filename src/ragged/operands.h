// What the functions on ragged data share with each other and with the Python front.
#pragma once

#include "jiffy/rows.h"
#include "ragged/segments.h"

namespace jiffy {

inline Bounds bounds_of(const Ragged& x) { return bounds_of(x.offsets()); }

/// Like "(3, None, 8)".
std::string shape_text(const Ragged& x);

/// A private int64 copy of a vector of integers, which the message calls `what`.
Array read_integers(const char* operation, const char* what, const Array& x);

/// The lengths, checked for a padded batch of `rows` by `room`.
Array read_lengths(const char* operation, const Array& lengths, int64_t rows, int64_t room);

/// A dense array of at least two dimensions, as rows of one length.
Ragged uniform_rows(const Array& x);

bool have_same_rows(const Ragged& a, const Ragged& b);

/// Throws, naming the first row that differs.
void check_same_rows(const char* operation, const Ragged& a, const Ragged& b);

/// What stands for an elementwise operand beside the values of `model`.
const Array& beside_values(const char* operation, const Ragged& model, const Ragged& x);
Array beside_values(const char* operation, const Ragged& model, const Array& x);

/// An axis of `x`, other than that of its rows, as an axis of its values: 0 is the ragged one.
int value_axis(const char* operation, const Ragged& x, int64_t axis, int added_axes = 0);

/// `x[:, entries]`. The entries hold no arrays, and no new axis before the ragged one.
ArrayOrRagged index_each(const Ragged& x, std::span<const Index> entries);

/// Whether `index_each` takes them.
bool are_plain_entries(const Ragged& x, std::span<const Index> entries);

}  // namespace jiffy
