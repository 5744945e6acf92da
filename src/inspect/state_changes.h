#pragma once

#include "ir/graph.h"

namespace rl::inspect {

struct StateChange {
  std::string attribute;  // "lstm.hidden"; "(constant)" for a tensor in traced or frozen code
  bool is_in_place;       // otherwise the attribute is set
  bool only_in_training;
  ir::Origin origin;
};

// What an inlined method of the module at `path` may change, in order. It follows views, containers, branches
// and loops, and leaves out writes to arguments.
std::vector<StateChange> find_state_changes(const ir::Graph& graph, const std::string& path);

}  // namespace rl::inspect
