#include <algorithm>

#include "passes/passes.h"

namespace rl::passes {

void eliminate_dead_code(ir::Graph& graph) {
  std::vector<bool> needed(graph.var_count());
  for (const ir::Var* output : graph.body().outputs) needed[output->id] = true;
  const auto is_needed = [&](const ir::Node* node) {
    return std::ranges::any_of(node->outputs,
                               [&](const ir::Var* output) -> bool { return needed[output->id]; });
  };
  std::vector<ir::Node*>& nodes = graph.body().nodes;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!is_needed(*node)) continue;
    for (const ir::Var* input : (*node)->inputs) needed[input->id] = true;
  }
  std::erase_if(nodes, std::not_fn(is_needed));
}

}  // namespace rl::passes
