#include "passes/passes.h"

namespace rl::passes {

void optimize(ir::Graph& graph) {
  constexpr void (*kPasses[])(ir::Graph&) = {
      recognize_activations, recognize_norms, recognize_attention,   hoist_reshapes,
      sink_permutes,         fuse_epilogues,  fuse_separable_blocks, fuse_pointwise,
  };
  // A dead reader would count as a use, and block a fusion.
  eliminate_dead_code(graph);
  for (const auto pass : kPasses) {
    pass(graph);
    eliminate_dead_code(graph);
  }
}

}  // namespace rl::passes
