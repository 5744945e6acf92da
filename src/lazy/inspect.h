// Looks at a graph, and changes nothing.
#pragma once

#include "lazy/graph.h"

namespace rl::lazy {

// Works every count out again from the held variables and the edges. Gives a line for each count that
// differs, each buffer that is missing or should have gone, and each node that should have.
std::vector<std::string> check(const Graph& graph);

struct Census {
  int64_t held = 0;
  int64_t variables = 0;
  int64_t operations = 0;
  int64_t bytes = 0;  // a buffer that several variables show counts once
};
Census take_census(const Graph& graph);

// "float32[2, 3]", "aten::mul", or "array" for the making of a leaf.
std::string name_of(const Node& node);

std::string to_graphviz(const Graph& graph);

}  // namespace rl::lazy
