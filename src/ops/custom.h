// Operators that a user supplies while the process runs.
#pragma once

#include <memory>

#include "ops/operator.h"

namespace rl::ops {

struct CustomOperator : Operator {
  // Stands in for `function`, which can hold no state. Such an operator must be impure.
  std::function<Value(Args)> closure;
};

// Makes the table find it from now on. Throws if its name is taken. Safe from any thread.
void add_custom(std::unique_ptr<CustomOperator> op);

// The span stays valid, and as it is, when more are added.
std::span<const Operator* const> custom_overloads(Symbol kind);

}  // namespace rl::ops
