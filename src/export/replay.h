#pragma once

#include "export/export.h"
#include "export/layer_graph.h"

namespace rl::layers {

// Runs the graph on the examples in order, and throws unless it gives `results`. If it draws random
// numbers it need only run, and a note says so.
void replay(Graph& graph, const exporting::Request& request, const Values& results);

}  // namespace rl::layers
