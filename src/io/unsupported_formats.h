// Telling a user what a file is that Jiffy does not read.
#pragma once

#include <string>
#include <string_view>

namespace jiffy::io {

/// ", like a ..." and what to do about it, for a file with these first eight bytes. It is empty if
/// they say nothing.
std::string likeness(std::string_view start);

}  // namespace jiffy::io
