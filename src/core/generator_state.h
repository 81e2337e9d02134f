// What a random generator keeps in the elements of its array.
#pragma once

#include <atomic>
#include <cstdint>

namespace jiffy {

struct GeneratorState {
  struct Saved {
    uint64_t key;
    uint64_t position;
    uint64_t keyed_at_fork_depth;
  };

  Saved save() const { return {key, position.load(), keyed_at_fork_depth}; }

  void restore(const Saved& saved) {
    key = saved.key;
    position = saved.position;
    keyed_at_fork_depth = saved.keyed_at_fork_depth;
  }

  uint64_t key;
  std::atomic<uint64_t> position;
  uint64_t keyed_at_fork_depth;  // 0 if the user chose the key
};

}  // namespace jiffy
