// Instances of a program's classes, from the state that a file gives them.
#pragma once

#include "frontend/archive/archive.h"

namespace rl::archive {

// An object whose slots come from a dict of attributes, each checked against its declared type.
Value object_from_attributes(const ir::ClassType& type, const Dict& attributes);

// As pickle's BUILD does it. If the class has its own __setstate__, the call goes on `pending`.
Value object_from_state(const ir::ClassType& type, const Value& state, std::vector<PendingState>& pending);

// The member of an enum that has this value.
Value enum_member(const ir::ClassType& type, const Value& value);

}  // namespace rl::archive
