#pragma once

#include "lazy/graph.h"

namespace rl::lazy {

// Gives the variables their values, by running their unfinished ancestors as one plan. If that fails, those
// stay unfinished.
void sync(Graph& graph, std::span<Variable* const> targets);
void sync_held(Graph& graph);

// Syncs if the backlog has grown too long. `site` names the place in the user's program: a loop that is cut
// at the same place each time gives the same batch each time.
void bound_backlog(Graph& graph, size_t site);

}  // namespace rl::lazy
