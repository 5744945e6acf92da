// Passes for a graph that holds gradients. The specialiser runs them, before the others.
#pragma once

#include "ir/graph.h"

namespace rl::passes {

// Keeps the first of each set of nodes that compute the same.
void merge_repeats(ir::Graph& graph);

// Rewrites what the rules leave behind: sums of padded slices, sums of products, thin matrix products and
// masks.
void simplify_gradients(ir::Graph& graph);

}  // namespace rl::passes
