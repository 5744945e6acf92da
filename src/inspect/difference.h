#pragma once

#include <string>

#include "base/value.h"

namespace rl::inspect {

// Two floating-point numbers agree if |a - b| <= absolute + relative * |b|, or both are NaN, or both the same
// infinity. Everything else must be equal.
struct Tolerance {
  double relative;
  double absolute;
};

struct Difference {
  double error = 0;    // the largest |a - b|; infinite if only one is finite, or they cannot be subtracted
  std::string reason;  // empty if the values agree

  bool diverges() const { return !reason.empty(); }
};

// A list passes for a tuple.
Difference difference(const Value& a, const Value& b, const Tolerance& tolerance);
// For outputs whose structure a file did not keep: each tensor of the one with fewer must agree with some
// tensor of the other.
Difference difference_in_any_order(const Value& a, const Value& b, const Tolerance& tolerance);

}  // namespace rl::inspect
