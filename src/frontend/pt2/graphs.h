// Turns the nodes of an exported graph into calls of the table's operators.
#pragma once

#include "frontend/pt2/assumptions.h"
#include "frontend/pt2/operands.h"
#include "frontend/pt2/origins.h"

namespace rl::pt2 {

// What a graph shares with its subgraphs.
struct Surroundings {
  Emitter& emitter;
  Origins& origins;
  Assumptions& assumptions;
  size_t depth = 0;
  bool in_autocast = false;
};

// Appends the graph's nodes to the emitter's block, and returns its outputs.
Vars lower_graph(const Json& graph, const Vars& inputs, const Surroundings& surroundings);

}  // namespace rl::pt2
