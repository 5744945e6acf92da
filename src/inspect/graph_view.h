// The part of a graph that a listing shows, and the forms that it takes.
#pragma once

#include <unordered_map>

#include "runtime/trace.h"

namespace rl::inspect {

class GraphView {
 public:
  // Keeps the nodes of the module at `scope` and of those under it, with their constants and the control flow
  // around them. `plan` may be null, and otherwise runs the graph.
  GraphView(const ir::Graph& graph, const std::string& scope, const runtime::BoundPlan* plan);

  bool shows(const ir::Node* node) const { return indices_.contains(node); }
  size_t index_of(const ir::Node* node) const { return indices_.at(node); }
  // Which of the plan's steps does the node's work. Views and constants have none.
  std::optional<size_t> step_of(const ir::Node* node) const;

  const ir::Graph& graph;
  const runtime::BoundPlan* plan;
  bool is_whole;
  std::vector<const ir::Node*> nodes;  // each before those of its blocks
  std::string title;

 private:
  std::unordered_map<const ir::Node*, size_t> indices_;
  std::unordered_map<const ir::Node*, size_t> steps_;
};

// "float32[1, 64, 56, 56]"
std::string operand_text(const runtime::Operand& operand);
// "contiguous", "channels_last" or "strided"
std::string layout_of(const runtime::Operand& operand);
// "arena", "input", "result", "weight" or "heap"
std::string place_of(const runtime::Operand& operand);

std::string view_text(const GraphView& view);
Value view_data(const GraphView& view);
// One digraph, with a nested cluster for each module.
std::string views_dot(std::span<const GraphView> views);

}  // namespace rl::inspect
