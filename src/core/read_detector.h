// Telling whether a function reads its arguments' tracers, or the arrays that those stand for.
#pragma once

#include <vector>

#include "core/thread_state.h"

namespace jiffy {

/// While one is armed, the fast paths round `apply` stand aside on its thread.
class ReadDetector {
 public:
  /// How an argument has been read.
  struct Uses {
    bool tracer = false;
    bool original = false;
  };

  ReadDetector() = default;
  ~ReadDetector() { disarm(); }
  ReadDetector(const ReadDetector&) = delete;
  ReadDetector& operator=(const ReadDetector&) = delete;

  /// These come before `arm`, argument by argument. An original must outlive the read detector.
  void add_tracer(int argument, const Array& tracer);
  void add_original(int argument, const Array& original);

  /// Unless it is to watch `throughout`, it disarms itself once a tracer of each argument is read.
  void arm(bool throughout);
  void disarm() noexcept;
  bool is_armed() const { return is_armed_; }

  Uses uses(int argument) const { return argument < uses_.size() ? uses_[argument] : Uses(); }

  /// Tells all the thread's read detectors.
  static void note_read(const Array& x);

  /// While it lives, those that are armed already hear nothing. A transform's own work on the
  /// values of its tracers is no use of the originals.
  class Mute {
   public:
    Mute();
    ~Mute();
    Mute(const Mute&) = delete;
    Mute& operator=(const Mute&) = delete;

   private:
    uint64_t before_;
  };

 private:
  struct Entry {
    const Block* storage;
    const Array* original;  // null for a tracer
    int argument;
  };

  void add(Entry entry);
  void note(const Array& x);

  std::vector<Entry> entries_;  // by storage
  detail::SmallVector<Uses, 4> uses_;
  int waiting_ = 0;  // the arguments whose tracers are unread
  bool is_armed_ = false;
  bool throughout_ = false;
  uint64_t number_ = 0;  // higher for one that was armed later
  ReadDetector* outer_ = nullptr;
};

}  // namespace jiffy
