#include "api/arguments.h"

#include <algorithm>

#include "api/copies.h"
#include "api/lazy/arguments.h"
#include "base/dict.h"
#include "frontend/archive/quote.h"

namespace rl::api {
namespace {

using Kind = ir::Type::Kind;

std::optional<Value> coerced_sequence(const Values& items, const ir::Type& type) {
  const std::optional<ir::Types> fields = ir::tuple_elements(type);
  if (fields ? fields->size() != items.size() : !type.is(Kind::List)) return std::nullopt;
  Values result;
  for (const Value& item : items) {
    std::optional<Value> fitted = coerced(item, fields ? *(*fields)[result.size()] : *type.elements()[0]);
    if (!fitted) return std::nullopt;
    result.push_back(std::move(*fitted));
  }
  return fields ? Value::tuple(std::move(result)) : Value::list(std::move(result));
}

std::optional<Value> coerced_dict(const Dict& dict, const ir::Type& type) {
  const auto result = make_ref<Dict>();
  for (const auto& entry : dict.entries()) {
    const std::optional<Value> key = coerced(entry.first, *type.elements()[0]);
    const std::optional<Value> item = coerced(entry.second, *type.elements()[1]);
    if (!key || !item) return std::nullopt;
    result->set(*key, *item);
  }
  return Value(result);
}

template <class... Ts>
[[noreturn]] void refuse(const ir::Schema& schema, std::string_view pattern, const Ts&... values) {
  fail("{}\n  in {}", text(pattern, values...), signature_of(schema));
}

void check_positional(const ir::Schema& schema, size_t count) {
  size_t most = 0;
  for (size_t index = 1; index < schema.parameters.size(); ++index) {
    most += schema.parameters[index].keyword_only ? 0 : 1;
  }
  if (count > most) refuse(schema, "too many arguments: expected at most {}, got {}", most, count);
}

void check_keywords(const ir::Schema& schema, size_t positional, std::span<const relight::Keyword> keywords) {
  const auto parameters = std::span(schema.parameters).subspan(1);
  for (const relight::Keyword& keyword : keywords) {
    const auto found = std::ranges::find(parameters, keyword.name, &ir::Parameter::name);
    if (found == parameters.end()) refuse(schema, "unknown argument '{}'", keyword.name);
    if (std::cmp_less(found - parameters.begin(), positional) ||
        std::ranges::count(keywords, keyword.name, &relight::Keyword::name) > 1) {
      refuse(schema, "argument '{}' is given twice", keyword.name);
    }
  }
}

const relight::Value* find_keyword(std::span<const relight::Keyword> keywords, const std::string& name) {
  const auto found = std::ranges::find(keywords, name, &relight::Keyword::name);
  return found == keywords.end() ? nullptr : &found->value;
}

Value argument_for(const ir::Parameter& parameter, const relight::Value* given, const ir::Schema& schema,
                   const Model& model, LazyArrays arrays) {
  if (!given) {
    if (!parameter.default_value) refuse(schema, "missing argument '{}'", parameter.name);
    return *parameter.default_value;
  }
  std::optional<Value> value = admitted(*given, *parameter.type, model, arrays);
  if (!value) {
    // In the command, a path that is not understood becomes text.
    const bool may_be_path =
        given->kind() == relight::Value::Kind::String && parameter.type->is(Kind::Tensor);
    refuse(schema, "argument '{}' must be {}, got {}{}", parameter.name, *parameter.type,
           type_name_of(*given), may_be_path ? " " + archive::quote(given->to_string()) : "");
  }
  return std::move(*value);
}

}  // namespace

std::optional<Value> coerced(const Value& value, const ir::Type& type) {
  if (ir::conforms(value, type)) return value;
  if (type.is(Kind::Union)) {
    for (const ir::TypePtr& member : type.elements()) {
      if (std::optional<Value> fitted = coerced(value, *member)) return fitted;
    }
    return std::nullopt;
  }
  if (value.is_sequence()) return coerced_sequence(value.items(), type);
  if (value.is_dict() && type.is(Kind::Dict)) return coerced_dict(value.dict(), type);
  if (value.is_bool() && type.is(Kind::Int)) return value.to_int();
  if ((value.is_bool() || value.is_int()) && type.is(Kind::Float)) return value.to_float();
  if (value.is_number() && type.is(Kind::Complex)) return value.to_complex();
  if (value.is_string() && value.string() == "cpu" && type.is(Kind::Device)) return Value::device();
  return std::nullopt;
}

std::optional<Value> admitted(const relight::Value& value, const ir::Type& type, const Model& model,
                              LazyArrays arrays) {
  const Held& held = Access::open(value);
  if (held.owner && held.owner->model->unit != model.unit && holds_object(held.value)) {
    fail("an object of one model cannot be given to another that was loaded separately");
  }
  if (arrays == LazyArrays::Computed && holds_lazy_array(held.value))
    return coerced(without_lazy_arrays(held.value), type);
  return coerced(held.value, type);
}

std::string type_name_of(const relight::Value& value) {
  return to_string(*ir::type_of(Access::open(value).value));
}

std::string signature_of(const ir::Schema& method) {
  ir::Schema bound = method;
  if (!bound.parameters.empty()) bound.parameters.erase(bound.parameters.begin());
  return to_string(bound);
}

Arguments::Arguments(const Receiver& receiver, const ir::Schema& schema,
                     std::span<const relight::Value> positional, std::span<const relight::Keyword> keywords,
                     LazyArrays arrays) {
  const size_t count = schema.parameters.size();
  if (count == 0) fail("{} cannot be called on an instance: it has no parameter for it", schema.name);
  check_positional(schema, positional.size());
  check_keywords(schema, positional.size(), keywords);
  if (count > few_.size()) many_.resize(count);
  values_ = {many_.empty() ? few_.data() : many_.data(), count};
  values_[0] = receiver.object;
  for (size_t index = 1; index < count; ++index) {
    const ir::Parameter& parameter = schema.parameters[index];
    const relight::Value* given =
        index <= positional.size() ? &positional[index - 1] : find_keyword(keywords, parameter.name);
    values_[index] = argument_for(parameter, given, schema, *receiver.model, arrays);
  }
}

}  // namespace rl::api
