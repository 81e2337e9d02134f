#include "core/generator_state.h"

#include <pthread.h>
#include <sys/random.h>
#include <unistd.h>

#include "core/backend.h"
#include "core/element_access.h"

namespace jiffy {

constinit uint64_t fork_depth = 1;

namespace {

const int fork_handler = pthread_atfork(nullptr, nullptr, [] { ++fork_depth; });

}  // namespace

GeneratorState GeneratorState::start(std::optional<uint64_t> seed, uint64_t position) {
  if (seed) return {*seed, position, 0};
  uint64_t key = 0;
  if (getentropy(&key, sizeof key) != 0) fail<Error>("random: the system has no entropy");
  return {key, position, fork_depth};
}

void upload_state(const Array& state, const GeneratorState& words) {
  backend_of(device_of(state))
      .upload(bytes_of(state), reinterpret_cast<const std::byte*>(&words), sizeof words);
  uint8_t& flags = storage_of(state).flags;
  const uint8_t known = (flags & ~Block::seeded) | Block::generator_state |
                        (words.keyed_at_fork_depth == 0 ? Block::seeded : 0);
  if (flags != known) flags = known;  // Other threads read the flags.
}

GeneratorState download_state(const Array& state) {
  GeneratorState words;
  backend_of(device_of(state))
      .download(reinterpret_cast<std::byte*>(&words), bytes_of(state), sizeof words);
  return words;
}

// A ticket starts with the key and the position too.
GeneratorState GeneratorSnapshot::download() const {
  const GeneratorState ticket = download_state(ticket_);
  return {ticket.key, ticket.position, keyed_at_fork_depth_};
}

}  // namespace jiffy
