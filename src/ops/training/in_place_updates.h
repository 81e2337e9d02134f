// What the optimisers and `polyak` share: updating several arrays in place, each in one pass.
#pragma once

#include <span>
#include <vector>

#include "jiffy/array.h"

namespace jiffy::optim {

/// The float32 copy through which `polyak` moves a half-precision target. It starts as zeros.
Array master_of(const Array& target);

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
