// Operators that make strings and lists ask first, since a few short ones can describe a vast one.
#pragma once

#include "base/budget.h"
#include "ops/python_slice.h"

namespace rl::ops {

// These give count * each, and throw if that is past the limit on lengths or the budget.
inline size_t string_room(int64_t count, size_t each = 1) {
  const size_t length = checked_length(count, each);
  Budget::require_room(length);
  return length;
}

inline size_t list_room(int64_t count, size_t each = 1) {
  const size_t length = checked_length(count, each);
  Budget::require_room(length * sizeof(Value));
  return length;
}

inline void append_checked(std::string& whole, std::string_view part) {
  string_room(std::ssize(whole) + std::ssize(part));
  whole += part;
}

}  // namespace rl::ops
