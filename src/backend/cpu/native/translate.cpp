// From units to code that can be called.
#include "backend/cpu/native/llvm_process.h"
#include "backend/cpu/native/lowering.h"
#include "backend/cpu/native/runtime.h"

namespace jiffy::compiler {

using namespace cpu::native;

std::vector<Translation> translate(std::span<const Unit* const> units) {
  if (!can_load_objects) fail<Error>("machine code needs Linux on x86-64");
  std::vector<Translation> translations(units.size());
  const auto name_of = [](size_t i) { return join({"unit", i}); };
  Module module;
  for (size_t i = 0; i < units.size(); ++i) {
    try {
      lower(*units[i], name_of(i), module);
    } catch (const std::exception& error) {
      translations[i].failure = error.what();
    }
  }
  if (module.functions.empty()) return translations;
  const auto object = std::make_shared<const LoadedObject>(run_llvm(module.text()));
  for (size_t i = 0; i < units.size(); ++i) {
    if (translations[i].failure.empty())
      translations[i].code = std::make_shared<LoadedCode>(object, name_of(i));
  }
  return translations;
}

std::string llvm_text_of(const Unit& unit) {
  Module module;
  try {
    lower(unit, unit.resumes_loop ? "loop" : "steps", module);
  } catch (const TooLarge&) {
    return {};
  }
  return module.text();
}

}  // namespace jiffy::compiler
