// Recording functions, for tests of the compiler.
#pragma once

#include <string>

#include "../device/sealed_device.h"
#include "compiler/recording.h"
#include "jiffy/jiffy.h"
#include "ops/transfers.h"

namespace jiffy::compiler {

/// Two (4, 16) matrices, which differ from seed to seed.
inline Arrays matrices(uint64_t seed, Device device = Device::host) {
  const random::Generator rng(seed);
  return {to_device(rng.standard_normal({4, 16}), device),
          to_device(rng.standard_normal({4, 16}), device)};
}

inline Graph record(const Function& function, const Arrays& arguments = matrices(0)) {
  Recording recording(arguments);
  recording.finish(function(recording.stand_ins()));
  if (!recording.refusal.empty()) fail<Error>(recording.refusal);
  return std::move(recording.graph);
}

/// As in "exp fused(add sum)".
inline std::string names_in(const Region& region) {
  std::string names;
  for (const Node& node : region.nodes) {
    names += join({names.empty() ? "" : " ", node.primitive->name});
    for (const Region& inner : node.regions) names += join({"(", names_in(inner), ")"});
  }
  return names;
}

}  // namespace jiffy::compiler
