// What the optimisers and `polyak` share: updating several arrays in place, each in one pass.
#pragma once

#include <span>
#include <vector>

#include "backend/cpu/kernels/update.h"
#include "jiffy/array.h"

namespace jiffy::optim {

/// Runs the kernel over one parameter, inside an op. It takes no memory, so a step never stops half
/// way.
///
/// `master`, if not null, is a contiguous float32 copy of a half-precision parameter. It takes the
/// update, and the parameter is its rounding. An element that is not was written meanwhile, by
/// whatever means, and replaces its master first.
void run_update(const kernels::UpdateProblem& whole, const Array& parameter, const Array& gradient,
                float* master);

void check_plain(const char* operation, const Array& x);

/// Checks that each of `others` can update its counterpart in `targets`.
void check_update(const char* operation, std::span<const Array> targets,
                  std::span<const Array> others, const char* others_name);

/// The inputs of an update of several arrays. One that would be overwritten too soon is copied
/// before any update.
class Sources {
 public:
  Sources(const char* operation, std::span<const Array> targets, std::span<const Array> sources);

  const Array& operator[](size_t i) const {
    return copies_.empty() || !copies_[i].defined() ? sources_[i] : copies_[i];
  }

 private:
  std::span<const Array> sources_;
  std::vector<Array> copies_;
};

}  // namespace jiffy::optim
