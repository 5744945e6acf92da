#include "lazy/overloads.h"

#include "ops/rules.h"
#include "ops/table.h"

namespace rl::lazy {
namespace {

using Kind = ir::Type::Kind;

enum Leniency : uint8_t { kExact, kConverted, kNumbersAsTensors, kLeniencies };

constexpr int kAttemptBits = 12;

// A number that passes for a tensor stays a number for now.
std::optional<Value> fitted(const Value& value, const ir::Type& type, int repeat, Leniency leniency);

std::optional<Value> fitted_list(const Value& value, const ir::Type& element, int repeat, Leniency leniency) {
  const Leniency inner = std::min(leniency, kConverted);
  if (!value.is_sequence()) {
    if (!value.is_number() || (repeat == 0 && leniency == kExact)) return std::nullopt;
    const std::optional<Value> item = fitted(value, element, 0, inner);
    if (!item || element.is(Kind::Variable)) return std::nullopt;
    return Value::list(Values(std::max(repeat, 1), *item));
  }
  Values items;
  items.reserve(value.items().size());
  for (const Value& item : value.items()) {
    std::optional<Value> each = fitted(item, element, 0, inner);
    if (!each) return std::nullopt;
    items.push_back(std::move(*each));
  }
  return Value::list(std::move(items));
}

std::optional<Value> fitted(const Value& value, const ir::Type& type, int repeat, Leniency leniency) {
  const auto only_if = [&](bool fits) { return fits ? std::optional(value) : std::nullopt; };
  const bool converts = leniency >= kConverted;
  switch (type.kind()) {
    case Kind::Tensor:
      return only_if(is_tensor_like(value) || (leniency == kNumbersAsTensors && value.is_number()));
    case Kind::Number: return only_if(value.is_number());
    case Kind::None: return only_if(value.is_none());
    case Kind::Bool: return only_if(value.is_bool());
    case Kind::Int: return converts && value.is_bool() ? value.to_int() : only_if(value.is_int());
    case Kind::Float: return converts && value.is_int() ? value.to_float() : only_if(value.is_float());
    case Kind::Device:
      return value.is_string() && value.string() == "cpu" ? Value::device()
                                                          : only_if(value.kind() == Value::Kind::Device);
    case Kind::List: return fitted_list(value, *type.elements()[0], repeat, leniency);
    case Kind::Union:
      for (const ir::TypePtr& member : type.elements()) {
        if (std::optional<Value> result = fitted(value, *member, repeat, leniency)) return result;
      }
      return std::nullopt;
    default: return only_if(ir::conforms(value, type));
  }
}

// One value for each parameter.
std::optional<Values> bound(const ops::Operator& op, std::span<const Value> positional, Keywords keywords,
                            Leniency leniency) {
  Values arguments;
  arguments.reserve(op.parameters.size());
  size_t used = 0;
  for (const ir::Parameter& parameter : op.parameters) {
    const Value* given = nullptr;
    if (arguments.size() < positional.size()) {
      if (parameter.keyword_only) return std::nullopt;
      given = &positional[arguments.size()];
    } else if (const auto found = std::ranges::find(keywords, parameter.name, &Keywords::value_type::first);
               found != keywords.end()) {
      given = &found->second;
    }
    std::optional<Value> value =
        given ? fitted(*given, *parameter.type, parameter.repeat, leniency) : parameter.default_value;
    if (!value) return std::nullopt;
    used += given ? 1 : 0;
    arguments.push_back(std::move(*value));
  }
  for (; op.variadic && arguments.size() < positional.size(); ++used)
    arguments.push_back(positional[arguments.size()]);
  if (used != positional.size() + keywords.size()) return std::nullopt;
  return arguments;
}

bool takes_tensor(const ir::Type& type) {
  return type.is(Kind::Tensor) || (type.is(Kind::Union) && type.elements().size() == 2 &&
                                   std::ranges::any_of(type.elements(), [](const ir::TypePtr& member) {
                                     return member->is(Kind::Tensor);
                                   }));
}

// Each takes the dtype that it would have in arithmetic with the first tensor that is no mask.
void make_numbers_tensors(Recorder& recorder, const ops::Operator& op, Values& arguments) {
  static const ops::Operator& full = ops::table().get("aten::full");
  static const ops::Operator& quotient = ops::table().get("aten::div.Tensor");
  const auto model = std::ranges::find_if(arguments, [](const Value& argument) {
    return is_tensor_like(argument) && ir::spec_of(argument).dtype != DType::Bool;
  });
  const Value partner = model == arguments.end() ? Value() : *model;
  for (size_t i = 0; i < op.parameters.size(); ++i) {
    if (!arguments[i].is_number() || !takes_tensor(*op.parameters[i].type)) continue;
    const Value operands[] = {partner, arguments[i]};
    DType dtype = ops::result_type(operands);
    // A quotient of integers is a float, so the number need not fit their dtype.
    if (&op == &quotient && is_integral(dtype)) dtype = DType::Int64;
    arguments[i] = recorder.call(full, {Sizes(), arguments[i], dtype, {}, {}, {}});
  }
}

// All that decides which overload a call takes, or zero if that does not fit.
uint64_t kinds_of(std::span<const Value> positional, Keywords keywords) {
  constexpr int kBits = 4;
  constexpr uint64_t kNoItem = 14;
  if (!keywords.empty()) return 0;
  uint64_t kinds = 1;
  const auto add = [&](auto kind) { kinds = kinds << kBits | static_cast<uint64_t>(kind); };
  const auto plain_kind = [](const Value& value) {
    return is_array(value) ? Value::Kind::Tensor : value.kind();
  };
  for (const Value& value : positional) {
    if (value.is_string() || value.is_dict() || kinds >> (64 - kAttemptBits - 2 * kBits)) return 0;
    add(plain_kind(value));
    if (!value.is_sequence()) continue;
    const Values& items = value.items();
    const auto differs = [&](const Value& item) {
      return item.is_sequence() || plain_kind(item) != plain_kind(items[0]);
    };
    if (std::ranges::any_of(items, differs)) return 0;
    items.empty() ? add(kNoItem) : add(plain_kind(items[0]));
  }
  return kinds;
}

}  // namespace

Overloads::Overloads(std::string_view name) {
  const bool is_qualified = name.find("::") != std::string_view::npos;
  operators_ = ops::table().overloads(is_qualified ? Symbol(name) : Symbol(text("aten::{}", name)));
  if (operators_.empty()) fail("there is no operator {}", name);
}

Value Overloads::call(Recorder& recorder, std::span<const Value> positional, Keywords keywords) const {
  const size_t count = operators_.size();
  const uint64_t kinds = kinds_of(positional, keywords);
  std::atomic<uint64_t>& choice = choices_[kinds * 0x9e3779b97f4a7c15 >> 61];
  const uint64_t known = choice.load(std::memory_order_relaxed);
  const size_t first = kinds && known >> kAttemptBits == kinds ? known % (1 << kAttemptBits) : 0;
  for (size_t attempt = first; attempt < kLeniencies * count; ++attempt) {
    const ops::Operator& op = *operators_[attempt % count];
    const auto leniency = static_cast<Leniency>(attempt / count);
    std::optional<Values> arguments = bound(op, positional, keywords, leniency);
    if (!arguments) continue;
    if (kinds && attempt < (1 << kAttemptBits))
      choice.store(kinds << kAttemptBits | attempt, std::memory_order_relaxed);
    if (leniency == kNumbersAsTensors) make_numbers_tensors(recorder, op, *arguments);
    return recorder.call(op, *arguments);
  }
  Error error(refusal(positional, keywords));
  locate(error, operators_[0]->kind, *recorder.dataflow.origin);
  throw error;
}

std::string Overloads::refusal(std::span<const Value> positional, Keywords keywords) const {
  constexpr size_t kMostShown = 6;
  std::vector<std::string> given;
  for (const Value& value : positional) given.push_back(to_string(*ir::type_of(value)));
  for (const auto& [name, value] : keywords) given.push_back(text("{}={}", name, *ir::type_of(value)));
  std::vector<const ops::Operator*> shown(operators_.begin(), operators_.end());
  std::ranges::stable_partition(shown, [](const ops::Operator* op) {
    return !op->results.empty() && op->results[0].type->is(Kind::Tensor);
  });
  shown.resize(std::min(shown.size(), kMostShown));
  const auto line = [](const ops::Operator* op) {
    return "\n    " + to_string(static_cast<const ir::Schema&>(*op));
  };
  return text(
      "the arguments ({}) fit none of its forms:{}{}", join(given, ", ", std::identity()),
      join(shown, "", line),
      shown.size() < operators_.size() ? text("\n    and {} more", operators_.size() - shown.size()) : "");
}

}  // namespace rl::lazy
