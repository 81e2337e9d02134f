#include "backend/cpu/cpu_count.h"

#include <sched.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>

namespace jiffy {
namespace {

int allowed_cpus() {
#ifdef __linux__
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) == 0) return CPU_COUNT(&cpus);
#endif
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

// OpenMP's variable may list a count for each level of nesting, and the first is ours.
std::optional<int> count_in(const char* variable, bool may_be_list) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return {};
  char* end = nullptr;
  const long count = std::strtol(text, &end, 10);
  while (std::isspace(static_cast<unsigned char>(*end)) != 0) ++end;
  if ((*end == '\0' || (may_be_list && *end == ',')) && count >= 1 && count <= max_threads) {
    return static_cast<int>(count);
  }
  std::fprintf(stderr, "jiffy: ignoring %s=%s: expected a number from 1 to %d\n", variable, text,
               max_threads);
  return {};
}

bool lists_cpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

// mountinfo writes a space or a backslash in a path as a backslash and three octal digits.
std::string unescaped(std::string path) {
  for (size_t at = path.find('\\'); at != path.npos; at = path.find('\\', at + 1)) {
    path.replace(at, 4, 1,
                 static_cast<char>(std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8)));
  }
  return path;
}

// The process's group in version 2's hierarchy, or in the one of version 1 that controls the CPU.
std::string own_group(const std::string& root, bool is_version_2) {
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (is_version_2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return "";
}

// No limit is written as "max" or as -1.
double quota_in(const std::string& folder, bool is_version_2) {
  double quota = 0;
  double period = 0;
  if (is_version_2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : INFINITY;
}

// The same for the mount that a line of mountinfo describes.
double quota_under(const std::string& root, const std::string& line) {
  const size_t dash = line.find(" - cgroup");
  if (dash == line.npos) return INFINITY;
  std::string skipped, top, mount, type, options;
  std::istringstream(line) >> skipped >> skipped >> skipped >> top >> mount;
  std::istringstream(line.substr(dash)) >> skipped >> type >> skipped >> options;
  const bool is_version_2 = type == "cgroup2";
  if (!is_version_2 && !lists_cpu(options)) return INFINITY;

  // A container often mounts only its own part of the hierarchy, from `top` down.
  top = top == "/" ? "" : unescaped(top);
  std::string group = own_group(root, is_version_2);
  group = (group + "/").starts_with(top + "/") ? group.substr(top.size()) : "";
  mount = root + unescaped(mount);
  double least = INFINITY;
  for (;; group.resize(group.rfind('/'))) {
    least = std::min(least, quota_in(mount + group, is_version_2));
    if (group.empty()) return least;
  }
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  double least = INFINITY;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);)
    least = std::min(least, quota_under(root, line));
  if (least > max_threads) return {};
  return static_cast<int>(std::ceil(least));
}

int default_thread_count() noexcept {
  if (const auto count = count_in("JIFFY_NUM_THREADS", false)) return *count;
  if (const auto count = count_in("OMP_NUM_THREADS", true)) return *count;
  try {
    return std::min(allowed_cpus(), cpu_quota().value_or(max_threads));
  } catch (const std::bad_alloc&) {
    return std::min(allowed_cpus(), max_threads);
  }
}

}  // namespace jiffy
