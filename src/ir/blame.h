#pragma once

#include "base/error.h"
#include "ir/graph.h"

namespace rl::ir {

// Makes an error that arose at a running node say, in at most six lines, the operator, the cause, the
// operands' shapes, the module and the author's line. The innermost node is the useful one, so only the first
// call counts.
void blame(Error& error, const Node& node, std::span<const Value> operands);

}  // namespace rl::ir
