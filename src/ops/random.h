#pragma once

#include <random>

namespace rl::ops {

// What the random operators draw from on this thread.
std::mt19937_64& random_engine();

}  // namespace rl::ops
