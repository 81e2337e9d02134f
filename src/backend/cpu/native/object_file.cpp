// The relocations are those of the System V ABI's supplement for x86-64, in the small code model.
#include "backend/cpu/native/object_file.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <system_error>
#include <vector>

#include "core/fail.h"
#include "primitives/functions/routines.h"

#if defined(__x86_64__) && defined(__linux__)
#include <elf.h>

namespace jiffy::cpu::native {
namespace {

[[noreturn]] void refuse(std::string_view what) { fail<Error>("LLVM's object file has ", what); }

// Those that the emitter calls, and those that LLVM may in place of an instruction.
uintptr_t routine_named(std::string_view name) {
  if (name.starts_with("c.")) name.remove_prefix(2);
#define JIFFY_FIND(routine, Type) \
  if (name == #routine) return reinterpret_cast<uintptr_t>(static_cast<Type>(::routine));
#define JIFFY_ARGUMENTS_1(T) T
#define JIFFY_ARGUMENTS_2(T) T, T
#define JIFFY_ROUTINE(routine, arity)                              \
  JIFFY_FIND(routine, double (*)(JIFFY_ARGUMENTS_##arity(double))) \
  JIFFY_FIND(routine##f, float (*)(JIFFY_ARGUMENTS_##arity(float)))
  JIFFY_REAL_ROUTINES(JIFFY_ROUTINE)
  JIFFY_ROUTINE(ceil, 1)
  JIFFY_ROUTINE(floor, 1)
  JIFFY_ROUTINE(log, 1)
  JIFFY_ROUTINE(nearbyint, 1)
  JIFFY_ROUTINE(trunc, 1)
#undef JIFFY_ROUTINE
#undef JIFFY_ARGUMENTS_2
#undef JIFFY_ARGUMENTS_1
#undef JIFFY_FIND
  refuse(join({"a call of ", name}));
}

class Reader {
 public:
  explicit Reader(std::string_view file) : file_(file) {}

  std::string_view part(uint64_t offset, uint64_t size) const {
    if (offset > file_.size() || size > file_.size() - offset) refuse("been cut short");
    return file_.substr(offset, size);
  }

  template <class T>
  std::vector<T> list(uint64_t offset, uint64_t bytes) const {
    const std::string_view from = part(offset, bytes);
    std::vector<T> items(bytes / sizeof(T));
    if (!items.empty()) std::memcpy(items.data(), from.data(), items.size() * sizeof(T));
    return items;
  }

  template <class T>
  std::vector<T> list(const Elf64_Shdr& section) const {
    return list<T>(section.sh_offset, section.sh_size);
  }

 private:
  std::string_view file_;
};

// A symbol's address, and a jump to it, within reach of 32 bits.
struct Stub {
  uint64_t address;
  uint8_t jump[8] = {0xff, 0x25, 0xf2, 0xff, 0xff, 0xff, 0xcc, 0xcc};  // jmp *-14(%rip)
};

void relocate(std::byte* place, const Elf64_Rela& relocation, const Stub& stub, bool is_outside) {
  const auto write_relative = [&](uint64_t target) {
    const auto distance =
        static_cast<int32_t>(target + relocation.r_addend - reinterpret_cast<uintptr_t>(place));
    std::memcpy(place, &distance, sizeof distance);
  };
  switch (ELF64_R_TYPE(relocation.r_info)) {
    case R_X86_64_PC32:
    case R_X86_64_PLT32:
      return write_relative(is_outside ? reinterpret_cast<uintptr_t>(stub.jump) : stub.address);
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX:
      return write_relative(reinterpret_cast<uintptr_t>(&stub.address));
    default:
      refuse(join({"a relocation of type ", ELF64_R_TYPE(relocation.r_info)}));
  }
}

}  // namespace

// It delegates, so that the destructor runs if this throws.
LoadedObject::LoadedObject(std::string_view file) : LoadedObject() {
  const Reader reader(file);
  const Elf64_Ehdr header = reader.list<Elf64_Ehdr>(0, sizeof(Elf64_Ehdr))[0];
  if (!file.starts_with(ELFMAG) || header.e_type != ET_REL || header.e_machine != EM_X86_64) {
    refuse("the wrong format");
  }
  const auto sections =
      reader.list<Elf64_Shdr>(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  const auto table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (table == sections.end()) refuse("no symbols");
  const auto symbols = reader.list<Elf64_Sym>(*table);
  const Elf64_Shdr& strings = sections.at(table->sh_link);
  const std::string names(reader.part(strings.sh_offset, strings.sh_size));

  const auto is_loaded = [](const Elf64_Shdr& x) {
    return x.sh_type == SHT_PROGBITS && (x.sh_flags & SHF_ALLOC) != 0;
  };
  std::vector<size_t> starts;
  size_t size = symbols.size() * sizeof(Stub);
  for (const Elf64_Shdr& section : sections) {
    if (is_loaded(section)) size = (size + 63) / 64 * 64;
    starts.push_back(size);
    if (is_loaded(section)) size += reader.part(section.sh_offset, section.sh_size).size();
  }
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail<Error>("there is no memory for its code");
  memory_ = static_cast<std::byte*>(memory);
  size_ = size;

  for (size_t i = 0; i < sections.size(); ++i) {
    if (is_loaded(sections[i]))
      std::memcpy(memory_ + starts[i], file.data() + sections[i].sh_offset, sections[i].sh_size);
  }
  auto* stubs = static_cast<Stub*>(memory);
  for (size_t i = 1; i < symbols.size(); ++i) {
    const Elf64_Sym& symbol = symbols[i];
    const char* name = &names.at(symbol.st_name);
    if (symbol.st_shndx == SHN_UNDEF) new (stubs + i) Stub{routine_named(name)};
    if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx >= sections.size()) continue;
    std::byte* address = memory_ + starts[symbol.st_shndx] + symbol.st_value;
    new (stubs + i) Stub{reinterpret_cast<uintptr_t>(address)};
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) functions_[name] = address;
  }
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_RELA || !is_loaded(sections.at(section.sh_info))) continue;
    for (const Elf64_Rela& relocation : reader.list<Elf64_Rela>(section)) {
      const size_t symbol = ELF64_R_SYM(relocation.r_info);
      if (relocation.r_offset + 4 > sections[section.sh_info].sh_size) refuse("a stray relocation");
      relocate(memory_ + starts[section.sh_info] + relocation.r_offset, relocation, stubs[symbol],
               symbols.at(symbol).st_shndx == SHN_UNDEF);
    }
  }
  if (mprotect(memory, size, PROT_READ | PROT_EXEC) != 0) {
    fail<Error>("the system forbids executable memory (", std::generic_category().message(errno),
                ")");
  }
}

}  // namespace jiffy::cpu::native
#else
jiffy::cpu::native::LoadedObject::LoadedObject(std::string_view /*file*/) {
  fail<Error>("machine code needs Linux on x86-64");
}
#endif

jiffy::cpu::native::LoadedObject::~LoadedObject() {
  if (memory_ != nullptr) munmap(memory_, size_);
}
