// Counts the values that a program can grow without end against its budget. The sizes are estimates.
#pragma once

#include "base/value.h"

namespace rl {

// A tensor's handle, sizes and strides, or a dict's entry with the node that finds it.
inline constexpr size_t kBookkeepingBytes = 160;

// Call it before a list grows to `length` items such as `item`. Throws Stopped if they do not fit.
void reserve_items(const Value& list, size_t length, const Value& item);

// An object that counts for as long as it lives.
Ref<Object> counted_object(const Class* type, Values slots);

}  // namespace rl
