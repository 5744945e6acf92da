// Every call to the operating system, so that a port changes one file.
#pragma once

#include <cstddef>

namespace rl::system {

// One cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;

// Aligned to kAlignment, uninitialised, never null. Throws Error when memory runs out.
std::byte* allocate(size_t bytes);
void deallocate(std::byte* memory, size_t bytes) noexcept;

// The cores that this process may use, by its affinity mask and its container's quota.
int usable_cores();

// Runs `handler` in the child of every later fork.
void after_fork(void (*handler)());

// Tells the core that this thread is spinning.
void pause();

}  // namespace rl::system
