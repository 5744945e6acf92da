#include "frontend/pt2/json.h"

#include <limits>

#include "frontend/archive/json_limits.h"

namespace rl::pt2 {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::pair<std::string_view, double> kNonFinite[] = {
    {"Infinity", kInfinity}, {"-Infinity", -kInfinity}, {"NaN", std::numeric_limits<double>::quiet_NaN()}};

std::string with_non_finite_quoted(std::string_view source) {
  std::string result;
  size_t copied = 0;
  bool in_string = false;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source[i] == '"') in_string = !in_string;
    if (source[i] == '\\') ++i;
    if (in_string || i >= source.size()) continue;
    for (const auto& [word, number] : kNonFinite) {
      if (source[i] != word[0] || !source.substr(i).starts_with(word)) continue;
      result += text("{}\"{}\"", source.substr(copied, i - copied), word);
      copied = i + word.size();
      i = copied - 1;
      break;
    }
  }
  return result.append(source.substr(copied));
}

const Json::object_t::value_type& only_member(const Json& json) {
  const auto& members = json.get_ref<const Json::object_t&>();
  if (members.size() != 1) malformed("a union has {} members; expected one", members.size());
  return *members.begin();
}

}  // namespace

Json parse_json(std::string_view source) {
  return Json::parse(with_non_finite_quoted(archive::within_json_limits(source)));
}

double float_of(const Json& json) {
  for (const auto& [word, number] : kNonFinite) {
    if (json.is_string() && string_of(json) == word) return number;
  }
  return json.get<double>();
}

const Json* find(const Json& object, const std::string& key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

Choice::Choice(const Json& json) : tag(only_member(json).first), value(only_member(json).second) {}

std::optional<DType> dtype_of(const Json& scalar_type) {
  // The file counts from one, and leaves out the quantized types that come before bfloat16.
  constexpr int64_t kBFloat16 = 13;
  for (const DType dtype : kAllDTypes) {
    const int64_t code = dtype == DType::BFloat16 ? kBFloat16 : static_cast<int64_t>(dtype) + 1;
    if (scalar_type.get<int64_t>() == code) return dtype;
  }
  return std::nullopt;
}

}  // namespace rl::pt2
