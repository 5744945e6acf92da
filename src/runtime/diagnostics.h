// Aids for work on Relight itself, which only a build with RELIGHT_TESTS has.
#pragma once

#include <string>

#include "passes/region.h"

namespace rl::runtime {

// A fault in a plan costs users only speed, since the interpreter steps in. Tests must see it.
#ifdef RELIGHT_STRICT
inline constexpr bool kStrict = true;
#else
inline constexpr bool kStrict = false;
#endif

// Whether RELIGHT_PRINT_PLANS is set.
bool prints_plans();
void print_note(const std::string& note);
// The region's graph, and what ended it.
void print_region(const passes::Region& region, const interp::Code& code);

}  // namespace rl::runtime
