// A random generator's state: three words on any device, and what the host knows of them.
#pragma once

#include <cstdint>
#include <optional>

#include "core/storage.h"

namespace jiffy {

/// 1 in a process that has not been forked, and one more in each child.
extern constinit uint64_t fork_depth;

/// The elements of the uint64 array. Primitives advance it (primitives/random.h).
struct GeneratorState {
  /// With no seed, the system gives the key.
  static GeneratorState start(std::optional<uint64_t> seed, uint64_t position);

  /// Whether it has the system's key for an ancestor of this process, and so must start again.
  bool is_inherited() const {
    return keyed_at_fork_depth != 0 && keyed_at_fork_depth != fork_depth;
  }

  uint64_t key;
  uint64_t position;
  uint64_t keyed_at_fork_depth;  // 0 if the user chose the key
};

inline bool is_generator_state(const Array& x) {
  return (storage_of(x).flags & Block::generator_state) != 0;
}

/// Whether the user chose the key. It reads no element.
inline bool is_seeded(const Array& state) { return (storage_of(state).flags & Block::seeded) != 0; }

/// A transfer to all three words, of which no write barrier, watcher or recording is told.
void upload_state(const Array& state, const GeneratorState& words);

/// Where a generator stood. The copy stays on its device, so that taking one waits for nothing.
class GeneratorSnapshot {
 public:
  /// It is made by a primitive, and so src/ops/random defines this.
  explicit GeneratorSnapshot(const Array& state);

  GeneratorState download() const;

 private:
  Array ticket_;
  uint64_t keyed_at_fork_depth_;
};

/// The words as they are, even if they are inherited or another thread is changing them.
GeneratorState download_state(const Array& state);

}  // namespace jiffy
