#include "passes/passes.h"

namespace rl::passes {

void optimize(ir::Graph& graph) {
  eliminate_dead_code(graph);
  fuse_epilogues(graph);
  eliminate_dead_code(graph);
}

}  // namespace rl::passes
