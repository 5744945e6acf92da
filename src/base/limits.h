// What a file or a program may ask for, set well above what real models need. docs/limits.md states them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rl::limits {

// What __setstate__ methods may take together: a fixed part, and one that grows with the file.
inline constexpr uint64_t kLoadSteps = 5'000'000;
inline constexpr uint64_t kBytesPerLoadStep = 8;

}  // namespace rl::limits
