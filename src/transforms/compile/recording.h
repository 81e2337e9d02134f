// Listing a function's ops while it runs.
#pragma once

#include <unordered_map>

#include "core/thread_state.h"
#include "transforms/compile/listing.h"

namespace jiffy::compiler {

inline constexpr auto caught_error = "it catches an error that an op raises";
inline constexpr auto new_optimizer_state = "its optimiser is new, or keeps meeting new parameters";

/// Observes this thread while it lives.
class Recording final : public Observer {
 public:
  explicit Recording(std::span<const Array> arguments);
  ~Recording() { stop(); }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  /// What the function must be given. They share the arguments' memory but not their storage, so
  /// that an argument is told apart from a captured array that happens to be the same.
  const std::vector<Array>& stand_ins() const { return stand_ins_; }

  /// Takes the function's results, to which the caller must have kept no other reference, and
  /// returns equal ones.
  std::vector<Array> finish(std::vector<Array> results);

  void starting(const Call& call, Outputs outputs, bool in_place) override;
  void finished() override { is_running_op_ = false; }
  void made(const Array& storage) override;
  void refuse(std::string reason) override;
  uint64_t level() const override { return level_; }

  /// Why the listing cannot stand for the function, or nothing if it can.
  std::string refusal;
  Listing listing;

  /// Whether an array outlived the call, though it was not returned.
  bool has_leaked = false;

 private:
  void stop();
  int add_buffer(Buffer::Kind kind, const Array& storage);
  Place place_of(const Array& x);
  void check_leaks();
  void check_leak(const Array& storage, uint32_t our_references);

  const uint64_t level_;
  const int backward_depth_ = thread_state.backward_depth;
  std::span<const Array> arguments_;
  std::vector<Array> stand_ins_;
  std::vector<Array> storages_;  // one for each buffer, so that no address is used twice
  std::unordered_map<const Block*, int> buffer_numbers_;
  std::unordered_map<const Block*, Array> unused_;  // made without an op, and in no buffer yet
  int64_t bytes_held_ = 0;
  bool is_running_op_ = false;
};

}  // namespace jiffy::compiler
