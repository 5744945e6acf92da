#include "inspect/data.h"

#include <nlohmann/json.hpp>

#include "base/dict.h"

namespace rl::inspect {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const Value& data) {
  if (data.is_none()) return nullptr;
  if (data.is_bool()) return data.to_bool();
  if (data.is_int()) return data.to_int();
  if (data.is_float()) return data.to_float();
  if (data.is_string()) return data.string();
  Json json = data.is_dict() ? Json::object() : Json::array();
  if (data.is_dict()) {
    for (const auto& [key, value] : data.dict().entries()) json[key.string()] = json_of(value);
  } else {
    for (const Value& item : data.items()) json.push_back(json_of(item));
  }
  return json;
}

}  // namespace

Value record(std::initializer_list<std::pair<const char*, Value>> fields) {
  const auto dict = make_ref<Dict>();
  for (const auto& [name, value] : fields) dict->set(name, value);
  return Value(dict);
}

std::string to_json(const Value& data) {
  return json_of(data).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace rl::inspect
