// What the compiler asks of the CPU back end, which defines it in backend/cpu/native/.
#pragma once

#include <memory>

#include "compiler/step.h"
#include "compiler/unit.h"

namespace jiffy::compiler {

/// What ties a unit's code to one program, by the numbers of its `UnitIndex`.
struct Linkage {
  std::vector<const void*> addresses;  // each is `address_slot` of a storage's first view
  std::vector<int64_t> extents;
  std::vector<const Step*> steps;
};

/// Any number of threads may run it at once.
class MachineCode {
 public:
  virtual ~MachineCode() = default;

  /// It throws what a plan that it calls does, and leaves that one's number in `node`. For any
  /// other error it leaves that at -1.
  virtual void run(const Linkage& linkage, Pacer& pacer, int64_t& node) const = 0;
};

struct Translation {
  std::shared_ptr<const MachineCode> code;
  std::string failure = {};  // why there is none, as the end of a sentence
};

/// It takes a tenth of a second or more, mostly in another process.
std::vector<Translation> translate(std::span<const Unit* const> units);

/// What LLVM is given for it.
std::string llvm_text_of(const Unit& unit);

/// A command that reads LLVM's text and writes an ELF object, in place of `llc`. With no words,
/// `lack` says why there is none.
void set_llvm_command(std::vector<std::string> words, std::string lack);

}  // namespace jiffy::compiler
