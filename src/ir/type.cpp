#include "ir/type.h"

#include <algorithm>
#include <array>

#include "base/budget.h"
#include "base/descent.h"
#include "base/dict.h"
#include "base/error.h"
#include "ir/opaque.h"
#include "ir/quantized.h"
#include "ir/symbolic.h"
#include "ir/unit.h"

namespace rl::ir {
namespace {

using Kind = Type::Kind;
constexpr size_t kSmallUnion = 16;
constexpr size_t kSimpleKinds = static_cast<size_t>(Kind::Unknown) + 1;

bool implements(const ClassType& type, const ClassType& interface) {
  if (&interface == Type::any_enum()->class_type()) return type.flavor == ClassType::Flavor::Enum;
  return interface.flavor == ClassType::Flavor::Interface &&
         std::ranges::all_of(interface.methods(),
                             [&](const auto& method) { return type.find_method(method->name()); });
}

bool are_subtypes(const Types& types, const Types& wanted) {
  return std::ranges::equal(types, wanted,
                            [](const TypePtr& a, const TypePtr& b) { return is_subtype(*a, *b); });
}

bool conforms_to_class(const Value& value, const ClassType& type) {
  if (type.flavor == ClassType::Flavor::Native) return kind_of(value) == Value::Kind::Capsule;
  return value.is_object() && (value.object().type == &type || implements(class_of(value.object()), type));
}

std::string list_of(const Types& types) {
  return join(types, ", ", [](const TypePtr& type) { return to_string(*type); });
}

std::string union_to_string(const Types& members) {
  Types others = members;
  std::erase_if(others, [](const TypePtr& member) { return member->is(Kind::None); });
  return others.size() == 1 ? text("Optional[{}]", *others[0]) : text("Union[{}]", list_of(members));
}

TypePtr common_type(const Values& values) {
  Types types;
  for (const Value& value : values) types.push_back(type_of(value));
  return types.empty() ? Type::of(Kind::Tensor) : Type::union_of(types);
}

TypePtr type_of_dict(const Dict& dict) {
  Values keys;
  Values values;
  for (const auto& [key, value] : dict.entries()) {
    keys.push_back(key);
    values.push_back(value);
  }
  return Type::dict(keys.empty() ? Type::of(Kind::String) : common_type(keys), common_type(values));
}

}  // namespace

TypePtr Type::share(Type type) { return std::make_shared<const Type>(std::move(type)); }

const TypePtr& Type::of(Kind kind) {
  static const auto simple = [] {
    std::array<TypePtr, kSimpleKinds> types;
    for (size_t i = 0; i < kSimpleKinds; ++i) types[i] = share(Type(static_cast<Kind>(i)));
    return types;
  }();
  RL_ASSERT(kind <= Kind::Unknown);
  return simple[static_cast<size_t>(kind)];
}

TypePtr Type::tensor(const TensorSpec& spec) {
  Type type(Kind::Tensor);
  type.spec_ = std::make_shared<const TensorSpec>(spec);
  return share(std::move(type));
}

TypePtr Type::list(TypePtr element) { return share(Type(Kind::List, {std::move(element)})); }
TypePtr Type::tuple(Types elements) { return share(Type(Kind::Tuple, std::move(elements))); }
TypePtr Type::dict(TypePtr key, TypePtr value) {
  return share(Type(Kind::Dict, {std::move(key), std::move(value)}));
}
TypePtr Type::optional(TypePtr element) { return union_of({std::move(element), of(Kind::None)}); }
TypePtr Type::future(TypePtr element) { return share(Type(Kind::Future, {std::move(element)})); }

TypePtr Type::union_of(const Types& members) {
  Types distinct;
  const auto add = [&](const TypePtr& member) {
    if (distinct.size() > kSmallUnion) Budget::check();
    if (std::ranges::any_of(distinct, [&](const TypePtr& kept) { return is_subtype(*member, *kept); }))
      return;
    std::erase_if(distinct, [&](const TypePtr& kept) { return is_subtype(*kept, *member); });
    distinct.push_back(member);
  };
  for (const TypePtr& member : members) {
    if (member->is(Kind::Unknown)) return member;
    std::ranges::for_each(member->is(Kind::Union) ? member->elements() : Types{member}, add);
  }
  return distinct.size() == 1 ? distinct[0] : share(Type(Kind::Union, std::move(distinct)));
}

TypePtr Type::of_class(const ClassType& class_type) {
  Type type(Kind::Class);
  type.class_type_ = &class_type;
  return share(std::move(type));
}

const TypePtr& Type::any_enum() {
  static const ClassType enums("AnyEnumType", ClassType::Flavor::Interface);
  static const TypePtr type = of_class(enums);
  return type;
}

TypePtr Type::variable(std::string name) {
  Type type(Kind::Variable);
  type.variable_name_ = std::move(name);
  return share(std::move(type));
}

bool same_type(const Type& a, const Type& b) {
  if (&a == &b) return true;
  if (a.kind() != b.kind() || a.class_type() != b.class_type() || a.variable_name() != b.variable_name())
    return false;
  const auto same = [](const TypePtr& x, const TypePtr& y) { return same_type(*x, *y); };
  if (a.is(Kind::Union)) return std::ranges::is_permutation(a.elements(), b.elements(), same);
  return std::ranges::equal(a.elements(), b.elements(), same);
}

bool is_subtype(const Type& type, const Type& wanted) {
  if (wanted.is(Kind::Any) || wanted.is(Kind::Unknown) || type.is(Kind::Unknown)) return true;
  if (same_type(type, wanted)) return true;
  if (type.is(Kind::Union)) {
    return std::ranges::all_of(type.elements(),
                               [&](const TypePtr& member) { return is_subtype(*member, wanted); });
  }
  switch (wanted.kind()) {
    case Kind::Union:
      return std::ranges::any_of(wanted.elements(),
                                 [&](const TypePtr& member) { return is_subtype(type, *member); });
    case Kind::Number: return type.kind() >= Kind::Bool && type.kind() <= Kind::Complex;
    case Kind::Future: return type.is(Kind::Future) && are_subtypes(type.elements(), wanted.elements());
    case Kind::Tuple: {
      const std::optional<Types> elements = tuple_elements(type);
      return elements && are_subtypes(*elements, wanted.elements());
    }
    case Kind::Class: return type.is(Kind::Class) && implements(*type.class_type(), *wanted.class_type());
    default: return false;
  }
}

std::optional<Types> tuple_elements(const Type& type) {
  if (type.is(Kind::Tuple)) return type.elements();
  if (!type.is(Kind::Class) || type.class_type()->flavor != ClassType::Flavor::NamedTuple)
    return std::nullopt;
  Types elements;
  for (const ClassType::Field& field : type.class_type()->fields()) elements.push_back(field.type);
  return elements;
}

bool conforms(const Value& value, const Type& type) {
  const Descent descent(value);
  const auto fits = [](const Value& item, const TypePtr& wanted) { return conforms(item, *wanted); };
  if (const std::optional<Types> elements = tuple_elements(type)) {
    return value.is_tuple() && std::ranges::equal(value.items(), *elements, fits);
  }
  const Types& parts = type.elements();
  switch (type.kind()) {
    case Kind::Any:
    case Kind::Unknown:
    case Kind::Variable: return true;
    case Kind::Future: return fits(value, parts[0]);
    case Kind::Class: return conforms_to_class(value, *type.class_type());
    case Kind::Union:
      return std::ranges::any_of(parts, [&](const TypePtr& member) { return fits(value, member); });
    case Kind::List:
      return value.is_list() &&
             std::ranges::all_of(value.items(), [&](const Value& item) { return fits(item, parts[0]); });
    case Kind::Dict:
      return value.is_dict() && std::ranges::all_of(value.dict().entries(), [&](const Dict::Entry& entry) {
               return fits(entry.first, parts[0]) && fits(entry.second, parts[1]);
             });
    default:
      if (value.capsule<OpaqueTensor>() || is_quantized(value)) return type.is(Kind::Tensor);
      return !value.is_sequence() && !value.is_dict() && is_subtype(*type_of(value), type) &&
             kind_of(value) != Value::Kind::Capsule;
  }
}

TypePtr type_of(const Value& value) {
  const Descent descent(value);
  switch (kind_of(value)) {
    case Value::Kind::None: return Type::of(Kind::None);
    case Value::Kind::Bool: return Type::of(Kind::Bool);
    case Value::Kind::Int: return Type::of(Kind::Int);
    case Value::Kind::Float: return Type::of(Kind::Float);
    case Value::Kind::Device: return Type::of(Kind::Device);
    case Value::Kind::Tensor: return Type::of(Kind::Tensor);
    case Value::Kind::Complex: return Type::of(Kind::Complex);
    case Value::Kind::String: return Type::of(Kind::String);
    case Value::Kind::List: return Type::list(common_type(value.items()));
    case Value::Kind::Dict: return type_of_dict(value.dict());
    case Value::Kind::Object:
      return is_quantized(value) ? Type::of(Kind::Tensor) : Type::of_class(class_of(value.object()));
    case Value::Kind::Capsule: return Type::of(Kind::Unknown);
    case Value::Kind::Tuple: break;
  }
  Types elements;
  for (const Value& item : value.items()) elements.push_back(type_of(item));
  return Type::tuple(std::move(elements));
}

std::string to_string(const Type& type) {
  constexpr const char* kNames[kSimpleKinds] = {"NoneType", "bool",      "int", "float",
                                                "complex",  "number",    "str", "Device",
                                                "Tensor",   "Generator", "Any", "Unknown"};
  switch (type.kind()) {
    case Kind::List: return text("List[{}]", list_of(type.elements()));
    case Kind::Tuple: return text("Tuple[{}]", type.elements().empty() ? "()" : list_of(type.elements()));
    case Kind::Dict: return text("Dict[{}]", list_of(type.elements()));
    case Kind::Future: return text("Future[{}]", list_of(type.elements()));
    case Kind::Union: return union_to_string(type.elements());
    case Kind::Class: return type.class_type()->name();
    case Kind::Variable: return type.variable_name();
    default: return kNames[static_cast<size_t>(type.kind())];
  }
}

}  // namespace rl::ir
