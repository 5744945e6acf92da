// The JSON in which an exported program is written. torch/_export/serde/schema.py defines it.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "base/dtype.h"
#include "base/error.h"
#include "frontend/archive/quote.h"

namespace rl::pt2 {

using archive::quote;
using Json = nlohmann::json;

// For subgraphs, modules and nested arguments. Each level takes stack.
inline constexpr size_t kMaxDepth = 100;
inline constexpr int64_t kStridedLayout = 7;

template <class... Ts>
[[noreturn]] void malformed(std::string_view pattern, const Ts&... values) {
  fail("malformed exported program: {}", text(pattern, values...));
}

// Also takes the bare Infinity and NaN that Python writes, and gives them as strings.
Json parse_json(std::string_view source);

inline const std::string& string_of(const Json& json) { return json.get_ref<const std::string&>(); }
inline const Json::array_t& list_of(const Json& json) { return json.get_ref<const Json::array_t&>(); }
double float_of(const Json& json);
// Null if the member is absent or null.
const Json* find(const Json& object, const std::string& key);

// The one member of an object that stands for a union, such as {"as_int": 3}.
struct Choice {
  explicit Choice(const Json& json);

  std::string_view tag;
  const Json& value;
};

// Empty for a dtype that Relight lacks.
std::optional<DType> dtype_of(const Json& scalar_type);

}  // namespace rl::pt2
