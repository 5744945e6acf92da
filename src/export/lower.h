#pragma once

#include <map>

#include "export/layer_graph.h"
#include "frontend/archive/archive.h"

namespace rl::layers {

// By the parameter's name.
using Defaults = std::map<std::string, Value>;

// A module whose forward() is the graph, as ordinary IR. Parameters, buffers and state are its attributes,
// under their paths. forward() checks that its arguments are like those that the graph was made for.
archive::Archive lower(const Graph& graph, const Defaults& defaults = {});

}  // namespace rl::layers
