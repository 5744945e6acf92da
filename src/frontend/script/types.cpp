#include "frontend/script/types.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"

namespace rl::script {
namespace {

TypePtr unify_tuples(const Type& a, const Type& b) {
  const std::optional<Types> first = ir::tuple_elements(a);
  const std::optional<Types> second = ir::tuple_elements(b);
  if (!first || !second || first->size() != second->size()) return nullptr;
  Types elements;
  for (size_t i = 0; i < first->size(); ++i) {
    if (!elements.emplace_back(unify((*first)[i], (*second)[i]))) return nullptr;
  }
  return Type::tuple(std::move(elements));
}

void measure(const Type& type, const ir::ClassType* forbidden, int depth, int& size) {
  if (depth > limits::kTypeDepth) fail("this type is nested more than {} levels deep", limits::kTypeDepth);
  if (++size > limits::kTypeParts) fail("this type has more than {} parts", limits::kTypeParts);
  for (const TypePtr& element : type.elements()) measure(*element, forbidden, depth + 1, size);
  if (const ir::ClassType* tuple = class_of(type, Flavor::NamedTuple)) {
    if (tuple == forbidden) fail("the named tuple {} holds itself", tuple->short_name());
    for (const auto& field : tuple->fields()) measure(*field.type, forbidden, depth + 1, size);
  }
}

}  // namespace

const ir::ClassType* class_of(const Type& type, Flavor flavor) {
  return type.class_type() && type.class_type()->flavor == flavor ? type.class_type() : nullptr;
}

bool mentions(const Type& type, TypeKind kind) {
  return type.is(kind) ||
         std::ranges::any_of(type.elements(), [&](const TypePtr& part) { return mentions(*part, kind); });
}

Types members_of(const TypePtr& type) { return type->is(TypeKind::Union) ? type->elements() : Types{type}; }

TypePtr without_none(const TypePtr& type) {
  if (!type->is(TypeKind::Union)) return type;
  Types members = type->elements();
  std::erase_if(members, [](const TypePtr& member) { return member->is(TypeKind::None); });
  return Type::union_of(members);
}

TypePtr member_of_kind(const TypePtr& hint, TypeKind kind) {
  if (!hint) return nullptr;
  Types members = members_of(hint);
  std::erase_if(members, [&](const TypePtr& member) { return !member->is(kind); });
  return members.size() == 1 ? members[0] : nullptr;
}

TypePtr unify(const TypePtr& a, const TypePtr& b) {
  if (a->is(TypeKind::None) || b->is(TypeKind::None)) return Type::union_of({a, b});
  // No value of an unknown type is ever made, so the other type is the one that counts.
  if (mentions(*a, TypeKind::Unknown) && (a->is(TypeKind::Unknown) || a->kind() == b->kind())) return b;
  if (mentions(*b, TypeKind::Unknown) && (b->is(TypeKind::Unknown) || a->kind() == b->kind())) return a;
  if (ir::is_subtype(*b, *a)) return a;
  if (ir::is_subtype(*a, *b)) return b;
  const TypePtr present_a = without_none(a);
  const TypePtr present_b = without_none(b);
  if (ir::same_type(*present_a, *a) && ir::same_type(*present_b, *b)) return unify_tuples(*a, *b);
  const TypePtr present = unify(present_a, present_b);
  return present ? Type::optional(present) : nullptr;
}

TypePtr unify_all(const Types& types) {
  TypePtr all = types.at(0);
  for (const TypePtr& type : types) {
    const TypePtr unified = unify(all, type);
    all = unified ? unified : Type::union_of({all, type});
  }
  return all;
}

TypePtr dict_type(const TypePtr& key, const TypePtr& value) {
  const bool hashable = key->kind() >= TypeKind::Bool && key->kind() <= TypeKind::Unknown;
  if (!hashable) fail("a dict's keys cannot be of type {}", *key);
  return Type::dict(key, value);
}

TypePtr bounded(TypePtr type, const ir::ClassType* forbidden) {
  int size = 0;
  measure(*type, forbidden, 0, size);
  return type;
}

}  // namespace rl::script
