// What the compiler asks of types.
#pragma once

#include "base/error.h"
#include "ir/unit.h"

namespace rl::script {

using ir::Type;
using ir::TypePtr;
using ir::Types;
using TypeKind = ir::Type::Kind;
using Flavor = ir::ClassType::Flavor;

// The class, if the type is one of that flavor.
const ir::ClassType* class_of(const Type& type, Flavor flavor);
bool mentions(const Type& type, TypeKind kind);
// A union's members, or the type alone.
Types members_of(const TypePtr& type);
TypePtr without_none(const TypePtr& type);
// The only member of that kind, if there is exactly one. `hint` may be null.
TypePtr member_of_kind(const TypePtr& hint, TypeKind kind);

// The type of a variable that is one or the other. Null unless one covers the other, apart from None.
TypePtr unify(const TypePtr& a, const TypePtr& b);
// Falls back on a union.
TypePtr unify_all(const Types& types);

// Checks that the key can be hashed.
TypePtr dict_type(const TypePtr& key, const TypePtr& value);
// Returns the type, unless it is too deep or too large to walk, or holds the named tuple `forbidden`.
TypePtr bounded(TypePtr type, const ir::ClassType* forbidden = nullptr);

}  // namespace rl::script
