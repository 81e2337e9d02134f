// Chooses the instruction set. Built once, with the baseline's flags.
#include "backend/cpu/kernels/table.h"

#include <strings.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <cstdio>
#include <cstdlib>

#include "backend/cpu/kernels/matmul_adapters/adapters.h"
#include "jiffy/runtime.h"

namespace jiffy::kernels {

constinit Table table = {};

// clang-format off
namespace baseline { void install(Table&); }
namespace avx2 { void install(Table&); }
namespace avx512 { void install(Table&); }
// clang-format on

namespace {

struct InstructionSet {
  const char* name;
  bool supported;
  void (*install)(Table&);
};

const char* chosen_name = nullptr;

#if defined(JIFFY_HAS_AVX2) || defined(JIFFY_HAS_AVX512)
// Older Clangs' `__builtin_cpu_supports` does not know F16C.
bool has_half_conversions() {
  unsigned a = 0, b = 0, features = 0, d = 0;
  return __get_cpuid(1, &a, &b, &features, &d) != 0 && (features & bit_F16C) != 0;
}

bool has_avx2() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_half_conversions();
}
#endif

#ifdef JIFFY_HAS_AVX512
bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512vl");
}
#endif

// Runs before ordinary static constructors, which may already want arrays.
[[gnu::constructor(101)]] void choose_kernels() {
  const InstructionSet sets[] = {
      {"baseline", true, baseline::install},
#ifdef JIFFY_HAS_AVX2
      {"avx2", has_avx2(), avx2::install},
#endif
#ifdef JIFFY_HAS_AVX512
      {"avx512", has_avx512(), avx512::install},
#endif
#ifdef __aarch64__
      {"neon", true, baseline::install},
#endif
  };
  const char* wanted = std::getenv("JIFFY_ISA");
  const InstructionSet* chosen = sets;
  bool granted = wanted == nullptr || *wanted == '\0';
  for (const InstructionSet& set : sets) {
    if (!set.supported) continue;
    chosen = &set;
    if (wanted != nullptr && strcasecmp(wanted, set.name) == 0) {
      granted = true;
      break;
    }
  }
  if (!granted) {
    std::fprintf(stderr, "jiffy: ignoring JIFFY_ISA=%s: this processor's choices are", wanted);
    for (const InstructionSet& set : sets) {
      if (set.supported) std::fprintf(stderr, " %s", set.name);
    }
    std::fputc('\n', stderr);
  }
  baseline::install(table);
  if (chosen->install != baseline::install) chosen->install(table);
  install_converted_matmul(table.matmul);
  install_openblas_matmul(table.matmul, chosen->name);
  chosen_name = chosen->name;
}

}  // namespace
}  // namespace jiffy::kernels

const char* jiffy::instruction_set() { return kernels::chosen_name; }
