// Passes over a specialised graph. Each keeps its results, up to rounding, and may add guards.
#pragma once

#include "ir/graph.h"

namespace rl::passes {

// Runs the passes below, in order.
void optimize(ir::Graph& graph);

// Drops the nodes that no output depends on.
void eliminate_dead_code(ir::Graph& graph);

// Replace GELU and SiLU, layer norm and RMS norm, and attention with their operators where they are spelled
// out.
void recognize_activations(ir::Graph& graph);
void recognize_norms(ir::Graph& graph);
void recognize_attention(ir::Graph& graph);

// Moves a reshape of a linear's rows ahead of it, so that what follows can join its epilogue.
void hoist_reshapes(ir::Graph& graph);

// Moves a permutation of a linear's result past the elementwise operators that follow, to the same end.
void sink_permutes(ir::Graph& graph);

// Replaces each float32 linear and convolution with our own, which takes over what follows it: batch norm
// and other per-channel constants, then a residual sum, then an activation. Our convolution's result is
// channels-last, and shape rules carry that layout through the rest of the graph.
void fuse_epilogues(ir::Graph& graph);

// Joins each depthwise convolution of ours with the pointwise ones on either side of it, and the scaling of a
// squeeze-and-excitation block with the pointwise one after it.
void fuse_separable_blocks(ir::Graph& graph);

// Replaces each group of float32 elementwise nodes that has one result with a single pass over memory.
void fuse_pointwise(ir::Graph& graph);

}  // namespace rl::passes
