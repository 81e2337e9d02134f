// The public reductions and prefix scans: X(name, definition in
// src/primitives/functions/reductions.h). A list gives its members their signature. These lists
// declare the C++ functions, for arrays and for ragged data, and drive the kernel table, the
// binding and the stubs.
#pragma once

// name(x, axes, keepdims)
#define JIFFY_REDUCTIONS(X) \
  X(max, Max)               \
  X(min, Min)

// name(x, axes, keepdims, dtype). Each has an identity.
#define JIFFY_TOTALS(X) \
  X(sum, Sum)           \
  X(prod, Product)

// name(x, axis, dtype)
#define JIFFY_SCANS(X)     \
  X(cumsum, CumulativeSum) \
  X(cumprod, CumulativeProduct)
