#pragma once

#include <string_view>

namespace rl::archive {

// Throws if JSON text nests too deep or has too many values to be parsed safely. Returns the text.
std::string_view within_json_limits(std::string_view json);

}  // namespace rl::archive
