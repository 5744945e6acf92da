#include "frontend/archive/quote.h"

#include <fmt/format.h>

namespace rl::archive {

std::string quote(std::string_view name) {
  constexpr size_t kLongest = 120;
  const std::string escaped = fmt::format("{:?}", name.substr(0, kLongest));
  return "'" + escaped.substr(1, escaped.size() - 2) + (name.size() > kLongest ? "...'" : "'");
}

}  // namespace rl::archive
