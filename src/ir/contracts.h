#pragma once

#include "ir/graph.h"

namespace rl::ir {

// Throws unless the node keeps its contract in prim.h, or fits its schema if it has one. It looks at
// the inputs and outputs of the node's blocks, but not at their nodes.
void check_contract(const Node& node);

}  // namespace rl::ir
