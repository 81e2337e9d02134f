// Running LLVM in a process of its own.
//
// So it takes no GIL and none of our memory, a crash of it harms nothing, and we may fork or exit
// while it works.
#pragma once

#include <string>
#include <string_view>

namespace jiffy::cpu::native {

/// The object file for a module. Throws an Error that says why there is none, as the end of a
/// sentence.
std::string run_llvm(std::string_view module);

}  // namespace jiffy::cpu::native
