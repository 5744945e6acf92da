#pragma once

#include "ir/graph.h"

namespace rl::script {

// Drops what lowering made in case it would be needed: constants, containers and casts that nothing reads,
// and such outputs of branches and loops. Operators and calls all stay.
void drop_unused(ir::Graph& graph);

}  // namespace rl::script
