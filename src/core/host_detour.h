// The one answer to a call that a back end does not implement.
#pragma once

#include "core/backend.h"

namespace jiffy {

/// Copies the call's arrays to the host, runs it there, and copies back what it wrote, with an
/// upload for each run of adjacent elements. That is not atomic, so threads may share a generator
/// only on a back end that draws for itself.
class HostDetour final : public Plan {
 public:
  void run(const Call& call, Outputs outputs) const override;
};

}  // namespace jiffy
