// The last steps in making a graph.
#pragma once

#include <map>

#include "export/layer_graph.h"

namespace rl::layers {

// Drops the nodes, outputs and carried values that nothing needs.
void prune(Graph& graph);
// Names nodes, values and symbols. `symbols` are by the names that sizes use so far; those that have an
// empty name of their own get a number.
void assign_names(Graph& graph, std::map<std::string, SizeSymbol> symbols);
// Numbers the values in the order of their first appearance, and drops the rest.
void compact(Graph& graph);
// One sweep forward and one backward. `given` is by the name of a value or a node.
void infer_layouts(Graph& graph, const std::map<std::string, std::string>& given);

}  // namespace rl::layers
