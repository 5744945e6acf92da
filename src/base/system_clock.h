// Like every call to the operating system, this is defined in system.cpp.
#pragma once

#include <chrono>

namespace rl::system {

// A steady time that may lag by some milliseconds, and is several times cheaper to read than the exact one.
std::chrono::nanoseconds coarse_time();

}  // namespace rl::system
