// Reads what a file holds as the types that a method declares.
#include <algorithm>
#include <charconv>

#include "api/arguments.h"
#include "base/convert.h"
#include "base/dict.h"
#include "relight/detail/batch.h"

namespace rl::api {
namespace {

using TypeKind = ir::Type::Kind;

std::span<const ir::Parameter> parameters_after_self(const relight::Method& method) {
  const Receiver& receiver = *Access::owner_of_view(method);
  const auto& all = require_method(*receiver.model->unit, receiver.type(), method.name()).schema().parameters;
  return std::span(all).subspan(all.empty() ? 0 : 1);
}

// Returns whether the value is numbers in lists, with these sizes.
bool flatten_numbers(const Value& value, std::span<const int64_t> sizes, Values& numbers) {
  if (sizes.empty()) return numbers.emplace_back(value).is_number();
  return value.is_list() && std::ssize(value.items()) == sizes[0] &&
         std::ranges::all_of(value.items(), [&](const Value& item) {
           return flatten_numbers(item, sizes.subspan(1), numbers);
         });
}

// With the dtype that torch.tensor() would choose.
Value tensor_from_lists(const Value& lists) {
  Sizes sizes;
  for (const Value* first = &lists; first && first->is_list();) {
    sizes.push_back(std::ssize(first->items()));
    first = first->items().empty() ? nullptr : first->items().data();
  }
  Values numbers;
  if (!flatten_numbers(lists, sizes, numbers)) return lists;
  if (numbers.empty() || std::ranges::any_of(numbers, &Value::is_float)) {
    const Tensor floats = Tensor::empty(DType::Float64, sizes);
    std::ranges::transform(numbers, floats.mutable_data<double>(), &Value::to_float);
    return converted(floats, DType::Float32);
  }
  const Tensor ints = Tensor::empty(DType::Int64, sizes);
  std::ranges::transform(numbers, ints.mutable_data<int64_t>(), &Value::to_int);
  return std::ranges::all_of(numbers, &Value::is_bool) ? converted(ints, DType::Bool) : ints;
}

Value number_in_scalar(const Tensor& scalar) {
  if (scalar.dtype() == DType::Bool) return *scalar.data<bool>();
  if (is_integral(scalar.dtype())) return *converted(scalar, DType::Int64).data<int64_t>();
  if (is_complex(scalar.dtype())) return *converted(scalar, DType::Complex128).data<Complex>();
  return *converted(scalar, DType::Float64).data<double>();
}

// JSON's keys are always strings.
Value key_as(const Value& key, const ir::Type& type) {
  if (!key.is_string() || !type.is(TypeKind::Int)) return key;
  const char* end = key.string().data() + key.string().size();
  int64_t number = 0;
  const auto [stop, error] = std::from_chars(key.string().data(), end, number);
  return stop == end && error == std::errc() ? Value(number) : key;
}

bool declares_named_tuple(const ir::Type& type) {
  return type.class_type() && type.class_type()->flavor == ir::ClassType::Flavor::NamedTuple;
}

bool takes_names(const ir::Type& type) {
  if (!type.is(TypeKind::Union))
    return type.is(TypeKind::Dict) || type.is(TypeKind::Any) || declares_named_tuple(type);
  return std::ranges::any_of(type.elements(), [](const ir::TypePtr& member) { return takes_names(*member); });
}

const Value* only_array(const Dict& dict) {
  return dict.size() == 1 && dict.entries()[0].second.is_tensor() ? &dict.entries()[0].second : nullptr;
}

Value read_as(const Value& value, const ir::Type& type);

Value read_dict_as(const Value& value, const ir::Type& type) {
  const Dict& dict = value.dict();
  if (type.is(TypeKind::Dict)) {
    const auto result = make_ref<Dict>();
    for (const auto& [key, item] : dict.entries())
      result->set(key_as(key, *type.elements()[0]), read_as(item, *type.elements()[1]));
    return Value(result);
  }
  if (!declares_named_tuple(type)) return only_array(dict) ? read_as(*only_array(dict), type) : value;
  Values items;
  for (const ir::ClassType::Field& field : type.class_type()->fields()) {
    const Value* item = dict.find(field.name);
    if (!item) return value;
    items.push_back(read_as(*item, *field.type));
  }
  return items.size() == dict.size() ? Value::tuple(std::move(items)) : value;
}

Value read_items_as(const Value& value, const ir::Type& type) {
  const std::optional<ir::Types> fields = ir::tuple_elements(type);
  if (fields ? fields->size() != value.items().size() : !type.is(TypeKind::List)) return value;
  size_t index = 0;
  return map_items(value, [&](const Value& item) {
    return read_as(item, fields ? *(*fields)[index++] : *type.elements()[0]);
  });
}

Value read_as(const Value& value, const ir::Type& type) {
  if (coerced(value, type)) return value;
  if (type.is(TypeKind::Union)) {
    for (const ir::TypePtr& member : type.elements()) {
      if (Value reading = read_as(value, *member); coerced(reading, *member)) return reading;
    }
    return value;
  }
  if (value.is_dict()) return read_dict_as(value, type);
  if (type.is(TypeKind::Tensor)) return tensor_from_lists(value);
  if (value.is_sequence()) return read_items_as(value, type);
  return value.is_tensor() && value.tensor().rank() == 0 ? number_in_scalar(value.tensor()) : value;
}

relight::Value read_for(std::span<const ir::Parameter> parameters, std::string_view name,
                        const Value& value) {
  const auto found = std::ranges::find(parameters, name, &ir::Parameter::name);
  if (found == parameters.end()) return publish(value, nullptr);
  const Value reading = read_as(value, *found->type);
  if (reading.is_list() && found->type->is(TypeKind::Tensor))
    fail("argument '{}' must be Tensor, got lists that differ in length or hold more than numbers", name);
  return publish(reading, nullptr);
}

// As opposed to an argument for each entry.
bool is_one_argument(const Dict& dict, std::span<const ir::Parameter> parameters, const ir::Parameter* next) {
  if (next && takes_names(*next->type)) {
    const Value* own = dict.find(next->name);
    return !own || !own->is_dict();
  }
  const auto is_named = [&](const ir::Parameter& parameter) { return dict.find(parameter.name) != nullptr; };
  return only_array(dict) && std::ranges::none_of(parameters, is_named);
}

void add_file_contents(std::span<const ir::Parameter> parameters, const Value& contents,
                       relight::detail::CallArguments& arguments) {
  const auto next = [&]() -> const ir::Parameter* {
    const size_t index = arguments.positional.size();
    return index < parameters.size() && !parameters[index].keyword_only ? &parameters[index] : nullptr;
  };
  const auto add_next = [&](const Value& value) {
    arguments.positional.push_back(read_for(parameters, next() ? next()->name : "", value));
  };
  if (!contents.is_dict() || is_one_argument(contents.dict(), parameters, next())) return add_next(contents);

  Dict rest;
  for (const auto& [name, value] : contents.dict().entries()) rest.set(name, value);
  const auto take = [&](const std::string& name) {
    if (const Value* value = rest.find(name)) add_next(*value);
    return rest.erase(name);
  };
  // These are numpy.savez's names for arrays that it was given without any.
  for (size_t index = 0; take(text("arr_{}", index));) ++index;
  while (next() && take(next()->name)) continue;
  for (const auto& [name, value] : rest.entries())
    arguments.keywords.push_back({name.string(), read_for(parameters, name.string(), value)});
}

}  // namespace
}  // namespace rl::api

namespace relight::detail {

void add_contents(const Method& method, const Value& contents, CallArguments& arguments) {
  rl::api::guarded([&] {
    rl::api::add_file_contents(rl::api::parameters_after_self(method), Access::open(contents).value,
                               arguments);
  });
}

Value contents_for(const Method& method, std::string_view parameter, const Value& contents) {
  return rl::api::guarded([&] {
    return rl::api::read_for(rl::api::parameters_after_self(method), parameter, Access::open(contents).value);
  });
}

size_t positional_limit(const Method& method) {
  return rl::api::guarded([&] {
    return std::ranges::count(rl::api::parameters_after_self(method), false,
                              &rl::ir::Parameter::keyword_only);
  });
}

}  // namespace relight::detail
