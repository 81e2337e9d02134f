// The members of the family of softmax.
#pragma once

#include <cstdint>

namespace jiffy {

enum class SoftmaxKind : uint8_t { softmax, log_softmax, logsumexp };

}  // namespace jiffy
