#pragma once

#include <string>
#include <string_view>

namespace rl::archive {

// A name from the file as an error shows it: in quotes, short, and with no control or invalid characters.
std::string quote(std::string_view name);

}  // namespace rl::archive
