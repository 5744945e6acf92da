#pragma once

#include <cstddef>

namespace rl::runtime {

// Counts since a session began. They show whether the second tier is doing its job.
struct Statistics {
  size_t specialisations = 0;
  size_t bindings = 0;
  size_t plan_runs = 0;
  size_t interpreted = 0;  // instructions that no plan covered
  size_t arena_bytes = 0;
};

}  // namespace rl::runtime
