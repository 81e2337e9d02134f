// The limits of the host's memory and arithmetic, for `jiffy bench`. The CPU back end measures
// them.
#pragma once

#include <cstdint>

#include "jiffy/dtype.h"

namespace jiffy {

/// Bytes a second.
double probe_memory(int64_t read, int64_t written, bool streams, int64_t threads, int64_t passes);

/// Multiply-adds a second.
double probe_multiply_adds(DType dtype, int64_t threads, int64_t count);

}  // namespace jiffy
