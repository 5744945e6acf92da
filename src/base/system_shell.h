// What a command needs of the operating system. Like every call to it, these are defined in system.cpp.
#pragma once

#include <string>
#include <vector>

namespace rl::system {

// The paths that match a pattern with *, ? and [a-z]. Throws Error if a folder on the way cannot be read.
std::vector<std::string> matching_paths(const std::string& pattern);

bool standard_error_is_terminal();

}  // namespace rl::system
