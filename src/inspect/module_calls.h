// Where, in an inlined graph, each module's forward returns, and what.
#pragma once

#include "ir/inline.h"

namespace rl::inspect {

struct ModuleCall {
  std::string path;
  ir::Block* block;
  size_t end;        // how many of the block's nodes have run by then
  ir::Vars results;  // several stand for a tuple; none if the file does not keep the result
  bool is_inferred = false;
};

// The calls of the modules under the graph's receiver, and last the receiver's own. Those that end at the
// same place are in the order of their return.
std::vector<ModuleCall> find_module_calls(ir::Graph& graph, const std::vector<ir::InlinedCall>& inlined);

}  // namespace rl::inspect
