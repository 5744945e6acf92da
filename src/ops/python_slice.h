// Python's rules for positions in a list or a string.
#pragma once

#include <algorithm>

#include "ops/args.h"

namespace rl::ops {

// Checks an index and counts it from the front.
inline size_t wrap_position(int64_t index, size_t length) {
  const auto size = static_cast<int64_t>(length);
  if (index < -size || index >= size) fail("index {} is out of range for length {}", index, size);
  return static_cast<size_t>(index < 0 ? index + size : index);
}

// items[start:end:step], where those three are the arguments after the first.
template <class Items>
Items python_slice(const Items& items, Args args) {
  const int64_t size = std::ssize(items);
  const int64_t step = std::clamp(args.integer(3), -size - 1, size + 1);
  if (step == 0) fail("a slice's step cannot be zero");
  const int64_t lowest = step > 0 ? 0 : -1;
  const auto bound = [&](size_t index, bool is_high) {
    // Older archives write a missing start or end as the largest int.
    if (!args.has(index) || args.integer(index) == INT64_MAX) return is_high ? lowest + size : lowest;
    const int64_t position = args.integer(index);
    return std::clamp(position < 0 ? position + size : position, lowest, lowest + size);
  };
  const int64_t end = bound(2, step > 0);
  Items result;
  for (int64_t i = bound(1, step < 0); step > 0 ? i < end : i > end; i += step) result.push_back(items[i]);
  return result;
}

// Keeps a program from asking for all memory with `[0] * n`.
inline size_t checked_length(int64_t count, size_t each = 1) {
  constexpr int64_t kLongest = int64_t{1} << 28;
  if (count <= 0 || each == 0) return 0;
  if (count > kLongest / static_cast<int64_t>(each)) fail("the result would have over {} items", kLongest);
  return count * each;
}

}  // namespace rl::ops
