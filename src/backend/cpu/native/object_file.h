// Loading the relocatable ELF object that LLVM writes.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

namespace jiffy::cpu::native {

/// Whether this machine's objects can be loaded.
#if defined(__x86_64__) && defined(__linux__)
inline constexpr bool can_load_objects = true;
#else
inline constexpr bool can_load_objects = false;
#endif

/// Its memory is never both writable and executable.
class LoadedObject {
 public:
  /// Throws an Error that says why, as the end of a sentence.
  explicit LoadedObject(std::string_view file);
  ~LoadedObject();
  LoadedObject(const LoadedObject&) = delete;
  LoadedObject& operator=(const LoadedObject&) = delete;

  void* find(const std::string& function) const { return functions_.at(function); }

 private:
  LoadedObject() = default;

  std::byte* memory_ = nullptr;
  size_t size_ = 0;
  std::map<std::string, void*> functions_;
};

}  // namespace jiffy::cpu::native
