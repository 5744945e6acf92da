// Makes the layer graph of a model.
#pragma once

#include <functional>

#include "export/export.h"
#include "export/layer_graph.h"

namespace rl::layers {

struct Target {
  // Whether a composite operator stays one node; otherwise its parts are offered in turn. The node has
  // its arguments and typed outputs but no name, and the graph's sizes have provisional symbols. Operators
  // that write to an argument or return a view of one are never offered.
  std::function<bool(const Graph& graph, const Node& node)> keeps;
  // Whether a branch in which the model raises becomes a Check. Otherwise it is dropped.
  bool can_raise = false;
};

// The graph has been run on all examples in order, and gave the model's results. Throws Error, with the
// module and the line, for what the graph cannot express.
Graph build_graph(const exporting::Request& request, const Target& target);

}  // namespace rl::layers
