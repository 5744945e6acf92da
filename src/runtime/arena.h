#pragma once

#include <cstddef>
#include <span>

namespace rl::runtime {

struct Allocation {
  size_t bytes;
  size_t first_step;
  size_t last_step;  // inclusive
  size_t offset = 0;
};

// Gives each allocation an aligned offset such that none that live at the same step overlap. Returns the
// arena's size.
size_t lay_out(std::span<Allocation> allocations);

// The most bytes that are alive at any one step, which no layout can beat.
size_t peak_live_bytes(std::span<const Allocation> allocations);

}  // namespace rl::runtime
