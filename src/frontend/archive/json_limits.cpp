#include "frontend/archive/json_limits.h"

#include "base/budget.h"
#include "base/limits.h"

namespace rl::archive {

std::string_view within_json_limits(std::string_view json) {
  constexpr size_t kBytesPerValue = 100;
  size_t values = 0;
  int64_t depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < json.size(); ++at) {
    const char letter = json[at];
    if (letter == '\\') ++at;
    if (letter == '"') in_string = !in_string;
    if (in_string) continue;
    const bool opens = letter == '[' || letter == '{';
    values += opens || letter == ',';
    depth += opens - (letter == ']' || letter == '}');
    if (depth > limits::kRecordDepth) fail("a JSON record nests more than {} deep", limits::kRecordDepth);
  }
  if (values > limits::kRecordValues) fail("a JSON record has more than {} values", limits::kRecordValues);
  Budget::require_room(2 * json.size() + values * kBytesPerValue);
  return json;
}

}  // namespace rl::archive
