// Finds the first module at which two calls part ways.
#pragma once

#include "inspect/difference.h"
#include "inspect/taps.h"

namespace rl::inspect {

struct Contender {
  BoundMethod bound;
  std::span<const Value> arguments;  // the receiver first
};

struct Divergence {
  std::string path;
  size_t call = 0;  // which of the module's calls, from zero
  Difference difference;
  bool needs_fusion = false;  // it does not show once every module is tapped
};

struct Comparison {
  Difference results;  // of untapped calls
  std::optional<Divergence> first;
  size_t compared = 0;  // outputs of the modules that both have
};

// In the order of the first's calls. The states and the arguments stay as they are.
Comparison compare(const Contender& a, const Contender& b, const Tolerance& tolerance);

std::string comparison_text(const Comparison& comparison);
std::string comparison_json(const Comparison& comparison);

}  // namespace rl::inspect
