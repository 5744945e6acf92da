// Which values may stand for another type, and the nodes that make them do so.
#include <algorithm>

#include "base/error.h"
#include "frontend/script/emitter.h"
#include "ir/prim.h"

namespace rl::script {
namespace {

namespace prim = ir::prim;

int64_t scalar_cost(TypeKind from, TypeKind to) {
  const bool to_number = to >= TypeKind::Int && to <= TypeKind::Number;
  switch (from) {
    case TypeKind::Tensor:
    case TypeKind::Number: return to_number ? cost::kImplicit : cost::kNever;
    case TypeKind::String: return to == TypeKind::Device ? cost::kImplicit : cost::kNever;
    case TypeKind::Int: return to == TypeKind::Float ? cost::kLenient : cost::kNever;
    default: return cost::kNever;
  }
}

// The literal that can be built again with other types, if `value` is one.
const ir::Node* literal_of(const Var* value) {
  for (const Symbol kind : {prim::ListConstruct, prim::TupleConstruct, prim::DictConstruct}) {
    if (const ir::Node* node = literal_node(value, kind)) return node;
  }
  return nullptr;
}

// The type that each of `count` items needs, for a `type` to be rebuilt as `wanted`.
std::optional<Types> item_types(const Type& type, const Type& wanted, size_t count) {
  if (type.is(TypeKind::Dict) != wanted.is(TypeKind::Dict)) return std::nullopt;
  if (wanted.is(TypeKind::List) || wanted.is(TypeKind::Dict)) {
    Types types;
    for (size_t i = 0; i < count; ++i) types.push_back(wanted.elements()[i % wanted.elements().size()]);
    return types;
  }
  std::optional<Types> elements = ir::tuple_elements(wanted);
  return elements && elements->size() == count && !type.is(TypeKind::List) ? elements : std::nullopt;
}

int64_t rebuild_cost(const Type& type, const Var* value, const Type& wanted) {
  const ir::Node* literal = literal_of(value);
  const std::optional<Types> given = literal ? types_of(literal->inputs) : ir::tuple_elements(type);
  const std::optional<Types> needed = given ? item_types(type, wanted, given->size()) : std::nullopt;
  if (!needed) return cost::kNever;
  int64_t worst = 0;
  for (size_t i = 0; i < given->size() && worst < cost::kNever; ++i) {
    const Var* item = literal ? literal->inputs[i] : nullptr;
    worst = std::max(worst, conversion_cost(*(*given)[i], item, *(*needed)[i]));
  }
  return worst + cost::kRebuild;
}

// Whether the value serves as it is, though its type is no subtype.
bool only_needs_cast(const Type& type, const Type& wanted, bool read_only) {
  // Schemas call a native class Any.
  if (type.is(TypeKind::Any)) return class_of(wanted, Flavor::Native);
  if (type.kind() != wanted.kind() || type.elements().empty()) return false;
  if (mentions(type, TypeKind::Unknown) || mentions(wanted, TypeKind::Unknown)) return true;
  return read_only && type.is(TypeKind::List) && ir::is_subtype(*type.elements()[0], *wanted.elements()[0]);
}

const TypePtr& nearest_member(const Type& type, const Var* value, const Type& wanted, bool read_only) {
  return *std::ranges::min_element(wanted.elements(), {}, [&](const TypePtr& member) {
    return conversion_cost(type, value, *member, read_only);
  });
}

}  // namespace

int64_t conversion_cost(const Type& type, const Var* value, const Type& wanted, bool read_only) {
  if (ir::same_type(type, wanted)) return cost::kExact;
  if (ir::is_subtype(type, wanted)) return cost::kSubtype;
  if (only_needs_cast(type, wanted, read_only)) return cost::kRebuild;
  if (wanted.kind() <= TypeKind::Unknown) return scalar_cost(type.kind(), wanted.kind());
  if (!wanted.is(TypeKind::Union)) return rebuild_cost(type, value, wanted);
  int64_t best = cost::kNever;
  for (const TypePtr& member : wanted.elements()) {
    best = std::min(best, conversion_cost(type, value, *member, read_only));
  }
  return best;
}

Var* Emitter::apply_conversion(Var* value, const TypePtr& wanted, bool read_only) {
  const Type& type = *value->type;
  // TorchScript passes a bool as the Scalar 0 or 1, so `mask + True` is an int64 tensor.
  if (type.is(TypeKind::Bool) && wanted->is(TypeKind::Number)) return convert_scalar(value, TypeKind::Int);
  if (ir::is_subtype(type, *wanted)) return value;
  if (only_needs_cast(type, *wanted, read_only) && !literal_of(value)) return cast(value, wanted);
  if (wanted->is(TypeKind::Union)) {
    if (only_needs_cast(type, *wanted, read_only)) return cast(value, wanted);
    return apply_conversion(value, nearest_member(type, value, *wanted, read_only), read_only);
  }
  if (wanted->kind() <= TypeKind::Unknown) return convert_scalar(value, wanted->kind());
  return rebuild_cost(type, value, *wanted) < cost::kNever ? convert_items(value, wanted)
                                                           : cast(value, wanted);
}

Var* Emitter::convert_items(Var* value, const TypePtr& wanted) {
  const ir::Node* literal = literal_of(value);
  Vars items = literal ? literal->inputs : unpack_tuple(value);
  const Types needed = item_types(*value->type, *wanted, items.size()).value();
  for (size_t i = 0; i < items.size(); ++i) items[i] = apply_conversion(items[i], needed[i], false);
  if (wanted->is(TypeKind::List)) return list(std::move(items), wanted->elements()[0]);
  return wanted->is(TypeKind::Dict) ? dict(std::move(items), wanted) : tuple(std::move(items), wanted);
}

Var* Emitter::convert_scalar(Var* value, TypeKind wanted) {
  const Value* known = ir::constant_of(value);
  const bool tensor = value->type->is(TypeKind::Tensor);
  switch (wanted) {
    case TypeKind::Device:
      return known ? constant(Value::device(known->string())) : call("aten::device", {value});
    case TypeKind::Number: return call("aten::ScalarImplicit", {value});
    case TypeKind::Int: return call(tensor ? "aten::IntImplicit" : "aten::Int", {value});
    case TypeKind::Complex: return call(tensor ? "aten::ComplexImplicit" : "aten::Complex", {value});
    default:
      if (known && known->is_int()) return constant(known->to_float());
      return call(tensor ? "aten::FloatImplicit" : "aten::Float", {value});
  }
}

Var* Emitter::try_convert(Var* value, const TypePtr& wanted) {
  if (conversion_cost(*value->type, value, *wanted) >= cost::kNever) return nullptr;
  return apply_conversion(value, wanted, false);
}

Var* Emitter::convert(Var* value, const TypePtr& wanted, std::string_view what) {
  Var* converted = try_convert(value, wanted);
  if (!converted) fail("{} must be {} but is {}", what, *wanted, *value->type);
  return converted;
}

Var* Emitter::truth(Var* value) {
  const TypePtr& boolean = Type::of(TypeKind::Bool);
  switch (value->type->kind()) {
    case TypeKind::Bool:
    case TypeKind::Unknown: return cast(value, boolean);
    case TypeKind::Int:
    case TypeKind::Float:
    case TypeKind::Tensor: return call("aten::Bool", {value});
    case TypeKind::Number: return call("aten::ne", {value, constant(0)});
    case TypeKind::String:
    case TypeKind::List:
    case TypeKind::Dict: return call("aten::gt", {call("aten::len", {value}), constant(0)});
    default: fail("a value of type {} cannot be used as a bool", *value->type);
  }
}

}  // namespace rl::script
