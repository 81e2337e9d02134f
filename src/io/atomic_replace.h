// Replacing a file in one step.
#pragma once

#include <functional>
#include <string>

namespace jiffy::io {

/// Whether a path names a pipe, a device or an open descriptor, which renaming would not write to.
bool is_written_in_place(const std::string& path);

/// Calls `write` with a descriptor, and gives what it wrote the name `path` only if it returns.
void replace_file(const std::string& path, const std::function<void(int)>& write);

}  // namespace jiffy::io
