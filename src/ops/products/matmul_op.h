// For a transform that treats several products as one.
#pragma once

#include "core/op.h"

namespace jiffy {

bool is_matmul(const Primitive& op);

}  // namespace jiffy
