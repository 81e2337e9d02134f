// The state that must agree where the paths of a loop or a branch meet.
#pragma once

#include "backend/cpu/native/lowering.h"

namespace jiffy::cpu::native {

class Lowering::Changing {
 public:
  /// Of the buffers that a node reads or writes. If it has outputs of its own, each path must
  /// write them whole.
  Changing(Lowering& to, const Node& node);

  /// Their registers as they are now, and the budget's. The others are brought to memory.
  Regs pack();
  void unpack(const Regs& regs);

  /// Puts back what was known of all the buffers before the node, for another path.
  void rewind();

  /// Until `finish`, a node's outputs need not reach memory.
  void hold_outputs();
  void finish();

  /// For a loop, whose every step would otherwise do so.
  void settle_unchanged();

  /// Keeps their loads from being made any earlier.
  void reload_unchanged();

 private:
  struct Member {
    Buffer* buffer;
    Buffer before;
    bool is_written;
    bool is_output;
    Groups groups = {};
  };

  Lowering& to_;
  std::vector<Member> members_;
  Reg budget_;
};

}  // namespace jiffy::cpu::native
