#include "backend/cpu/native/llvm_process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <thread>

#include "compiler/machine_code.h"
#ifdef __linux__
#include <sys/mman.h>
#endif

extern char** environ;  // NOLINT(readability-redundant-declaration): not every system declares it

namespace jiffy {
namespace cpu::native {
namespace {

using Words = std::vector<std::string>;

constexpr auto time_limit = std::chrono::seconds(60);

// Older ones do not read `ptr`.
constexpr int oldest_llc = 15;
constexpr int newest_llc = 30;

struct Command {
  Words words;
  std::string lack;

  /// As it was when the command was chosen, since another thread may be changing it later.
  Words environment = [] {
    Words all;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      if (!std::string_view(*entry).starts_with("LD_PRELOAD=")) all.emplace_back(*entry);
    }
    return all;
  }();
};

// None is ever freed, since the thread that reads it may outlive `main`.
constinit std::atomic<const Command*> chosen{nullptr};

[[noreturn]] void refuse_for_errno(int number) {
  fail<Error>("LLVM could not be started (", std::generic_category().message(number), ")");
}

// Unlike a pipe, it needs no reader, and a fork of ours cannot keep it from ending.
class MemoryFile {
 public:
  MemoryFile() {
#ifdef __linux__
    descriptor = memfd_create("jiffy", MFD_CLOEXEC);
#endif
    if (descriptor < 0) refuse_for_errno(errno);
  }
  ~MemoryFile() { close(descriptor); }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  void write(std::string_view bytes) const {
    for (size_t done = 0; done < bytes.size();) {
      const ssize_t count =
          pwrite(descriptor, bytes.data() + done, bytes.size() - done, static_cast<off_t>(done));
      if (count < 0) refuse_for_errno(errno);
      done += count;
    }
  }

  std::string read() const {
    std::string bytes(std::max<off_t>(lseek(descriptor, 0, SEEK_END), 0), '\0');
    bytes.resize(std::max<ssize_t>(pread(descriptor, bytes.data(), bytes.size(), 0), 0));
    return bytes;
  }

  int descriptor = -1;
};

std::vector<char*> pointers_to(const Words& words) {
  std::vector<char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// Gives an error number. The process has a group of its own, so Ctrl-C does not reach it.
int spawn(const Words& words, const Words& environment, const MemoryFile (&files)[3],
          pid_t& process) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < 3; ++i) posix_spawn_file_actions_adddup2(&actions, files[i].descriptor, i);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawnp(&process, words[0].c_str(), &actions, &attributes,
                                 pointers_to(words).data(), pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

pid_t start(const MemoryFile (&files)[3]) {
  pid_t process = 0;
  if (const Command* command = chosen.load()) {
    if (command->words.empty()) fail<Error>(command->lack);
    if (const int error = spawn(command->words, command->environment, files, process))
      refuse_for_errno(error);
    return process;
  }
  const Words environment = Command().environment;
  for (int version = newest_llc; version >= oldest_llc - 1; --version) {
    const Words words = {version < oldest_llc ? "llc" : join({"llc-", version}),
                         "-O2",
                         "-filetype=obj",
                         "-relocation-model=pic",
                         "-o",
                         "-"};
    const int error = spawn(words, environment, files, process);
    if (error == 0) return process;
    if (error != ENOENT) refuse_for_errno(error);
  }
  fail<Error>("LLVM's llc is not on the PATH");
}

// Whether it succeeded, for all that we know: the program may reap its children itself.
bool wait_for(pid_t process) {
  const auto end = std::chrono::steady_clock::now() + time_limit;
  int status = 0;
  while (waitpid(process, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > end) {
      kill(process, SIGKILL);
      waitpid(process, &status, 0);
      fail<Error>("LLVM took more than ", time_limit.count(), " seconds");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return status == 0;
}

}  // namespace

std::string run_llvm(std::string_view module) {
  const MemoryFile files[3];
  files[0].write(module);
  const bool has_succeeded = wait_for(start(files));
  if (std::string object = files[1].read(); has_succeeded && !object.empty()) return object;
  const std::string complaint = files[2].read();
  fail<Error>("LLVM failed", complaint.empty() ? "" : ": ",
              complaint.substr(0, complaint.find('\n')));
}

}  // namespace cpu::native

void compiler::set_llvm_command(std::vector<std::string> words, std::string lack) {
  cpu::native::chosen = new cpu::native::Command{std::move(words), std::move(lack)};
}

}  // namespace jiffy
