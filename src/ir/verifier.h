#pragma once

#include "ir/graph.h"

namespace rl::ir {

// Throws, naming the first node at fault, unless each var is defined once and before its uses, the
// nodes of prim.h keep their contracts, operators' types fit their schemas, and each node has an origin.
void verify(const Graph& graph);

}  // namespace rl::ir
