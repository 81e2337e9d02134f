// Sums of products over labelled axes: what einsum, tensordot and vecdot come down to.
#pragma once

#include <span>

#include "jiffy/array.h"

namespace jiffy::products {

/// Labels are numbers below this, which is enough for two arrays with no label in common.
inline constexpr int label_count = 2 * max_ndim;

using LabelSet = unsigned __int128;

constexpr LabelSet set_of(int64_t label) { return LabelSet{1} << label; }

/// An array with a label for each axis.
struct Labelled {
  Array array;
  Shape labels;
};

/// Multiplies the operands, and sums over each label that `output` lacks. Axes with one label have
/// one length, except that a length of 1 broadcasts to other operands. The labels of `output` are
/// distinct, and each is on some operand. A lone operand with nothing to sum gives a view.
Array contract(const char* operation, std::span<const Labelled> operands, Dims output);

}  // namespace jiffy::products
