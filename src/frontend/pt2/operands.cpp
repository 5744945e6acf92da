#include "frontend/pt2/operands.h"

#include "ops/memory_format.h"

namespace rl::pt2 {
namespace {

constexpr std::pair<std::string_view, std::string_view> kItemTags[] = {
    {"as_tensors", "as_tensor"},
    {"as_ints", "as_int"},
    {"as_floats", "as_float"},
    {"as_bools", "as_bool"},
    {"as_strings", "as_string"},
    {"as_sym_ints", "as_sym_int"},
    {"as_sym_floats", "as_sym_float"},
    {"as_sym_bools", "as_sym_bool"},
    {"as_optional_tensors", "as_optional_tensor"},
    {"as_nested_tensors", "as_tensors"},
    {"as_int_lists", "as_ints"},
    {"as_float_lists", "as_floats"},
};

std::optional<Value> memory_format_of(int64_t code) {
  using enum ops::MemoryFormat;
  constexpr ops::MemoryFormat kFormats[] = {Contiguous, ChannelsLast, ChannelsLast3d, Preserve};
  if (code < 1 || code > std::ssize(kFormats)) return std::nullopt;
  return static_cast<int64_t>(kFormats[code - 1]);
}

Value device_of(const Json& device) {
  const std::string& type = string_of(device.at("type"));
  const Json* index = find(device, "index");
  return Value::device(index && index->is_number() ? text("{}:{}", type, index->get<int64_t>()) : type);
}

std::optional<Value> literal_of(std::string_view tag, const Json& value) {
  if (tag == "as_none") return Value();
  if (tag == "as_int") return value.get<int64_t>();
  if (tag == "as_float") return float_of(value);
  if (tag == "as_bool") return value.get<bool>();
  if (tag == "as_string") return string_of(value);
  if (tag == "as_complex") return Complex{float_of(value.at("real")), float_of(value.at("imag"))};
  if (tag == "as_device") return device_of(value);
  if (tag == "as_memory_format") return memory_format_of(value.get<int64_t>());
  if (tag == "as_layout" && value.get<int64_t>() == kStridedLayout) return 0;
  if (tag == "as_scalar_type") return dtype_of(value);
  return std::nullopt;
}

}  // namespace

const std::string* name_of(const Json& argument) {
  const Choice choice(argument);
  const Json* name = find(choice.value, choice.tag.starts_with("as_sym_") ? "as_name" : "name");
  return name ? &string_of(*name) : nullptr;
}

ir::TypePtr declared_type(const Json& argument) {
  constexpr std::pair<std::string_view, Kind> kKinds[] = {{"as_tensor", Kind::Tensor},
                                                          {"as_sym_int", Kind::Int},
                                                          {"as_sym_float", Kind::Float},
                                                          {"as_sym_bool", Kind::Bool}};
  for (const auto& [tag, kind] : kKinds) {
    if (Choice(argument).tag == tag) return ir::Type::of(kind);
  }
  return ir::Type::of(Kind::Unknown);
}

void Names::define(const std::string& name, Var* var) {
  vars_[name] = var;
  if (var->name.empty()) var->name = name;
}

std::optional<Operand> Names::list(std::string_view item_tag, const Json& items) const {
  Operands operands;
  for (const Json& item : list_of(items)) {
    std::optional<Operand> operand = single(item_tag, item);
    if (!operand) return std::nullopt;
    operands.push_back(std::move(*operand));
  }
  return Operand::list(std::move(operands));
}

std::optional<Operand> Names::single(std::string_view tag, const Json& value) const {
  for (const auto& [list_tag, item_tag] : kItemTags) {
    if (tag == list_tag) return list(item_tag, value);
  }
  const bool is_union = tag.starts_with("as_sym_") || tag == "as_optional_tensor";
  const Json& contents = is_union ? Choice(value).value : value;
  if (is_union) tag = Choice(value).tag;
  if (tag != "as_name" && tag != "as_tensor" && tag != "as_custom_obj") return literal_of(tag, contents);
  const std::string& name = string_of(contents.is_string() ? contents : contents.at("name"));
  const auto found = vars_.find(name);
  if (found == vars_.end()) malformed("it uses the value {} before defining it", quote(name));
  return found->second;
}

std::optional<Operand> Names::find_operand(const Json& argument) const {
  const Choice choice(argument);
  return single(choice.tag, choice.value);
}

Operand Names::operand(const Json& argument) const {
  std::optional<Operand> found = find_operand(argument);
  if (!found)
    fail("the exported program has a value of the kind {}, which is not supported here",
         quote(Choice(argument).tag));
  return std::move(*found);
}

}  // namespace rl::pt2
